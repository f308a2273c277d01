"""A result as files for other tools: a table of requests, and a Perfetto trace."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from hal import BadInput, HalWarning
from hal.io.csv_files import write_csv
from hal.io.files import StrPath
from hal.io.traces import Trace
from hal.runtime.planning.plan import format_indices
from sim.engine.records import Ending, Requests, Route, Span
from sim.scenario.limits import MAX_TRACE_SPANS
from sim.scenario.metrics import LATENCY_PARTS

if TYPE_CHECKING:
    from sim.results.result import SimulationResult

_TIMES = ("arrival", "end", "latency", *LATENCY_PARTS)
_ROUTE_COLUMNS = ("ending", "devices", "fallbacks", "cause")
_ROWS_AT_ONCE = 10_000


def write_requests(result: SimulationResult, path: StrPath) -> None:
    """Write a CSV file with a row for each request of the first replication."""
    times = (f"{name}_ms" for name in _TIMES)
    header = ["stream", "request", *times, "missed_deadline", "warm_up", *_ROUTE_COLUMNS]
    write_csv(path, header, (row for name in result.requests for row in _rows(result, name)))


def write_trace(result: SimulationResult, path: StrPath) -> None:
    """Write a trace for ui.perfetto.dev, with a track for each core of each device."""
    if result.spans is None:
        raise BadInput("the result has no trace", hint="simulate with `trace=True`")
    trace, until_ns = Trace(), _last_start_ns(result.spans)
    for name, spans in result.spans.items():
        several = result.study.scenario.devices[name].cores > 1
        for span in spans:
            if span.start_ns <= until_ns:
                _add_span(trace, name, f"{name} core {span.core}" if several else name, span)
        _add_conditions(trace, result, name, until_ns)
    for name, requests in result.requests.items():
        _add_losses(trace, name, requests)
    trace.write(path)


def _rows(result: SimulationResult, name: str) -> Iterator[list[object]]:
    requests, scenario = result.requests[name], result.study.scenario
    columns = [getattr(requests, f"{time}_ns") / 1e6 for time in _TIMES]
    columns.append(requests.missed(scenario.streams[name].deadline).astype(int))
    columns.append((requests.origin_ns < scenario.warm_up).astype(int))
    described = [_describe(route) for route in requests.routes]
    for first in range(0, len(requests), _ROWS_AT_ONCE):
        chunk = [c[first : first + _ROWS_AT_ONCE].tolist() for c in (requests.route, *columns)]
        for row, (route, *cells) in enumerate(zip(*chunk, strict=True), first):
            yield [name, row, *cells, *described[route]]


def _describe(route: Route) -> tuple[str, ...]:
    fallbacks = (f"{f.source} to {f.target} ({f.cause.code.name})" for f in route.fallbacks)
    devices = " ".join(step.device for step in route.steps)
    return route.ending.value, devices, "; ".join(fallbacks), route.cause


def _last_start_ns(spans: Mapping[str, Sequence[Span]]) -> float:
    starts_ns = sorted(span.start_ns for each in spans.values() for span in each)
    if len(starts_ns) <= MAX_TRACE_SPANS:
        return float("inf")
    until_ns = starts_ns[MAX_TRACE_SPANS - 1]
    message = f"the trace stops at {until_ns / 1e9:g} s, at the limit of {MAX_TRACE_SPANS:,} steps"
    warnings.warn(message, HalWarning, stacklevel=4)
    return until_ns


def _add_span(trace: Trace, device: str, track: str, span: Span) -> None:
    details = {"request": span.request, "operations": format_indices(span.step.operations)}
    label = span.stream if span.activity == "execute" else f"prepare {span.stream}"
    if span.error:
        label, details["error"] = f"{label} (failed)", span.error
    trace.span(device, track, label, span.start_ns, span.end_ns - span.start_ns, details)


def _add_losses(trace: Trace, stream: str, requests: Requests) -> None:
    lost = np.flatnonzero(~requests.ended(Ending.COMPLETED))
    for row in lost[:MAX_TRACE_SPANS].tolist():
        route, end_ns = requests.routes[requests.route[row]], int(requests.end_ns[row])
        details = {"request": row, "cause": route.cause}
        trace.instant("lost requests", stream, route.ending.value, end_ns, details)


def _add_conditions(trace: Trace, result: SimulationResult, name: str, until_ns: float) -> None:
    # Slices on a track must not overlap, so each kind has its own, and overlaps are trimmed.
    reached_ns: dict[str, int] = {}
    for start_ns, end_ns, kind in result.faults[name]:
        start_ns = max(start_ns, reached_ns.get(kind, 0))
        if start_ns <= min(end_ns, until_ns):
            trace.span(name, f"{name} {kind}", kind.value, start_ns, end_ns - start_ns)
            reached_ns[kind] = end_ns
    samples = [sample for sample in result.samples[name] if sample.time_ns <= until_ns]
    has_queue = any(sample.queued for sample in samples)
    for sample in samples:
        if has_queue:
            trace.counter(name, "queued steps", sample.time_ns, sample.queued)
        if sample.temperature_c is not None:
            trace.counter(name, "temperature (C)", sample.time_ns, sample.temperature_c)
