"""Finding a lean in quantised results, such as truncation, that stays within one step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from drivers.kit.cases import ORACLE, Case
from drivers.kit.generation.real_numbers import real_results, stored_values
from drivers.kit.running import Declined, Fault, execute, judge, prepare
from hal.driver import Driver
from hal.enums import Arithmetic
from hal.operand import Array

MAX_BIAS = 0.25
"""In steps. Truncation makes a half, and another rule for ties at most about an eighth."""

_MIN_ELEMENTS = 60
_MAX_WEIGHT = 200
"""So that one large case, whose sums may often tie, cannot outvote the others."""


def try_bias(cases: Sequence[Case], driver: Driver) -> None:
    outputs = []
    for case in cases:
        assert case.model
        results = execute(prepare(case.model, driver), case.inputs)
        judge(case, results, f"{case.name}: ")
        outputs.append(results)
    complaints = []
    for references in _accepted_answers(cases):
        upward, outward, elements = _leans(cases, references, outputs)
        if elements < _MIN_ELEMENTS:
            raise Declined("the cases that the driver takes have too few elements to show a bias")
        # A small sample leans by chance.
        limit = MAX_BIAS + 0.5 / np.sqrt(elements)
        if max(abs(upward), abs(outward)) <= limit:
            return
        complaints.append(_complaint(upward, outward))
    raise Fault(complaints[0])


def _accepted_answers(cases: Sequence[Case]) -> Iterator[list[Sequence[Array | None]]]:
    """The expected outputs, then those of each arithmetic mode, then the exact ones, rounded."""
    yield [[expected and expected.value for expected in case.outputs] for case in cases]
    for mode in Arithmetic:
        yield [
            ORACLE.prepare(replace(case.model, arithmetic=mode)).execute(case.inputs)
            for case in cases
            if case.model
        ]
    yield [_exact_outputs(case) for case in cases]


def _exact_outputs(case: Case) -> list[Array | None]:
    assert case.model
    results = real_results(case.model, case.inputs)
    if results is None:
        return [expected and expected.value for expected in case.outputs]
    return [
        stored_values(result, o.type, (o.scale, o.zero_point)) if o.is_quantized else None
        for o, result in zip(case.model.outputs, results, strict=True)
    ]


def _leans(
    cases: Sequence[Case],
    references: Sequence[Sequence[Array | None]],
    outputs: Sequence[Sequence[Array]],
) -> tuple[float, float, int]:
    """The mean error upwards and away from real zero, and how many elements these rest on."""
    upward, outward, weights = [], [], []
    for case, wanted, given in zip(cases, references, outputs, strict=True):
        assert case.model
        for operand, expected, actual in zip(case.model.outputs, wanted, given, strict=True):
            if expected is None or not operand.is_quantized:
                continue
            # Clamped elements are not rounded, and would water the figure down.
            free = (expected > expected.min()) & (expected < expected.max())
            if free.any():
                steps = expected[free].astype(np.int64)
                errors = actual[free] - steps
                upward.append(errors.mean())
                outward.append((errors * np.sign(steps - operand.zero_point)).mean())
                weights.append(min(errors.size, _MAX_WEIGHT))
    if not weights:
        return 0, 0, 0
    means = np.average([upward, outward], axis=1, weights=weights)
    return float(means[0]), float(means[1]), sum(weights)


def _complaint(upward: float, outward: float) -> str:
    if abs(upward) >= abs(outward):
        lean = f"{abs(upward):.2f} steps too {'high' if upward > 0 else 'low'}"
    else:
        lean = f"{abs(outward):.2f} steps too {'far from' if outward > 0 else 'near'} zero"
    return (
        f"every element is in tolerance, but on average they are {lean}; the limit is {MAX_BIAS}\n"
        "a shift or a cast that truncates, where it should round to the nearest, does this"
    )
