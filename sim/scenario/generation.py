"""What a decoder is asked to generate: the `generate:` section of a stream."""

from __future__ import annotations

import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hal import BadInput
from hal.formats.decoders import Generation
from hal.io.csv_files import read_csv
from hal.io.fields import OneOrMore, Positive, Text
from hal.io.files import StrPath
from hal.io.records import FieldError, Record
from hal.io.units import Fraction
from sim.wording import split_names

MAX_TOKENS = 1_000_000
_RAREST = 0.999

Tokens = Annotated[int, Field(ge=1, le=MAX_TOKENS, strict=True)]


class Lengths(Record):
    """A number of tokens for each request. A number or a list stands for `each`."""

    each: OneOrMore[Tokens] = ()
    """These lengths in turn, again and again."""
    min: Tokens | None = None
    """The shortest length."""
    max: Tokens | None = None
    """The longest. With `min` and no `mean`, any length between them is as likely."""
    mean: Tokens | None = None
    """The mean of a log-normal length, which without a `max` is cut at its 99.9th percentile."""
    spread: Annotated[Fraction, Positive] | None = None
    """Its standard deviation, as a share of the mean."""
    replay: str | None = None
    """A CSV file, whose rows are taken in turn."""
    column: Text | None = None
    """The heading of that file's column of lengths."""

    @property
    def largest(self) -> int:
        return max(self.each) if self.each else self.max or self._log_normal(_RAREST)

    @property
    def usual(self) -> int:
        return round(sum(self.each) / len(self.each)) if self.each else self.of(0, 0.5)

    def of(self, request: int, draw: float) -> int:
        """That of the stream's request with this number, and this uniform random draw."""
        if self.each:
            return self.each[request % len(self.each)]
        low, high = self.min or 1, self.largest
        if self.mean:
            return max(low, min(self._log_normal(draw), high))
        return low + int(draw * (high - low + 1))

    def read_from(self, path: StrPath) -> Lengths:
        """With the numbers of its `replay` as `each`."""
        name = self.column or ""
        table = read_csv(
            path, lambda headings: any(h.is_named(name) for h in headings), f"the column `{name}`"
        )
        if not table.rows:
            raise BadInput("there are no lengths below the header", where=path)
        heading = table.column(name)
        numbers = table.counts(heading)
        for row, number in zip(table.rows, numbers, strict=True):
            if not (number.is_integer() and 1 <= number <= MAX_TOKENS):
                message = (
                    f"{heading.text} should be from 1 to {MAX_TOKENS:,} tokens, not {number:g}"
                )
                raise BadInput(message, where=table.where(row))
        return self.model_copy(update={"each": tuple(map(int, numbers))})

    def _log_normal(self, quantile: float) -> int:
        assert self.mean and self.spread
        variance = math.log1p(self.spread**2)
        logarithm = NormalDist(math.log(self.mean) - variance / 2, math.sqrt(variance))
        return max(round(math.exp(logarithm.inv_cdf(quantile))), self.min or 1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = {key for key, value in self if value}
        is_log_normal = given - {"min", "max"} == {"mean", "spread"}
        if not is_log_normal and given not in ({"each"}, {"min", "max"}, {"replay", "column"}):
            raise FieldError(
                f"cannot make lengths of {', '.join(sorted(given)) or 'nothing'}",
                "write `128`, `[64, 200]`, `{min: 32, max: 512}`, `{mean: 200, spread: 50%}` or "
                "`{replay: chats.csv, column: prompt}`",
            )
        if self.min and self.max and self.min > self.max:
            raise FieldError("`min` is more than `max`")
        return self


def _as_mapping(given: Any) -> Any:
    if isinstance(given, Mapping | Lengths):
        return given
    for each in given if isinstance(given, list | tuple) else [given]:
        if type(each) is not int or not 1 <= each <= MAX_TOKENS:
            hint = "leave out the quotes" if isinstance(each, str) and each.isdecimal() else None
            message = f"should be a whole number from 1 to {MAX_TOKENS:,}, not `{each}`"
            raise FieldError(message, hint)
    return {"each": given}


_Lengths = Annotated[
    Lengths, BeforeValidator(_as_mapping, json_schema_input_type=Lengths | int | list[int])
]


class Generate(Record):
    """Each request is a prefill, which gives the first token, and then the others one by one."""

    prompt: _Lengths
    """The length of the prompt, in tokens."""
    tokens: _Lengths
    """The length of the answer, its first token included."""
    context: Tokens | None = None
    """The fixed size that the graphs were compiled for. Without it, the context grows."""
    chunk: Tokens | None = None
    """The most tokens of a prompt that one pass reads: all, or 128 if there is a `context`."""
    prefill_on: Annotated[OneOrMore[Text], AfterValidator(split_names)] | None = None
    """The devices of the prefill, if they are not the stream's."""

    @property
    def largest(self) -> Generation:
        return Generation(self.prompt.largest, self.tokens.largest, self.context, self.chunk)

    @property
    def usual(self) -> Generation:
        return Generation(self.prompt.usual, self.tokens.usual, self.context, self.chunk)
