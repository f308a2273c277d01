"""The time axis that a report's charts share, and what is shaded along it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from drivers.simulated.spec import FaultKind
from hal.io.units import DURATION
from sim.report.charts import Axis, Chart, Key, runs_of
from sim.results import SimulationResult

_COLUMNS = 400
_MOST_SHADES = 6
_WARM_UP = Key("warm-up, not counted", "#a08c5a26", "area")
_OTHER_FAULTS = Key("other faults", "#55555530", "area")
_FAULT_COLOURS = {
    FaultKind.SLOWDOWN: "#e6c20040",
    FaultKind.WRONG_OUTPUT: "#009e7333",
    FaultKind.ERROR: "#cc79a740",
    FaultKind.HANG: "#7b52c233",
    FaultKind.BUSY: "#56b4e938",
    FaultKind.OFFLINE: "#5b73a030",
    FaultKind.CRASH: "#d628282b",
    FaultKind.ABSENT: "#55555530",
}


class Timeline:
    def __init__(self, result: SimulationResult) -> None:
        scenario = result.study.scenario
        self.axis = _time_axis(scenario.duration)
        self._warm_up = self.covered([(0, scenario.warm_up)] if scenario.warm_up else [])
        self._faults: dict[tuple[str, FaultKind], list[tuple[float, float]]] = {}
        for device, windows in result.faults.items():
            for kind in sorted({window.kind for window in windows}):
                spans_ns = [(each.start_ns, each.end_ns) for each in windows if each.kind is kind]
                self._faults[device, kind] = self.covered(spans_ns)

    def chart(self, title: str, y: Axis, devices: Iterable[str]) -> Chart:
        """A chart over time, shaded where those devices had faults."""
        chart, wanted = Chart(title, self.axis, y), set(devices)
        chart.bands(self._warm_up, _WARM_UP)
        shown = [(device, kind) for device, kind in self._faults if device in wanted]
        for device, kind in shown[:_MOST_SHADES]:
            key = Key(f"{device}: {kind}", _FAULT_COLOURS[kind], "area")
            chart.bands(self._faults[device, kind], key)
        rest = sorted({span for other in shown[_MOST_SHADES:] for span in self._faults[other]})
        spans_ns = [(start * self.axis.high, end * self.axis.high) for start, end in rest]
        chart.bands(self.covered(spans_ns), _OTHER_FAULTS)
        return chart

    def covered(self, spans_ns: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        """Spans as places on the axis: merged where they touch, and never too thin to see."""
        marked = np.zeros(_COLUMNS, np.bool_)
        within = np.reshape([span for span in spans_ns if span[0] < self.axis.high], (-1, 2))
        columns = np.unique(np.rint(self.axis.place(within) * _COLUMNS).astype(int), axis=0)
        for start, end in columns.tolist():
            marked[min(start, _COLUMNS - 1) : max(end, start + 1)] = True
        _, firsts, lasts = runs_of(marked)
        return list(zip(firsts / _COLUMNS, (lasts + 1) / _COLUMNS, strict=True))


def _time_axis(duration_ns: int) -> Axis:
    """Ticks are round numbers of one unit, so that minutes do not come in fractions."""
    fitting = [u for u in ("ns", "us", "ms", "s", "min", "h") if 4 * _size(u) <= duration_ns]
    unit = fitting[-1] if fitting else "ns"
    show = partial("{:g} {unit}".format, unit=unit)
    labels = Axis.linear(0, duration_ns / _size(unit), show, parts=6).labels
    return Axis(0, duration_ns, {value * _size(unit): label for value, label in labels.items()})


def _size(unit: str) -> float:
    return DURATION.units[unit]
