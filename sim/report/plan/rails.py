"""A graph drawn beside a list of its nodes, as tools for version control draw a history.

Each node has a row, and its result runs down a rail of its own to the last row that reads it.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

ROW_HEIGHT = 26
MOST_RAILS = 12
"""Further results share the last rail, which keeps the page's size linear in the graph's."""
_SPACING = 10


class Row(NamedTuple):
    """Places are in pixels."""

    x: int
    outline: str
    """SVG's commands for the lines that cross the row."""
    onward: str
    """Those for the lines that go on below it."""


class Rails(NamedTuple):
    rows: list[Row]
    width: int
    is_crowded: bool


def lay_out(reads: Sequence[Collection[int]]) -> Rails:
    """`reads` has, for each node, the earlier ones whose results it reads."""
    last_reader = {source: node for node, sources in enumerate(reads) for source in sources}
    rails: dict[int, int] = {}
    free = list(range(len(reads)))
    rows, widest = [], 0
    for node, sources in enumerate(reads):
        arriving = {_x(rails[source]) for source in sources}
        for source in (source for source in sources if last_reader[source] == node):
            heapq.heappush(free, rails.pop(source))
        passing, own = set(map(_x, rails.values())), free[0]
        if node in last_reader:
            rails[node] = heapq.heappop(free)
        rows.append(_row(_x(own), arriving, passing, is_read=node in last_reader))
        widest = max(widest, own)
    return Rails(rows, _x(widest) + _SPACING, widest >= MOST_RAILS)


def _x(rail: int) -> int:
    return _SPACING * min(rail, MOST_RAILS - 1) + 6


def _row(x: int, arriving: set[int], passing: set[int], *, is_read: bool) -> Row:
    middle = ROW_HEIGHT // 2
    lines = [f"M{start} 0Q{start} {middle} {x} {middle}" for start in sorted(arriving)]
    lines += [f"M{x} {middle}V{ROW_HEIGHT}"] * is_read
    return Row(
        x, "".join(lines) + _uprights(passing), _uprights(passing | {x} if is_read else passing)
    )


def _uprights(places: set[int]) -> str:
    return "".join(f"M{x} 0V{ROW_HEIGHT}" for x in sorted(places))
