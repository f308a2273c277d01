"""What befell the devices in a run, in words and in order of time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from drivers.simulated.hardware import Window
from drivers.simulated.spec import FaultKind
from hal.io.units import DURATION
from sim.engine import Sample
from sim.results import SimulationResult

_MOST_TOLD_APART = 3
"""Of one device's faults of one kind."""
_STATES = {
    FaultKind.SLOWDOWN: "slowed down",
    FaultKind.WRONG_OUTPUT: "giving wrong outputs",
    FaultKind.ERROR: "giving errors",
    FaultKind.HANG: "hanging",
    FaultKind.CRASH: "down after a crash",
}


class Event(NamedTuple):
    time_ns: int
    name: str
    text: str


def events_of(result: SimulationResult) -> list[Event]:
    events: list[Event] = []
    for name in result.devices:
        events += _faults(name, result.faults[name], result.end_ns)
        events += _throttling(name, result.samples[name])
    return sorted(events, key=lambda event: event.time_ns)


def _faults(name: str, windows: Sequence[Window], end_ns: int) -> Iterator[Event]:
    for kind in sorted({window.kind for window in windows}):
        own, state = [each for each in windows if each.kind is kind], _STATES.get(kind, kind)
        if len(own) <= _MOST_TOLD_APART:
            yield from (Event(w.start_ns, name, f"{state} {_span(*w[:2], end_ns)}") for w in own)
        else:
            first, last = (_span(*window[:2], end_ns) for window in (own[0], own[-1]))
            yield Event(
                own[0].start_ns, name, f"{state} {len(own):,} times: first {first}, last {last}"
            )


def _throttling(name: str, samples: Sequence[Sample]) -> Iterator[Event]:
    for earlier, later in pairwise(samples):
        if later.throttled_ns:
            start_ns = max(later.time_ns - later.throttled_ns, earlier.time_ns)
            total = _time(samples[-1].throttled_ns, 3)
            yield Event(
                start_ns, name, f"first throttled at {_time(start_ns, 3)}, and for {total} in all"
            )
            return


def _span(start_ns: int, end_ns: int, run_end_ns: int) -> str:
    if start_ns == end_ns:
        return f"at {_time(start_ns)}"
    if end_ns == run_end_ns:
        return f"from {_time(start_ns)} to the end" if start_ns else "throughout"
    digits = next((n for n in range(4, 15) if _time(start_ns, n) != _time(end_ns, n)), 15)
    return f"from {_time(start_ns, digits)} to {_time(end_ns, digits)}"


def _time(time_ns: int, digits: int = 4) -> str:
    return DURATION.format(time_ns, digits) if time_ns else "0 s"
