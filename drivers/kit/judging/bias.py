"""Finding a lean in quantised results, such as truncation, that stays within one step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drivers.kit.cases import ORACLE, Case, real_results, stored_values
from drivers.kit.judging.calls import call_beside, outputs_for
from drivers.kit.judging.outcomes import NotApplicable, Violation
from drivers.kit.judging.outputs import judge
from hal import Arithmetic, Driver, Operand
from hal.model import Array

MAX_BIAS = 0.25
"""In steps. Truncation makes a half, and another rule for ties at most about an eighth."""

_MAX_BIAS_OF_ONE_CASE = 0.3
_MAX_BIAS_OF_ONE_SIDE = 0.35
_MIN_ELEMENTS = 20
_MIN_ELEMENTS_OF_ONE_CASE = 100
_MIN_VALUES = 16
_MAX_SHARE_OF_A_VALUE = 0.25
_MAX_WEIGHT = 200
"""So that one large case, whose sums may often tie, cannot outvote the others."""

Results = Sequence[Array]
Answers = Sequence[Array | None]
Side = Callable[[Array, Operand], Array]
"""Picks some of an output's elements by their stored values."""

# Rounding often goes wrong for one sign only: that of the sum, with or without the zero point.
_SIDES: dict[str, Side] = {
    "results that are stored as negative numbers": lambda stored, operand: stored < 0,
    "results below the zero point": lambda stored, operand: stored < operand.zero_point,
    "results above the zero point": lambda stored, operand: stored > operand.zero_point,
}


class _Lean(NamedTuple):
    """The mean error upwards and away from real zero, and how many elements these rest on."""

    upward: float
    outward: float
    elements: int

    @property
    def amount(self) -> float:
        return max(abs(self.upward), abs(self.outward))


def try_bias(cases: Sequence[Case], driver: Driver) -> None:
    outputs = []
    for case in cases:
        [results] = call_beside(driver, outputs_for, case.model, [case.inputs])
        judge(case, results, f"{case.name}: ")
        outputs.append(results)
    lean = _lean(cases, outputs)
    if lean.elements < _MIN_ELEMENTS:
        raise NotApplicable("too few quantised results to show a bias")
    if _is_biased(cases, outputs, MAX_BIAS):
        raise Violation(_complaint(lean))
    # Among the others, a path that few cases take would go unseen.
    for case, results in zip(cases, outputs, strict=True):
        lean = _lean([case], [results])
        is_enough = lean.elements >= _MIN_ELEMENTS_OF_ONE_CASE
        if is_enough and _is_biased([case], [results], _MAX_BIAS_OF_ONE_CASE):
            raise Violation(f"{case.name}: {_complaint(lean)}")
    for name, side in _SIDES.items():
        lean = _lean(cases, outputs, side=side)
        is_enough = lean.elements >= _MIN_ELEMENTS_OF_ONE_CASE
        if is_enough and _is_biased(cases, outputs, _MAX_BIAS_OF_ONE_SIDE, side):
            raise Violation(
                f"every element is in tolerance, but on average the {name} are {_describe(lean)}"
                f"\nthe limit is {_MAX_BIAS_OF_ONE_SIDE}; rounding that is only right for one sign,"
                " such as C's (sum + n / 2) / n, does this"
            )


def lean_on_real_data(cases: Sequence[Case], outputs: Sequence[Results]) -> str | None:
    """How one layer's results lean, if they do so over too many values for it to be chance."""
    lean = _lean(cases, outputs)
    if lean.amount <= _MAX_BIAS_OF_ONE_SIDE or lean.elements < _MIN_ELEMENTS_OF_ONE_CASE:
        return None
    # A blank background is many elements, but one rounding.
    values, counts = np.unique(outputs[0][0], return_counts=True)
    if len(values) < _MIN_VALUES or counts[1:-1].max() > _MAX_SHARE_OF_A_VALUE * counts[1:-1].sum():
        return None
    return _complaint(lean) if _is_biased(cases, outputs, _MAX_BIAS_OF_ONE_SIDE) else None


def is_lean(mean_error: float, elements: int, limit: float = MAX_BIAS) -> bool:
    """Whether a mean error, in steps, is over the limit by more than a small sample's chance."""
    return bool(abs(mean_error) > limit + 0.5 / np.sqrt(elements or 1))


def _is_biased(
    cases: Sequence[Case], outputs: Sequence[Results], limit: float, side: Side | None = None
) -> bool:
    """Whether the outputs lean away from every answer that counts as right."""
    for references in _accepted_answers(cases, outputs):
        lean = _lean(cases, outputs, references, side)
        if not is_lean(lean.amount, lean.elements, limit):
            return False
    return True


def _accepted_answers(
    cases: Sequence[Case], outputs: Sequence[Results]
) -> Iterator[Sequence[Answers]]:
    """The expected outputs, then those of each arithmetic mode, then the exact ones, rounded."""
    yield [_expected(case) for case in cases]
    for mode in Arithmetic:
        yield [
            ORACLE.prepare(replace(case.model, arithmetic=mode)).execute(case.inputs)
            for case in cases
        ]
    yield [_exact(case, results) for case, results in zip(cases, outputs, strict=True)]


def _expected(case: Case) -> Answers:
    return [expected.value if expected else None for expected in case.outputs]


def _exact(case: Case, results: Results) -> Answers:
    """The real results at their nearest steps. In a tie, the driver's choice is right."""
    exact = real_results(case.model, case.inputs)
    if exact is None:
        return _expected(case)
    answers = []
    for operand, real, actual in zip(case.model.outputs, exact, results, strict=True):
        if operand.is_quantized:
            nearest = stored_values(real, operand.type, (operand.scale, operand.zero_point))
            is_tie = abs(real / operand.scale % 1 - 0.5) < 1e-3
            actual = np.where(is_tie, actual, nearest)
        answers.append(actual)
    return answers


def _lean(
    cases: Sequence[Case],
    outputs: Sequence[Results],
    references: Sequence[Answers] = (),
    side: Side | None = None,
) -> _Lean:
    references = references or [_expected(case) for case in cases]
    upward, outward, weights = [], [], []
    for case, wanted, given in zip(cases, references, outputs, strict=True):
        for operand, expected, actual in zip(case.model.outputs, wanted, given, strict=True):
            if expected is None or not operand.is_quantized:
                continue
            # Clamped elements are not rounded, and would water the figure down.
            free = (expected > expected.min()) & (expected < expected.max())
            if side:
                free &= side(expected, operand)
            if free.any():
                steps = expected[free].astype(np.int64)
                errors = actual[free] - steps
                upward.append(errors.mean())
                outward.append((errors * np.sign(steps - operand.zero_point)).mean())
                weights.append(min(errors.size, _MAX_WEIGHT))
    if not weights:
        return _Lean(0, 0, 0)
    means = np.average([upward, outward], axis=1, weights=weights)
    return _Lean(float(means[0]), float(means[1]), sum(weights))


def _describe(lean: _Lean) -> str:
    if abs(lean.upward) >= abs(lean.outward):
        direction = "high" if lean.upward > 0 else "low"
    else:
        direction = "far from zero" if lean.outward > 0 else "near zero"
    return f"{lean.amount:.2f} steps too {direction}"


def _complaint(lean: _Lean) -> str:
    is_whole_step = lean.amount > 0.75
    cause = "a zero point that is off by one" if is_whole_step else "truncating instead of rounding"
    return (
        f"every element is in tolerance, but on average they are {_describe(lean)}"
        f"\nthe limit is {MAX_BIAS}; {cause} does this"
    )
