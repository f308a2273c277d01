"""What every kind of profile comes to."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hal import HalWarning

MAX_PROFILE_BYTES = 1 << 27
MAX_PROFILE_ROWS = 5000
_ROWS_SHOWN = 5


class Row(NamedTuple):
    """A timed layer."""

    line: int
    """In a JSON file, its position among the layers."""
    type: str
    time_ns: float
    name: str = ""
    unit: str = ""
    """The processor that ran it, where there may be several."""
    results: int | None = None
    """The elements of its output, if the profile says."""
    products: int | None = None
    """Its multiply-accumulates, if the profile says."""

    def __str__(self) -> str:
        return (
            f"{self.type} `{self.name}`".strip()
            if self.name
            else f"{self.type} at line {self.line}"
        )


class Profile(NamedTuple):
    rows: Sequence[Row]
    column: str
    """What the times were read from."""
    unit: str
    advice: str
    """What to do if the rows do not match the model."""
    model_file: str | None = None

    def main_unit(self) -> str:
        """The processor that ran the most layers."""
        return Counter(row.unit for row in self.rows).most_common(1)[0][0]


def warn_left_out(cause: str, rows: Sequence[object]) -> None:
    if rows:
        more = f" and {len(rows) - _ROWS_SHOWN:,} more" if len(rows) > _ROWS_SHOWN else ""
        listed = ", ".join(map(str, rows[:_ROWS_SHOWN]))
        warnings.warn(f"{cause}, and left out: {listed}{more}", HalWarning, stacklevel=4)
