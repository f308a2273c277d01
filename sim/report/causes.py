"""What went wrong with requests, and why an expectation was broken, as far as the run shows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sim.engine import Ending, Mask
from sim.metrics import MILLISECONDS, SHARE
from sim.report.events import Event
from sim.results import SimulationResult, Verdict
from sim.wording import counted

_MOST_OF_A_KIND = 3
_NOTABLE_SHARE = 0.1
_LATE = "finished late"
_PARTS = {"bandwidth": "lost to shared memory bandwidth"}
_MOST_CAUSES = 20
"""Of one stream."""


class Trouble(NamedTuple):
    """Some requests of a stream that went the same wrong way."""

    stream: str
    outcome: str
    cause: str
    requests: int
    first_ns: int
    last_ns: int
    """When the first and the last of them arrived."""

    @property
    def is_loss(self) -> bool:
        return self.outcome in (Ending.FAILED, Ending.DROPPED)


class Failure(NamedTuple):
    """The expectations that one stream or device broke."""

    verdicts: Sequence[Verdict]
    causes: Sequence[str]


def failures_of(result: SimulationResult, events: Sequence[Event]) -> dict[str, Failure]:
    unmet: dict[str, list[Verdict]] = {}
    for verdict in result.expectations:
        if not verdict.met:
            unmet.setdefault(verdict.name, []).append(verdict)
    return {name: Failure(own, _causes_of(result, name, events)) for name, own in unmet.items()}


def troubles_of(result: SimulationResult, name: str) -> list[Trouble]:
    """The commonest first. A request that went wrong in two ways counts in both."""
    scenario = result.study.scenario
    requests = result.requests[name].since(scenario.warm_up)
    counts = np.bincount(requests.route, minlength=len(requests.routes))
    routes_of: dict[tuple[str, str], list[int]] = {}
    for number, route in enumerate(requests.routes):
        ways = [
            (f"fell back from {f.source} to {f.target}", f"{f.cause.message} ({f.cause.code.name})")
            for f in route.fallbacks
        ]
        for way in dict.fromkeys(ways + [(str(route.ending), route.cause)] * bool(route.cause)):
            routes_of.setdefault(way, []).append(number)
    ranked = sorted(routes_of, key=lambda way: -counts[routes_of[way]].sum())
    groups: dict[tuple[str, str], Mask] = {
        way: np.isin(requests.route, routes_of[way]) for way in ranked[:_MOST_CAUSES]
    }
    if rarer := ranked[_MOST_CAUSES:]:
        numbers = [number for way in rarer for number in routes_of[way]]
        groups["", counted(len(rarer), "rarer cause")] = np.isin(requests.route, numbers)
    if requests.lost_caches is not None:
        groups["prefilled again", "its cache was lost"] = requests.lost_caches > 0
    missed = requests.missed(scenario.streams[name].deadline)
    groups[_LATE, ""] = missed & requests.ended(Ending.COMPLETED)
    return [
        Trouble(name, *way, len(arrivals_ns), int(arrivals_ns[0]), int(arrivals_ns[-1]))
        for way, chosen in groups.items()
        if len(arrivals_ns := requests.arrival_ns[chosen])
    ]


def _causes_of(result: SimulationResult, name: str, events: Sequence[Event]) -> list[str]:
    if name not in result.streams:
        own = [f"{name} {event.text}" for event in events if event.name == name]
        return [*own[:_MOST_OF_A_KIND], _load(result, name)]
    devices, troubles = devices_of(result, name), troubles_of(result, name)
    felt = [f"{event.name} {event.text}" for event in events if event.name in devices]
    losses_first = sorted(troubles, key=lambda trouble: not trouble.is_loss)
    wrong = [
        f"{t.requests:,} {t.outcome}: {t.cause}" for t in losses_first if t.outcome and t.cause
    ]
    upsets, slowness = (
        [*felt[:_MOST_OF_A_KIND], *wrong[:_MOST_OF_A_KIND]],
        [*_slowness(result, name)],
    )
    late = sum(trouble.requests for trouble in troubles if trouble.outcome == _LATE)
    # A fault that touched fewer than half of the late requests is not the main cause.
    is_mostly_slow = late > 2 * (sum(trouble.requests for trouble in troubles) - late)
    return slowness + upsets if is_mostly_slow else upsets + slowness


def devices_of(result: SimulationResult, name: str) -> set[str]:
    """Those whose faults the stream could feel."""
    routes = result.requests[name].routes
    return {
        *(step["device"] for step in result.streams[name]["plan"]),
        *(step.device for route in routes for step in route.steps),
        *(d for route in routes for move in route.fallbacks for d in (move.source, move.target)),
    } or set(result.devices)


def _slowness(result: SimulationResult, name: str) -> Iterator[str]:
    """Where the time went, of the late requests or else of the slowest hundredth."""
    scenario = result.study.scenario
    requests = result.requests[name].since(scenario.warm_up)
    completed, latency_ns = requests.ended(Ending.COMPLETED), requests.latency_ns
    if not latency_ns[completed].any():
        return
    chosen = completed & requests.missed(scenario.streams[name].deadline)
    which = counted(int(chosen.sum()), "late request")
    if not chosen.any():
        chosen = completed & (latency_ns >= np.quantile(latency_ns[completed], 0.99))
        which = "slowest requests"
    total_ns = float(latency_ns[chosen].mean())
    shares = {p: getattr(requests, f"{p}_ns")[chosen].mean() / total_ns for p in requests.parts}
    largest = sorted(shares, key=lambda part: -shares[part])
    notable = [part for part in largest if shares[part] >= _NOTABLE_SHARE]
    parts = ", ".join(f"{shares[part]:.0%} {_PARTS.get(part, part)}" for part in notable)
    yield f"the {which} took {MILLISECONDS.format(total_ns / 1e6)} on average: {parts}"
    # The stream as a whole may wait longer for a device that these requests never reached.
    usual = requests.routes[int(np.bincount(requests.route[chosen]).argmax())]
    used = {step.device for step in usual.steps}
    waits_ms = {d: ms for d, ms in result.streams[name]["waiting_ms"].items() if d in used}
    if shares["queueing"] >= _NOTABLE_SHARE and any(waits_ms.values()):
        device = max(waits_ms, key=waits_ms.__getitem__)
        yield f"it waited longest for {device}; {_load(result, device)}"


def _load(result: SimulationResult, device: str) -> str:
    busy = SHARE.format(round(result.devices[device]["utilization"], 3))
    users = [name for name, each in result.streams.items() if device in each["device_share"]]
    named = ", ".join(users) if len(users) <= _MOST_OF_A_KIND else counted(len(users), "stream")
    return f"{device} was busy {busy} of the time" + (f", with {named}" if users else "")
