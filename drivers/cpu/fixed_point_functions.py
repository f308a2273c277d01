"""Elementary functions in fixed point, bit for bit as gemmlowp and LiteRT compute them.

A number of `bits` bits with `n` integer bits, written Qn, stands for `raw / 2**(bits - 1 - n)`.
The product of a Qm and a Qn number is Q(m + n). Results are int64 arrays.
"""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from drivers.cpu.fixed_point import (
    INT32_MAX,
    rounding_shift_right,
    saturating_shift_left,
    shift_right_ties_up,
)
from hal.model import Array

Raw = TypeVar("Raw", int, Array)


def multiply(a: Raw, b: Raw | int, bits: int = 32) -> Raw:
    """The rounded product of two numbers of `bits` bits, held in int64. They cannot both be -1."""
    product: Any = a * b
    rounded: Raw = (product + (1 << (bits - 2))) >> (bits - 1)
    return rounded


def leading_zeros(x: ArrayLike) -> Array:
    """How many of the 32 bits of a non-negative number come before its first one."""
    return np.asarray(32 - np.frexp(np.asarray(x, np.float64))[1], np.int64)


def exp_of_negative(x: ArrayLike, integer_bits: int, bits: int = 32) -> Array:
    """`exp(x)` for `x <= 0`, in Q0."""
    x = np.asarray(x, np.int64)
    fraction_bits = bits - 1 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    last_quarter = (x & (quarter - 1)) - quarter
    result = _exp_of_last_quarter(last_quarter << integer_bits, bits)
    # What is left of -x is a sum of powers of two, each of which contributes a known factor.
    rest = last_quarter - x
    for power in range(-2, min(integer_bits, 5)):
        scaled = multiply(result, _constant(math.exp(-(2.0**power)), bits), bits)
        result = np.where(rest & (1 << (fraction_bits + power)), scaled, result)
    if integer_bits > 5:
        result = np.where(x < -(32 << fraction_bits), 0, result)
    return np.where(x == 0, _one(bits), result)


def logistic(x: ArrayLike, integer_bits: int, bits: int = 32) -> Array:
    """`1 / (1 + exp(-x))`, in Q0."""
    x = np.asarray(x, np.int64)
    upper = _one_over_one_plus(exp_of_negative(-np.abs(x), integer_bits, bits), bits)
    return np.select([x > 0, x < 0], [upper, _one(bits) - upper], 1 << (bits - 2))


def tanh(x: ArrayLike, integer_bits: int, bits: int = 32) -> Array:
    """`tanh(x)`, in Q0."""
    x = np.asarray(x, np.int64)
    # With one more integer bit, the same raw value stands for 2x.
    exp = exp_of_negative(-np.abs(x), integer_bits + 1, bits)
    magnitude = _two_over_one_plus(exp, bits) - (1 << (bits - 3))
    return np.asarray(np.sign(x) * saturating_shift_left(magnitude, 2, bits))


def reciprocal(x: ArrayLike, integer_bits: int) -> tuple[Array, Array]:
    """A Q0 `multiplier` and a `right_shift` that make `1 / x`, for `x > 0`."""
    headroom = leading_zeros(x)
    # The mantissa lies in [1, 2). Sums can outgrow 32 bits, and then lose their lowest.
    mantissa = np.ldexp(np.asarray(x, np.float64), headroom).astype(np.int64)
    return _one_over_one_plus(mantissa - (1 << 31), 32), integer_bits - headroom


def reciprocal_of_one(x: int, integer_bits: int) -> tuple[int, int]:
    """`reciprocal` of a single number, on which Python is many times quicker than NumPy."""
    headroom = 32 - x.bit_length()
    mantissa = (x << 32) >> x.bit_length()
    return min(2 * _two_over_one_plus(mantissa - (1 << 31), 32), INT32_MAX), integer_bits - headroom


def inverse_sqrt_multiplier(x: ArrayLike) -> tuple[Array, Array]:
    """A Q0 `multiplier` and a left `shift` that make `1 / sqrt(x)`. Zero counts as one."""
    x = np.asarray(x, np.int64)
    # Scale by a power of four into [2**27, 2**29).
    pairs = (leading_zeros(np.maximum(x, 1)) - 1) // 2 - 1
    scaled = np.ldexp(x.astype(np.float64), 2 * pairs).astype(np.int64)
    half_x = rounding_shift_right(scaled >> 1, 1)
    root = np.asarray(1 << 28)
    for _ in range(5):  # Newton's method, in Q3.
        cube = saturating_shift_left(multiply(multiply(root, root), root), 6)
        root = saturating_shift_left(multiply(root, 3 << 27) - multiply(half_x, cube), 3)
    shift = pairs - 11
    multiplier = multiply(root, _constant(math.sqrt(0.5))) << np.maximum(shift, 0)
    return np.where(x > 1, multiplier, INT32_MAX), np.where(x > 1, np.minimum(shift, 0), 0)


