"""Reading and replacing rectangular parts of a tensor."""

import numpy as np

from drivers.cpu.indices import window_at
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.declared.slicing import strided_subscript


@kernel(OperationType.SLICE)
def slice_(op: Operation, arithmetic: Arithmetic) -> Run:
    window = window_at(op.args.begin, op.output.dims)
    return lambda x: x[window]


@kernel(OperationType.STRIDED_SLICE, "litert.STRIDED_SLICE")
def strided_slice(op: Operation, arithmetic: Arithmetic) -> Run:
    settings = {name: value for name, value in vars(op.args).items() if name != "x"}
    if op.type is OperationType.STRIDED_SLICE:
        # NNAPI has checked that these axes hold one element, so the reshape removes them.
        del settings["shrink_axis_mask"]
    subscript = strided_subscript(op.args.x.dims, **settings)
    shape = op.output.dims
    return lambda x: x[subscript].reshape(shape)


@kernel("litert.DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(x: Array, update: Array, begin: Array) -> Array:
        fitted = np.clip(begin, 0, np.subtract(x.shape, update.shape))
        result = x.copy()
        result[window_at(fitted.tolist(), update.shape)] = update
        return result

    return run
