"""Models that differ in one scale, option or weight, which a cache or a compiler may confuse."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from drivers.kit.cases import Case, case_expecting, describe_mismatch
from drivers.kit.checks.variants import valid_case
from hal import Graph, HalError, Operand, OperandType, Operation
from hal.interpreter import CONTROL_FLOW
from hal.model import Node
from hal.operations import Parameter, Role, costs

Changes = dict[int, Operand]
"""Operands by the index of those that they replace."""

_MOST = 10
_SCALE_FACTOR = 1.375
_ZERO_POINT_SHIFT = 23
_DELICATE = (costs.RECURRENT, costs.SORTING, costs.INTERPOLATING)


def lookalikes(case: Case) -> list[tuple[str, Case]]:
    """Cases on the same inputs whose outputs differ in their values alone, and what changed."""
    [op], found = case.model.operations, []
    for what, changes in _changes(op):
        if (other := _changed(case, changes)) and _differs(case, other):
            found.append((what, other))
        if len(found) == _MOST:
            break
    return found


def resized_lookalikes(case: Case) -> Iterator[tuple[str, Case]]:
    """Cases on the same inputs in which one option, such as a stride, gives another shape."""
    [op] = case.model.operations
    shapes = [o.shape for o in op.outputs]
    if is_delicate(case) or not all(o.is_sized for o in op.outputs):
        return
    for parameter, operand in _named_inputs(op):
        is_option = parameter.codec.role is Role.ATTRIBUTE and operand.dtype.kind == "i"
        if not is_option or operand.value is None or not operand.size:
            continue
        value = operand.data.copy()
        value.flat[0] += 1
        changes = {operand.index: replace(operand, value=value)}
        unsized = _changed(case, changes | {o.index: o.evolved(shape=None) for o in op.outputs})
        results = [expected.shape for expected in unsized.outputs if expected] if unsized else []
        if len(results) == len(shapes) and results != shapes:
            changes |= {
                o.index: o.evolved(shape=s) for o, s in zip(op.outputs, results, strict=True)
            }
            if other := _changed(case, changes):
                yield f"`{parameter.name}`", other


def _changed(case: Case, changes: Changes) -> Case | None:
    operands = [changes.get(operand.index, operand) for operand in case.model.operands]
    try:
        model = replace(case.model, main=case.model.main.with_operands(operands))
    except HalError:
        return None
    return valid_case(case, model, case.inputs)


def is_delicate(case: Case) -> bool:
    """Whether options or values that its recipe did not choose may be unfair to ask for."""
    op = case.model.operations[0]
    is_special = "RESIZE" in op.type.name or op.base_type in CONTROL_FLOW
    return is_special or op.declaration.cost in _DELICATE


def as_siblings(case: Case, others: Sequence[Case]) -> Case | None:
    """One graph, in which those lookalikes that can do so share the case's inputs and constants."""
    first = case.model
    operands: list[Operand] = []
    nodes: list[Node] = []
    outputs, results = [], []
    positions: dict[tuple[int, int], int] = {}
    for each in (case, *others):
        model = each.model
        if not all(map(_is_same, first.inputs, model.inputs)) or not all(each.outputs):
            continue

        def position(operand: Operand, *, is_written: bool = False) -> int:
            is_shared = not is_written and _is_same(operand, first.operands[operand.index])
            key = (0 if is_shared else len(nodes) + 1, operand.index)
            if key not in positions:
                positions[key] = len(operands)
                operands.append(operand)
            return positions[key]

        [op] = model.operations
        reads = [position(operand) for operand in op.inputs]
        writes = [position(operand, is_written=True) for operand in op.outputs]
        nodes.append(Node(op.type, reads, writes))
        outputs += writes
        results += [e.value for e in each.outputs if e and e.value is not None]
    if len(nodes) < 2 or len(results) != len(outputs):
        return None
    inputs = [positions[0, operand.index] for operand in first.inputs]
    merged = replace(first, main=Graph(operands, nodes, inputs, outputs))
    return case_expecting(case.name, merged, case.inputs, results)


