"""Operations that change the type of a tensor."""

import math

import numpy as np

from drivers.cpu import quantization, xnnpack
from drivers.cpu.elementwise import follows_nnapi, rescaler
from drivers.cpu.fixed_point import round_half_away
from drivers.cpu.quantization import as_stored, centered, saturate
from drivers.cpu.registry import kernel
from drivers.cpu.tables import tabulated
from hal import Arithmetic, Operation, OperationKind, OperationType
from hal.interpreter import Run
from hal.model import Array


@kernel(OperationType.QUANTIZE)
def quantize(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    if not x.is_quantized:
        return lambda real: quantization.quantize(real, output)
    coarse = xnnpack.requantizer(x, output) if xnnpack.applies(op, arithmetic) else None
    rescale = coarse or rescaler(x.scale / output.scale)
    return tabulated(lambda stored: as_stored(rescale(centered(stored, x)), output), x)


@kernel("litert.REQUANTIZE")
def requantize(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    rescale = rescaler(args.scale / args.output_scale)

    def run(stored: Array) -> Array:
        steps = rescale(stored.astype(np.int64) - args.zero_point)
        return saturate(steps + args.output_zero_point, op.output)

    return run


@kernel(OperationType.DEQUANTIZE)
def dequantize(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda stored: quantization.dequantize(stored, op.args.x)


@kernel(OperationType.CAST)
def cast(op: Operation, arithmetic: Arithmetic) -> Run:
    output = op.output
    saturates = op.args.x.dtype.kind == "f" or op.kind is OperationKind.NNAPI
    if output.dtype.kind not in "iu" or not saturates:
        return lambda x: x.astype(output.dtype)
    limits = np.iinfo(output.dtype)
    for_nan = 0 if follows_nnapi(op, arithmetic) else math.inf

    def run(x: Array) -> Array:
        real = np.nan_to_num(x.astype(np.float64), nan=for_nan)
        # No float holds the largest int64, so the upper limit is put in after the conversion.
        whole = np.maximum(real, limits.min).astype(output.dtype)
        return np.where(real < limits.max, whole, limits.max)

    return run


@kernel("litert.BITCAST")
def bitcast(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: x.ravel().view(op.output.dtype).reshape(op.output.dims)


@kernel("litert.FAKE_QUANT")
def fake_quant(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    last_level = 2**args.num_bits - 1
    step = (np.float32(args.max) - np.float32(args.min)) / last_level
    zero_level = round_half_away(np.minimum(-np.float32(args.min) / step, last_level))
    low, high = -zero_level * step, (last_level - zero_level) * step
    return lambda x: round_half_away((x.clip(low, high) - low) * (1 / step)) * step + low


@kernel("litert.ROUND_TO_BFLOAT16")
def round_to_bfloat16(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(x: Array) -> Array:
        bits = x.view(np.uint32)
        nearest = (bits + np.uint32(0x7FFF) + (bits >> 16 & 1)) & np.uint32(0xFFFF0000)
        return np.where(np.isnan(x), x, nearest.view(np.float32))

    return run


@kernel(OperationType.CAST_EX)
def cast_ex(op: Operation, arithmetic: Arithmetic) -> Run:
    source, output = op.args.x, op.output

    def run(x: Array) -> Array:
        real = quantization.dequantize(x, source) if source.is_quantized else x
        if output.dtype.kind in "fb":
            return real.astype(output.dtype)
        # float64 holds every int32, and so the limits to saturate at.
        exact = np.nan_to_num(real.astype(np.float64))
        if output.is_quantized:
            return quantization.quantize(exact, output)
        return saturate(np.trunc(exact), output)

    return run
