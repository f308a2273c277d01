"""What the report of one simulation shows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from hal.runtime.planning import format_indices
from sim.metrics import DEVICE_METRICS, LATENCY_PARTS, STREAM_METRICS, Summary
from sim.report import device_charts, stream_charts
from sim.report.charts import BLUE, GREEN, ORANGE, RED, SKY, Chart, Key
from sim.report.timeline import Timeline
from sim.results import SimulationResult, versions
from sim.wording import flow_text

MOST_CHARTED = 12
"""Of the streams, and of the devices. With the bounds on each chart, the page stays under 5 MB."""

_PART_COLOURS = (ORANGE, GREEN, SKY, BLUE, RED)
_INTERVALS = ("mean", "p99", "miss_rate", "availability", "throughput")
_SCORES = {"mlperf_latency": "MLPerf latency", "mlperf_rate": "MLPerf rate"}


def page_contents(result: SimulationResult) -> dict[str, Any]:
    scenario, timeline = result.study.scenario, Timeline(result)
    streams = list(result.streams)[:MOST_CHARTED]
    active = [
        name
        for name, device in result.devices.items()
        if device["steps"] or device["failed_steps"] or result.faults[name]
    ]
    devices = active[:MOST_CHARTED]
    return {
        "result": result,
        "scenario": scenario,
        "versions": versions(),
        "most_charted": MOST_CHARTED if max(len(result.streams), len(active)) > MOST_CHARTED else 0,
        "notes": {name: list(_notes(stream)) for name, stream in result.streams.items()},
        "over_time": {name: stream_charts.over_time(result, name, timeline) for name in streams},
        "distributions": {name: stream_charts.distribution(result, name) for name in streams},
        "parts": [Key(*pair, "area") for pair in zip(LATENCY_PARTS, _PART_COLOURS, strict=True)],
        "intervals": result.shown_intervals(_INTERVALS) if len(result.replications) > 1 else {},
        "device_figures": {
            name: {key: metric.shown(device) for key, metric in DEVICE_METRICS.items()}
            for name, device in result.devices.items()
        },
        "activity": {n: device_charts.activity(n, result.samples[n], timeline) for n in devices},
        "heat": {name: charts for name in devices if (charts := _heat(result, name, timeline))},
        "assumed": _assumed(result),
        "format_indices": format_indices,
    }


def _notes(stream: Summary) -> Iterator[str]:
    if stream["recovery_ms"]["episodes"] and stream["recovery_ms"]["recovered"]:
        yield f"back on its plan within {STREAM_METRICS['recovery_time'].shown(stream)}"
    if stream["verified"] and not stream["wrong_outputs"]:
        yield f"all {stream['verified']:,} verified outputs were right"
    for metric, label in _SCORES.items():
        if (score := STREAM_METRICS[metric].shown(stream)) != "-":
            yield f"{label} ({stream['mlperf']['pattern']}): {score}"


def _heat(result: SimulationResult, name: str, timeline: Timeline) -> list[Chart]:
    thermal, samples = result.study.scenario.devices[name].thermal, result.samples[name]
    if thermal is None:
        return []
    charts = [device_charts.temperature(thermal, samples, timeline)]
    if samples[-1].throttled_ns:
        charts.append(device_charts.speed(samples, timeline))
    return charts


def _assumed(result: SimulationResult) -> dict[str, dict[str, str]]:
    """Each assumed value as its file has it, by device and key path."""

    def written(name: str, path: str) -> str:
        return flow_text(result.study.document.nearest(("devices", name, *path.split("."))).plain())

    return {
        name: {path: written(name, path) for path in paths}
        for name, paths in result.assumed.items()
    }
