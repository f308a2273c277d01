"""A simulation's result as text for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from nnhal.output import print_line, print_notes, print_table, print_verdict
from sim.metrics import (
    DEVICE_METRICS,
    HERTZ,
    MILLISECONDS,
    STREAM_METRICS,
    Metric,
    Summary,
    Unit,
)
from sim.notation import Figure, Notation
from sim.report.causes import failures_of
from sim.report.events import events_of
from sim.results import SimulationResult
from sim.wording import assumption_notes, counted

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
    "peak temperature",
    "throttled",
)
_INTERVALS = (
    *("mean", "p99", "miss_rate", "availability", "mlperf_latency", "mlperf_rate"),
    *("first_token_mean", "tokens_per_s"),
)
_MOST_CAUSES = 4
_MOST_EVENTS = 8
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
    for section in (_verdicts, _counts, _latencies, _generation, _devices, _intervals, _notes):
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
    if any(stream["failed"] or stream["dropped"] for stream in result.streams.values()):
        print_line("Failed and dropped requests miss any deadline, and are left out of latencies.")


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
    streams = {name: stream for name, stream in result.streams.items() if "tokens" in stream}
    if streams:
        metrics = {header: STREAM_METRICS[key] for header, key in _GENERATION.items()}
        _figures("generation", metrics, streams)


def _devices(result: SimulationResult) -> None:
    metrics = {header: DEVICE_METRICS[header.removeprefix("peak ")] for header in _DEVICE_COLUMNS}
    if not any(summary["restarts"] for summary in result.devices.values()):
        del metrics["restarts"]
    _figures("device", metrics, result.devices)


def _figures(first: str, metrics: Mapping[str, Metric], summaries: Mapping[str, Summary]) -> None:
    columns = {
        (header, metric.unit): [metric.read(summary) for summary in summaries.values()]
        for header, metric in metrics.items()
    }
    _columns(first, list(summaries), columns)


def _intervals(result: SimulationResult) -> None:
    names = list(result.streams)
    columns = {
        (key, STREAM_METRICS[key].unit): [result.interval(name, key) for name in names]
        for key in _INTERVALS
    }
    _columns(f"{len(result.replications)} replications (95%)", names, columns)


def _columns(
    first: str, names: Sequence[str], columns: Mapping[tuple[str, Unit], Sequence[Figure]]
) -> None:
    """Each column has one unit, which is in its heading."""
    rows: dict[str, dict[str, str]] = {name: {} for name in names}
    for (header, unit), figures in columns.items():
        notation = Notation.of(unit, figures)
        for row, figure in zip(rows.values(), figures, strict=True):
            row[notation.heading(header)] = notation.number(figure)
    _table(first, rows)


def _notes(result: SimulationResult) -> None:
    events = events_of(result)
    notes = [f"{event.name}: {event.text}" for event in events[:_MOST_EVENTS]]
    if later := len(events[_MOST_EVENTS:]):
        notes.append(f"and {counted(later, 'more event')}, which --html lists")
    notes += [f"{name}: {note}" for name, s in result.streams.items() for note in _stream_notes(s)]
    print_notes(notes)
    print_notes(assumption_notes(result.assumed, result.chips))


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
        yield f"was back on its plan within {within} of the first troubled request's arrival"
    if stream["verified"]:
        yield f"{stream['wrong_outputs']:,} of {stream['verified']:,} verified outputs were wrong"
    if score := stream["mlperf"]:
        yield f"MLPerf {score['pattern']}: {_MLPERF_SCORES[score['pattern']]}: {_score(score)}"


def _score(score: Summary) -> str:
    if score["rate_hz"] is not None:
        return HERTZ.format(score["rate_hz"])
    return "none" if score["latency_ms"] is None else MILLISECONDS.format(score["latency_ms"])


def _verdicts(result: SimulationResult) -> None:
    """Each stream's or device's broken expectations have their causes under them."""
    if not result.expectations:
        return
    met = [verdict for verdict in result.expectations if verdict.met]
    total = len(result.expectations)
    print_line()
    unmet = f"{total - len(met)} of {counted(total, 'expectation')} not met"
    print_verdict([] if result.passed else [unmet])
    for failure in failures_of(result, events_of(result)).values():
        for verdict in failure.verdicts:
            print_line(f"  FAIL  {verdict}")
        for cause in failure.causes:
            print_line(f"        - {cause}")
    for verdict in met:
        print_line(f"  pass  {verdict}")
