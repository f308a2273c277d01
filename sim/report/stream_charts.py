"""The charts of one stream: latency over time, and its distribution."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from sim.engine import Column, Ending
from sim.metrics import LATENCY_STATISTICS, MILLISECONDS
from sim.notation import Notation
from sim.report.causes import devices_of
from sim.report.charts import BLUE, INK, ORANGE, PALE_BLUE, RED, Axis, Chart, Key, runs_of
from sim.report.thresholds import Thresholds, thresholds_of
from sim.report.timeline import Timeline
from sim.results import SimulationResult

_FIRST_TOKEN = [f"first_token_{statistic}" for statistic in LATENCY_STATISTICS]
_ON_PLAN = Key("on plan", BLUE, "dot")
_FELL_BACK = Key("fell back", ORANGE, "dot")
_LOST = {
    Ending.FAILED: Key("failed (at the top)", "var(--bad)", "dot"),
    Ending.DROPPED: Key("dropped (at the top)", "var(--violet)", "dot"),
}
_GRIDS = ((600, 120), (600, 60), (300, 60), (200, 50), (150, 40))
"""Columns and rows, from the finest to one that cannot hold too many marks."""
_MOST_MARKS = 3200
_CROWD = 6000
"""More dots than this hide each other, so they are drawn paler, below their median."""
_FEW = 25
"""So few dots are drawn larger."""
_BINS = 48
_LOG_ABOVE = 25
"""The largest value over the median at which a linear axis would flatten most of the data."""


def over_time(result: SimulationResult, name: str, timeline: Timeline) -> Chart:
    """Every request is drawn, so that no outlier is sampled away."""
    requests, limits_ns = result.requests[name], _limits_ns(result, name)
    completed, latency_ns = requests.ended(Ending.COMPLETED), requests.latency_ns
    axis = _latency_axis(latency_ns[completed], limits_ns)
    chart = timeline.chart("latency by time of arrival", axis, devices_of(result, name))
    x, y = chart.x.place(requests.arrival_ns), axis.place(latency_ns)
    is_crowded = completed.sum() > _CROWD
    on_plan = _ON_PLAN._replace(colour=PALE_BLUE) if is_crowded else _ON_PLAN
    for chosen, key in ((~requests.fell_back, on_plan), (requests.fell_back, _FELL_BACK)):
        _dots(chart, x[completed & chosen], y[completed & chosen], key)
    if is_crowded:
        chart.line(*_medians(x[completed], y[completed]), Key("median", INK, "line"), width=1.25)
    for row, (ending, key) in enumerate(_LOST.items()):
        lost_x = x[requests.ended(ending)]
        _dots(chart, lost_x, np.full(len(lost_x), 0.98 - 0.03 * row), key)
    for key, limit_ns in limits_ns.items():
        chart.level(limit_ns, key)
    return chart


def answers(result: SimulationResult, name: str, timeline: Timeline) -> list[Chart]:
    """For a stream that generates, how long each answer took to start, and its worst stall."""
    requests, charts = result.requests[name], []
    if requests.tokens is None:
        return []
    for title, times_ns, least_tokens, metrics in (
        ("time to the first token", requests.first_token_ns, 1, _FIRST_TOKEN),
        ("longest gap between tokens", requests.longest_gap_ns, 2, ["longest_gap"]),
    ):
        chosen, limits_ns = requests.tokens >= least_tokens, _expected_ns(result, name, metrics)
        if times_ns is None or not chosen.any():
            continue
        axis = _latency_axis(times_ns[chosen], limits_ns)
        chart = timeline.chart(f"{title}, by time of arrival", axis, devices_of(result, name))
        x, y = chart.x.place(requests.arrival_ns), axis.place(times_ns)
        for among, key in ((~requests.fell_back, _ON_PLAN), (requests.fell_back, _FELL_BACK)):
            _dots(chart, x[chosen & among], y[chosen & among], key)
        for key, limit_ns in limits_ns.items():
            chart.level(limit_ns, key)
        charts.append(chart)
    return charts


def distribution(result: SimulationResult, name: str) -> list[Chart]:
    """Of the requests that count: those that completed, after the warm-up."""
    scenario = result.study.scenario
    requests = result.requests[name].since(scenario.warm_up)
    latency_ns = np.sort(requests.latency_ns[requests.ended(Ending.COMPLETED)])
    if not len(latency_ns):
        return []
    limits_ns = _limits_ns(result, name)
    axis = _latency_axis(latency_ns, limits_ns)
    return [_histogram(latency_ns, axis, limits_ns), _percentiles(latency_ns, axis, limits_ns)]


def _histogram(latency_ns: Column, axis: Axis, limits_ns: Thresholds) -> Chart:
    counts, edges = np.histogram(axis.place(latency_ns), _BINS, (0, 1))
    shares = counts / len(latency_ns)
    y = Axis.linear(0, shares.max() * 1.08, lambda share: f"{share * 100:.3g}%", parts=4)
    chart = Chart("share of requests by latency", axis, y)
    chart.bars(edges, y.place(shares), Key("", BLUE, "area"))
    for key, limit_ns in limits_ns.items():
        chart.upright(limit_ns, key)
    return chart


def _percentiles(sorted_ns: Column, axis: Axis, limits_ns: Thresholds) -> Chart:
    """The x axis counts nines, which gives the tail as much room as the body."""
    count = len(sorted_ns)
    nines = max(math.log10(count), 1)
    labels = {n: f"p{100 - 100 / 10**n:.8g}" for n in (math.log10(2), 1, 2, 3, 4, 5, 6, 7)}
    if nines > 4.5:
        # The long labels would collide.
        labels = {n: label for n, label in labels.items() if n in (1, 2, 3, 5, 7)}
    chart = Chart("latency by percentile", Axis(0, nines, labels, note="logarithmic tail"), axis)
    x = np.linspace(0, 1, 300)
    ranks = np.ceil(count * (1 - 10 ** (-x * nines))).astype(int).clip(1, count)
    ranks[-1] = count
    chart.line(x, axis.place(sorted_ns[ranks - 1]), Key("", BLUE, "line"))
    for key, limit_ns in limits_ns.items():
        chart.level(limit_ns, key)
    return chart


def _latency_axis(latency_ns: Column, limits_ns: Thresholds) -> Axis:
    positive = latency_ns[latency_ns > 0]
    high_ns = max([float(positive.max(initial=0)), *limits_ns.values()]) or 1e6
    if len(positive) and high_ns > _LOG_ABOVE * np.median(positive):
        low_ns = min([float(positive.min()), *filter(None, limits_ns.values())])
        return Axis.logarithmic(low_ns / 1.5, high_ns * (high_ns / low_ns) ** 0.12, _duration)
    return Axis.linear(0, high_ns * 1.12, _duration)


def _duration(time_ns: float) -> str:
    return Notation.of(MILLISECONDS).tick(time_ns / 1e6)


def _expected_ns(result: SimulationResult, name: str, metrics: Collection[str]) -> Thresholds:
    expected_ms = thresholds_of(result.study.scenario, name, metrics)
    return {key: limit_ms * 1e6 for key, limit_ms in expected_ms.items()}


def _limits_ns(result: SimulationResult, name: str) -> Thresholds:
    """The stream's deadline, and what is expected of its latency."""
    limits_ns = _expected_ns(result, name, LATENCY_STATISTICS)
    if deadline_ns := result.study.scenario.streams[name].deadline:
        label = f"deadline, {MILLISECONDS.format(deadline_ns / 1e6)}"
        limits_ns[Key(label, RED, "dash")] = deadline_ns
    return limits_ns


def _dots(chart: Chart, x: NDArray[np.float64], y: NDArray[np.float64], key: Key) -> None:
    """Dots snap to a grid and join where they touch, which bounds the size of the page."""
    for columns, rows in _GRIDS:
        marked = np.zeros((columns + 1, rows + 1), np.bool_)
        marked[np.rint(x * columns).astype(int), np.rint(y * rows).astype(int)] = True
        at, lows, highs = runs_of(marked)
        if len(at) <= _MOST_MARKS:
            break
    chart.segments(
        at / columns,
        lows / rows,
        at / columns,
        highs / rows,
        key,
        width=3.5 if len(x) > _FEW else 6,
    )


def _medians(x: NDArray[np.float64], y: NDArray[np.float64]) -> tuple[list[float], list[float]]:
    """NaN breaks the line where nothing completed."""
    starts = np.searchsorted(x, np.linspace(0, 1, 120, endpoint=False)[1:])
    return (
        [float(part.mean()) if len(part) else math.nan for part in np.split(x, starts)],
        [float(np.median(part)) if len(part) else math.nan for part in np.split(y, starts)],
    )
