"""The scores of MLPerf Inference's four load patterns."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from hal import BadInput
from sim.engine import Ending, Requests, Run
from sim.metrics import Summary
from sim.results.summary import latency_statistics
from sim.scenario import Stream, Study, arrivals, limits

_SERVER_MISS_RATE = 0.01
_RATE_TOLERANCE = 1.01
_FEWEST_REQUESTS = 20
_FEWEST_QUERIES = {
    arrivals.MlPerf.SINGLE_STREAM: 64,
    arrivals.MlPerf.MULTI_STREAM: 662,
    arrivals.MlPerf.SERVER: 459,
}
"""What LoadGen's early stopping asks for, to be 99% sure of the 90th or the 99th percentile. A
server may then have no late query (0.99 ** 459 < 0.01), and the others one above their score."""


def score(requests: Requests, stream: Stream, server_rate_hz: float) -> dict[str, Any] | None:
    """A pattern that waits for its answers has no score unless all of them came."""
    pattern = stream.arrival.mlperf
    if pattern is None:
        return None
    blank: dict[str, Any] = {"pattern": pattern.value, "latency_ms": None, "rate_hz": None}
    if pattern is arrivals.MlPerf.SERVER:
        is_valid = _meets_bound(requests, stream) and not _is_too_short(len(requests), stream)
        return blank | {"rate_hz": server_rate_hz if is_valid else None}
    if not len(requests) or not requests.ended(Ending.COMPLETED).all():
        return blank
    if pattern is arrivals.MlPerf.OFFLINE:
        total_ns = int(requests.end_ns.max())
        return blank | {"rate_hz": len(requests) * 1e9 / total_ns if total_ns else None}
    queries_ns = requests.latency_ns.reshape(-1, stream.arrival.requests_at_once).max(axis=1)
    percentile = "p90" if pattern is arrivals.MlPerf.SINGLE_STREAM else "p99"
    return blank | {"latency_ms": latency_statistics(queries_ns)[percentile]}


def doubts(stream: Stream, figures: Sequence[Summary]) -> Iterator[str]:
    """What is wrong with a stream's score, given its figures in each replication."""
    pattern = stream.arrival.mlperf
    short = [each for each in figures if _is_too_short(each["arrived"], stream)]
    if pattern is None or not short:
        return
    is_late = (short[0]["miss_rate"] or 0) > _SERVER_MISS_RATE
    if pattern is arrivals.MlPerf.SERVER and is_late:
        yield "no rate met the deadline, and the run is too short to try a lower one"
    else:
        yield (
            f"the run is too short for an MLPerf {pattern} score, which needs at least "
            f"{_FEWEST_QUERIES[pattern]} queries; lengthen the `duration`"
        )


def highest_rate_hz(study: Study, seed: int, name: str) -> float:
    """Bisect for the highest Poisson rate at which 99% of the stream's requests are in time.

    Every trial has the same random numbers, so only the rate differs between them. If no rate is
    low enough, this gives the lowest that was tried.
    """
    scenario, stream = study.scenario, study.scenario.streams[name]
    seconds = scenario.duration / 1e9
    lowest_hz = _FEWEST_REQUESTS / seconds

    def passes(rate_hz: float) -> bool:
        with closing(Run(study, seed, server_rate_hz=rate_hz)) as run:
            run.run()
        return _meets_bound(run.requests(name).since(scenario.warm_up), stream)

    good_hz, bad_hz = 0.0, math.inf
    rate_hz = max(_one_at_a_time_hz(study, seed, name) / 2, lowest_hz)
    while bad_hz > good_hz * _RATE_TOLERANCE and rate_hz >= lowest_hz:
        limits.check_request_count(
            rate_hz * seconds * stream.arrival.requests_at_once, f"stream {name}"
        )
        if passes(rate_hz):
            good_hz = rate_hz
        else:
            bad_hz = rate_hz
        rate_hz = 2 * good_hz if bad_hz == math.inf else (good_hz + bad_hz) / 2
    return good_hz or bad_hz


def _one_at_a_time_hz(study: Study, seed: int, name: str) -> float:
    """The rate of requests that each follow the last, or 0 if the model cannot be compiled."""
    with closing(Run(study, seed)) as idle:
        host = idle.flows[name].host
    if host.plan is None:
        return 0
    if not host.latency_ns:
        hint = "give the devices a `latency`"
        raise BadInput("no rate is too high for it", where=f"stream {name}", hint=hint)
    return 1e9 / host.latency_ns


def _meets_bound(requests: Requests, stream: Stream) -> bool:
    return bool(len(requests) and requests.missed(stream.deadline).mean() <= _SERVER_MISS_RATE)


def _is_too_short(requests: int, stream: Stream) -> bool:
    pattern, queries = stream.arrival.mlperf, requests // stream.arrival.requests_at_once
    return pattern in _FEWEST_QUERIES and queries < _FEWEST_QUERIES[pattern]
