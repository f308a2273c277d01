"""Sizes past which a scenario is refused, before it runs wherever they can be foreseen."""

from __future__ import annotations

from collections.abc import Mapping, Sized

from hal import BadInput
from hal.io.document import Document
from hal.io.records import KeyPath
from sim.scenario.generation import MAX_TOKENS, Generate
from sim.scenario.spec import Scenario

MAX_REQUESTS = 20_000_000
"""In one replication."""
MAX_IN_FLIGHT = 2_000_000
"""Requests that have arrived and not ended. Each takes ten times the memory of one that has."""
MAX_OUTAGES = 1_000_000
"""Of one device, in one replication."""
MAX_WAITS = 100_000
"""How often a scheduler may put off one request."""
MAX_LOST_CACHES = 100
"""How often one generation may have to prefill again before it is dropped."""
MAX_TRACE_SPANS = 500_000
"""A longer trace is cut short, with a warning."""


def check_limits(
    scenario: Scenario,
    document: Document,
    replays: Mapping[str, Sized],
    generations: Mapping[str, Generate],
) -> None:
    """Refuse a scenario whose own numbers show that it would pass a limit."""
    for name, stream in scenario.streams.items():
        arrival = stream.arrival
        at_once = arrival.requests_at_once * (arrival.clients or 1) * arrival.fan_out
        check_in_flight(at_once, document.where(("streams", name, "arrival")))
    counts = {name: expected_requests(scenario, name, replays) for name in scenario.streams}
    busiest = max(counts, key=counts.__getitem__)
    check_request_count(sum(counts.values()), document.where(("streams", busiest, "arrival")))
    for name, generate in generations.items():
        passes = generate.tokens.usual + generate.prompt.usual // (generate.chunk or MAX_TOKENS)
        if counts[name] * passes > MAX_REQUESTS:
            raise BadInput(
                f"would make about {counts[name] * passes:.3g} tokens and chunks; "
                f"the limit is {MAX_REQUESTS:,}",
                where=document.where(("streams", name, "generate")),
                hint="lower the rate, or shorten the `duration`",
            )
    for path, period_ns in _fault_periods_ns(scenario).items():
        if (count := scenario.duration / period_ns) > MAX_OUTAGES:
            raise BadInput(
                f"would make about {count:.3g} faults; the limit is {MAX_OUTAGES:,}",
                where=document.where(path),
                hint="check its unit, or shorten the `duration`",
            )


def check_request_count(count: float, where: str) -> None:
    if count > MAX_REQUESTS:
        raise BadInput(
            f"the run would have about {count:.3g} requests; the limit is {MAX_REQUESTS:,}",
            where=where,
            hint="lower the rate, or shorten the `duration` and use `replications`",
        )


def check_in_flight(count: int, where: str) -> None:
    if count > MAX_IN_FLIGHT:
        raise BadInput(
            f"{count:,} requests would be waiting at once; the limit is {MAX_IN_FLIGHT:,}",
            where=where,
            hint="send fewer, or shed the excess with a device's `queue_limit`",
        )


def expected_requests(scenario: Scenario, name: str, replays: Mapping[str, Sized]) -> float:
    """For a closed loop, only the first round: the rest depends on the plan."""
    requests_each = 1.0
    while (arrival := scenario.streams[name].arrival).after is not None:
        requests_each *= arrival.probability * (arrival.mean_fan_out or arrival.fan_out)
        name = arrival.after
    requests_each *= arrival.requests_at_once
    if rate_hz := arrival.periodic or arrival.poisson:
        seconds = (arrival.end_ns(scenario.duration) - arrival.start) / 1e9
        return requests_each * max(rate_hz * seconds, 1)
    return requests_each * (len(replays[name]) if name in replays else arrival.clients or 1)


def _fault_periods_ns(scenario: Scenario) -> dict[KeyPath, int]:
    """The time from one fault to the next, by the key that makes it repeat."""
    periods_ns: dict[KeyPath, int] = {
        ("faults", position, "every"): fault.every
        for position, fault in enumerate(scenario.faults)
        if fault.every and not (fault.times and fault.times <= MAX_OUTAGES)
    }
    for name, device in scenario.devices.items():
        if uptime_ns := device.availability.mean_uptime:
            path = ("devices", name, "availability", "mean_uptime")
            periods_ns[path] = uptime_ns + device.availability.restart
    return periods_ns
