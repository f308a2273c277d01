"""Operations that keep every element, and change the shape or the order."""

import numpy as np

from drivers.cpu.indices import check_indices
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.movement import spliced


@kernel(OperationType.RESHAPE, OperationType.SQUEEZE, OperationType.EXPAND_DIMS)
def reshape(op: Operation, arithmetic: Arithmetic) -> Run:
    shape = op.output.dims
    return lambda x: x.reshape(shape)


@kernel(OperationType.TRANSPOSE)
def transpose(op: Operation, arithmetic: Arithmetic) -> Run:
    # The copy charges the moving to this operation, and not to the one that reads a view.
    return lambda x: x.transpose(op.args.permutation or None).copy()


@kernel(OperationType.CHANNEL_SHUFFLE)
def channel_shuffle(op: Operation, arithmetic: Arithmetic) -> Run:
    dims, groups = op.output.dims, op.args.groups
    axis = op.args.axis % len(dims)
    grouped = spliced(dims, axis, groups, dims[axis] // groups)
    return lambda x: x.reshape(grouped).swapaxes(axis, axis + 1).reshape(dims)


@kernel(OperationType.REVERSE)
def reverse(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: np.flip(x, op.args.axes).copy()


@kernel("litert.REVERSE_SEQUENCE")
def reverse_sequence(op: Operation, arithmetic: Arithmetic) -> Run:
    axes = (op.args.batch_axis, op.args.axis)
    steps = op.output.dims[op.args.axis]

    def run(x: Array, lengths: Array) -> Array:
        check_indices(op, lengths, steps + 1, "lengths")
        result = x.copy()
        for sequence, length in zip(np.moveaxis(result, axes, (0, 1)), lengths, strict=True):
            sequence[:length] = sequence[:length][::-1]
        return result

    return run
