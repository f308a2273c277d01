"""What befell the devices in a run, in words and in order of time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drivers.simulated.hardware import Window
from drivers.simulated.spec import FaultKind
from hal.io.units import DURATION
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
        events += _throttling(name, result)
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


def _throttling(name: str, result: SimulationResult) -> Iterator[Event]:
    if (first_ms := result.devices[name]["first_throttled_ms"]) is not None:
        first_ns, total_ns = round(first_ms * 1e6), result.samples[name][-1].throttled_ns
        text = f"first throttled at {_time(first_ns, 3)}, and for {_time(total_ns, 3)} in all"
        yield Event(first_ns, name, text)


def _span(start_ns: int, end_ns: int, run_end_ns: int) -> str:
    if start_ns == end_ns:
        return f"at {_time(start_ns)}"
    if end_ns == run_end_ns:
        return f"from {_time(start_ns)} to the end" if start_ns else "throughout"
    digits = next((n for n in range(4, 15) if _time(start_ns, n) != _time(end_ns, n)), 15)
    return f"from {_time(start_ns, digits)} to {_time(end_ns, digits)}"


def _time(time_ns: int, digits: int = 4) -> str:
    return DURATION.format(time_ns, digits) if time_ns else "0 s"
