"""Checking the arguments that `conform`, `compare` and `fuzz` share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from hal import Arithmetic, BadInput, Driver
from hal.names import parse_enum

Names = str | Sequence[str]
"""One name or several."""

Progress = Callable[[int, int], None]
"""Told how much is done, and how much there is in all."""

# Converters name the quantised types by how they are stored.
_QUANTIZED_LABELS = {
    "int8": "quant8_asymm_signed",
    "uint8": "quant8_asymm",
    "int16": "quant16_symm",
}


def as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def require_driver(driver: object) -> None:
    if not isinstance(driver, Driver) or not isinstance(getattr(driver, "name", None), str):
        raise BadInput(
            f"{driver!r} is not an instance of `hal.Driver` with a `name`",
            hint="create one from its class, or load one by name with `drivers.load_driver`",
        )


def arithmetic_mode(exact: Arithmetic | str | None) -> Arithmetic | None:
    return None if exact is None else parse_enum(Arithmetic, exact)


def type_labels(types: Names, known: Collection[str]) -> set[str]:
    """The labels of the types that a user named, each of which must be among `known`."""
    labels: set[str] = set()
    for name in as_list(types):
        label = name.strip().lower().removeprefix("tensor_")
        meant = {label, _QUANTIZED_LABELS.get(label, label)}.intersection(known)
        if not meant:
            # The nearest spelling would mislead: that of `uint32` is `int32`.
            hint = f"choose from {', '.join(sorted(known))}" if known else None
            raise BadInput(f"none of the chosen cases has the type `{label}`", hint=hint)
        labels |= meant
    return labels
