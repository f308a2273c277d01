"""The figures of one replication, as they appear in the JSON result."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from drivers.simulated.hardware import LOSES_MODELS, Window
from hal.runtime.planning import milliseconds
from sim.engine import Column, Ending, Mask, Requests, Route, Sample, Station
from sim.metrics import LATENCY_STATISTICS
from sim.scenario import Scenario, Stream

K = TypeVar("K")

_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
_BACKLOG_PERIODS = 8
_BACKLOG_SAMPLES = 128
"""In each period."""
_LEAST_BACKLOG_GROWTH = 2
_UNDISTURBED = {"episodes": 0, "mean": 0.0, "max": 0.0, "recovered": True}


def of_stream(
    everything: Requests, stream: Stream, scenario: Scenario, end_ns: int
) -> dict[str, Any]:
    """`everything` includes the warm-up, and `end_ns` is when the run ended."""
    requests = everything.since(scenario.warm_up)
    arrived, completed = len(requests), requests.ended(Ending.COMPLETED)
    counts = np.bincount(requests.route, minlength=len(requests.routes)).tolist()
    routes = [(route, count) for route, count in zip(requests.routes, counts, strict=True) if count]
    endings = _tally((route.ending, count) for route, count in routes)
    answered = endings.get(Ending.COMPLETED, 0)
    fell_back = sum(count for route, count in routes if route.fallbacks)
    is_disturbed = fell_back or Ending.FAILED in endings
    misses = int(np.count_nonzero(requests.missed(stream.deadline)))
    in_time = int(np.count_nonzero(completed & (requests.end_ns <= scenario.duration)))
    end_to_end = None
    if stream.arrival.after is not None:
        end_to_end = latency_statistics((requests.end_ns - requests.origin_ns)[completed])
    first_ns, last_ns = stream.arrival.start, stream.arrival.end_ns(scenario.duration)
    return {
        "arrived": arrived,
        **{ending.value: endings.get(ending, 0) for ending in Ending},
        "fell_back": fell_back,
        "deadline_misses": misses,
        "unstable": _is_unstable(everything, first_ns, last_ns),
        "availability": answered / arrived if arrived else None,
        "miss_rate": misses / arrived if arrived else None,
        "throughput_hz": in_time * 1e9 / (scenario.duration - scenario.warm_up),
        "device_share": _device_share(routes),
        "latency_ms": latency_statistics(requests.latency_ns[completed]),
        "end_to_end_ms": end_to_end,
        "latency_parts_ms": _latency_parts(requests, completed, answered),
        "recovery_ms": _recovery(requests, end_ns) if is_disturbed else dict(_UNDISTURBED),
        **_causes(routes),
    }


def of_generation(
    requests: Requests, operations: Counter[str], scenario: Scenario
) -> dict[str, Any]:
    """An answer that was cut short counts with the tokens that it gave."""
    tokens, first_ns, gaps_ns = requests.tokens, requests.first_token_ns, requests.longest_gap_ns
    assert tokens is not None and first_ns is not None and gaps_ns is not None
    assert requests.energy_nj is not None and requests.lost_caches is not None
    completed, total = requests.ended(Ending.COMPLETED), int(tokens.sum())
    later_tokens = int((tokens - 1).sum(where=completed))
    later_ns = int((requests.latency_ns - first_ns).sum(where=completed))
    has_power = all(scenario.devices[device].power for device in operations)
    return {
        "device_share": {d: count / operations.total() for d, count in operations.most_common()},
        "tokens": total,
        "first_token_ms": latency_statistics(first_ns[tokens > 0]),
        "tokens_per_s": later_tokens * 1e9 / later_ns if later_ns else None,
        "longest_gap_ms": int(gaps_ns.max()) / 1e6 if (tokens > 1).any() else None,
        "energy_per_token_j": (
            float(requests.energy_nj.sum(dtype=float)) / 1e9 / total
            if total and has_power
            else None
        ),
        "lost_caches": int(requests.lost_caches.sum()),
    }


def latency_statistics(latencies_ns: Column) -> dict[str, float | None]:
    """Percentiles are by nearest rank, so each is a latency that occurred. This sorts its input."""
    count = len(latencies_ns)
    if not count:
        return dict.fromkeys(LATENCY_STATISTICS)
    latencies_ns.sort()
    statistics: dict[str, float | None] = {
        "mean": float(latencies_ns.sum(dtype=float)) / count / 1e6
    }
    for name, percent in _PERCENTILES.items():
        statistics[name] = int(latencies_ns[math.ceil(count * percent / 100) - 1]) / 1e6
    return statistics


def of_device(station: Station, samples: Sequence[Sample], warm_up_ns: int) -> dict[str, Any]:
    """Shares and energy are over the duration; counts include what was in flight at its end."""
    counted = [sample for sample in samples if sample.time_ns >= warm_up_ns]
    first, last = counted[0], counted[-1]
    length_ns = last.time_ns - first.time_ns
    heat, is_thermal = station.hardware.heat, last.temperature_c is not None
    energy_j = (last.energy_j or 0) - (first.energy_j or 0) if heat else None
    outages = station.hardware.timeline.outages()
    down_ns = _covered_ns(outages, first.time_ns, last.time_ns)
    return {
        "steps": station.usage.steps - first.steps,
        "failed_steps": station.usage.failed_steps - first.failed_steps,
        "utilization": (last.busy_ns - first.busy_ns) / length_ns,
        "uptime": 1 - down_ns / length_ns,
        "restarts": sum(o.kind in LOSES_MODELS and o.start_ns >= warm_up_ns for o in outages),
        "energy_j": energy_j,
        "power_w": None if energy_j is None else energy_j * 1e9 / length_ns,
        "peak_temperature_c": heat.peak_c if heat and is_thermal else None,
        "final_temperature_c": last.temperature_c,
        "throttled": (last.throttled_ns - first.throttled_ns) / length_ns if is_thermal else None,
        "first_throttled_ms": milliseconds(heat.first_throttled_ns if heat else None),
    }


def _tally(pairs: Iterable[tuple[K, int]]) -> dict[K, int]:
    """Totals by key, the largest first."""
    totals: dict[K, int] = {}
    for key, count in pairs:
        totals[key] = totals.get(key, 0) + count
    return dict(sorted(totals.items(), key=lambda pair: -pair[1]))


def _latency_parts(requests: Requests, completed: Mask, count: int) -> dict[str, float | None]:
    if not count:
        return dict.fromkeys(requests.parts)
    chosen = slice(None) if count == len(requests) else completed
    return {
        part: float(getattr(requests, f"{part}_ns")[chosen].sum(dtype=float)) / count / 1e6
        for part in requests.parts
    }


def _device_share(routes: Sequence[tuple[Route, int]]) -> dict[str, float]:
    operations = _tally(
        (step.device, len(step.operations) * count)
        for route, count in routes
        for step in route.steps
    )
    total = sum(operations.values())
    return {device: count / total for device, count in operations.items()}


def _causes(routes: Sequence[tuple[Route, int]]) -> dict[str, Any]:
    """Each count is of requests, however many of a request's steps had that cause."""
    events = _tally(
        (event, count)
        for route, count in routes
        for event in dict.fromkeys(
            (f.source, f.target, f.cause.code.name, f.cause.message) for f in route.fallbacks
        )
    )
    losses = _tally(((route.ending.value, route.cause), n) for route, n in routes if route.cause)
    return {
        "fallbacks_by_cause": _tally(
            (code, count)
            for route, count in routes
            for code in dict.fromkeys(fallback.cause.code.name for fallback in route.fallbacks)
        ),
        "fallbacks": [
            dict(zip(("source", "target", "code", "reason"), event, strict=True), requests=count)
            for event, count in events.items()
        ],
        "losses": [
            {"ending": ending, "reason": reason, "requests": count}
            for (ending, reason), count in losses.items()
        ],
    }


