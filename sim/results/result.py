"""What a simulation gives back."""

from __future__ import annotations

import copy
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from typing import Any, NamedTuple

from drivers.simulated.chips import chips_of
from drivers.simulated.hardware import Window
from hal import BadInput
from hal.io.files import StrPath
from sim.engine import Requests, Sample, Span
from sim.metrics import DEVICE_METRICS, Summary, Unit, stream_metrics
from sim.results import export
from sim.results.assumptions import assumed_in
from sim.scenario import Expectation, Study

CONFIDENCE = 0.95

Summaries = Mapping[str, Mapping[str, Summary]]
"""One replication's figures: under `streams` and `devices`, by name."""


def versions() -> dict[str, str]:
    """Those of the packages that a result depends on."""
    return {name: metadata.version(name) for name in ("nnhal", "numpy", "simpy")}


class Interval(NamedTuple):
    """A mean with its 95% confidence interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Interval:
        """Internal: Student's interval for two or more independent values."""
        from scipy.special import stdtrit

        mean = statistics.fmean(values)
        quantile = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2))
        margin = quantile * statistics.stdev(values) / math.sqrt(len(values))
        return cls(mean, mean - margin, mean + margin)


@dataclass(frozen=True)
class Verdict:
    """How an expectation fared. Numbers are in the unit of the JSON result."""

    name: str
    """The stream or the device."""
    metric: str
    min: float | None
    max: float | None
    value: float | None
    """In the replication that was worst for it. None if a sample was empty."""
    met: bool
    _unit: Unit = field(repr=False, compare=False)

    def __str__(self) -> str:
        show = self._unit.format
        bounds = [
            f"{words} {show(bound)}"
            for words, bound in (("at least", self.min), ("at most", self.max))
            if bound is not None
        ]
        found = "has no value" if self.value is None else f"is {show(self.value)}"
        return f"{self.name}: {self.metric} {found}; expected {' and '.join(bounds)}"

    def to_json(self) -> dict[str, Any]:
        """Its entry in the JSON result's `expectations`."""
        return {key: value for key, value in vars(self).items() if key != "_unit"}


@dataclass(frozen=True, repr=False)
class SimulationResult:
    """What `simulate` returns.

    `replications`, `expectations`, `passed`, `values` and `interval` cover every replication.
    All else is of the first.
    """

    study: Study
    """Internal: what was run."""
    seed: int
    replications: Sequence[Summaries]
    """The figures of each, under `streams` and `devices`. Their seeds count up from `seed`."""
    requests: Mapping[str, Requests]
    """By stream, warm-up included."""
    samples: Mapping[str, Sequence[Sample]]
    """By device, at about 400 even times over the duration."""
    faults: Mapping[str, Sequence[Window]]
    """By device, when each fault was at work."""
    spans: Mapping[str, Sequence[Span]] | None
    """Internal: by device, if a trace was asked for."""
    end_ns: int
    """The duration, or when the last request ended if that is later."""
    warnings: Sequence[str]

    @property
    def streams(self) -> Mapping[str, Summary]:
        """Each stream's figures, as in the JSON result."""
        return self.replications[0]["streams"]

    @property
    def devices(self) -> Mapping[str, Summary]:
        """Each device's figures, as in the JSON result."""
        return self.replications[0]["devices"]

    @cached_property
    def expectations(self) -> list[Verdict]:
        """How each expectation fared. It has to hold in every replication."""
        return [self._judge(expectation) for expectation in self.study.scenario.expectations()]

    @property
    def passed(self) -> bool:
        """Whether every expectation is met."""
        return all(verdict.met for verdict in self.expectations)

    @property
    def assumed(self) -> dict[str, list[str]]:
        """For each device that did work, the key paths of its values that were not measured."""
        return {
            name: assumed_in(self.study.scenario, self.study.document, name)
            for name in self.study.scenario.devices
            if self.devices[name]["steps"] or self.devices[name]["failed_steps"]
        }

    @property
    def chips(self) -> dict[str, str]:
        """For each device that did work, the real chip that it stands for, if it names one."""
        return chips_of(self.study.scenario.devices, self.assumed)

    def values(self, name: str, metric: str) -> list[float | None]:
        """A metric of a stream or device in each replication, in the unit of the JSON result.

        Metrics are named as in `expect`: `values("camera", "p99")`.
        """
        name, metric = self.study.scenario.find_metric(name, metric)
        section, reader = self.study.scenario.metrics_of(name)[metric]
        return [reader.read(summaries[section][name]) for summaries in self.replications]

    def interval(self, name: str, metric: str) -> Interval | None:
        """The mean of `values`. None unless there are several replications, each with a value."""
        values = self.values(name, metric)
        present = [value for value in values if value is not None]
        return Interval.of(present) if len(present) == len(values) > 1 else None

    def write_csv(self, path: StrPath) -> None:
        """Write a row for each request."""
        export.write_requests(path, self.study.scenario, self.requests)

    def write_trace(self, path: StrPath) -> None:
        """Write a trace for ui.perfetto.dev. This needs `simulate(..., trace=True)`."""
        if self.spans is None:
            raise BadInput("the result has no trace", hint="simulate with `trace=True`")
        scenario = self.study.scenario
        export.write_trace(path, scenario, self.requests, self.spans, self.faults, self.samples)

    def to_json(self) -> dict[str, Any]:
        """The document that `nnhal simulate --json` prints."""
        study = self.study
        scenario = study.scenario.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return {
            "format": 1,
            "seed": self.seed,
            **copy.deepcopy(self.replications[0]),
            "passed": self.passed,
            "expectations": [verdict.to_json() for verdict in self.expectations],
            "replications": len(self.replications),
            "intervals": self._intervals() if len(self.replications) > 1 else None,
            "assumed": self.assumed,
            "chips": self.chips,
            "warnings": list(self.warnings),
            "versions": versions(),
            "model_sha256": {name: loaded.sha256 for name, loaded in study.models.items()},
            "scenario": scenario | {"seed": self.seed},
        }

    def __repr__(self) -> str:
        return f"<SimulationResult of {self.study.name!r}: {', '.join(self.streams)}>"

    def _intervals(self) -> dict[str, Any]:
        metrics = stream_metrics(self.devices)
        return {
            "streams": {name: self._intervals_of(name, metrics) for name in self.streams},
            "devices": {name: self._intervals_of(name, DEVICE_METRICS) for name in self.devices},
        }

    def _intervals_of(self, name: str, metrics: Iterable[str]) -> dict[str, dict[str, float]]:
        intervals = {metric: self.interval(name, metric) for metric in metrics}
        return {
            metric: interval._asdict()
            for metric, interval in intervals.items()
            # Of the many `fell_back.CODE` and `device_share.NAME`, only those that occurred.
            if interval and (interval.high or "." not in metric)
        }

    def _judge(self, wanted: Expectation) -> Verdict:
        values = self.values(wanted.name, wanted.metric_name)
        present = [value for value in values if value is not None]
        worst, met = None, False
        if len(present) == len(values):
            low = -math.inf if wanted.min is None else wanted.min
            high = math.inf if wanted.max is None else wanted.max
            worst = min(present, key=lambda value: min(value - low, high - value))
            # Converting units can put a value a rounding error past a bound that it equals.
            at_bound = any(math.isclose(worst, bound, rel_tol=1e-12) for bound in (low, high))
            met = low <= worst <= high or at_bound
        unit = wanted.metric.unit
        return Verdict(wanted.name, wanted.metric_name, wanted.min, wanted.max, worst, met, unit)
