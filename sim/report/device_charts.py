"""The charts of one device: how busy it was, its queue, and its heat."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from drivers.simulated.spec import Thermal
from sim.engine import Sample
from sim.metrics import CELSIUS, SHARE
from sim.report.charts import BLUE, INK, PALE_BLUE, PURPLE, RED, Axis, Chart, Key
from sim.report.thresholds import Thresholds, thresholds_of
from sim.report.timeline import Timeline
from sim.results import SimulationResult

_SHARES = Axis(0, 1, {0: "0", 0.5: "50%", 1: "100%"})
_STEPS_A_BAR = 8
"""With fewer, the bars would show where their edges fall rather than the load."""
_LEAST_SAMPLES_A_BAR, _MOST_SAMPLES_A_BAR = 2, 8


def activity(result: SimulationResult, name: str, timeline: Timeline) -> list[Chart]:
    samples = result.samples[name]
    times_ns = np.array([sample.time_ns for sample in samples])
    busy_ns = np.array([sample.busy_ns for sample in samples])
    samples_a_step = np.count_nonzero(np.diff(busy_ns)) / max(samples[-1].steps, 1)
    wanted = round(_STEPS_A_BAR * samples_a_step)
    samples_a_bar = min(max(wanted, _LEAST_SAMPLES_A_BAR), _MOST_SAMPLES_A_BAR)
    edges = [*range(0, len(samples) - 1, samples_a_bar), len(samples) - 1]
    shares = np.diff(busy_ns[edges]) / np.diff(times_ns[edges])
    busy = timeline.chart("busy", _SHARES, [name])
    busy.bars(busy.x.place(times_ns[edges]), _SHARES.place(shares), Key("", BLUE, "area"))
    for key, share in thresholds_of(result.study.scenario, name, ["utilization"]).items():
        busy.level(share, key)

    queued = [sample.queued for sample in samples]
    if max(queued) < 2:
        return [busy]
    axis = Axis(0, max(queued), {0: "0", max(queued): f"{max(queued):,}"})
    queue = timeline.chart("steps waiting", axis, [])
    queue.bars(queue.x.place(times_ns), axis.place(queued[1:]), Key("", PURPLE, "area"))
    return [busy, queue]


def temperature(
    thermal: Thermal, samples: Sequence[Sample], timeline: Timeline, limits: Thresholds
) -> Chart:
    degrees = [sample.temperature_c or 0 for sample in samples]
    low = min(*degrees, *limits.values())
    high = max(*degrees, *(step.above for step in thermal.throttle[:1]), *limits.values())
    axis = Axis.linear(low, high + max((high - low) * 0.12, 1), "{:g} °C".format)
    chart = timeline.chart("temperature", axis, [])
    throttled = [
        (earlier.time_ns, later.time_ns)
        for earlier, later in pairwise(samples)
        if later.throttled_ns > earlier.throttled_ns
    ]
    chart.bands(timeline.covered(throttled), Key("throttled", "#e69f0030", "area"))
    for step in thermal.throttle:
        if axis.low <= step.above <= axis.high:
            label = f"{SHARE.format(step.speed)} speed above {CELSIUS.format(step.above)}"
            chart.level(step.above, Key(label, INK, "dash"))
    for key, limit in limits.items():
        chart.level(limit, key)
    x = chart.x.place([sample.time_ns for sample in samples])
    chart.line(x, axis.place(degrees), Key("", RED, "line"))
    return chart


def speed(samples: Sequence[Sample], timeline: Timeline) -> Chart:
    chart = timeline.chart("speed", _SHARES, [])
    edges = chart.x.place([sample.time_ns for sample in samples])
    chart.bars(edges, [sample.speed for sample in samples[1:]], Key("", PALE_BLUE, "area"))
    return chart
