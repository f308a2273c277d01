"""A case: a model, its inputs and what a driver must make of them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar

from drivers.cpu.driver import CpuDriver
from drivers.kit.cases.listing import listing
from drivers.kit.cases.tolerances import EXACT, Tolerance, strict_tolerance, tolerance_for_values
from drivers.kit.cases.traits import is_approximated, is_dead, is_hybrid
from hal import Arithmetic, FeatureLevel, Model, OperandType, Operation, OperationType
from hal.model import Array, Shape

ORACLE = CpuDriver()
RELAXED = "relaxed"
DISTRIBUTION_TOLERANCE = 0.025


@dataclass(frozen=True, eq=False)
class Expected:
    """One output. Without a `value`, only its type and shape are checked."""

    shape: Shape
    value: Array | None
    tolerance: Tolerance


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """A model and its inputs, with the outputs that a driver must give. `str` lists the model."""

    name: str
    """What reports and filters call it."""
    model: Model
    """A model without state, which a driver can prepare as it is."""
    inputs: Sequence[Array | None]
    """In model order, with None for an omitted one."""
    outputs: Sequence[Expected | None]
    """Internal: what each output must be, or None where it is ignored."""
    _: KW_ONLY
    expect_failure: bool = False
    """Internal: whether the preparation or the execution must report an error."""
    distribution_tolerance: float = 0
    """Internal: if set, how near the input's softmax the shares of the output's samples must be."""
    fair_rounding: bool = False
    """Internal: whether outputs beyond their tolerance pass if fair rounding explains them."""
    min_level: FeatureLevel | None = None
    """Internal: a note that Android's vectors carry."""
    runtime_only: bool = False
    """Internal: a note that Android's vectors carry."""

    @property
    def operation_names(self) -> tuple[str, ...]:
        """Internal: the names of the model's operations, in order."""
        return tuple(op.type.name for op in self.model.operations)

    def __repr__(self) -> str:
        return f"<Case {self.name!r}>"

    def __str__(self) -> str:
        return listing(self.model, self.inputs)


@dataclass(frozen=True)
class RefusedCase:
    """A case that expects a failure, which validation has provided by refusing its model."""

    name: str
    expect_failure: ClassVar[bool] = True


def case_expecting(
    name: str, model: Model, inputs: Sequence[Array | None], results: Sequence[Array]
) -> Case:
    if is_random(model.operations[-1]):
        shapes = [Expected(result.shape, None, EXACT) for result in results]
        return Case(name, model, inputs, shapes, distribution_tolerance=DISTRIBUTION_TOLERANCE)
    # LSTM's first output is scratch space.
    scratch = {op.output for op in model.operations if op.base_type is OperationType.LSTM}
    outputs = [
        None
        if operand in scratch
        else Expected(result.shape, result, strict_tolerance(model, operand))
        for operand, result in zip(model.outputs, results, strict=True)
    ]
    # The floats that the kit chooses for one operation are harmless, and need no allowance.
    first = model.operations[0]
    has_leeway = len(model.operations) > 1 or first.output.is_quantized or is_hybrid(first)
    return Case(name, model, inputs, outputs, fair_rounding=has_leeway)


def for_real_data(case: Case) -> Case:
    """`case` for values that the kit did not choose, which may be tiny or hard to add up."""
    producers, operations = case.model.main.producers, case.model.operations
    outputs = list(case.outputs)
    for position, (operand, expected) in enumerate(zip(case.model.outputs, outputs, strict=True)):
        op = operations[producers[operand.index]]
        if expected and is_dead(op, operand):
            outputs[position] = replace(expected, value=None)
            continue
        if expected is None or expected.value is None or operand.dtype.kind != "f":
            continue
        # The largest result of a softmax is never small for want of precision.
        if not is_approximated(op) or op.base_type is OperationType.SOFTMAX:
            tolerance = tolerance_for_values(case.model, operand, expected.value)
            outputs[position] = replace(expected, tolerance=tolerance)
    return replace(case, outputs=outputs, fair_rounding=True)


def exact_case(case: Case, arithmetic: Arithmetic | None) -> Case:
    """`case` in an arithmetic mode, if one is given, whose bits its integer outputs must have."""
    if arithmetic is None or case.expect_failure or case.distribution_tolerance:
        return case
    model = replace(case.model, arithmetic=arithmetic)
    # No mode fixes the last bit of a float, so nothing that is computed from one is exact.
    if any(op.output.dtype.kind == "f" for op in model.operations):
        return case
    results = ORACLE.prepare(model).execute(case.inputs)
    outputs = [
        expected and Expected(result.shape, result, EXACT)
        for expected, result in zip(case.outputs, results, strict=True)
    ]
    return replace(case, model=model, outputs=outputs, fair_rounding=False)


def is_random(op: Operation) -> bool:
    return op.base_type is OperationType.RANDOM_MULTINOMIAL


@functools.cache
def type_label(operand_type: OperandType, relaxed: bool = False) -> str:
    """What case names, filters and the matrix call a type: `float32`, `quant8_asymm`..."""
    label = operand_type.name.removeprefix("TENSOR_").lower()
    return RELAXED if relaxed and label == "float32" else label


def main_type(op: Operation) -> OperandType:
    """The type that an operation is said to work on."""
    span = op.spans.get(op.declaration.typed_by or "")
    return (op.inputs[span][0] if span and op.inputs[span] else op.output).type
