"""CAST_EX, which converts the real values that elements stand for."""

import numpy as np

from drivers.cpu.fixed_point import dequantize, quantize, saturate
from drivers.cpu.registry import kernel
from hal.enums import Arithmetic, OperationType
from hal.graph import Operation
from hal.interpreter import Run
from hal.operand import Array


@kernel(OperationType.CAST_EX)
def cast_ex(op: Operation, arithmetic: Arithmetic) -> Run:
    source, output = op.args.x, op.output

    def run(x: Array) -> Array:
        real = dequantize(x, source) if source.is_quantized else x
        if output.dtype.kind in "fb":
            return real.astype(output.dtype)
        # float64 holds every int32, and so the limits to saturate at.
        exact = np.nan_to_num(real.astype(np.float64))
        return quantize(exact, output) if output.is_quantized else saturate(np.trunc(exact), output)

    return run
