"""How far a driver's output may be from the expected one."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from hal import Model, Operand, OperandType
from hal.model import Array, Shape


class Tolerance(NamedTuple):
    """An element passes if `|actual - expected| <= atol + rtol * |expected|`."""

    atol: float
    rtol: float = 0.0

    def allowance(self, expected: Array) -> Array:
        magnitude = np.abs(np.nan_to_num(expected.astype(np.float64), posinf=0, neginf=0))
        return np.asarray(self.atol + self.rtol * magnitude)

    def __str__(self) -> str:
        return f"atol {self.atol:.3g}" + (f", rtol {self.rtol:.3g}" if self.rtol else "")


EXACT = Tolerance(0)
ONE_STEP = Tolerance(1)
SINGLE_PRECISION = Tolerance(1e-5, 5 * 2**-23)
HALF_PRECISION = Tolerance(5 * 2**-10, 5 * 2**-10)

_MARGIN = 0.99
_WIDEST_SHARE = 1 / 32
"""Of a tensor's largest value."""


def nnapi_tolerance(model: Model, output: Operand) -> Tolerance:
    """What Android's vendor tests allow for an output of `model`."""
    if output.dtype.kind == "b":
        return EXACT
    if output.dtype.kind != "f":
        return ONE_STEP
    return HALF_PRECISION if is_half(model) else SINGLE_PRECISION


def is_half(model: Model) -> bool:
    """Whether NNAPI asks no more of its floats than float16 gives."""
    graphs = (model.main, *model.main.referenced)
    operands = (operand for graph in graphs for operand in graph.operands)
    return model.relaxed or any(o.type is OperandType.TENSOR_FLOAT16 for o in operands)


def tolerance_for_values(model: Model, output: Operand, values: Array) -> Tolerance:
    """NNAPI's for a float tensor, with less of an absolute part where that would swallow it."""
    atol, rtol = nnapi_tolerance(model, output)
    largest = float(abs(values).max(initial=0))
    if not math.isfinite(largest):
        largest = float(abs(values[np.isfinite(values)]).max(initial=0))
    # Hardware may flush subnormal numbers to zero.
    least = float(np.finfo(np.float16 if is_half(model) else np.float32).smallest_normal)
    return Tolerance(min(atol, max(largest * _WIDEST_SHARE, least)) if largest else atol, rtol)


def strict_tolerance(model: Model, output: Operand) -> Tolerance:
    """NNAPI's, except that plain integers, such as indices, have no rounding to excuse."""
    is_plain_integer = output.dtype.kind != "f" and not output.is_quantized
    return EXACT if is_plain_integer else nnapi_tolerance(model, output)


def absolute_error(expected: Array, actual: Array) -> Array:
    """The distance of each element: none between equal infinities, and infinite from a NaN."""
    with np.errstate(all="ignore"):
        error = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    return np.where(actual == expected, 0.0, np.where(np.isnan(error), np.inf, error))


def describe_mismatch(expected: Array, actual: Array, tolerance: Tolerance) -> str | None:
    """How two arrays of one shape differ, or None if they agree within the tolerance."""
    if _is_identical(expected, actual) or _is_well_within(expected, actual, tolerance):
        return None
    excess = absolute_error(expected, actual) - tolerance.allowance(expected)
    if not (excess > 0).any():
        return None
    worst, description = describe_worst(expected, actual, excess)
    needed = Tolerance(tolerance.atol + float(excess[worst]), tolerance.rtol)
    remedy = f"{needed} would pass" if np.isfinite(needed.atol) else "none would pass"
    if np.isnan(expected[worst]):
        remedy = "an expected NaN never passes"
    return f"{description}\nthe tolerance is {tolerance}; {remedy}"


def _is_identical(expected: Array, actual: Array) -> bool:
    if expected.dtype == actual.dtype == np.float16:
        # NumPy compares their bits many times faster. Past infinity's lie those of the NaNs.
        bits = expected.view(np.uint16)
        return np.array_equal(bits, actual.view(np.uint16)) and not (bits & 0x7FFF > 0x7C00).any()
    return np.array_equal(expected, actual)


def _is_well_within(expected: Array, actual: Array, tolerance: Tolerance) -> bool:
    """A quick test in float32, with a margin for its own rounding. Infinities do not pass it."""
    if not (expected.ndim and np.can_cast(np.result_type(expected, actual), np.float32)):
        return False
    with np.errstate(all="ignore"):
        excess = np.abs(np.subtract(actual, expected, dtype=np.float32))
        if not tolerance.rtol and expected.dtype.kind != "f":
            return bool(float(excess.max()) <= tolerance.atol)
        excess -= np.abs(expected, dtype=np.float32) * np.float32(_MARGIN * tolerance.rtol)
    return bool(float(excess.max()) <= _MARGIN * tolerance.atol)


def describe_worst(expected: Array, actual: Array, excess: Array) -> tuple[Shape, str]:
    """Where the error is furthest beyond what is allowed, and a sentence on those that are."""
    worst = tuple(int(index) for index in np.unravel_index(np.argmax(excess), np.shape(excess)))
    wrong = np.count_nonzero(excess > 0)
    return worst, (
        f"{wrong:,} of {expected.size:,} elements are wrong; the worst, at {list(worst)}, "
        f"is {float(actual[worst]):.8g} where {float(expected[worst]):.8g} is expected"
    )
