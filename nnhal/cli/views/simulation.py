"""A simulation's result as text for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from nnhal.output import print_line, print_table
from sim.metrics import (
    DEVICE_METRICS,
    HERTZ,
    MILLISECONDS,
    STREAM_METRICS,
    Summary,
)
from sim.results import SimulationResult
from sim.wording import assumption_notes

_COUNTS = {
    "arrived": "arrived",
    "completed": "completed",
    "failed": "failed",
    "dropped": "dropped",
    "fell back": "fell_back",
    "missed": "deadline_misses",
}
_LATENCIES = ("mean", "p50", "p90", "p99", "max")
_LATENCY_ROWS = {
    "": "latency_ms",
    ", end to end": "end_to_end_ms",
    ", first token": "first_token_ms",
}
_GENERATION = {
    "tokens": "tokens",
    "after the first": "tokens_per_s",
    "longest gap": "longest_gap",
    "energy a token": "energy_per_token",
    "lost caches": "lost_caches",
}
_DEVICE_COLUMNS = (
    "steps",
    "utilization",
    "uptime",
    "restarts",
    "energy",
    "temperature",
    "throttled",
)
_INTERVALS = (
    *("mean", "p99", "miss_rate", "availability", "mlperf_latency", "mlperf_rate"),
    *("first_token_mean", "tokens_per_s"),
)
_MOST_CAUSES = 4
_MLPERF_SCORES = {
    "single_stream": "90th-percentile latency",
    "multi_stream": "99th-percentile query latency",
    "server": "highest rate with 99% in time",
    "offline": "throughput",
}


def print_result(result: SimulationResult) -> None:
    scenario = result.study.scenario
    duration = MILLISECONDS.format(scenario.duration / 1e6)
    count = len(result.replications)
    which = f" (the first of {count} replications; expectations cover all)" if count > 1 else ""
    print_line(f"{result.study.name}: {duration}, seed {result.seed}{which}")
    if scenario.description:
        print_line(scenario.description.strip())
    for section in (_counts, _latencies, _generation, _devices, _intervals, _notes, _verdicts):
        section(result)


def _table(first: str, rows: Mapping[str, Mapping[str, str]], text: tuple[str, ...] = ()) -> None:
    """Columns that no row has a value for are left out."""
    headers = [h for h in next(iter(rows.values())) if any(row[h] != "-" for row in rows.values())]
    if headers:
        print_line()
        cells = ([name, *(row[header] for header in headers)] for name, row in rows.items())
        print_table([first, *headers], cells, numeric=set(headers) - set(text))


def _milliseconds(ms: float | None) -> str:
    if ms is None:
        return "-"
    return f"{ms:,.2f}" if ms >= 0.1 or not ms else f"{ms:.2g}"


def _counts(result: SimulationResult) -> None:
    def row(stream: Summary) -> dict[str, str]:
        shares = (f"{name} {share * 100:.3g}%" for name, share in stream["device_share"].items())
        counts = {header: f"{stream[key]:,}" for header, key in _COUNTS.items()}
        return counts | {"ran on": ", ".join(shares) or "-"}

    _table("stream", {name: row(stream) for name, stream in result.streams.items()}, ("ran on",))


def _latencies(result: SimulationResult) -> None:
    totals, parts = {}, {}
    for name, stream in result.streams.items():
        for suffix, key in _LATENCY_ROWS.items():
            if stream.get(key):
                totals[name + suffix] = {s: _milliseconds(stream[key][s]) for s in _LATENCIES}
        parts[name] = {part: _milliseconds(ms) for part, ms in stream["latency_parts_ms"].items()}
    _table("latency (ms)", totals)
    _table("mean time (ms)", parts)


def _generation(result: SimulationResult) -> None:
    rows = {
        name: {header: STREAM_METRICS[key].shown(stream) for header, key in _GENERATION.items()}
        for name, stream in result.streams.items()
        if "tokens" in stream
    }
    if rows:
        _table("generation", rows)


def _devices(result: SimulationResult) -> None:
    rows = {
        device: {name: DEVICE_METRICS[name].shown(summary) for name in _DEVICE_COLUMNS}
        for device, summary in result.devices.items()
    }
    if not any(summary["restarts"] for summary in result.devices.values()):
        for row in rows.values():
            del row["restarts"]
    _table("device", rows)


def _intervals(result: SimulationResult) -> None:
    _table(f"{len(result.replications)} replications (95%)", result.shown_intervals(_INTERVALS))


def _notes(result: SimulationResult) -> None:
    notes = [f"{name}: {note}" for name, s in result.streams.items() for note in _stream_notes(s)]
    notes += assumption_notes(result.assumed, result.chips)
    if notes:
        print_line("\n" + "\n".join(notes))


def _stream_notes(stream: Summary) -> Iterator[str]:
    if replay := stream.get("replay"):
        yield f"replayed the column `{replay['column']}` of {replay['file']} as {replay['unit']}"
    if stream["unstable"]:
        yield "UNSTABLE: the backlog keeps growing, so latency depends on the length of the run"
    for event in stream["fallbacks"][:_MOST_CAUSES]:
        move = f"from {event['source']} to {event['target']}"
        yield f"{event['requests']:,} fell back {move}: {event['reason']}"
    for loss in stream["losses"][:_MOST_CAUSES]:
        yield f"{loss['requests']:,} {loss['ending']}: {loss['reason']}"
    if max(len(stream["fallbacks"]), len(stream["losses"])) > _MOST_CAUSES:
        yield "there were further causes, which --json lists"
    recovery = stream["recovery_ms"]
    if not recovery["recovered"]:
        yield "was not back on its plan when the run ended"
    elif recovery["episodes"]:
        within = MILLISECONDS.format(recovery["max"])
        yield f"was back on its plan within {within} of a request first falling back or failing"
    if stream["verified"]:
        yield f"{stream['wrong_outputs']:,} of {stream['verified']:,} verified outputs were wrong"
    if score := stream["mlperf"]:
        yield f"MLPerf {score['pattern']}: {_MLPERF_SCORES[score['pattern']]}: {_score(score)}"


def _score(score: Summary) -> str:
    if score["rate_hz"] is not None:
        return HERTZ.format(score["rate_hz"])
    return "none" if score["latency_ms"] is None else MILLISECONDS.format(score["latency_ms"])


def _verdicts(result: SimulationResult) -> None:
    if result.expectations:
        print_line()
    for verdict in result.expectations:
        print_line(f"{'pass' if verdict.met else 'FAIL'}  {verdict}")
