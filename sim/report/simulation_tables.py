"""The tables of one simulation's report. `names` are the streams, in the order of the rows."""

from __future__ import annotations

from collections.abc import Sequence

from hal.runtime.planning import format_indices
from sim.metrics import (
    COUNT,
    DEVICE_METRICS,
    LATENCY_STATISTICS,
    MILLISECONDS,
    STREAM_METRICS,
    Summary,
)
from sim.report.causes import troubles_of
from sim.report.tables import Column, figures, table, texts
from sim.results import SimulationResult

_INTERVALS = (
    "mean",
    "p99",
    "miss_rate",
    "availability",
    "throughput",
    "first_token_mean",
    "tokens_per_s",
)
_LATENCIES = {"": "latency_ms", ", end to end": "end_to_end_ms", ", first token": "first_token_ms"}
_GENERATION = (
    *("tokens", "first_token_p50", "first_token_p99", "tokens_per_s"),
    *("longest_gap", "energy_per_token", "lost_caches"),
)
_HEADINGS = {
    "tokens_per_s": "after the first",
    "energy_per_token": "energy a token",
    "temperature": "peak temperature",
}
_SECONDS = MILLISECONDS._replace(name="s")
_MOST_PLAN_STEPS = 20


def overview(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    streams = [result.streams[name] for name in names]
    deadlines_ns = [result.study.scenario.streams[name].deadline for name in names]
    misses = [
        s["deadline_misses"] if d else None for s, d in zip(streams, deadlines_ns, strict=True)
    ]
    return table(
        _stream_names(result, names),
        # What went wrong comes first, as a phone shows only the first few columns.
        figures("arrived", COUNT, (s["arrived"] for s in streams)),
        figures("missed", COUNT, misses, style="bad"),
        figures("failed", COUNT, (s["failed"] for s in streams), style="bad"),
        figures("dropped", COUNT, (s["dropped"] for s in streams), style="bad"),
        _metric("fell_back", streams),
        *(_metric(statistic, streams) for statistic in ("p50", "p99", "max")),
        figures("deadline", MILLISECONDS, (d and d / 1e6 for d in deadlines_ns)),
        _metric("throughput", streams),
        texts("ran on", map(_ran_on, streams)),
    )


def generation(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    generating = [name for name in names if "tokens" in result.streams[name]]
    streams = [result.streams[name] for name in generating]
    return table(_stream_names(result, generating), *(_metric(key, streams) for key in _GENERATION))


def intervals(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    columns = (
        figures(_heading(key), STREAM_METRICS[key].unit, (result.interval(n, key) for n in names))
        for key in _INTERVALS
    )
    return table(_stream_names(result, names), *columns)


def recovery(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    """Of the streams that left their plans."""
    rows = {n: each for n in names if (each := result.streams[n]["recovery_ms"])["episodes"]}
    longest_s = (each["max"] / 1e3 if each["recovered"] else None for each in rows.values())
    return table(
        texts("stream", rows),
        figures("times off its plan", COUNT, (each["episodes"] for each in rows.values())),
        figures("back on its plan within", _SECONDS, longest_s),
        texts("at the end", ("" if each["recovered"] else "not back" for each in rows.values())),
    )


def causes(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    rows = [trouble for name in names for trouble in troubles_of(result, name)]
    return table(
        texts("stream", (row.stream for row in rows)),
        texts("outcome", (r.outcome for r in rows), ["bad" if r.is_loss else "" for r in rows]),
        figures("requests", COUNT, (row.requests for row in rows)),
        texts("cause", (row.cause for row in rows)),
        figures("first arrived", _SECONDS, (round(row.first_ns / 1e9, 3) for row in rows)),
        figures("last arrived", _SECONDS, (round(row.last_ns / 1e9, 3) for row in rows)),
    )


def parts(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    streams = [result.streams[name] for name in names]
    used = result.requests[names[0]].parts
    return table(_stream_names(result, names), *(_metric(part, streams) for part in used))


def waiting(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    """A column for each device that some request waited for."""
    waits_ms = [result.streams[name]["waiting_ms"] for name in names]
    columns = (
        figures(f"for {device}", MILLISECONDS, (own.get(device) for own in waits_ms))
        for device in result.devices
        if any(own.get(device) for own in waits_ms)
    )
    return table(_stream_names(result, names), *columns)


def latencies(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    rows = {
        name + suffix: statistics
        for name in names
        for suffix, key in _LATENCIES.items()
        if (statistics := result.streams[name].get(key))
    }
    columns = (
        figures(key, MILLISECONDS, (row[key] for row in rows.values()))
        for key in LATENCY_STATISTICS
    )
    return table(texts("completed requests", rows), *columns)


def devices(result: SimulationResult) -> list[Column]:
    columns = (
        figures(_heading(key), metric.unit, map(metric.read, result.devices.values()))
        for key, metric in DEVICE_METRICS.items()
    )
    return table(texts("device", result.devices), *columns)


def models(result: SimulationResult, names: Sequence[str]) -> list[Column]:
    def plan(name: str) -> str:
        steps = result.streams[name]["plan"]
        shown = [
            f"{s['device']} {format_indices(s['operations'])}" for s in steps[:_MOST_PLAN_STEPS]
        ]
        rest = len(steps) - len(shown)
        return "; ".join(shown + [f"and {rest:,} more steps"] * bool(rest))

    study = result.study
    return table(
        texts("stream", names),
        texts("model", (study.scenario.streams[name].model or "" for name in names)),
        texts("SHA-256", (study.models[name].sha256[:12] for name in names)),
        texts("operations by device", map(plan, names)),
    )


def _stream_names(result: SimulationResult, names: Sequence[str]) -> Column:
    failing = {verdict.name for verdict in result.expectations if not verdict.met}
    return texts("stream", names, ["bad" if name in failing else "" for name in names])


def _metric(key: str, streams: Sequence[Summary]) -> Column:
    metric = STREAM_METRICS[key]
    return figures(_heading(key), metric.unit, map(metric.read, streams))


def _heading(key: str) -> str:
    return _HEADINGS.get(key) or key.replace("_", " ")


def _ran_on(stream: Summary) -> str:
    shares = stream["device_share"].items()
    return ",\N{NO-BREAK SPACE}".join(
        f"{device}\N{NO-BREAK SPACE}{share * 100:.3g}%" for device, share in shares
    )