def _recovery(requests: Requests, end_ns: int) -> dict[str, Any]:
    """An episode runs from a request that falls back or fails to the next normal answer."""
    disturbed = requests.fell_back | requests.ended(Ending.FAILED)
    # Dropped requests tell nothing. Among the others, changes alternate: a start, then an end.
    telling = disturbed | requests.ended(Ending.COMPLETED)
    changes = np.flatnonzero(np.diff(disturbed[telling], prepend=False))
    rows = np.flatnonzero(telling)[changes]
    starts_ns, ends_ns = requests.arrival_ns[rows[::2]], requests.end_ns[rows[1::2]]
    recovered = len(ends_ns) == len(starts_ns)
    lengths_ns = (ends_ns if recovered else np.append(ends_ns, end_ns)) - starts_ns
    return {
        "episodes": len(starts_ns),
        "mean": float(lengths_ns.mean()) / 1e6,
        "max": int(lengths_ns.max()) / 1e6,
        "recovered": recovered,
    }


def _is_unstable(requests: Requests, start_ns: int, end_ns: int) -> bool:
    """Whether even the lowest backlog rose through each of the last three eighths of the time.

    A stable queue keeps coming back to the same floor, however long it gets in between.
    """
    times_ns = _backlog_times_ns(start_ns, end_ns)
    arrived = requests.arrival_ns.searchsorted(times_ns, side="right")
    ended = np.sort(requests.end_ns).searchsorted(times_ns, side="right")
    floors = (arrived - ended).min(axis=1).tolist()
    rising = all(earlier < later for earlier, later in pairwise(floors))
    return bool(rising and floors[-1] - floors[0] >= _LEAST_BACKLOG_GROWTH)


@functools.lru_cache(maxsize=16)
def _backlog_times_ns(start_ns: int, end_ns: int) -> Column:
    """A row for each of the last three periods."""
    times_ns = np.linspace(start_ns, end_ns, _BACKLOG_PERIODS * _BACKLOG_SAMPLES, endpoint=False)
    return times_ns.astype(np.int64).reshape(_BACKLOG_PERIODS, -1)[-3:]


def _covered_ns(windows: Iterable[Window], start_ns: int, end_ns: int) -> int:
    total_ns, reached_ns = 0, start_ns
    for window in sorted(windows):
        until_ns = min(window.end_ns, end_ns)
        total_ns += max(until_ns - max(window.start_ns, reached_ns), 0)
        reached_ns = max(reached_ns, until_ns)
    return total_ns
