"""Adding a border to a tensor."""

import numpy as np

from drivers.cpu.indices import window_at
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array


@kernel(OperationType.PAD)
def pad(op: Operation, arithmetic: Arithmetic) -> Run:
    bordered = _with_border(op)
    return lambda x: bordered(x, op.output.zero_point)


@kernel(OperationType.PAD_V2)
def pad_v2(op: Operation, arithmetic: Arithmetic) -> Run:
    bordered = _with_border(op)
    return lambda x: bordered(x, op.args.value)


@kernel("litert.PADV2")
def litert_padv2(op: Operation, arithmetic: Arithmetic) -> Run:
    bordered = _with_border(op)
    return lambda x, value: bordered(x, value.item())


@kernel(OperationType.MIRROR_PAD)
def mirror_pad(op: Operation, arithmetic: Arithmetic) -> Run:
    paddings, mode = op.args.paddings, op.args.mode.name.lower()
    return lambda x: np.pad(x, paddings, mode) if paddings else x


def _with_border(op: Operation) -> Run:
    shape = op.output.dims
    inside = window_at([before for before, _ in op.args.paddings], op.args.x.dims)

    def run(x: Array, value: float) -> Array:
        result = np.full(shape, value, x.dtype)
        result[inside] = x
        return result

    return run
