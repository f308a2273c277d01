"""Running one part of a model on a driver, and entering what that shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drivers.kit.cases import OVERFLOW, Case, Recording, absolute_error, exact_case, why_blind
from drivers.kit.comparison.made_up import is_flat, probes_for
from drivers.kit.comparison.results import Part
from drivers.kit.judging import (
    PASSED,
    Finding,
    Measure,
    Outcome,
    Verdict,
    Violation,
    Witness,
    lean_on_real_data,
    outcome_of_outputs,
    outputs_or_outcome,
)
from hal import Arithmetic, Driver
from hal.model import Array

Results = Sequence[Sequence[Array]]

_FEW_FLOATS = 4
_FEW_STEPS = 32


class Examiner:
    """Runs parts on some executions' tensors, and on those of their `companion`."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        companion: Recording | None,
        driver: Driver,
        exact: Arithmetic | None,
    ) -> None:
        self._recordings = recordings
        self._companions = [companion] if companion else []
        self._driver = driver
        self._exact = exact

    def layer(self, part: Part) -> None:
        cases = self._cases(part, [*self._recordings, *self._companions])
        if is_flat(cases):
            cases += [exact_case(probe, self._exact) for probe in probes_for(cases[0])]
            part.is_constant = is_flat(cases)
        results = self._examine(part, cases)
        if results and part.max_error and not part.failed:
            real = slice(len(self._recordings))
            if complaint := lean_on_real_data(cases[real], results[real]):
                # No one case need show it.
                part.outcome = Outcome(Verdict.FAILED, complaint, cases[0].operation_names)

    def together(self, part: Part) -> None:
        self._examine(part, self._cases(part, self._recordings))

    def partition(self, part: Part) -> None:
        """Its every step is judged too, as the last may hide what went wrong before."""
        cases = self._cases(part, [*self._recordings, *self._companions])
        self._examine(part, cases, every_step=True)

    def _cases(self, part: Part, recordings: Sequence[Recording]) -> list[Case]:
        name = f"{recordings[0].model.name}/{'+'.join(map(str, part.operations[:2]))}"
        return [exact_case(each.case(name, part.operations), self._exact) for each in recordings]

    def _examine(self, part: Part, cases: Sequence[Case], *, every_step: bool = False) -> Results:
        if part.outcome.fatal:
            return []
        outcome, results = self._run(cases)
        for case, outputs in zip(cases[: len(self._recordings)], results, strict=False):
            _add_errors(part, case, outputs)
        if part.failed:
            return results
        if outcome is not PASSED:
            part.outcome = replace(outcome, blamed=cases[0].operation_names, case=cases[0])
            return results
        witness = Witness(cases, self._driver)
        for number, (case, outputs) in enumerate(zip(cases, results, strict=True)):
            try:
                finding = witness.judge(number, outputs, first=every_step)
            except Violation as violation:
                part.outcome = self._failure(str(violation), case, number)
                return results
            _enter(part, finding, case, outputs)
        if every_step:
            self._examine_steps(part, witness, results)
        return results

    def _examine_steps(self, part: Part, witness: Witness, results: Results) -> None:
        for number in range(len(results)):
            if failure := witness.wrong_step(number):
                part.outcome = replace(failure, message=self._on(number, failure.message))
                return
        is_same = all(witness.ends_in(number, outputs) for number, outputs in enumerate(results))
        part.has_exact_steps = all(map(witness.is_exact, range(len(results))))
        part.may_hide = not (is_same and all(map(_shows_any_change, results)))

    def _run(self, cases: Sequence[Case]) -> tuple[Outcome, Results]:
        return outputs_or_outcome(cases[0].model, [case.inputs for case in cases], self._driver)

    def _failure(self, message: str, case: Case, number: int) -> Outcome:
        if number:
            outcome, alone = self._run([case])
            if outcome is PASSED and outcome_of_outputs(case, alone[0]) is PASSED:
                cause = "it is right when newly prepared, but wrong after an earlier execution"
                return Outcome(Verdict.FAILED, f"{cause}\n{message}", case.operation_names)
        return Outcome(Verdict.FAILED, self._on(number, message), case.operation_names, case)

    def _on(self, number: int, message: str) -> str:
        is_made_up = number >= len(self._recordings)
        return (
            f"{message}\nthe inputs are further ones that compare made up"
            if is_made_up
            else message
        )


def _shows_any_change(outputs: Sequence[Array]) -> bool:
    """A classifier's quantised scores may be a single peak, whatever went on before."""
    return any(
        len(np.unique(x)) >= (_FEW_FLOATS if x.dtype.kind == "f" else _FEW_STEPS) for x in outputs
    )


def _enter(part: Part, finding: Finding, case: Case, outputs: Sequence[Array]) -> None:
    """One execution that a wrong driver would have failed is proof, but none hides an overflow."""
    part.measure = max(part.measure, finding.measure, key=list(Measure).index)
    part.atol = max(part.atol, finding.atol)
    doubt = finding.doubt or why_blind(case, outputs)
    # An output that is all zeros tells nothing of a driver that gives zeros.
    part.is_proven |= not doubt and not is_flat([case])
    if part.outcome.message.endswith(OVERFLOW):
        return
    if doubt and (doubt.endswith(OVERFLOW) or not part.is_proven):
        part.outcome = Outcome(Verdict.INCONCLUSIVE, doubt, case=case)
    elif part.is_proven:
        part.outcome = PASSED


def _add_errors(part: Part, case: Case, outputs: Sequence[Array]) -> None:
    for expected, actual in zip(case.outputs, outputs, strict=False):
        if expected is None or expected.value is None or expected.shape != actual.shape:
            continue
        part.atol = max(part.atol, expected.tolerance.atol)
        part.elements += actual.size
        if actual.dtype == expected.value.dtype and not np.array_equal(expected.value, actual):
            with np.errstate(invalid="ignore"):
                error = _signed_error(expected.value, actual)
                part.error_sum += float(error.sum())
            part.max_error = max(part.max_error, float(error.max()), -float(error.min()))


def _signed_error(expected: Array, actual: Array) -> Array:
    error = np.subtract(actual, expected, dtype=np.float64)
    if not np.isnan(error).any():
        return np.asarray(error)
    size = np.where(np.isnan(expected), 0, absolute_error(expected, actual))
    return np.where(actual < expected, -size, size)
