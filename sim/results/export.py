"""A result as files for other tools: a table of requests, and a Perfetto trace."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivers.simulated.hardware import Window
from hal import HalWarning
from hal.io.csv_files import write_csv
from hal.io.files import StrPath
from hal.io.traces import Trace
from hal.runtime.planning import format_indices
from sim.engine import Ending, Requests, Route, Sample, Span
from sim.metrics import LATENCY_PARTS
from sim.scenario import Scenario, limits

_TIMES = ("arrival", "end", "latency", *LATENCY_PARTS)
# Each follows the rest if a stream has it. By heading: the column of `Requests`, and its scale.
_OPTIONAL = {
    "bandwidth_ms": ("bandwidth_ns", 1e6),
    "prompt_tokens": ("prompt_tokens", 1),
    "tokens": ("tokens", 1),
    "first_token_ms": ("first_token_ns", 1e6),
    "longest_gap_ms": ("longest_gap_ns", 1e6),
    "lost_caches": ("lost_caches", 1),
}
_ROUTE_COLUMNS = ("ending", "devices", "fallbacks", "cause")
_ROWS_AT_ONCE = 10_000


def write_requests(path: StrPath, scenario: Scenario, requests: Mapping[str, Requests]) -> None:
    """Write a CSV file with a row for each request."""
    times = (f"{name}_ms" for name in _TIMES)
    header = ["stream", "request", *times, "missed_deadline", "warm_up", *_ROUTE_COLUMNS]
    optional = [
        heading
        for heading, (column, _) in _OPTIONAL.items()
        if any(getattr(each, column) is not None for each in requests.values())
    ]
    rows = (row for name, each in requests.items() for row in _rows(scenario, name, each, optional))
    write_csv(path, header + optional, rows)


def write_trace(
    path: StrPath,
    scenario: Scenario,
    requests: Mapping[str, Requests],
    spans: Mapping[str, Sequence[Span]],
    faults: Mapping[str, Sequence[Window]],
    samples: Mapping[str, Sequence[Sample]],
) -> None:
    """Write a trace for ui.perfetto.dev, with a track for each core of each device."""
    trace, until_ns = Trace(), _last_start_ns(spans)
    for name, device in scenario.devices.items():
        for span in spans[name]:
            if span.start_ns <= until_ns:
                _add_span(
                    trace, name, f"{name} core {span.core}" if device.cores > 1 else name, span
                )
        _add_faults(trace, name, faults[name], until_ns)
        _add_counters(trace, name, [each for each in samples[name] if each.time_ns <= until_ns])
    for name, each in requests.items():
        _add_losses(trace, name, each)
        _add_first_tokens(trace, name, each)
    trace.write(path)


def _rows(
    scenario: Scenario, name: str, requests: Requests, optional: Sequence[str]
) -> Iterator[list[object]]:
    columns = [getattr(requests, f"{time}_ns") / 1e6 for time in _TIMES]
    columns.append(requests.missed(scenario.streams[name].deadline).astype(int))
    columns.append((requests.origin_ns < scenario.warm_up).astype(int))
    usual = len(columns)
    columns += [_optional_column(requests, heading) for heading in optional]
    described = [_describe(route) for route in requests.routes]
    for first in range(0, len(requests), _ROWS_AT_ONCE):
        chunk = [c[first : first + _ROWS_AT_ONCE].tolist() for c in (requests.route, *columns)]
        for row, (route, *cells) in enumerate(zip(*chunk, strict=True), first):
            yield [name, row, *cells[:usual], *described[route], *cells[usual:]]


def _optional_column(requests: Requests, heading: str) -> NDArray[Any]:
    name, scale = _OPTIONAL[heading]
    if (column := getattr(requests, name)) is None:
        return np.full(len(requests), "")
    if name == "first_token_ns":
        return np.where(requests.tokens != 0, (column / scale).astype(object), "")
    return np.asarray(column if scale == 1 else column / scale)


def _describe(route: Route) -> tuple[str, ...]:
    fallbacks = (f"{f.source} to {f.target} ({f.cause.code.name})" for f in route.fallbacks)
    devices = " ".join(step.device for step in route.steps)
    return route.ending.value, devices, "; ".join(fallbacks), route.cause


def _last_start_ns(spans: Mapping[str, Sequence[Span]]) -> float:
    starts_ns = sorted(span.start_ns for each in spans.values() for span in each)
    if len(starts_ns) <= limits.MAX_TRACE_SPANS:
        return float("inf")
    until_ns = starts_ns[limits.MAX_TRACE_SPANS - 1]
    message = (
        f"the trace stops at {until_ns / 1e9:g} s, at the limit of {limits.MAX_TRACE_SPANS:,} steps"
    )
    warnings.warn(message, HalWarning, stacklevel=4)
    return until_ns


def _add_span(trace: Trace, device: str, track: str, span: Span) -> None:
    details = {"request": span.request, "operations": format_indices(span.step.operations)}
    label = span.stream if span.activity == "execute" else f"{span.activity} {span.stream}"
    if span.error:
        label, details["error"] = f"{label} (failed)", span.error
    trace.span(device, track, label, span.start_ns, span.end_ns - span.start_ns, details)


def _add_losses(trace: Trace, stream: str, requests: Requests) -> None:
    lost = np.flatnonzero(~requests.ended(Ending.COMPLETED))
    for row in lost[: limits.MAX_TRACE_SPANS].tolist():
        route, end_ns = requests.routes[requests.route[row]], int(requests.end_ns[row])
        details = {"request": row, "cause": route.cause}
        trace.instant("lost requests", stream, route.ending.value, end_ns, details)


def _add_first_tokens(trace: Trace, stream: str, requests: Requests) -> None:
    tokens, first_ns, gaps_ns = requests.tokens, requests.first_token_ns, requests.longest_gap_ns
    if tokens is None or first_ns is None or gaps_ns is None:
        return
    later_ns = requests.latency_ns - first_ns
    for row in np.flatnonzero(tokens)[: limits.MAX_TRACE_SPANS].tolist():
        details = {
            "request": row,
            "first_token_ms": first_ns[row] / 1e6,
            "tokens": int(tokens[row]),
            "tokens_per_s": (tokens[row] - 1) * 1e9 / later_ns[row] if later_ns[row] else None,
            "longest_gap_ms": gaps_ns[row] / 1e6,
        }
        time_ns = int(requests.arrival_ns[row] + first_ns[row])
        trace.instant("generation", stream, "first token", time_ns, details)


def _add_faults(trace: Trace, name: str, windows: Sequence[Window], until_ns: float) -> None:
    # Slices on a track must not overlap, so each kind has its own, and overlaps are trimmed.
    reached_ns: dict[str, int] = {}
    for start_ns, end_ns, kind in windows:
        start_ns = max(start_ns, reached_ns.get(kind, 0))
        if start_ns <= min(end_ns, until_ns):
            trace.span(name, f"{name} {kind}", kind.value, start_ns, end_ns - start_ns)
            reached_ns[kind] = end_ns


def _add_counters(trace: Trace, name: str, samples: Sequence[Sample]) -> None:
    has_queue = any(sample.queued for sample in samples)
    for sample in samples:
        if has_queue:
            trace.counter(name, "queued steps", sample.time_ns, sample.queued)
        if sample.temperature_c is not None:
            trace.counter(name, "temperature (C)", sample.time_ns, sample.temperature_c)
