"""Variations on a case, for checks that use a prepared model in more than one way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from drivers.kit.cases import ORACLE, Case, case_expecting
from drivers.kit.judging import with_zeros_where_unwritten
from hal import HalError, Model
from hal.model import Array


def with_other_inputs(case: Case) -> Case | None:
    """The same model on its inputs' values in another order, if that is valid."""
    rolled = [None if value is None else _rolled(value) for value in case.inputs]
    return _with_inputs(case, case.model, rolled)


def with_other_weights(case: Case) -> Case | None:
    """A model that differs only in the values of its constant tensors, if it has any."""
    operands = list(case.model.operands)
    weights = [o for o in operands if o.value is not None and o.size > 1]
    weights = [o for o in weights if o.is_quantized or o.dtype.kind == "f"]
    if not weights:
        return None
    for operand in weights:
        operands[operand.index] = replace(operand, value=_rolled(operand.data))
    model = replace(case.model, main=case.model.main.with_operands(operands))
    return valid_case(case, model, case.inputs)


def with_unknown_shapes(case: Case) -> list[Case]:
    """Cases of one model that leaves its sizes open: this one, and if valid a smaller one."""
    operands = [
        o.evolved(shape=o.shape and (None,) * len(o.shape))
        if o.is_variable and not o.channel_scales
        else o
        for o in case.model.operands
    ]
    try:
        model = replace(case.model, main=case.model.main.with_operands(operands))
    except HalError:
        return []
    shorter = [x[:-1] if x is not None and x.ndim and len(x) > 1 else x for x in case.inputs]
    unsized, smaller = replace(case, model=model), _with_inputs(case, model, shorter)
    return [unsized, smaller] if smaller else [unsized]


def with_larger_inputs(case: Case, axes: int) -> list[Case]:
    """Of a case of unknown sizes: the valid ones that are thrice as long on a leading axis."""
    first = next((value for value in case.inputs if value is not None), np.zeros(()))

    def grown(x: Array | None, axis: int) -> Array | None:
        if x is None or x.ndim != first.ndim or x.shape[axis] != first.shape[axis]:
            return x
        return np.concatenate([x, np.flip(x, axis), x], axis)

    larger = ([grown(x, axis) for x in case.inputs] for axis in range(min(axes, first.ndim)))
    return list(filter(None, (valid_case(case, case.model, inputs) for inputs in larger)))


def expecting(case: Case, outputs: Sequence[Array]) -> Case:
    """`case` with the driver's own earlier outputs as the expected ones."""
    pairs = zip(case.outputs, with_zeros_where_unwritten(case.model, outputs), strict=False)
    return replace(case, outputs=[e and replace(e, value=np.array(value)) for e, value in pairs])


def _rolled(value: Array) -> Array:
    # An odd shift, so that rows of an even length do not just change places.
    return np.roll(value, value.size // 2 | 1)


def _with_inputs(case: Case, model: Model, inputs: Sequence[Array | None]) -> Case | None:
    """A case on these inputs or, if that is invalid, on the first of them and the others' own."""
    first_only = [*inputs[:1], *case.inputs[1:]]
    return valid_case(case, model, inputs) or valid_case(case, model, first_only)


def valid_case(case: Case, model: Model, inputs: Sequence[Array | None]) -> Case | None:
    try:
        if not all(operand.is_sized for operand in model.inputs):
            model.with_input_shapes([None if value is None else value.shape for value in inputs])
        varied = case_expecting(case.name, model, inputs, ORACLE.prepare(model).execute(inputs))
    except HalError:
        return None
    values = [e.value for e in varied.outputs if e and e.value is not None]
    return varied if all(value.size and np.isfinite(value).all() for value in values) else None
