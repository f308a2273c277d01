"""Virtual time: what is to happen, in order."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from drivers.simulated.spec import FOREVER_NS

# The order within one nanosecond. A device's status changes first, so that no new work goes to it,
# but the work that it has is struck only after the completions. Streams add their rank to ARRIVAL.
_FIRST, STATUS, COMPLETION, FAULT, ARRIVAL = range(5)

Entry = list[Any]
"""A time, an order, a number that breaks ties, and the action."""


def _end(now_ns: int) -> None:
    """Marks where `run_until` stops."""


def _cancelled(now_ns: int) -> None:
    pass


class Calendar:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        """A heap."""
        self.numbers = itertools.count()

    def at(self, time_ns: int, order: int, action: Callable[[int], None]) -> Entry:
        """Have `action` called then, with the time."""
        entry = [time_ns, order, next(self.numbers), action]
        heappush(self.entries, entry)
        return entry

    def cancel(self, entry: Entry) -> None:
        """Taking an entry out of a heap is slow, so it stays and does nothing."""
        if entry:
            entry[-1] = _cancelled

    def run_until(self, end_ns: int) -> None:
        """Do what comes before `end_ns`."""
        self.at(end_ns, _FIRST, _end)
        for now_ns, _, _, action in map(heappop, itertools.repeat(self.entries)):
            if action is _end:
                return
            action(now_ns)

    def step(self) -> int | None:
        """Do the next thing and return its time, unless nothing more will ever happen."""
        if not self.entries or (now_ns := self.entries[0][0]) >= FOREVER_NS:
            return None
        heappop(self.entries)[-1](now_ns)
        return int(now_ns)
