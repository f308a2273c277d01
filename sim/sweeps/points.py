"""A point of a sweep: one alternative, run with one seed."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from pydantic import Field

from hal import HalError
from hal.io.document import Document
from hal.io.records import Record
from hal.plugins import describe_exception
from sim.results import SimulationResult, versions
from sim.scenario import Reference, Scenario, Study, load_study, references_of
from sim.simulation import run_study


@dataclass(frozen=True)
class Variant:
    """The scenario of one alternative, without its models."""

    name: str
    scenario: Scenario
    document: Document
    references: Sequence[Reference]
    allow_code: bool
    fingerprint: str
    """Of all that its results depend on, but the seed and the versions."""

    @classmethod
    def of(cls, study: Study) -> Variant:
        references, document = references_of(study), study.document
        contents = document.without("seed", "replications", "description")
        for reference in references:
            contents = contents.with_value(reference.key, Document(reference.digest))
        # Keys are not sorted, as the order of devices and streams breaks ties.
        fingerprint = hashlib.sha256(json.dumps(contents.plain(), default=str).encode()).hexdigest()
        return cls(study.name, study.scenario, document, references, study.allow_code, fingerprint)


class Point(NamedTuple):
    """All that a worker is sent."""

    variant: Variant
    seed: int
    versions: Mapping[str, str]

    @property
    def key(self) -> str:
        """Points with the same key have the same outcome."""
        identity = json.dumps([self.variant.fingerprint, self.seed, self.versions])
        return hashlib.sha256(identity.encode()).hexdigest()


class PointResult(Record):
    """The figures of a point, or why there are none."""

    error: str | None = None
    figures: dict[str, dict[str, float | None]] = Field(default_factory=dict)
    """By stream or device, and then by metric."""
    unmet: tuple[str, ...] = ()
    """The expectations that it broke, each as "NAME.METRIC"."""
    warnings: tuple[str, ...] = ()


def run_point(point: Point) -> PointResult:
    try:
        if versions() != point.versions:
            raise HalError(f"the worker has {versions()}, but the sweep has {point.versions}")
        study = load_study(point.variant.document.value, allow_code=point.variant.allow_code)
        if Variant.of(study).fingerprint != point.variant.fingerprint:
            raise HalError("a model, replay or module is not what it was when the sweep began")
        once = study.scenario.model_copy(update={"replications": 1})
        return _outcome(run_study(replace(study, scenario=once), seed=point.seed))
    except HalError as error:
        return PointResult(error=explain(error))
    except (Exception, SystemExit) as error:
        return PointResult(error=describe_exception(error))


def explain(error: HalError) -> str:
    return f"{error} ({error.hint})" if error.hint else str(error)


def _outcome(result: SimulationResult) -> PointResult:
    metrics_of = result.study.scenario.metrics_of
    unstable = [name for name, stream in result.streams.items() if stream["unstable"]]
    unmet = (verdict for verdict in result.expectations if not verdict.met)
    return PointResult(
        figures={
            name: {
                metric: reader.read(result.replications[0][section][name])
                for metric, (section, reader) in metrics_of(name).items()
            }
            for name in (*result.streams, *result.devices)
        },
        unmet=tuple(f"{verdict.name}.{verdict.metric}" for verdict in unmet),
        warnings=(
            *result.warnings,
            *(f"stream {name} is unstable: its backlog keeps growing" for name in unstable),
        ),
    )
