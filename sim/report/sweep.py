"""What the report of a sweep shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.report.charts import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY, Axis, Chart, Key
from sim.results import versions
from sim.sweeps import Mean, Measure, Standing, SweepResult

MOST_ROWS = 4000
"""Over all the measures."""

_COLOURS = (BLUE, ORANGE, GREEN, PURPLE, SKY, RED, INK)
_LEAST_FOR_A_CURVE = 3
_MOST_CURVE_CHARTS = 24
_MOST_TICKS = 5


class Panel(NamedTuple):
    """One measure of the alternatives."""

    measure: Measure
    comparisons: Sequence[Standing]
    value_axis: Axis
    difference_axis: Axis
    curves: Chart | None


def page_contents(result: SweepResult) -> dict[str, Any]:
    shown = max(MOST_ROWS // len(result.measures), 2)
    panels = [
        Panel(
            measure,
            comparisons[:shown],
            _axis([each.value for each in comparisons], measure),
            _axis([each.difference for each in comparisons], measure),
            _curves(result, measure) if number < _MOST_CURVE_CHARTS else None,
        )
        for number, (measure, comparisons) in enumerate(result.comparisons.items())
    ]
    return {"result": result, "panels": panels, "shown": shown, "versions": versions()}


def _axis(estimates: Sequence[Mean], measure: Measure, parts: int = 3) -> Axis:
    ends = [0, *(end for estimate in estimates for end in estimate if end is not None)]
    if all((estimate.mean or 0) >= 0 for estimate in estimates) and min(ends) > -max(ends) / 10:
        # The small overshoot of an interval below zero is not worth a side of the axis.
        ends = [max(end, 0) for end in ends]
    if not any(ends):
        return Axis(0, 1, {0: "0"})

    def show(value: float) -> str:
        return measure.unit.format(value) if value else "0"

    return Axis.linear(min(ends) * 1.05, max(ends) * 1.05, show, parts)


def _curves(result: SweepResult, measure: Measure) -> Chart | None:
    """If the last key is a quantity, the measure against it, a line for each of the rest."""
    if not result.keys:
        return None
    lines: dict[str, list[Standing]] = {}
    for comparison in result.comparisons[measure]:
        lines.setdefault(comparison.alternative.label(slice(-1)), []).append(comparison)
    steps = [each.alternative.shown_settings[-1] for each in next(iter(lines.values()))]
    are_quantities = all(step[:1].isdigit() for step in steps)
    even = all(len(line) == len(steps) for line in lines.values())
    fits = len(steps) >= _LEAST_FOR_A_CURVE and len(lines) <= len(_COLOURS)
    if not (are_quantities and even and fits):
        return None

    labels = dict(list(enumerate(steps))[:: math.ceil(len(steps) / _MOST_TICKS)])
    x = Axis(-0.3, len(steps) - 0.7, {float(step): label for step, label in labels.items()})
    y = _axis([each.value for each in result.comparisons[measure]], measure, parts=5)
    chart = Chart(f"against {result.keys[-1]}", x, y)
    for (label, line), colour in zip(lines.items(), _COLOURS, strict=False):
        # A missing value is NaN, which breaks the line.
        means, lows, highs = y.place(np.array([each.value for each in line], np.float64).T)
        at, key = x.place(np.arange(len(steps))), Key(label, colour, "line")
        chart.line(at, means, key)
        chart.segments(at, lows, at, highs, key, width=1.25)
        chart.segments(at, means, at, means, key, width=6)
    return chart
