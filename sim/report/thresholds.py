"""The bounds of a scenario's expectations, as lines to draw."""

from __future__ import annotations

from collections.abc import Collection

from sim.report.charts import GREEN, PURPLE, SKY, Key
from sim.scenario import Scenario

Thresholds = dict[Key, float]
"""Values in the unit of the JSON result."""

_COLOURS = (PURPLE, GREEN, SKY)


def thresholds_of(scenario: Scenario, name: str, metrics: Collection[str]) -> Thresholds:
    """Those on these metrics of a stream or a device."""
    bounds = [
        (f"{each.metric_name} expected {words} {each.metric.unit.format(bound)}", bound)
        for each in scenario.expectations()
        if each.name == name and each.metric_name in metrics
        for words, bound in (("at least", each.min), ("at most", each.max))
        if bound is not None
    ]
    return {
        Key(label, _COLOURS[number % len(_COLOURS)], "dash"): bound
        for number, (label, bound) in enumerate(bounds)
    }
