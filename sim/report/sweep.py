"""What the report of a sweep shows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sim.notation import Notation
from sim.report import settings
from sim.report.charts import BLUE, GREEN, INK, ORANGE, PURPLE, RED, SKY, Axis, Chart, Key
from sim.report.tables import Column, table, texts
from sim.report.thresholds import Thresholds, thresholds_of
from sim.results import versions
from sim.sweeps import Mean, Measure, Standing, SweepResult, best_two, left_out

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
    notation: Notation
    best_two: str
    left_out: Sequence[str]
    """For each of `comparisons`."""
    thresholds: Thresholds
    value_axis: Axis
    difference_axis: Axis
    curves: Chart | None


def page_contents(result: SweepResult) -> dict[str, Any]:
    shown = max(MOST_ROWS // len(result.measures), 2)
    valid = [each for each in result.alternatives if each.variant]
    documents = [each.variant.document for each in valid[:shown] if each.variant]
    return {
        "result": result,
        "versions": versions(),
        "shown": shown,
        "overrides": settings.override_texts(result.overrides),
        "alternatives": _alternatives(result, shown),
        "panels": [
            _panel(result, measure, shown, has_curves=number < _MOST_CURVE_CHARTS)
            for number, measure in enumerate(result.measures)
        ],
        "chips": result.chips,
        "assumed": settings.assumed_tables(result.assumed, documents),
        "first_valid": valid[0].number,
        "settings": settings.settings_table(documents[0]),
    }


def _alternatives(result: SweepResult, shown: int) -> list[Column]:
    rows = result.alternatives[:shown]
    values = zip(*(each.shown_settings for each in rows), strict=True)
    columns = [texts(key, cells) for key, cells in zip(result.keys, values, strict=True)]
    if result.has_expectations:
        verdicts = ["pass" if each.passed else f"FAIL {each.shortfall}" for each in rows]
        columns.append(
            texts("expectations", verdicts, ["good" if r.passed else "bad" for r in rows])
        )
    return table(texts("alternative", (each.number for each in rows)), *columns)


def _panel(result: SweepResult, measure: Measure, shown: int, *, has_curves: bool) -> Panel:
    standings = result.comparisons[measure]
    values, differences = [s.value for s in standings], [s.difference for s in standings]
    thresholds = _thresholds(result, measure)
    drawn = [*values, *map(Mean, thresholds.values())]
    return Panel(
        measure,
        standings[:shown],
        Notation.of(measure.unit, [*values, *differences]),
        best_two(result, measure),
        [left_out(each.alternative, measure) for each in standings[:shown]],
        thresholds,
        _axis(drawn, measure),
        _axis(differences, measure),
        _curves(result, measure, _axis(drawn, measure, 5), thresholds) if has_curves else None,
    )


def _thresholds(result: SweepResult, measure: Measure) -> Thresholds:
    """There are none to draw if the alternatives differ in them."""
    scenarios = (each.variant.scenario for each in result.alternatives if each.variant)
    first, *others = (thresholds_of(each, measure.name, [measure.metric]) for each in scenarios)
    return first if all(other == first for other in others) else {}


def _axis(estimates: Sequence[Mean], measure: Measure, parts: int = 3) -> Axis:
    ends = [0, *(end for estimate in estimates for end in estimate if end is not None)]
    if all((estimate.mean or 0) >= 0 for estimate in estimates) and min(ends) > -max(ends) / 10:
        # The small overshoot of an interval below zero is not worth a side of the axis.
        ends = [max(end, 0) for end in ends]
    if not any(ends):
        return Axis(0, 1, {0: "0"})
    show = Notation.of(measure.unit).tick
    return Axis.linear(min(ends) * 1.05, max(ends) * 1.05, show, parts)


def _curves(result: SweepResult, measure: Measure, y: Axis, thresholds: Thresholds) -> Chart | None:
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
    ticks = {float(step): label for step, label in labels.items()}
    x = Axis(-0.3, len(steps) - 0.7, ticks, note="values evenly spaced")
    chart = Chart(f"against {result.keys[-1]}", x, y)
    for threshold, value in thresholds.items():
        chart.level(value, threshold)
    for (label, line), colour in zip(lines.items(), _COLOURS, strict=False):
        # A missing value is NaN, which breaks the line.
        means, lows, highs = y.place(np.array([each.value for each in line], np.float64).T)
        at, key = x.place(np.arange(len(steps))), Key(label, colour, "line")
        chart.line(at, means, key)
        chart.segments(at, lows, at, highs, key, width=1.25)
        chart.segments(at, means, at, means, key, width=6)
    return chart
