"""Running a scenario with injected faults, and telling what they cost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from drivers.simulated.spec import Fault
from hal import BadInput
from sim.engine import Ending, Requests
from sim.exploration.findings import Problem
from sim.exploration.sites import Injection
from sim.results import SimulationResult
from sim.scenario import Study
from sim.simulation import run_study
from sim.wording import counted


class Trials:
    """The runs of one study, whose own `faults` make way for the injected ones."""

    def __init__(self, study: Study) -> None:
        scenario = study.scenario
        # Routes tell of every wrong output, so there is no need to compute tensors.
        streams = {name: s.model_copy(update={"verify": 0}) for name, s in scenario.streams.items()}
        expect = {
            name: {metric: b for metric, b in bounds.items() if metric != "wrong_outputs"}
            for name, bounds in scenario.expect.items()
        }
        changes = {"streams": streams, "expect": expect, "replications": 1, "faults": ()}
        self._study = replace(study, scenario=scenario.model_copy(update=changes))
        self.baseline = run_study(self._study, trace=True)
        self._lost = {name: _lost(each) for name, each in self.baseline.requests.items()}

    def run(
        self, injections: Sequence[Injection], *, trace: bool = False
    ) -> tuple[list[Problem], SimulationResult | None]:
        """What went wrong that does not without faults, and the result if the run ended."""
        faults = tuple(Fault.model_validate(injection.fault) for injection in injections)
        scenario = self._study.scenario.model_copy(update={"faults": faults})
        try:
            result = run_study(replace(self._study, scenario=scenario), trace=trace)
        except BadInput as error:
            return [Problem("stuck", "", f"the run cannot finish: {error}")], None
        return list(self._problems(result)), result

    def _problems(self, result: SimulationResult) -> Iterator[Problem]:
        for name, requests in result.requests.items():
            if (lost := _lost(requests) - self._lost[name]) > 0:
                noun = "more request" if self._lost[name] else "request"
                yield Problem("lost", name, f"{name}: {counted(lost, noun)} lost")
            spoiled = requests.by_route([bool(r.spoiled) for r in requests.routes], np.bool_)
            if wrong := int((spoiled & requests.ended(Ending.COMPLETED)).sum()):
                yield Problem("wrong_output", name, f"{name}: {counted(wrong, 'wrong output')}")
        for before, verdict in zip(self.baseline.expectations, result.expectations, strict=True):
            if before.met and not verdict.met:
                subject = f"{verdict.name}.{verdict.metric}"
                yield Problem("expectation", subject, str(verdict))


def _lost(requests: Requests) -> int:
    return int((~requests.ended(Ending.COMPLETED)).sum())