def _is_same(first: Operand, second: Operand) -> bool:
    quantizations = {(o.scale, o.zero_point, o.channel_scales) for o in (first, second)}
    return len(quantizations) == 1 and first.value is second.value


def _differs(case: Case, other: Case) -> bool:
    return any(
        describe_mismatch(ours.value, theirs.value, ours.tolerance)
        for ours, theirs in zip(case.outputs, other.outputs, strict=True)
        if ours and theirs and ours.value is not None and theirs.value is not None
        if ours.shape == theirs.shape
    )


def _named_inputs(op: Operation) -> list[tuple[Parameter, Operand]]:
    return [
        (parameter, operand)
        for parameter in op.declaration.signature.parameters
        if parameter.name in op.spans
        for operand in op.inputs[op.spans[parameter.name]]
    ]


def _changes(op: Operation) -> Iterator[tuple[str, Changes]]:
    named = _named_inputs(op)
    tensors = [(f"`{parameter.name}`", o) for parameter, o in named if o.is_quantized][:2]
    tensors += [("the output", op.output)] * op.output.is_quantized
    for name, operand in reversed(tensors):
        yield f"the scale of {name}", _rescaled(op, [operand])
        if "ASYMM" in operand.type.name and operand.is_variable:
            yield f"the zero point of {name}", _shifted([operand])
    if alike := [o for o in (*op.inputs, *op.outputs) if o.scale and o.is_quantized]:
        yield "every scale", _rescaled(op, alike)
        yield "every zero point", _shifted([o for o in alike if "ASYMM" in o.type.name])
    for parameter, operand in reversed(named):
        if operand.value is not None and operand.size:
            is_option = parameter.codec.role is Role.ATTRIBUTE
            for value in _other_options(operand) if is_option else _other_weights(operand):
                yield f"`{parameter.name}`", {operand.index: replace(operand, value=value)}


def _rescaled(op: Operation, operands: Sequence[Operand]) -> Changes:
    changes = {
        o.index: replace(
            o,
            scale=o.scale * _SCALE_FACTOR,
            channel_scales=tuple(scale * _SCALE_FACTOR for scale in o.channel_scales),
        )
        for o in operands
    }
    bias = getattr(op.args, "bias", None)
    if isinstance(bias, Operand) and bias.scale:
        x, weights = (changes.get(o.index, o) for o in op.inputs[:2])
        changes[bias.index] = replace(bias, scale=x.scale * weights.scale)
    return changes


def _shifted(operands: Sequence[Operand]) -> Changes:
    def shifted(operand: Operand) -> Operand:
        has_room = operand.zero_point + _ZERO_POINT_SHIFT <= np.iinfo(operand.dtype).max
        shift = _ZERO_POINT_SHIFT if has_room else -_ZERO_POINT_SHIFT
        return replace(operand, zero_point=operand.zero_point + shift)

    return {operand.index: shifted(operand) for operand in operands}


def _other_options(operand: Operand) -> list[np.ndarray]:
    value = operand.data
    if operand.type is OperandType.BOOL:
        return [~value]
    if value.dtype.kind == "f":
        return [value * value.dtype.type(0.5)]
    if value.size > 1:
        return [np.flip(value, -1)]
    return [value - 1 if value > 0 else value + 1]


def _other_weights(operand: Operand) -> list[np.ndarray]:
    """Changed only far from both ends, which are all that a quick fingerprint looks at."""
    is_weights = operand.is_quantized or operand.dtype.kind == "f" or operand.scale
    if not is_weights or operand.size < 2:
        return []
    values = operand.data.flatten()
    start = operand.size * 5 // 8
    part = slice(min(start, operand.size - 2), start + max(operand.size // 4, 2))
    values[part] = values[part][::-1]
    return [values.reshape(operand.dims)]
