"""Field types that several kinds of file share."""

from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from hal.io.records import FieldError

T = TypeVar("T")


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _check_format(number: int) -> int:
    if number != 1:
        hint = "upgrade nnhal" if number > 1 else "write `format: 1`"
        raise FieldError(f"this version of nnhal reads format 1, not {number}", hint)
    return number


def _check_positive(amount: float) -> float:
    if amount <= 0:
        raise FieldError("should be more than zero")
    return amount


Positive = AfterValidator(_check_positive)
"""For a quantity that cannot be zero."""
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, for which a single item may stand."""
Format = Annotated[int, AfterValidator(_check_format)]
Count = Annotated[int, Field(ge=1, le=10**12)]
Seed = Annotated[int, Field(ge=0, lt=2**64)]
Factor = Annotated[float, Field(gt=0, le=1e6)]
Text = Annotated[str, Field(coerce_numbers_to_str=True)]
