"""Making tensors from a description, and describing tensors."""

import numpy as np

from drivers.cpu.registry import kernel
from hal import Arithmetic, BadInput, Operation, OperationType
from hal.interpreter import Run
from hal.io.files import errors_inside
from hal.model import Array


@kernel(OperationType.FILL)
def fill(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda: np.full(op.args.shape, op.args.value, op.output.dtype)


@kernel("litert.FILL")
def litert_fill(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda value: np.full(op.args.shape, value.item(), value.dtype)


@kernel("litert.ZEROS_LIKE")
def zeros_like(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: np.full_like(x, op.output.zero_point)


@kernel("litert.RANGE")
def range_(op: Operation, arithmetic: Arithmetic) -> Run:
    def run() -> Array:
        # LiteRT adds the steps one by one, which in float32 is not the same as multiplying.
        steps = np.full(op.output.dims, op.args.delta.data.item(), op.output.dtype)
        steps[:1] = op.args.start.data.item()
        return np.cumsum(steps, dtype=steps.dtype)

    return run


@kernel(OperationType.RANK, "litert.RANK")
def rank(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: np.int32(x.ndim)


@kernel("litert.SHAPE")
def shape(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: np.array(x.shape, op.output.dtype)


@kernel("litert.BROADCAST_ARGS")
def broadcast_args(op: Operation, arithmetic: Arithmetic) -> Run:
    (length,) = op.output.dims

    def run(*shapes: Array) -> Array:
        one, other = (np.pad(s, (length - len(s), 0), constant_values=1) for s in shapes)
        if np.any((one != other) & (one != 1) & (other != 1)):
            described = " and ".join(str(sizes.tolist()) for sizes in shapes)
            raise BadInput(f"the shapes {described} do not broadcast", where=op)
        return np.where(one == 1, other, one)

    return run


@kernel("litert.WHERE")
def where(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(x: Array) -> Array:
        with errors_inside(op):
            op.output.evolved(shape=(np.count_nonzero(x), x.ndim)).check_size()
        return np.argwhere(x).astype(np.int64, copy=False)

    return run


@kernel("litert.UNIQUE")
def unique(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(x: Array) -> list[Array]:
        _, firsts, sorted_indices = np.unique(x, return_index=True, return_inverse=True)
        kept = np.sort(firsts)
        return [x[kept], np.searchsorted(kept, firsts[sorted_indices]).astype(op.outputs[1].dtype)]

    return run
