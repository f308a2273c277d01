"""Figures that are read side by side, and so share a unit and a number of decimals."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from typing import NamedTuple

from sim.metrics import Unit

_SYMBOLS = {"count": "", "flag": "", "fraction": "%", "C": "°C"}
_MOST_DECIMALS = 6

Figure = float | None | tuple[float | None, float | None, float | None]
"""A number, or a mean with the ends of its interval."""


class Notation(NamedTuple):
    """The unit is that of the JSON result, but for shares, which are in percent."""

    symbol: str
    factor: int
    decimals: int

    @classmethod
    def of(cls, unit: Unit, figures: Iterable[Figure] = ()) -> Notation:
        """The usual figure gets three digits and the smallest two, less zeros that all end in."""
        factor = 100 if unit.name == "fraction" else 1
        pairs = [_mean_and_margin(figure) for figure in figures]
        means = [abs(mean) * factor for mean, _ in pairs if mean]
        margins = [margin * factor for _, margin in pairs if margin]
        wanted = [(statistics.median(means), 3), (min(means), 2)] if means else []
        wanted += [(max(margins), 2), (min(margins), 1)] if margins else []
        if factor == 100:
            # An availability of 99.99% must not pass for 100%.
            wanted += [(100 - mean, 1) for mean in means if 1e-4 <= 100 - mean < 1]
        needed = (digits - 1 - math.floor(math.log10(size)) for size, digits in wanted)
        decimals = min(max([0, *needed]), _MOST_DECIMALS)
        while decimals and all(
            round(x, decimals - 1) == round(x, decimals) for x in means + margins
        ):
            decimals -= 1
        return cls(_SYMBOLS.get(unit.name, unit.name), factor, decimals)

    def heading(self, name: str) -> str:
        return f"{name} ({self.symbol})" if self.symbol else name

    def number(self, figure: Figure, *, signed: bool = False) -> str:
        """Without the unit, as in "2.60 +/- 0.12"."""
        mean, margin = _mean_and_margin(figure)
        if mean is None:
            return "-"
        text = ("+" if signed and mean > 0 else "") + self._digits(mean)
        return f"{text} +/- {self._digits(margin)}" if margin else text

    def text(self, figure: Figure, *, signed: bool = False) -> str:
        """With the unit."""
        number = self.number(figure, signed=signed)
        return number if number == "-" else self._with_unit(number)

    def tick(self, value: float) -> str:
        """A round number on an axis."""
        if not value:
            return "0"
        return self._with_unit(f"{value * self.factor:,.9f}".rstrip("0").rstrip("."))

    def _with_unit(self, number: str) -> str:
        return f"{number}%" if self.symbol == "%" else f"{number} {self.symbol}".rstrip()

    def _digits(self, value: float) -> str:
        return f"{value * self.factor + 0:,.{self.decimals}f}"


def _mean_and_margin(figure: Figure) -> tuple[float | None, float]:
    """A margin that is only a rounding error counts as none."""
    if not isinstance(figure, tuple):
        return figure, 0
    mean, _, high = figure
    margin = 0 if mean is None or high is None else high - mean
    return mean, margin if margin > 1e-9 * abs(mean or 0) else 0
