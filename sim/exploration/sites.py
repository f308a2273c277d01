"""The calls at which faults can be injected, and the faults that aim at them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

from drivers.simulated.hardware import LOSES_MODELS
from drivers.simulated.spec import Call, FaultKind
from hal.io.units import DURATION
from hal.runtime.planning import format_indices
from sim.engine import Run
from sim.results import SimulationResult

_OUTAGE = {"duration": "100 ms"}
_DETAILS: dict[FaultKind, dict[str, Any]] = {
    FaultKind.SLOWDOWN: {"factor": 10},
    FaultKind.BUSY: _OUTAGE,
    FaultKind.OFFLINE: _OUTAGE,
    FaultKind.ABSENT: _OUTAGE,
}


class Place(NamedTuple):
    """What a call is for."""

    stream: str | None
    """None for the first preparation after a restart, whichever stream asks for it."""
    device: str
    call: Call
    operations: tuple[int, ...]
    phase: str = ""
    """In a generation, `prefill` or `decode`."""

    def __str__(self) -> str:
        if self.stream is None:
            return f"{self.device} preparing again after its restart"
        verb = "preparing" if self.call is Call.PREPARE else "executing"
        noun = "operations" if len(self.operations) > 1 else "operation"
        owner = f"{self.stream}'s {self.phase}" if self.phase else self.stream
        return f"{self.device} {verb} {noun} {format_indices(self.operations)} of {owner}"


class Site(NamedTuple):
    """One call: the `nth` of its kind on its device from `at_ns` on."""

    place: Place
    at_ns: int
    nth: int

    @property
    def address(self) -> tuple[str, Call, int, int]:
        """All that a fault can aim at."""
        return self.place.device, self.place.call, self.at_ns, self.nth


class Injection(NamedTuple):
    site: Site
    kind: FaultKind

    @property
    def fault(self) -> dict[str, Any]:
        """As a scenario's `faults` would have it."""
        place, at_ns, nth = self.site
        fault = {"device": place.device, "kind": self.kind.value, "call": place.call.value}
        start = {"at": DURATION.format(at_ns)} if at_ns else {}
        return {**fault, **start, "nth": nth, **_DETAILS.get(self.kind, {})}

    @property
    def gist(self) -> tuple[Place, FaultKind]:
        """What it has in common with the same fault at a later call."""
        return self.site.place, self.kind


def sites_of(result: SimulationResult, after: Site | None = None) -> list[Site]:
    """The first call at each place in a traced run, in order of time.

    With `after`, where a fault struck, they are the calls that follow it: of fallbacks too.
    """
    compiling = after is None or (after.place.call is Call.PREPARE and not after.at_ns)
    compiled = list(_before_time_zero(result)) if compiling else []
    calls = [*compiled, *_while_running(result, compiled)]
    if after:
        addresses = [call.address for call in compiled]
        if after.address in addresses:
            calls = calls[addresses.index(after.address) :]
        calls = [c for c in calls if c.at_ns >= after.at_ns and c.address != after.address]
        calls += _after_restarts(result)
    warm_up_ns = result.study.scenario.warm_up
    firsts: dict[Place, Site] = {}
    for call in calls:
        if after or call.place.call is Call.PREPARE or call.at_ns >= warm_up_ns:
            firsts.setdefault(call.place, call)
    return list(firsts.values())


def _before_time_zero(result: SimulationResult) -> Iterator[Site]:
    """No trace has these, but a run that is set up and not started has made only them."""
    counts: Counter[str] = Counter()
    with closing(Run(result.study, result.seed)) as run:
        for name, flow in run.flows.items():
            for step in flow.host.tasks:
                counts[step.device] += 1
                place = Place(name, step.device, Call.PREPARE, step.operations)
                yield Site(place, 0, counts[step.device])


def _while_running(result: SimulationResult, compiled: list[Site]) -> Iterator[Site]:
    assert result.spans is not None
    counts = Counter((site.place.device, Call.PREPARE, 0) for site in compiled)
    spans = sorted(
        (span for each in result.spans.values() for span in each),
        key=lambda span: (span.start_ns, span.activity != Call.PREPARE),
    )
    begun = set()
    for span in spans:
        phase = "" if span.activity in (Call.PREPARE, Call.EXECUTE) else span.activity
        call, device = Call.EXECUTE if phase else Call(span.activity), span.step.device
        work = (span.stream, span.request, span.step, span.activity)
        # A step that was pre-empted has several spans, but is one call.
        if work not in begun:
            counts[device, call, span.start_ns] += 1
            place = Place(span.stream, device, call, span.step.operations, phase)
            yield Site(place, span.start_ns, counts[device, call, span.start_ns])
        if span.error:
            begun.discard(work)
        else:
            begun.add(work)


def _after_restarts(result: SimulationResult) -> Iterator[Site]:
    """Models are prepared again in the background, which no trace shows."""
    for device, windows in result.faults.items():
        ends_ns = [window.end_ns for window in windows if window.kind in LOSES_MODELS]
        if ends_ns and ends_ns[0] < result.end_ns:
            yield Site(Place(None, device, Call.PREPARE, ()), max(ends_ns[0], 1), 1)
