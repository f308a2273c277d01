"""The integer arithmetic that quantised kernels are written in.

Q31 numbers are int32 values that stand for `value / 2**31`. They are held in int64 arrays here, so
that products are exact. Every function broadcasts.
"""

import numpy as np
from numpy.typing import ArrayLike

from hal.model import Array

INT32_MIN = -(1 << 31)
INT32_MAX = (1 << 31) - 1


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


def shift_right_ties_up(x: Array, shift: Array | int) -> Array:
    """`x / 2**shift`, with ties toward positive infinity."""
    return np.asarray((x + ((1 << shift) >> 1)) >> shift)


def saturating_shift_left(x: ArrayLike, shift: ArrayLike, bits: int = 32) -> Array:
    """`x * 2**shift`, clamped to a signed integer of `bits` bits."""
    raised = np.asarray(x, np.int64) << np.minimum(shift, bits - 1)
    highest = (1 << (bits - 1)) - 1
    return np.asarray(np.minimum(np.maximum(raised, -highest - 1), highest))


def multiply_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike
) -> Array:
    """`x * multiplier * 2**(shift - 31)` as gemmlowp computes it, rounding twice."""
    shift = np.asarray(shift, np.int64)
    if shift.max(initial=0) > 0:
        # C++ leaves an overflow here undefined. Saturating gives the nearest answer.
        x = saturating_shift_left(x, np.maximum(shift, 0))
    return rounding_shift_right(doubling_high_mul(x, multiplier), np.maximum(-shift, 0))


def multiply_wide_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike
) -> Array:
    """The same for LiteRT's 64-bit accumulators: 15 bits of the multiplier, and ties go up."""
    right = np.maximum(15 - np.asarray(shift, np.int64), 0)
    return shift_right_ties_up(np.asarray(x, np.int64) * as_q15(multiplier), right)


def as_q15(multiplier: ArrayLike) -> Array:
    """A Q31 multiplier, rounded to 16 bits."""
    return np.asarray(np.minimum(shift_right_ties_up(np.asarray(multiplier, np.int64), 16), 0x7FFF))
