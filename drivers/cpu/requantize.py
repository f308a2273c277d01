"""Turning a layer's integer sums into its output's steps, under each way of rounding."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from drivers.cpu.fixed_point import (
    doubling_high_mul,
    multiply_by_quantized_multiplier,
    multiply_wide_by_quantized_multiplier,
    quantize_multiplier,
    round_half_away,
)
from hal.operand import Array


class Rounding(Enum):
    GEMMLOWP = auto()
    """A Q31 multiplication, then a shift that rounds ties away from zero."""
    RUY = auto()
    """A Q31 multiplication, then a shift that rounds ties up."""
    WIDE = auto()
    """A Q15 multiplication of a 64-bit sum, rounded once with ties up."""
    FLOAT64 = auto()
    """A float64 multiplication, rounded once with ties away from zero."""
    FLOAT32 = auto()
    """A float32 multiplication, rounded with ties to even."""


@dataclass(frozen=True)
class Requantization:
    """`clip(round((sums + bias) * scale) + zero_point, low, high)`, by output channel."""

    rounding: Rounding
    bias: Array
    scale: Array
    zero_point: int
    low: float
    high: float

    def __call__(self, sums: Array, out: Array) -> None:
        steps = _rescale(sums.astype(np.int64) + self.bias, self.scale, self.rounding)
        out[...] = np.clip(steps + self.zero_point, self.low, self.high)


def _rescale(sums: Array, scale: Array, rounding: Rounding) -> Array:
    if rounding is Rounding.FLOAT64:
        return round_half_away(sums * scale)
    if rounding is Rounding.FLOAT32:
        return np.asarray(np.rint(sums.astype(np.float32) * scale.astype(np.float32)))
    multiplier, shift = quantize_multiplier(scale)
    if rounding is Rounding.WIDE:
        return multiply_wide_by_quantized_multiplier(sums, multiplier, shift)
    if rounding is Rounding.GEMMLOWP:
        return multiply_by_quantized_multiplier(sums, multiplier, shift)
    left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
    return np.asarray((doubling_high_mul(sums << left, multiplier) + (1 << right >> 1)) >> right)
