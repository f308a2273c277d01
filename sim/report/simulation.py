"""What the report of one simulation shows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sim.metrics import STREAM_METRICS, Summary
from sim.report import device_charts, settings, simulation_tables, stream_charts
from sim.report.causes import failures_of
from sim.report.charts import BLUE, GREEN, ORANGE, PURPLE, RED, SKY, Chart, Key
from sim.report.events import events_of
from sim.report.thresholds import thresholds_of
from sim.report.timeline import Timeline
from sim.results import SimulationResult, versions

MOST_CHARTED = 12
"""Of the streams, and of the devices. With the bounds on each chart, the page stays under 5 MB."""

_MOST_EVENTS = 500
_PART_COLOURS = (ORANGE, GREEN, SKY, BLUE, RED, PURPLE)
_SCORES = {"mlperf_latency": "MLPerf latency", "mlperf_rate": "MLPerf rate"}


def page_contents(result: SimulationResult) -> dict[str, Any]:
    """Whatever broke an expectation comes first, everywhere."""
    study, timeline, events = result.study, Timeline(result), events_of(result)
    failures = failures_of(result, events)
    names = sorted(result.streams, key=lambda name: name not in failures)
    active = [
        name
        for name, device in result.devices.items()
        if device["steps"] or device["failed_steps"] or result.faults[name]
    ]
    parts = result.requests[names[0]].parts
    streams = names[:MOST_CHARTED]
    devices = sorted(active, key=lambda name: name not in failures)[:MOST_CHARTED]
    return {
        "result": result,
        "scenario": study.scenario,
        "versions": versions(),
        "names": names,
        "failures": failures,
        "overrides": settings.override_texts(study.overrides),
        "events": events[:_MOST_EVENTS],
        "more_events": len(events[_MOST_EVENTS:]),
        "most_charted": MOST_CHARTED if max(len(names), len(active)) > MOST_CHARTED else 0,
        "notes": {name: list(_notes(result.streams[name])) for name in names},
        "over_time": {name: stream_charts.over_time(result, name, timeline) for name in streams},
        "answers": {name: stream_charts.answers(result, name, timeline) for name in streams},
        "distributions": {name: stream_charts.distribution(result, name) for name in streams},
        "parts": [Key(*pair, "area") for pair in zip(parts, _PART_COLOURS, strict=False)],
        "activity": {n: device_charts.activity(result, n, timeline) for n in devices},
        "heat": {name: charts for name in devices if (charts := _heat(result, name, timeline))},
        "tables": simulation_tables,
        "settings": settings.settings_table(study.document),
        "chips": result.chips,
        "assumed": settings.assumed_tables(result.assumed, [study.document]),
    }


def _notes(stream: Summary) -> Iterator[str]:
    if stream["verified"] and not stream["wrong_outputs"]:
        yield f"all {stream['verified']:,} verified outputs were right"
    for metric, label in _SCORES.items():
        if (score := STREAM_METRICS[metric].shown(stream)) != "-":
            yield f"{label} ({stream['mlperf']['pattern']}): {score}"


def _heat(result: SimulationResult, name: str, timeline: Timeline) -> list[Chart]:
    scenario, samples = result.study.scenario, result.samples[name]
    device = scenario.devices[name]
    zones = (zone for zone in scenario.thermal if name in scenario.devices_in(zone))
    thermal = next((zone.as_felt_by(device) for zone in zones), device.thermal)
    if thermal is None:
        return []
    limits = thresholds_of(scenario, name, ["temperature"])
    charts = [device_charts.temperature(thermal, samples, timeline, limits)]
    if samples[-1].throttled_ns:
        charts.append(device_charts.speed(samples, timeline))
    return charts
