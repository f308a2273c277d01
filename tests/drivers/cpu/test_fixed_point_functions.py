"""The fixed-point functions against the real functions that they approximate."""

import numpy as np
import pytest

from drivers.cpu import fixed_point_functions as fixed


def logistic(x):
    return (1 + np.tanh(x / 2)) / 2


def raw_values(bits):
    return np.linspace(-(2 ** (bits - 1)) + 1, 2 ** (bits - 1) - 1, 4001).astype(np.int64)


@pytest.mark.parametrize(("bits", "error"), [(32, 5e-7), (16, 5e-4)])
@pytest.mark.parametrize("integer_bits", [0, 3, 6])
@pytest.mark.parametrize(("function", "exact"), [(fixed.logistic, logistic), (fixed.tanh, np.tanh)])
def test_sigmoids_are_close_over_the_whole_range(function, exact, integer_bits, bits, error):
    raw = raw_values(bits)
    expected = exact(raw / 2 ** (bits - 1 - integer_bits))
    assert function(raw, integer_bits, bits) / 2 ** (bits - 1) == pytest.approx(expected, abs=error)


@pytest.mark.parametrize(
    ("function", "exact"), [(fixed.table_logistic, logistic), (fixed.table_tanh, np.tanh)]
)
def test_table_sigmoids_take_q3_by_default(function, exact):
    raw = raw_values(16)
    assert function(raw) / 2**15 == pytest.approx(exact(raw / 2**12), abs=1e-4)


def test_exp_is_close_for_negative_numbers():
    raw = -np.abs(raw_values(32))
    assert fixed.exp_of_negative(raw, 5) / 2**31 == pytest.approx(np.exp(raw / 2**26), abs=5e-7)


def test_log_is_close_from_one_upward():
    raw = np.geomspace(2**19, 2**31 - 1, 500).astype(np.int64)
    assert fixed.log(raw, 12, 5) / 2**26 == pytest.approx(np.log(raw / 2**19), abs=1e-6)


def test_reciprocal_is_close_even_past_32_bits():
    raw = np.geomspace(1, 2**40, 500).astype(np.int64)
    multiplier, shift = fixed.reciprocal(raw, 12)
    assert multiplier / 2.0 ** (31 + shift) == pytest.approx(2**19 / raw, rel=1e-8)


def test_the_reciprocal_of_one_number_equals_that_of_an_array():
    raw = np.concatenate([np.geomspace(1, 2**40, 500).astype(np.int64), 2 ** np.arange(40)])
    one_by_one = [fixed.reciprocal_of_one(x, 12) for x in raw.tolist()]
    np.testing.assert_array_equal(np.transpose(one_by_one), fixed.reciprocal(raw, 12))


def test_inverse_square_root_is_close():
    x = np.geomspace(1, 2**31 - 1, 500).astype(np.int64)
    multiplier, shift = fixed.inverse_sqrt_multiplier(x)
    assert multiplier * 2.0 ** (shift - 31) == pytest.approx(x**-0.5, rel=1e-5)
