"""The integer arithmetic that quantised kernels are written in.

Q31 numbers are int32 values that stand for `value / 2**31`. They are held in int64 arrays here, so
that products are exact. Every function broadcasts.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from hal.enums import FusedActivation
from hal.operand import Array, Operand

INT32_MIN = -(1 << 31)
INT32_MAX = (1 << 31) - 1

_ACTIVATION_BOUNDS = {
    FusedActivation.NONE: (-math.inf, math.inf),
    FusedActivation.RELU: (0.0, math.inf),
    FusedActivation.RELU1: (-1.0, 1.0),
    FusedActivation.RELU6: (0.0, 6.0),
}


def round_half_away(x: ArrayLike) -> Array:
    """C's `round`: ties go away from zero. The float type is kept."""
    x = np.asarray(x)
    # Adding a whole half would carry the float just below a tie over it.
    nearly_half = np.nextafter(0.5, 0, dtype=np.result_type(x, 0.5))
    return np.asarray(np.trunc(x + np.copysign(nearly_half, x)))


def quantize_multiplier(real: ArrayLike) -> tuple[Array, Array]:
    """A Q31 `multiplier` and a `shift` such that `real` is `multiplier * 2**(shift - 31)`."""
    mantissa, exponent = np.frexp(np.asarray(real, np.float64))
    multiplier = round_half_away(mantissa * 2.0**31).astype(np.int64)
    carry = (multiplier > INT32_MAX).astype(np.int64)
    multiplier, shift = multiplier >> carry, exponent + carry
    vanishes = shift < -31
    return np.where(vanishes, 0, multiplier), np.where(vanishes, 0, shift)


def doubling_high_mul(a: ArrayLike, b: ArrayLike) -> Array:
    """The product of two Q31 numbers. Ties go up, and -1 times -1 saturates."""
    product = np.multiply(a, b, dtype=np.int64)
    return np.asarray(np.minimum((product + (1 << 30)) >> 31, INT32_MAX))


def rounding_shift_right(x: ArrayLike, shift: ArrayLike) -> Array:
    """`x / 2**shift`, with ties away from zero."""
    x, shift = np.asarray(x, np.int64), np.asarray(shift, np.int64)
    half = (1 << shift) >> 1
    return np.asarray((x + half - ((x < 0) & (shift > 0))) >> shift)


def multiply_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike
) -> Array:
    """`x * multiplier * 2**(shift - 31)` as gemmlowp computes it, rounding twice."""
    shift = np.asarray(shift, np.int64)
    if shift.max(initial=0) > 0:
        # C++ leaves an overflow here undefined. Saturating gives the nearest answer.
        x = np.clip(np.asarray(x, np.int64) << shift.clip(0, 31), INT32_MIN, INT32_MAX)
    return rounding_shift_right(doubling_high_mul(x, multiplier), np.maximum(-shift, 0))


def multiply_wide_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike
) -> Array:
    """The same for LiteRT's 64-bit accumulators: 15 bits of the multiplier, and ties go up."""
    reduced = np.minimum((np.asarray(multiplier, np.int64) + (1 << 15)) >> 16, 0x7FFF)
    right = np.maximum(15 - np.asarray(shift, np.int64), 0)
    return np.asarray((np.asarray(x, np.int64) * reduced + ((1 << right) >> 1)) >> right)


def activation_range(activation: FusedActivation, output: Operand) -> tuple[float, float]:
    """What to clamp the stored values of `output` to: integers, unless it is a float tensor."""
    bounds = _ACTIVATION_BOUNDS[activation]
    if output.dtype.kind == "f":
        return bounds
    if output.is_quantized:
        low, high = quantize(np.array(bounds, np.float32), output).tolist()
        return low, high
    limits = np.iinfo(output.dtype)
    return int(max(bounds[0], limits.min)), int(min(bounds[1], limits.max))


def saturate(values: ArrayLike, operand: Operand) -> Array:
    """Whole numbers clamped to the range of `operand`'s type, as that type."""
    limits = np.iinfo(operand.dtype)
    return np.asarray(np.clip(values, limits.min, limits.max)).astype(operand.dtype)


def quantize(real: ArrayLike, operand: Operand) -> Array:
    """The nearest stored values, with ties away from zero. It divides in `real`'s precision."""
    real = np.asarray(real)
    if real.dtype == np.float16:
        real = real.astype(np.float32)
    steps = round_half_away(real / _scale_of(operand))
    return saturate(np.where(np.isnan(steps), 0, steps) + operand.zero_point, operand)


def dequantize(stored: Array, operand: Operand) -> Array:
    """The float32 numbers that a tensor stands for. Float tensors pass through."""
    real = stored.astype(np.float32, copy=False)
    if not operand.is_quantized:
        return real
    return np.asarray((real - np.float32(operand.zero_point)) * _scale_of(operand))


def _scale_of(operand: Operand) -> Array:
    """The scale, shaped to broadcast against the operand."""
    if not operand.channel_scales:
        return np.asarray(operand.scale, np.float32)
    trailing_axes = len(operand.dims) - 1 - operand.channel_dim
    return np.array(operand.channel_scales, np.float32).reshape(-1, *[1] * trailing_axes)
