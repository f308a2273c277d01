"""When a device is down, and which faults strike which calls."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Sequence

from drivers.simulated.hardware.randomness import generator_for, in_blocks
from drivers.simulated.hardware.scripts import Ambush, Script, Window
from drivers.simulated.spec import (
    FOREVER_NS,
    OUTAGES,
    SEVERITY,
    Availability,
    Call,
    Fault,
    FaultKind,
    strikes_calls,
)
from hal import DeviceStatus

LOSES_MODELS = (FaultKind.CRASH, FaultKind.ABSENT)

_STATUS_DURING = {
    None: DeviceStatus.AVAILABLE,
    FaultKind.BUSY: DeviceStatus.BUSY,
    FaultKind.OFFLINE: DeviceStatus.OFFLINE,
    FaultKind.CRASH: DeviceStatus.OFFLINE,
    FaultKind.ABSENT: DeviceStatus.UNKNOWN,
}
_KIND_OF_STATUS = {
    DeviceStatus.BUSY: FaultKind.BUSY,
    DeviceStatus.OFFLINE: FaultKind.OFFLINE,
    DeviceStatus.UNKNOWN: FaultKind.ABSENT,
}


class FaultTimeline:
    """One device's faults. It has no clock: every question says what the time is."""

    def __init__(
        self, device: str, availability: Availability, faults: Sequence[Fault], seed: int
    ) -> None:
        self.scripts = [Script(fault, device, seed) for fault in faults]
        self.call_scripts = [script for script in self.scripts if strikes_calls(script.fault)]
        self.ambushes = {
            call: Ambush([s for s in self.call_scripts if (s.fault.call or Call.EXECUTE) is call])
            for call in Call
        }
        self.history: list[Window] = []
        """The outages that have started."""
        self.next_start_ns = FOREVER_NS
        """When the next outage starts."""
        self.down_until_ns = 0
        self.held_down: FaultKind | None = None
        """What keeps the device down when no outage does: the state of its computing driver."""
        self.is_wanted = False
        """Whether anyone has given the device work, or asked whether it could take some."""
        self._restart_ns = availability.restart
        self._restarts = 0
        self._outage: FaultKind | None = None
        self._order = itertools.count()
        self._upcoming: list[tuple[Window, int, Iterator[Window], Script | None]] = []
        """A heap of each source's next outage, with a tie-breaker, its later ones and its fault."""

        if availability.status in _KIND_OF_STATUS:
            self.begin(_KIND_OF_STATUS[availability.status], 0, FOREVER_NS)
        if availability.mean_uptime:
            self._expect(self._random_crashes(device, availability.mean_uptime, seed), None)
        for script in self.scripts:
            if not strikes_calls(script.fault):
                is_crash = script.fault.kind is FaultKind.CRASH
                windows = script.windows(self._restart_ns if is_crash else FOREVER_NS)
                self._expect(itertools.islice(windows, script.fault.times), script)

    def outage(self, now_ns: int) -> FaultKind | None:
        """What keeps the device down. Of overlapping outages, the severest holds to the end."""
        while self.next_start_ns <= now_ns:
            window, _, rest, script = heapq.heappop(self._upcoming)
            self._expect(rest, script)
            self._open(window)
            if script:
                script.fired += 1
        return self._outage if now_ns < self.down_until_ns else self.held_down

    def status(self, now_ns: int) -> DeviceStatus:
        return _STATUS_DURING[self.outage(now_ns)]

    def restarts(self, now_ns: int) -> int:
        self.outage(now_ns)
        return self._restarts

    def hold_down(self, status: DeviceStatus) -> None:
        self.held_down = _KIND_OF_STATUS.get(status)

    def next_change_ns(self, now_ns: int) -> int:
        back_ns = self.down_until_ns if self.down_until_ns > now_ns else FOREVER_NS
        return min(self.next_start_ns, back_ns)

    def severest_since(self, count: int) -> FaultKind | None:
        """Of the outages after the first `count`, the worst that would stop work in hand."""
        begun = self.history[count:]
        kinds = (w.kind for w in begun if w.end_ns > w.start_ns or w.kind in LOSES_MODELS)
        return max(kinds, key=SEVERITY.__getitem__, default=None)

    def outages(self) -> list[Window]:
        """When the device was down, so far."""
        held = [Window(0, FOREVER_NS, self.held_down)] if self.held_down else []
        return held + self.history

    def interruption(self, before_ns: int, seen: int) -> Window | None:
        """The first outage past the first `seen` that would cut short a call ending then."""
        windows = self.history[seen:]
        if self.next_start_ns < before_ns:
            windows += (window for window, *_ in self._upcoming)
        cutting = (w for w in windows if w.start_ns < before_ns and w.kind is not FaultKind.BUSY)
        return min(cutting, default=None)

    def strike(self, call: Call, now_ns: int, key: int) -> list[Fault]:
        """The faults that a call sets off, severest first. Outages among them begin."""
        struck = self.ambushes[call].strike(now_ns, key)
        for fault in struck:
            if fault.kind in OUTAGES:
                self.begin(fault.kind, now_ns, fault.duration)
        return sorted(struck, key=lambda fault: -SEVERITY[fault.kind])

    def begin(self, kind: FaultKind, start_ns: int, duration_ns: int | None = None) -> None:
        """Add an outage. Without a duration, a crash lasts for the restart and others no time."""
        if duration_ns is None:
            duration_ns = self._restart_ns if kind is FaultKind.CRASH else 0
        self._expect(iter([Window(start_ns, min(start_ns + duration_ns, FOREVER_NS), kind)]), None)

    def restore(self, now_ns: int) -> None:
        self.outage(now_ns)
        self.down_until_ns = min(self.down_until_ns, now_ns)

    def unfired(self, now_ns: int) -> list[Fault]:
        """The faults that have had no effect so far. One left to chance need not have any."""
        self.outage(now_ns)
        return [
            script.fault
            for script in self.scripts
            if script.fault.probability is None and not self._has_had_effect(script)
        ]

    def complaints(self, now_ns: int) -> list[str]:
        """A message for each unfired fault."""
        cause = "" if self.is_wanted else "; no work was placed on the device"
        return [f"a fault never fired: {fault}{cause}" for fault in self.unfired(now_ns)]

    def windows(self) -> list[Window]:
        """When each fault was at work, so far."""
        return sorted([*self.outages(), *(w for script in self.scripts for w in script.struck())])

    def _has_had_effect(self, script: Script) -> bool:
        """An outage of a device that nobody wants proves nothing. Its absence is another phone."""
        counts_unmet = strikes_calls(script.fault) or script.fault.kind is FaultKind.ABSENT
        return script.fired > 0 and (self.is_wanted or counts_unmet)

    def _expect(self, windows: Iterator[Window], script: Script | None) -> None:
        if window := next(windows, None):
            heapq.heappush(self._upcoming, (window, next(self._order), windows, script))
        self.next_start_ns = self._upcoming[0][0].start_ns if self._upcoming else FOREVER_NS

    def _open(self, window: Window) -> None:
        ongoing = self._outage if window.start_ns < self.down_until_ns else None
        self._outage = max(window.kind, ongoing or window.kind, key=SEVERITY.__getitem__)
        self.down_until_ns = max(self.down_until_ns, window.end_ns)
        self._restarts += window.kind in LOSES_MODELS
        self.history.append(window)

    def _random_crashes(self, device: str, mean_uptime_ns: int, seed: int) -> Iterator[Window]:
        generator = generator_for(seed, "uptime", device)
        up_ns = 0
        for uptime_ns in in_blocks(lambda count: generator.exponential(mean_uptime_ns, count)):
            crash_ns = up_ns + max(round(uptime_ns), 1)
            up_ns = crash_ns + self._restart_ns
            yield Window(crash_ns, up_ns, FaultKind.CRASH)
