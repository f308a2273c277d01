"""A device's roofline: each layer's speed against its arithmetic per byte, under the limits."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from drivers.simulated.cost import TERMS, Latency, rate_key, rate_term
from sim.report.charts import BLUE, GREEN, INK, ORANGE, PURPLE, Axis, Chart, Key
from sim.report.plan.layers import ACTIVATIONS, ARITHMETIC, OVERHEAD, WEIGHTS, Layer

_COLOURS = {ARITHMETIC: BLUE, ACTIVATIONS: ORANGE, WEIGHTS: PURPLE, OVERHEAD: GREEN}
_SLOPES = {"activation_bandwidth": ACTIVATIONS, "weight_bandwidth": WEIGHTS}
_MARGIN = 3
_LEAST_DOT, _LARGEST_DOT = 4, 14


def roofline(latency: Latency, layers: Sequence[Layer]) -> Chart | None:
    """Layers that are alike share a dot, whose area grows with their time."""
    spent_ns: dict[tuple[str, float, float], float] = {}
    rates = []
    for layer in layers:
        if not (layer.cost and layer.time_ns and layer.cost.demand.arithmetic):
            continue
        demand = layer.cost.demand
        intensity = demand.arithmetic / max(demand.activation_bytes + demand.weight_bytes, 1)
        dot = layer.bound or OVERHEAD, intensity, demand.arithmetic / layer.time_ns * 1e9
        spent_ns[dot] = spent_ns.get(dot, 0) + layer.time_ns
        rates.append(latency.value_of(rate_term(demand.precision, rate_key(latency.rates, demand))))
    if not spent_ns:
        return None
    _, intensities, speeds = zip(*spent_ns, strict=True)
    peak = max(filter(None, rates), default=None)
    x = Axis.logarithmic(min(intensities) / _MARGIN, max(intensities) * _MARGIN, "{:,g}".format)
    y = Axis.logarithmic(min(speeds) / _MARGIN, max(peak or 0, *speeds) * _MARGIN, _speed)
    chart = Chart("speed against operations per byte", x, y)
    _draw_limits(chart, latency, peak)
    most_ns = max(spent_ns.values())
    for (bound, intensity, speed), time_ns in sorted(spent_ns.items(), key=lambda dot: -dot[1]):
        size = round(max(_LEAST_DOT, _LARGEST_DOT * (time_ns / most_ns) ** 0.5), 1)
        across, up = x.place([intensity]), y.place([speed])
        key = Key(f"bound by {bound}", _COLOURS[bound], "dot")
        chart.segments(across, up, across, up, key, size)
    return chart


def _draw_limits(chart: Chart, latency: Latency, peak: float | None) -> None:
    x, y = chart.x, chart.y
    if peak:
        chart.level(peak, Key(f"fastest rate, {_speed(peak)}", INK, "line"))
    for term in (term for term in TERMS if term.key in _SLOPES):
        if bandwidth := latency.value_of(term):
            ends = np.array(
                [max(x.low, y.low / bandwidth), min(x.high, (peak or y.high) / bandwidth)]
            )
            moved = _SLOPES[term.key]
            if ends[0] < ends[1]:
                key = Key(f"{moved} at {_prefixed(bandwidth, 'B/s')}", _COLOURS[moved], "dash")
                chart.line(x.place(ends), y.place(ends * bandwidth), key, width=1.25)


def _speed(per_second: float) -> str:
    return _prefixed(per_second, "OPS")


def _prefixed(value: float, unit: str) -> str:
    prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")]
    rounded = float(f"{value:.3g}")
    size, prefix = next((pair for pair in prefixes if rounded >= pair[0]), (1, ""))
    return f"{rounded / size:g} {prefix}{unit}"
