"""Between real numbers, steps from an operand's zero point, and the values that it stores."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from drivers.cpu.fixed_point import round_half_away
from hal import FusedActivation, Operand
from hal.model import Array

ACTIVATION_BOUNDS = {
    FusedActivation.NONE: (-math.inf, math.inf),
    FusedActivation.RELU: (0.0, math.inf),
    FusedActivation.RELU1: (-1.0, 1.0),
    FusedActivation.RELU6: (0.0, 6.0),
}
_PAST_ANY_RANGE = 2.0**20


def quantize(real: ArrayLike, operand: Operand) -> Array:
    """The nearest stored values, with ties away from zero. Float tensors pass through.

    It divides in `real`'s precision, or in float32 if that is less.
    """
    real = np.asarray(real)
    if not operand.is_quantized:
        return real
    if real.dtype == np.float16:
        real = real.astype(np.float32)
    steps = round_half_away(real / scale_of(operand))
    return as_stored(np.where(np.isnan(steps), 0, steps), operand)


def dequantize(stored: Array, operand: Operand) -> Array:
    """The float32 numbers that a tensor stands for. Float tensors pass through."""
    if operand.blocks is not None:
        return operand.blocks.dequantize(stored)
    real = stored.astype(np.float32, copy=False)
    if not operand.is_quantized:
        return real
    return np.asarray((real - np.float32(operand.zero_point)) * scale_of(operand))


def centered(stored: Array, operand: Operand) -> Array:
    """How many steps each element is from zero."""
    return np.subtract(stored, operand.zero_point, dtype=np.int64)


def as_stored(steps: ArrayLike, operand: Operand) -> Array:
    """The reverse of `centered`, clamped to the operand's type."""
    return saturate(np.add(steps, operand.zero_point), operand)


def saturate(values: ArrayLike, operand: Operand) -> Array:
    """Whole numbers clamped to the range of `operand`'s type, as that type."""
    return np.asarray(np.clip(values, *finite_range(operand))).astype(operand.dtype)


def scale_of(operand: Operand) -> Array:
    """The scale in float32, so that arithmetic on it rounds as a C kernel's does.

    Channel scales are shaped to broadcast against the operand.
    """
    if not operand.channel_scales:
        return np.asarray(operand.scale, np.float32)
    trailing_axes = len(operand.dims) - 1 - operand.channel_dim
    return np.array(operand.channel_scales, np.float32).reshape(-1, *[1] * trailing_axes)


def needs_rescaling(x: Operand, output: Operand) -> bool:
    return x.is_quantized and (x.scale, x.zero_point) != (output.scale, output.zero_point)


def finite_range(operand: Operand) -> tuple[float, float]:
    """The lowest and the highest finite value of the operand's type."""
    return _finite_range(operand.dtype)


@functools.cache
def _finite_range(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "f":
        highest = float(np.finfo(dtype).max)
        return -highest, highest
    limits = np.iinfo(dtype)
    return limits.min, limits.max


def activation_range(activation: FusedActivation, output: Operand) -> tuple[float, float]:
    """What to clamp the stored values of `output` to, for a fused activation."""
    return stored_range(*ACTIVATION_BOUNDS[activation], output)


def stored_range(low: float, high: float, output: Operand) -> tuple[float, float]:
    """Real bounds as stored values of `output`: integers, unless it is a float tensor."""
    if output.dtype.kind == "f":
        return low, high
    lowest, highest = finite_range(output)
    if not output.is_quantized:
        return int(max(low, lowest)), int(min(high, highest))
    low, high = (_nearest_step(bound, output.scale) + output.zero_point for bound in (low, high))
    return min(max(low, lowest), highest), min(max(high, lowest), highest)


def _nearest_step(real: float, scale: float) -> int:
    """As `quantize` rounds a float32, without the cost of arrays."""
    steps = min(abs(float(np.float32(real))) / scale, _PAST_ANY_RANGE)
    return int(math.copysign(float(np.float32(steps)) + 0.5, real))
