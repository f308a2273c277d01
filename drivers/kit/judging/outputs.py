"""Judging a driver's outputs for a case. No driver is needed, so they may come from anywhere.

The measures are tried from the plainest: the tolerance, the true value, and the spread of fair
rounding. Only a case that allows for fair rounding gets further than the first.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from drivers.kit.cases import (
    ORACLE,
    Case,
    Expected,
    Recording,
    Spread,
    absolute_error,
    case_expecting,
    describe_mismatch,
    for_real_data,
    has_leeway,
    in_steps,
    is_half,
    noisy_runs,
    other_runs,
    real_results,
)
from drivers.kit.judging.outcomes import Violation
from drivers.kit.judging.unwritten import with_zeros_where_unwritten
from hal import HalError, Model, Operand
from hal.model import Array, format_shape

_FIRST_RUNS = 2
"""Most right outputs are within the spread of so few, which saves making the rest."""
_ALL_RUNS = 10

_SPREADS: weakref.WeakKeyDictionary[Case, dict[tuple[int, bool], dict[int, Spread]]]
_SPREADS = weakref.WeakKeyDictionary()


class Measure(StrEnum):
    """What showed that outputs are right, from the plainest."""

    TOLERANCE = "tolerance"
    TRUE_VALUE = "true value"
    STEPS = "steps"
    """Each operation is right on the driver's own results of those before it."""
    SPREAD = "spread"


class Finding(NamedTuple):
    """How outputs that are not wrong were judged."""

    measure: Measure = Measure.TOLERANCE
    atol: float = 0
    """What a typical element was allowed, if that is more than its tolerance."""
    doubt: str | None = None
    """Why this measure would have let wrong outputs through too."""


def judge(case: Case, outputs: Sequence[Array], occasion: str = "") -> Finding:
    """Raise a `Violation`, which begins with `occasion`, if these outputs are wrong."""
    outputs = with_zeros_where_unwritten(case.model, outputs)
    try:
        if not (mismatches := out_of_tolerance(case, outputs)):
            return Finding()
        if case.fair_rounding and shows_every_step(case.model):
            return judge_steps(case, outputs)
        return _judge_beyond_tolerance(case, outputs, mismatches)
    except Violation as violation:
        raise Violation(f"{occasion}{violation}") from None


def out_of_tolerance(case: Case, outputs: Sequence[Array]) -> dict[int, str]:
    """How each such output differs, by position. A wrong count, type or shape is a `Violation`."""
    operands = case.model.outputs
    if len(outputs) != len(operands):
        raise Violation(f"{len(outputs)} outputs came from a model that has {len(operands)}")
    mismatches = {}
    for position, expected in enumerate(case.outputs):
        if expected is None:
            continue
        actual = outputs[position]
        if fault := _fault_of_form(case, operands[position], expected, actual):
            raise Violation(f"output {position}: {fault}")
        if expected.value is None:
            continue
        if mismatch := describe_mismatch(expected.value, actual, expected.tolerance):
            mismatches[position] = mismatch
    return mismatches


def hidden_tensors(model: Model) -> list[Operand]:
    """Those that depend on the inputs and pass between operations, but are no outputs."""
    varying, hidden = set(model.inputs), []
    for op in model.operations:
        if varying.intersection(op.inputs):
            varying.update(op.outputs)
            hidden += [o for o in op.outputs if model.main.consumers[o.index]]
    return [operand for operand in hidden if operand not in model.outputs]


def shows_every_step(model: Model) -> bool:
    return len(model.operations) > 1 and not hidden_tensors(model)


def judge_steps(
    case: Case, outputs: Sequence[Array], instead: Mapping[int, Array] | None = None
) -> Finding:
    """Judge each operation on the driver's own results of those before it, so no error adds up.

    With `instead`, only its tensors are judged, in place of the `outputs` of the same indices.
    """
    # What a float16 tensor allows anywhere in the model, it allows in each part.
    model = replace(case.model, relaxed=is_half(case.model))
    given = zip((*model.inputs, *model.outputs), (*case.inputs, *outputs), strict=True)
    known = {operand.index: value for operand, value in given if value is not None}
    judged = known if instead is None else instead
    findings = []
    for op in model.operations:
        written = {operand.index for operand in op.outputs}
        if written <= known.keys() and not written & judged.keys():
            continue
        fragment = model.extract([op.index])
        inputs = [known.get(operand.index) for operand in fragment.inputs]
        try:
            results = ORACLE.prepare(fragment.model).execute(inputs)
        except HalError as error:
            return Finding(Measure.STEPS, doubt=f"rounding made an operand invalid: {error}")
        pairs = zip(fragment.outputs, results, strict=True)
        actual = [judged.get(o.index, known.setdefault(o.index, result)) for o, result in pairs]
        step = for_real_data(case_expecting(case.name, fragment.model, inputs, results))
        try:
            if mismatches := out_of_tolerance(step, actual):
                is_first = set(fragment.inputs) <= set(model.inputs)
                findings.append(_judge_beyond_tolerance(step, actual, mismatches, not is_first))
        except Violation as violation:
            raise Violation(f"{op!r}, on the driver's own results so far: {violation}") from None
    return Finding(Measure.STEPS, doubt=_first(finding.doubt for finding in findings))


