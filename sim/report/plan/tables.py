"""The tables of a plan's page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hal import Explanation, Plan
from hal.runtime.planning import format_indices
from sim.metrics import COUNT
from sim.report.plan.cuts import types_of
from sim.report.plan.layers import Layer
from sim.report.tables import Column, figures, table, texts

MOST_ROWS = 12
_LONGEST_INDICES = 40


def opportunities(explanation: Explanation) -> list[Column]:
    found, latency_ns = explanation.opportunities, explanation.plan.latency_ns or 0
    return table(
        texts("if it took", (each.type for each in found)),
        texts("device", (each.device for each in found)),
        figures("operations", COUNT, (len(each.operations) for each in found)),
        _times("gain", (each.gain_ns for each in found)),
        _times("latency then", (latency_ns - each.gain_ns for each in found)),
    )


def devices(plan: Plan) -> list[Column]:
    steps = defaultdict(list)
    for step in plan.steps:
        steps[step.device].append(step)
    known = [[step.estimate for step in own if step.estimate] for own in steps.values()]
    return table(
        texts("device", steps),
        figures("steps", COUNT, map(len, steps.values())),
        figures(
            "operations", COUNT, (sum(len(s.operations) for s in own) for own in steps.values())
        ),
        _times("in all", (sum(e.latency_ns for e in own) if own else None for own in known)),
        _times(
            "computing", (sum(sum(e.operations_ns) for e in own) if own else None for own in known)
        ),
        _times("transfers", (sum(e.transfer_ns for e in own) if own else None for own in known)),
        _times("dispatch", (sum(e.dispatch_ns for e in own) if own else None for own in known)),
    )


def dearest(layers: Sequence[Layer], total_ns: float) -> list[Column]:
    timed = [layer for layer in layers if layer.time_ns]
    rows = sorted(timed, key=lambda layer: -(layer.time_ns or 0))[:MOST_ROWS]
    return table(
        texts("operation", (f"{layer.number} {layer.kernel}" for layer in rows)),
        _times("time", (layer.time_ns for layer in rows)),
        texts("bound by", (layer.bound for layer in rows)),
        _shares((layer.time_ns or 0) / total_ns for layer in rows),
        texts("device", (layer.device for layer in rows)),
        texts("output", (layer.shape for layer in rows), ["whole"] * len(rows)),
        texts("in the file", (layer.source for layer in rows)),
    )


def by_type(layers: Sequence[Layer], total_ns: float) -> list[Column]:
    groups: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for layer in layers:
        if layer.time_ns:
            groups[layer.kernel, layer.bound, layer.device].append(layer.time_ns)
    rows = sorted(groups, key=lambda key: -sum(groups[key]))[:MOST_ROWS]
    return table(
        texts("type", (kernel for kernel, _, _ in rows)),
        _times("time", (sum(groups[key]) for key in rows)),
        texts("bound by", (bound for _, bound, _ in rows)),
        _shares(sum(groups[key]) / total_ns for key in rows),
        texts("device", (device for _, _, device in rows)),
        figures("operations", COUNT, (len(groups[key]) for key in rows)),
    )


def refusals(plan: Plan) -> list[Column]:
    groups = defaultdict(list)
    for device, reasons in plan.refusals.items():
        for index, reason in reasons.items():
            groups[device, reason].append(index)
    operations = plan.model.operations
    return table(
        texts("device", (device for device, _ in groups)),
        texts("reason", (reason for _, reason in groups)),
        texts("types", (types_of(operations[i] for i in own) for own in groups.values())),
        texts("operations", map(_indices, groups.values())),
    )


def _indices(indices: Sequence[int]) -> str:
    text = format_indices(indices)
    cut = text[:_LONGEST_INDICES].rpartition(",")[0]
    return text if len(text) <= _LONGEST_INDICES else f"{cut}, …"


def _times(heading: str, times_ns: Iterable[float | None]) -> Column:
    """To the microsecond, as `plan` prints them."""
    return _numbers(f"{heading} (ms)", ["-" if t is None else f"{t / 1e6:,.3f}" for t in times_ns])


def _shares(shares: Iterable[float]) -> Column:
    return _numbers("share (%)", [f"{share * 100:.1f}" for share in shares])


def _numbers(heading: str, cells: Sequence[str]) -> Column:
    return Column(heading, cells, [""] * len(cells))
