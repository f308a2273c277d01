"""What the page of a plan shows."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from drivers.simulated.cost import Latency
from hal import Driver, Estimate, Explanation, Plan, Step
from sim.metrics import MILLISECONDS
from sim.notation import Notation
from sim.report.charts import BLUE, GREEN, ORANGE, PURPLE, RED, SKY, Axis, Chart, Key
from sim.report.plan import rails, tables
from sim.report.plan.cuts import reasons_for_cuts, types_of
from sim.report.plan.layers import Layer, latency_of, layers_of
from sim.report.plan.roofline import roofline
from sim.results import versions

_SHORT_PLAN_MS = 0.1
_DEVICE_COLOURS = (ORANGE, GREEN, PURPLE, BLUE, SKY, RED)
_DISPATCH = Key("dispatch", "var(--axis)", "area")
_TRANSFER = Key("transfer", "var(--ink)", "area")
_WAITING = Key("waiting for memory", "var(--bad)", "area")


class Bar(NamedTuple):
    """A step on the timeline, in shares of the whole."""

    start: float
    length: float
    parts: list[tuple[Key, float]]
    """Each with its share of the bar."""


class ShownStep(NamedTuple):
    step: Step
    types: str
    reasons: Sequence[str]
    layers: Sequence[Layer]
    rails: rails.Rails
    bar: Bar | None


def page_contents(
    explanation: Explanation, devices: Mapping[str, Driver], warnings: Sequence[str]
) -> dict[str, Any]:
    plan = explanation.plan
    colours = dict(zip(devices, itertools.cycle(_DEVICE_COLOURS)))
    keys = {step.device: Key(step.device, colours[step.device], "area") for step in plan.steps}
    steps = [
        ShownStep(
            step, types_of(step.work.operations), why, layers_of(step, devices), _rails(step), bar
        )
        for step, why, bar in zip(
            plan.steps, reasons_for_cuts(plan), _bars(plan, keys), strict=True
        )
    ]
    layers = [layer for shown in steps for layer in shown.layers]
    busy_ns = sum(step.estimate.own_ns for step in plan.steps if step.estimate)
    in_bars = {key for shown in steps if shown.bar for key, _ in shown.bar.parts}
    latencies = {name: latency for name in keys if (latency := latency_of(devices[name]))}
    return {
        "explanation": explanation,
        "plan": plan,
        "decimals": _decimals(plan),
        "keys": keys,
        "steps": steps,
        "rails": rails.lay_out(plan.depends_on),
        "row_height": rails.ROW_HEIGHT,
        "most_rails": rails.MOST_RAILS,
        "overheads": [key for key in (_DISPATCH, _TRANSFER, _WAITING) if key in in_bars],
        "axis": Axis.linear(0, plan.latency_ms or 1, Notation.of(MILLISECONDS).tick, parts=4),
        "warnings": list(dict.fromkeys(warnings)),
        "chips": {name: latency.chip for name, latency in latencies.items() if latency.chip},
        "rooflines": _rooflines(latencies, layers),
        "opportunities": tables.opportunities(explanation),
        "totals": tables.devices(plan),
        "dearest": tables.dearest(layers, busy_ns),
        "by_type": tables.by_type(layers, busy_ns),
        "refusals": tables.refusals(plan),
        "versions": {"nnhal": versions()["nnhal"]},
    }


def _decimals(plan: Plan) -> int:
    """Every time is in milliseconds: to the microsecond, or finer if the whole takes few."""
    return 3 if plan.latency_ms is None or plan.latency_ms >= _SHORT_PLAN_MS else 5


def _rooflines(latencies: Mapping[str, Latency], layers: Sequence[Layer]) -> dict[str, Chart]:
    return {
        name: chart
        for name, latency in latencies.items()
        if (chart := roofline(latency, [layer for layer in layers if layer.device == name]))
    }


def _rails(step: Step) -> rails.Rails:
    writers: dict[int, int] = {}
    reads = []
    for row, op in enumerate(step.work.operations):
        reads.append({writers[tensor.index] for tensor in op.inputs if tensor.index in writers})
        # A permute's result takes its input's place.
        written = op.inputs[:1] if op in step.permutes else op.outputs
        writers |= {tensor.index: row for tensor in written}
    return rails.lay_out(reads)


def _bars(plan: Plan, keys: Mapping[str, Key]) -> list[Bar | None]:
    if not (plan.timetable and plan.latency_ns):
        return [None] * len(plan.steps)
    return [
        _bar(step.estimate, start_ns, end_ns, plan.latency_ns, keys[step.device])
        for step, (start_ns, end_ns) in zip(plan.steps, plan.timetable, strict=True)
        if step.estimate
    ]


def _bar(estimate: Estimate, start_ns: int, end_ns: int, total_ns: int, device: Key) -> Bar:
    took_ns = max(end_ns - start_ns, 1)
    parts_ns = {
        _DISPATCH: estimate.dispatch_ns,
        _TRANSFER: estimate.transfer_ns,
        device: sum(estimate.operations_ns),
        _WAITING: took_ns - estimate.own_ns,
    }
    # Times are rounded to whole nanoseconds, which is no wait.
    parts = [(key, time_ns / took_ns) for key, time_ns in parts_ns.items() if time_ns > 1]
    return Bar(start_ns / total_ns, took_ns / total_ns, parts)
