"""Mathematical functions of each element."""

import math

import numpy as np

from drivers.cpu.elementwise import Unary, correctly_rounded, follows_nnapi, in_float32, rescaler
from drivers.cpu.fixed_point import multiply_by_quantized_multiplier
from drivers.cpu.fixed_point_functions import inverse_sqrt_multiplier
from drivers.cpu.quantization import as_stored, centered, dequantize, scale_of
from drivers.cpu.registry import kernel
from drivers.cpu.tables import sampled, tabulated, through_float
from hal import Arithmetic, Operand, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array

_PLAIN: dict[str, Unary] = {
    "NEG": np.negative,
    "FLOOR": np.floor,
    "SIN": np.sin,
    "litert.CEIL": np.ceil,
    "litert.COS": np.cos,
    "litert.ROUND": np.rint,
    "litert.SIGN": lambda x: np.subtract(x > 0, x < 0, dtype=x.dtype),
    "litert.SQUARE": np.square,
}


@kernel(*_PLAIN)
def plain(op: Operation, arithmetic: Arithmetic) -> Run:
    return in_float32(_PLAIN[op.base_type.name])


@kernel(OperationType.ABS)
def absolute(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    if not x.is_quantized:
        return np.abs
    rescale = rescaler(x.scale / output.scale)
    return tabulated(lambda stored: as_stored(rescale(np.abs(centered(stored, x))), output), x)


@kernel(OperationType.EXP)
def exp(op: Operation, arithmetic: Arithmetic) -> Run:
    return sampled(correctly_rounded(np.exp), op.args.x, op.output)


@kernel(OperationType.LOG)
def log(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    logarithm = correctly_rounded(np.log)
    if not x.is_quantized:
        return logarithm
    lowest = dequantize(np.array(np.iinfo(output.dtype).min), output)
    return sampled(lambda real: np.where(real > 0, logarithm(real), lowest), x, output)


@kernel(OperationType.SQRT)
def sqrt(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    if not x.is_quantized:
        return np.sqrt

    def root(stored: Array) -> Array:
        # LiteRT truncates here, where its other kernels round.
        real = np.sqrt(np.maximum(dequantize(stored, x), 0))
        return as_stored(np.trunc(real / scale_of(output)), output)

    return tabulated(root, x)


@kernel(OperationType.RSQRT)
def rsqrt(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    if not x.is_quantized:
        return in_float32(lambda real: 1 / np.sqrt(real))
    highest = dequantize(np.array(np.iinfo(output.dtype).max), output)

    def bounded(real: Array) -> Array:
        return np.where(real > 0, 1 / np.sqrt(real), highest)

    if follows_nnapi(op, arithmetic):
        return through_float(bounded, x, output)
    return sampled(bounded, x, output) if x.dtype.itemsize > 1 else _fixed_point_rsqrt(x, output)


def _fixed_point_rsqrt(x: Operand, output: Operand) -> Unary:
    extra_bits = 20
    rescale = rescaler(1 / (math.sqrt(x.scale) * output.scale) / 2**extra_bits)

    def rsqrt(stored: Array) -> Array:
        steps = centered(stored, x)
        multiplier, shift = inverse_sqrt_multiplier(steps)
        root = multiply_by_quantized_multiplier(1, multiplier, shift + extra_bits)
        return np.where(steps > 0, as_stored(rescale(root), output), np.iinfo(output.dtype).max)

    return tabulated(rsqrt, x)
