"""What a simulation gives back."""

from __future__ import annotations

import copy
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from typing import Any, NamedTuple

from drivers.simulated.timeline import Window
from hal.errors import BadInput
from hal.names import suggest
from sim.assumptions import assumed_values
from sim.metrics import DEVICE_METRICS, Summary, stream_metrics
from sim.records import Requests, Sample, Span
from sim.scenario import Expectation
from sim.study import Study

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
        """Student's interval for two or more independent values."""
        from scipy.special import stdtrit

        mean = statistics.fmean(values)
        quantile = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2))
        margin = quantile * statistics.stdev(values) / math.sqrt(len(values))
        return cls(mean, mean - margin, mean + margin)


class Verdict(NamedTuple):
    """How an expectation fared, in the replication that was worst for it."""

    expectation: Expectation
    value: float | None
    met: bool

    def __str__(self) -> str:
        wanted, show = self.expectation, self.expectation.metric.unit.format
        bounds = [
            f"{word} {show(bound)}"
            for word, bound in (("at least", wanted.min), ("at most", wanted.max))
            if bound is not None
        ]
        found = "has no value" if self.value is None else f"is {show(self.value)}"
        return f"{wanted.name}: {wanted.metric_name} {found}; expected {' and '.join(bounds)}"

    def to_json(self) -> dict[str, Any]:
        wanted = self.expectation
        bounds = {"min": wanted.min, "max": wanted.max, "value": self.value, "met": self.met}
        return {"name": wanted.name, "metric": wanted.metric_name, **bounds}


@dataclass(frozen=True, repr=False)
class SimulationResult:
    """Everything but `replications`, and what is worked out from it, is of the first one."""

    study: Study
    seed: int
    replications: Sequence[Summaries]
    """Their seeds count up from `seed`."""
    requests: Mapping[str, Requests]
    """By stream, warm-up included."""
    samples: Mapping[str, Sequence[Sample]]
    """By device, at about 400 even times over the duration."""
    faults: Mapping[str, Sequence[Window]]
    """By device, when each fault was at work."""
    spans: Mapping[str, Sequence[Span]] | None
    """By device, if a trace was asked for."""
    end_ns: int
    """The duration, or when the last request ended if that is later."""
    warnings: Sequence[str]

    @property
    def streams(self) -> Mapping[str, Summary]:
        return self.replications[0]["streams"]

    @property
    def devices(self) -> Mapping[str, Summary]:
        return self.replications[0]["devices"]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """An expectation has to hold in every replication."""
        return [self._judge(expectation) for expectation in self.study.scenario.expectations()]

    @property
    def passed(self) -> bool:
        return all(verdict.met for verdict in self.verdicts)

    @property
    def assumed(self) -> dict[str, list[str]]:
        """For each device that did work, its values that were not measured."""
        return {
            name: assumed_values(device, self.study.document.nearest(("devices", name)))
            for name, device in self.study.scenario.devices.items()
            if self.devices[name]["steps"] or self.devices[name]["failed_steps"]
        }

    def values(self, name: str, metric: str) -> list[float | None]:
        """A metric of a stream or device in each replication, in the unit of the JSON result."""
        known = self.study.scenario.metrics_of(name)
        if not known:
            names = [*self.streams, *self.devices]
            raise BadInput(f"unknown stream or device `{name}`", hint=suggest(name, names))
        if metric not in known:
            raise BadInput(f"unknown metric `{metric}`", hint=suggest(metric, known))
        section, reader = known[metric]
        return [reader.read(summaries[section][name]) for summaries in self.replications]

    def interval(self, name: str, metric: str) -> Interval | None:
        """None unless there are several replications, each with a value."""
        values = self.values(name, metric)
        present = [value for value in values if value is not None]
        return Interval.of(present) if len(present) == len(values) > 1 else None

    def to_json(self) -> dict[str, Any]:
        study = self.study
        scenario = study.scenario.model_dump(mode="json", by_alias=True, exclude_unset=True)
        return {
            "format": 1,
            "seed": self.seed,
            **copy.deepcopy(self.replications[0]),
            "passed": self.passed,
            "expectations": [verdict.to_json() for verdict in self.verdicts],
            "replications": len(self.replications),
            "intervals": self._intervals() if len(self.replications) > 1 else None,
            "assumed": self.assumed,
            "warnings": list(self.warnings),
            "versions": versions(),
            "model_sha256": {name: loaded.sha256 for name, loaded in study.models.items()},
            "scenario": scenario | {"seed": self.seed},
        }

    def __repr__(self) -> str:
        return f"<SimulationResult of {self.study.name!r}: {', '.join(self.streams)}>"

    def _intervals(self) -> dict[str, Any]:
        def of(name: str, metrics: Mapping[str, object]) -> dict[str, Any]:
            found = {metric: self.interval(name, metric) for metric in metrics}
            return {
                metric: interval._asdict()
                for metric, interval in found.items()
                # Of the many causes and devices, only those that occurred.
                if interval and (interval.high or "." not in metric)
            }

        return {
            "streams": {name: of(name, stream_metrics(self.devices)) for name in self.streams},
            "devices": {name: of(name, DEVICE_METRICS) for name in self.devices},
        }

    def _judge(self, wanted: Expectation) -> Verdict:
        values = self.values(wanted.name, wanted.metric_name)
        present = [value for value in values if value is not None]
        if len(present) < len(values):
            return Verdict(wanted, None, False)
        low = -math.inf if wanted.min is None else wanted.min
        high = math.inf if wanted.max is None else wanted.max
        worst = min(present, key=lambda value: min(value - low, high - value))
        at_bound = any(math.isclose(worst, bound, rel_tol=1e-12) for bound in (low, high))
        return Verdict(wanted, worst, low <= worst <= high or at_bound)
