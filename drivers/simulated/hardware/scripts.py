"""Scripted faults: when each is armed, and which calls it strikes."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from drivers.simulated.hardware.randomness import KeyedDraws
from drivers.simulated.spec import FOREVER_NS, OUTAGES, Fault, FaultKind


class Window(NamedTuple):
    """A time for which a fault was at work."""

    start_ns: int
    end_ns: int
    kind: FaultKind


class Script:
    """One fault, and how far it has got."""

    def __init__(self, fault: Fault, device: str, seed: int) -> None:
        self.fault = fault
        self.fired = 0
        self.calls = 0
        self._first_ns, self._last_ns = FOREVER_NS, 0
        self._device, self._seed = device, seed
        unbounded = fault.duration is None and not fault.nth and fault.probability is None
        # The watchdog's restart cures a hang, unless the fault says how long it persists.
        self._most = fault.times or (1 if unbounded and fault.kind is FaultKind.HANG else None)

    def next_armed_ns(self, now_ns: int) -> int:
        """The first time from now at which it could strike a call."""
        fault = self.fault
        if self.fired == self._most or (fault.nth and self.calls >= max(fault.nth)):
            return FOREVER_NS
        if now_ns < fault.at or fault.duration is None or fault.kind in OUTAGES:
            return max(now_ns, fault.at)
        into_ns = (now_ns - fault.at) % (fault.every or FOREVER_NS)
        return (
            now_ns if into_ns < fault.duration else now_ns - into_ns + (fault.every or FOREVER_NS)
        )

    def strikes(self, now_ns: int, key: int) -> bool:
        """Whether it strikes a call that it is armed for."""
        fault = self.fault
        self.calls += 1
        if fault.nth and self.calls not in fault.nth:
            return False
        if fault.probability is not None and self._draws.uniform(key) >= fault.probability:
            return False
        self.fired += 1
        self._first_ns, self._last_ns = min(self._first_ns, now_ns), now_ns
        return True

    def windows(self, default_ns: int) -> Iterator[Window]:
        fault = self.fault
        length_ns = default_ns if fault.duration is None else fault.duration
        starts = itertools.count(fault.at, fault.every) if fault.every else [fault.at]
        for start_ns in starts:
            yield Window(start_ns, min(start_ns + length_ns, FOREVER_NS), fault.kind)

    def struck(self) -> list[Window]:
        """The times over which a fault that is no outage struck calls."""
        if not self.fired or self.fault.kind in OUTAGES:
            return []
        if self.fault.duration is None:
            return [Window(self._first_ns, self._last_ns, self.fault.kind)]
        return list(itertools.takewhile(lambda w: w.start_ns <= self._last_ns, self.windows(0)))

    @cached_property
    def _draws(self) -> KeyedDraws:
        contents = self.fault.model_dump_json(exclude={"device"}, exclude_defaults=True)
        return KeyedDraws(self._seed, "fault", self._device, contents)


class Ambush:
    """The scripts that lie in wait for one kind of call. It looks only at those that are armed."""

    def __init__(self, scripts: Sequence[Script]) -> None:
        self.calm_until_ns = 0 if scripts else FOREVER_NS
        """No call that starts before this is struck."""
        self.scripts = scripts
        self._armed: list[int] = []
        self._waiting = sorted((script.fault.at, n) for n, script in enumerate(scripts))
        """A heap of when each of the others is next armed, with its position."""

    def strike(self, now_ns: int, key: int) -> list[Fault]:
        """The faults that a call sets off, in the order of the file."""
        if now_ns < self.calm_until_ns:
            return []
        due, self._armed, struck = self._armed, [], []
        while self._waiting and self._waiting[0][0] <= now_ns:
            due.append(heapq.heappop(self._waiting)[1])
        for position in sorted(due):
            script = self.scripts[position]
            if (armed_ns := script.next_armed_ns(now_ns)) > now_ns:
                heapq.heappush(self._waiting, (armed_ns, position))
                continue
            self._armed.append(position)
            if script.strikes(now_ns, key):
                struck.append(script.fault)
        self.calm_until_ns = 0 if self._armed else self._waiting[0][0]
        return struck
