"""Operations that change the type of a tensor."""

import numpy as np

from drivers.cpu import fixed_point
from drivers.cpu.elementwise import as_stored, centered, rescaler, tabulated
from drivers.cpu.fixed_point import round_half_away, saturate
from drivers.cpu.registry import kernel
from hal.enums import Arithmetic, OperationType
from hal.graph import Operation
from hal.interpreter import Run
from hal.operations.table import OperationKind


@kernel(OperationType.QUANTIZE)
def quantize(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    if not x.is_quantized:
        return lambda real: fixed_point.quantize(real, output)
    rescale = rescaler(x.scale / output.scale)
    return tabulated(lambda stored: as_stored(rescale(centered(stored, x)), output), x)


@kernel(OperationType.DEQUANTIZE)
def dequantize(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda stored: fixed_point.dequantize(stored, op.args.x)


@kernel(OperationType.CAST)
def cast(op: Operation, arithmetic: Arithmetic) -> Run:
    output = op.output
    if op.kind is OperationKind.NNAPI and output.dtype.kind in "iu":
        # float64 holds the limits of int32 exactly, where float32 would round past them.
        return lambda x: saturate(np.nan_to_num(x.astype(np.float64)), output)
    return lambda x: x.astype(output.dtype)


@kernel("litert.FAKE_QUANT")
def fake_quant(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    last_level = 2**args.num_bits - 1
    step = (np.float32(args.max) - np.float32(args.min)) / last_level
    zero_level = round_half_away(np.minimum(-np.float32(args.min) / step, last_level))
    low, high = -zero_level * step, (last_level - zero_level) * step
    return lambda x: round_half_away((x.clip(low, high) - low) * (1 / step)) * step + low