def log(x: ArrayLike, integer_bits: int, result_integer_bits: int) -> Array:
    """The natural logarithm of `x >= 1`."""
    x = np.asarray(x, np.int64)
    sum_integer_bits = result_integer_bits + 1
    unit = 1 << (31 - sum_integer_bits)
    sqrt_half = _constant(math.sqrt(0.5))

    # x is r * 2**power, with r as near 2**-0.25 as either of two normalisations puts it.
    first_shift = leading_zeros(x) - 1
    second_shift = leading_zeros(multiply(x, sqrt_half)) - 1
    r = np.minimum(
        saturating_shift_left(multiply(saturating_shift_left(x, first_shift), sqrt_half), 1),
        saturating_shift_left(x, second_shift),
    )
    power = np.maximum(
        (integer_bits - first_shift - 1) * unit + unit // 4,
        (integer_bits - second_shift) * unit - unit // 4,
    )
    numerator, inverse_denominator = _log_ratio(r)
    fraction = multiply(rounding_shift_right(numerator, sum_integer_bits), inverse_denominator)
    return saturating_shift_left(multiply(power, _constant(math.log(2))) + fraction, 1)


def _log_ratio(r: Array) -> tuple[Array, Array]:
    """Two Q0 factors of the rational approximation of `log(r * 2**0.25)`."""
    root = 2**0.25
    center = _constant(1 / root)
    p, q = (r + center + 1) >> 1, 2 * (r - center)
    q_squared = multiply(q, q)
    numerator = multiply(q, r) + multiply(multiply(q, q_squared), _constant(root * 11 / 240))
    series = _constant(2 / root - root) + q + multiply(q_squared, _constant(root / 20))
    denominator_less_one = multiply(p, series) + multiply(q, _constant(root / 4))
    return numerator, _one_over_one_plus(denominator_less_one, 32)


def _one(bits: int) -> int:
    """The nearest that Q0 comes to 1."""
    return (1 << (bits - 1)) - 1


def _constant(real: float, bits: int = 32) -> int:
    """A Q0 constant."""
    return round(math.ldexp(real, bits - 1))


def _exp_of_last_quarter(a: Array, bits: int) -> Array:
    """`exp(a)` for Q0 `a` in [-1/4, 0): a Taylor series around -1/8."""
    x = a + (1 << (bits - 4))
    x2 = multiply(x, x, bits)
    x3, x4 = multiply(x2, x, bits), multiply(x2, x2, bits)
    higher = multiply(rounding_shift_right(x4, 2) + x3, _constant(1 / 3, bits), bits)
    series = x + rounding_shift_right(higher + x2, 1)
    center = _constant(math.exp(-1 / 8), bits)
    return np.asarray(np.minimum(center + multiply(series, center, bits), _one(bits)))


def _two_over_one_plus(x: Raw, bits: int) -> Raw:
    """`2 / (1 + x)` in Q2, for Q0 `x` in [0, 1], by Newton's method."""
    half_denominator: Raw = (x + _one(bits) + 1) >> 1
    slope = _constant(-32 / 17 / 4, bits)
    estimate: Raw = _constant(48 / 17 / 4, bits) + multiply(half_denominator, slope, bits)
    for _ in range(3):
        error = (1 << (bits - 3)) - multiply(half_denominator, estimate, bits)
        estimate = estimate + (multiply(estimate, error, bits) << 2)
    return estimate


def _one_over_one_plus(x: Array, bits: int) -> Array:
    return saturating_shift_left(_two_over_one_plus(x, bits), 1, bits)


def _sigmoid_table() -> Array:
    """LiteRT's 256 samples of `65536 * logistic(i / 24)`, some raised to help interpolation."""
    table = np.round(65536 / (1 + np.exp(-np.arange(256) / 24))).astype(np.int64)
    # fmt: off
    table[[
        4, 8, 12, 14, 15, 16, 17, 19, 20, 21, 22, 25, 27, 28, 29, 30, 31, 33, 34, 35, 37, 39, 40,
        41, 43, 44, 45, 46, 49, 50, 54, 62, 63, 64, 66, 82, 86, 93, 100, 103, 112, 116, 135, 255,
    ]] += 1
    # fmt: on
    return np.asarray(table)


_SIGMOID_TABLE = _sigmoid_table()


def _interpolated_sigmoid(x: Array, fraction_bits: int, beyond: int) -> Array:
    """The table at `abs(x) / 2**fraction_bits`, with that many more bits of precision."""
    index, fraction = np.divmod(np.abs(x), 1 << fraction_bits)
    below, above = (_SIGMOID_TABLE.take(at, mode="clip") for at in (index, index + 1))
    return np.where(index >= 255, beyond, (below << fraction_bits) + fraction * (above - below))


def _in_table_steps(x: ArrayLike, multiplier: int, shift: int) -> Array:
    return shift_right_ties_up(np.asarray(x, np.int64) * multiplier, shift)


def table_logistic(x: ArrayLike, multiplier: int = 3, shift: int = 0) -> Array:
    """LiteRT's 16-bit logistic, in Q0. `x * multiplier / 2**shift` is thrice the Q3 input."""
    x = _in_table_steps(x, multiplier, shift)
    upper = _interpolated_sigmoid(x, 9, beyond=0x7FFF << 10)
    return np.asarray((np.where(x >= 0, upper, (1 << 25) - upper - 1) + (1 << 9)) >> 10)


def table_tanh(x: ArrayLike, multiplier: int = 3, shift: int = 0) -> Array:
    """LiteRT's 16-bit tanh, which is `2 * logistic(2x) - 1`. Arguments are as for the logistic."""
    x = _in_table_steps(x, multiplier, shift)
    upper = _interpolated_sigmoid(x, 8, beyond=0xFFFF << 8) - (1 << 23)
    return np.asarray((np.where(x >= 0, upper, -upper - 1) + (1 << 7)) >> 8)
