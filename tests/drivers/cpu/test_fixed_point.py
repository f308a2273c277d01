import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivers.cpu import fixed_point, quantization
from drivers.cpu.fixed_point import INT32_MAX, INT32_MIN
from hal import FusedActivation, Operand, OperandType

UINT8 = Operand(OperandType.TENSOR_QUANT8_ASYMM, scale=0.5, zero_point=10)


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        (0, (0, 0)),
        (0.25, (1 << 30, -1)),
        (3, (3 << 29, 2)),
        (1 - 2**-40, (1 << 30, 1)),
        (2**-32, (1 << 30, -31)),
        (2**-33, (0, 0)),
    ],
)
def test_a_multiplier_is_a_q31_mantissa_and_a_shift(real, expected):
    assert fixed_point.quantize_multiplier(real) == expected


@given(st.integers(INT32_MIN, INT32_MAX), st.integers(1 << 30, INT32_MAX), st.integers(0, 31))
def test_multiplying_rounds_up_and_then_away_from_zero(x, multiplier, shift):
    half = Fraction(1, 2)
    high = math.floor(Fraction(x * multiplier, 2**31) + half)
    expected = math.copysign(math.floor(Fraction(abs(high), 2**shift) + half), high)

    assert fixed_point.multiply_by_quantized_multiplier(x, multiplier, -shift) == expected


def test_multiplying_nothing_gives_nothing():
    nothing = np.zeros((0, 1), int)
    assert fixed_point.multiply_by_quantized_multiplier(nothing, nothing, nothing).shape == (0, 1)


def test_minus_one_squared_saturates():
    assert fixed_point.doubling_high_mul(INT32_MIN, INT32_MIN) == INT32_MAX


def test_rounding_is_right_just_below_a_tie():
    values = np.float32([-2.5, -0.5, np.nextafter(np.float32(0.5), 0), 0.5, 2**23 + 1])
    assert fixed_point.round_half_away(values).tolist() == [-3, -1, 0, 1, 2**23 + 1]


@pytest.mark.parametrize(
    ("activation", "expected"),
    [("NONE", (0, 255)), ("RELU", (10, 255)), ("RELU1", (8, 12)), ("RELU6", (10, 22))],
)
def test_an_activation_is_a_range_of_stored_values(activation, expected):
    assert quantization.activation_range(FusedActivation[activation], UINT8) == expected


def test_quantising_saturates_and_takes_nan_as_zero():
    real = np.float32([-np.inf, -0.25, 0.25, 1e30, np.nan])
    assert quantization.quantize(real, UINT8).tolist() == [0, 9, 11, 255, 10]


def test_dequantising_follows_the_channel_axis():
    operand = Operand(OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL, (2, 2), channel_scales=(1, 10))
    assert quantization.dequantize(np.int8([[1, 2], [3, 4]]), operand).tolist() == [
        [1, 2],
        [30, 40],
    ]


def test_left_shifts_saturate():
    assert fixed_point.saturating_shift_left([-9, 0, 1, 9], 12, 16).tolist() == [
        -32768,
        0,
        4096,
        32767,
    ]
    assert fixed_point.saturating_shift_left([-1, 0, 1], 100).tolist() == [-(2**31), 0, 2**31 - 1]
