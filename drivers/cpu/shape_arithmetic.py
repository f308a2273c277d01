"""Working out the shapes that a model computes from its inputs' shapes.

A file with an unknown size reshapes by the result of SHAPE and some arithmetic. The rules of the
operations cannot see through that, so everything after it would be costed with sizes of 1.
"""

from dataclasses import replace

import numpy as np

from drivers.cpu.registry import reference_kernels
from hal import Model, Operand, OperandLifeTime, Operation, interpret
from hal.model import Array

_MOST_ELEMENTS = 64
"""A larger tensor is data, and no list of sizes or paddings."""


def with_computed_shapes(model: Model) -> Model:
    """The same operations, with every shape that follows from those of the inputs."""
    # A graph that is read again for other sizes has its reader work the shapes out.
    if model.main.resized or all(o.is_sized for op in model.operations for o in op.outputs):
        return model
    operands = list(model.operands)
    values: dict[int, Array] = {}

    def as_known(index: int) -> Operand:
        if index not in values:
            return operands[index]
        return operands[index].evolved(lifetime=OperandLifeTime.CONSTANT_COPY, value=values[index])

    for op in model.operations:
        known = op.with_inputs([as_known(operand.index) for operand in op.inputs])
        for output in known.outputs:
            operands[output.index] = output
        values |= _small_results(model, known, values)
    if [o.shape for o in operands] == [o.shape for o in model.operands]:
        return model
    return replace(model, main=model.main.with_operands(operands))


def _small_results(model: Model, op: Operation, values: dict[int, Array]) -> dict[int, Array]:
    """By operand, if the operation's outputs are the same at every execution."""
    if op.type.name == "litert.SHAPE" and op.inputs[0].is_sized:
        return {op.output.index: np.array(op.inputs[0].shape, op.output.dtype)}
    if (
        op.type not in reference_kernels()
        or "RANDOM" in op.type.name
        or not all(o.is_sized and o.size <= _MOST_ELEMENTS for o in op.outputs)
        or not all(o.is_omitted or o.value is not None for o in op.inputs)
    ):
        return {}
    alone, reads, writes = model.extract([op.index])
    results = interpret(alone, reference_kernels()).execute([values[o.index] for o in reads])
    return {operand.index: result for operand, result in zip(writes, results, strict=True)}
