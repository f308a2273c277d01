"""Tables as columns, each of which has one unit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sim.metrics import Unit
from sim.notation import Figure, Notation


class Column(NamedTuple):
    heading: str
    cells: Sequence[str]
    styles: Sequence[str]
    """Each cell's classes."""
    is_text: bool = False


def texts(heading: str, cells: Iterable[object], styles: Iterable[str] | None = None) -> Column:
    shown = [str(cell) for cell in cells]
    return Column(heading, shown, list(styles or [""] * len(shown)), is_text=True)


def figures(heading: str, unit: Unit, values: Iterable[Figure], *, style: str = "") -> Column:
    """Zeros are grey, and the others have `style`."""
    listed = list(values)
    notation = Notation.of(unit, listed)
    cells = [notation.number(value).replace("+/-", "±") for value in listed]
    return Column(notation.heading(heading), cells, [style if v else "quiet" for v in listed])


def table(*columns: Column) -> list[Column]:
    """Columns that no row has a value for are left out, and without rows there is no table."""
    kept = [column for column in columns if set(column.cells) - {"-", ""}]
    return kept if len(kept) > 1 else []