def _judge_beyond_tolerance(
    case: Case,
    outputs: Sequence[Array],
    mismatches: Mapping[int, str],
    rounded_inputs: bool = False,
) -> Finding:
    if case.fair_rounding and _is_near_the_truth(case, outputs, mismatches):
        return Finding(Measure.TRUE_VALUE)
    if not (case.fair_rounding and (rounded_inputs or has_leeway(case.model))):
        position = min(mismatches)
        raise Violation(f"output {position}: {mismatches[position]}")
    for runs in (_FIRST_RUNS, _ALL_RUNS):
        spreads = {p: s for p, s in _spreads(case, runs, rounded_inputs).items() if p in mismatches}
        complaint = _first(_about(p, spread.complaint(outputs[p])) for p, spread in spreads.items())
        if complaint:
            continue
        doubt = _first(_about(p, spread.doubt(outputs[p])) for p, spread in spreads.items())
        if not doubt or runs == _ALL_RUNS:
            return Finding(Measure.SPREAD, max(s.typical_atol for s in spreads.values()), doubt)
    raise Violation(complaint)


def _about(position: int, remark: str | None) -> str | None:
    return remark and f"output {position}: {remark}"


def _first(remarks: Iterable[str | None]) -> str | None:
    return next(filter(None, remarks), None)


def _is_near_the_truth(case: Case, outputs: Sequence[Array], positions: Iterable[int]) -> bool:
    """Whether each quantised element is in tolerance, or no further from its real value than the
    oracle's is, or than a step."""
    operands = case.model.outputs
    if len(case.model.operations) > 1 or not all(operands[p].is_quantized for p in positions):
        return False
    real = real_results(case.model, case.inputs)
    for position in positions:
        operand, expected, actual = operands[position], case.outputs[position], outputs[position]
        if real is None or expected is None or expected.value is None:
            return False
        true = in_steps(operand, real[position])
        is_near = abs(actual - true) <= np.maximum(abs(expected.value - true), 1)
        if not (
            is_near | (absolute_error(expected.value, actual) <= expected.tolerance.atol)
        ).all():
            return False
    return True


def _spreads(case: Case, count: int, rounded_inputs: bool) -> dict[int, Spread]:
    """That of each output that has values, by position. Checks judge one case many times."""
    made = _SPREADS.setdefault(case, {})
    if (count, rounded_inputs) not in made:
        model, inputs = case.model, case.inputs
        oracles = ORACLE.prepare(model).execute(inputs)
        runs = list(noisy_runs(model, inputs, count, rounded_inputs=rounded_inputs))
        if count == _ALL_RUNS:
            runs += other_runs(model, inputs)
        made[count, rounded_inputs] = {
            p: Spread(operand, expected, oracles[p], [r[p] for r in runs], is_half=is_half(model))
            for p, (operand, expected) in enumerate(zip(model.outputs, case.outputs, strict=True))
            if expected and expected.value is not None and oracles[p].size
        }
    return made[count, rounded_inputs]


def _fault_of_form(case: Case, operand: Operand, expected: Expected, actual: Array) -> str | None:
    if actual.dtype != operand.dtype:
        return f"holds {actual.dtype}, not {operand.dtype}"
    if actual.shape != expected.shape:
        return f"has shape {format_shape(actual.shape)}, not {format_shape(expected.shape)}"
    return _distribution_fault(case, actual) if case.distribution_tolerance else None


def _distribution_fault(case: Case, samples: Array) -> str | None:
    operand = case.model.operations[-1].inputs[0]
    tensors = Recording(case.model, case.inputs).tensors
    logits = tensors[operand.index] if operand.is_variable else operand.data
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    wanted = weights / weights.sum(axis=-1, keepdims=True)
    classes = wanted.shape[-1]
    if samples.min() < 0 or samples.max() >= classes:
        return f"has samples outside the {classes} classes"
    shares = np.array([np.bincount(row, minlength=classes) / len(row) for row in samples])
    row, worst = np.unravel_index(np.argmax(abs(shares - wanted)), wanted.shape)
    if abs(shares - wanted).max() <= case.distribution_tolerance:
        return None
    return (
        f"class {worst} has {shares[row, worst]:.3f} of row {row}'s samples, "
        f"where {wanted[row, worst]:.3f} ± {case.distribution_tolerance} is expected"
    )
