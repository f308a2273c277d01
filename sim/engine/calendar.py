"""Virtual time: what is to happen, in order."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from drivers.simulated.spec import FOREVER_NS

# The order within one nanosecond. A device's status changes first, so that no new work goes to it,
# but the work that it has is struck only after the completions. Streams add their rank to ARRIVAL.
STATUS, COMPLETION, FAULT, ARRIVAL = range(4)

Entry = list[Any]
"""A time, an order, a number that breaks ties, and the action."""


class Calendar:
    def __init__(self) -> None:
        self.now_ns = 0
        self._entries: list[Entry] = []
        self._numbers = itertools.count()

    def at(self, time_ns: int, order: int, action: Callable[[int], None]) -> Entry:
        """Have `action` called then, with the time."""
        entry = [time_ns, order, next(self._numbers), action]
        heappush(self._entries, entry)
        return entry

    def cancel(self, entry: Entry) -> None:
        """Taking an entry out of a heap is slow, so it stays and does nothing."""
        if entry:
            entry[-1] = lambda now_ns: None

    def run_until(self, end_ns: int) -> None:
        """Do what comes before `end_ns`."""
        entries = self._entries
        while entries and entries[0][0] < end_ns:
            self.now_ns, _, _, action = heappop(entries)
            action(self.now_ns)
        self.now_ns = end_ns

    def step(self) -> bool:
        """Do the next thing, if anything more will ever happen."""
        if not self._entries or self._entries[0][0] >= FOREVER_NS:
            return False
        self.now_ns, _, _, action = heappop(self._entries)
        action(self.now_ns)
        return True
