"""How XNNPACK rounds 8-bit operations other than layers, as functions of steps from zero."""

import math

import numpy as np

from drivers.cpu.elementwise import Binary, Unary
from drivers.cpu.fixed_point import shift_right_ties_up
from drivers.cpu.quantization import scale_of
from hal import Arithmetic, Operand, Operation
from hal.model import Array

_SUM_MULTIPLIER_BITS = 21
_REQUANTIZING_FRACTION_BITS = 8


def applies(op: Operation, arithmetic: Arithmetic) -> bool:
    """Whether this is XNNPACK's mode, and the operation keeps one 8-bit type."""
    x, output = op.args.x, op.output
    keeps_bytes = x.is_quantized and x.dtype.itemsize == 1 and output.type is x.type
    return arithmetic is Arithmetic.XNNPACK and keeps_bytes


def weighted_sum(combine: Binary, x: Operand, y: Operand, output: Operand) -> Binary | None:
    """Two multipliers with one shift, and one rounding. None for scales that XNNPACK declines."""
    factors = [float(scale_of(operand) / scale_of(output)) for operand in (x, y)]
    if not all(2**-10 <= factor < 2**8 for factor in factors):
        return None
    _, exponent = math.frexp(max(factors))
    shift = _SUM_MULTIPLIER_BITS - exponent
    of_x, of_y = (round(math.ldexp(factor, shift)) for factor in factors)
    return lambda first, second: shift_right_ties_up(combine(first * of_x, second * of_y), shift)


def requantizer(x: Operand, output: Operand) -> Unary | None:
    """A multiplier with only 8 fractional bits. None for scales that XNNPACK declines."""
    factor = float(scale_of(x) / scale_of(output))
    if not 2**-8 <= factor <= 2**7:
        return None
    multiplier = round(math.ldexp(factor, _REQUANTIZING_FRACTION_BITS))
    return lambda steps: shift_right_ties_up(steps * multiplier, _REQUANTIZING_FRACTION_BITS)


def float_rescaler(factor: Array) -> Unary:
    """A float32 multiplication, rounded with ties to even."""
    finite = np.minimum(factor, np.finfo(np.float32).max)
    return lambda steps: np.rint(steps.astype(np.float32) * finite)
