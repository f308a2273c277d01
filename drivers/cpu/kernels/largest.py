"""Finding the largest elements."""

import numpy as np

from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array


@kernel(OperationType.TOPK_V2, OperationType.TOPK_V2_EX, "litert.TOPK_V2")
def topk_v2(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(x: Array) -> list[Array]:
        if op.type is OperationType.TOPK_V2:
            order = x.shape[-1] - 1 - _descending_order(x[..., ::-1])
        else:
            order = _descending_order(x)
        top = order[..., : op.args.k]
        return [np.take_along_axis(x, top, -1), top.astype(op.outputs[1].dtype)]

    return run


def _descending_order(x: Array) -> Array:
    """Equal elements keep their order, and NaN comes last."""
    # Negating would overflow the lowest integer; inverting the bits does not.
    return np.argsort(-x if x.dtype.kind == "f" else ~x, kind="stable")


@kernel(OperationType.TENSORFLOW_MAX_EX)
def tensorflow_max_ex(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: x.max(op.args.axis).reshape(op.output.dims)
