"""Turning a layer's integer sums into its output's steps, under each way of rounding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from drivers.cpu.fixed_point import (
    doubling_high_mul,
    multiply_by_quantized_multiplier,
    multiply_wide_by_quantized_multiplier,
    quantize_multiplier,
    round_half_away,
)
from hal.operand import Array

Store = Callable[[Array, Array], None]
"""Finishes sums, which it may overwrite, into its second argument. Both are rows of pixels."""

_FLOAT64_BITS = 53
_UNCLAMPED_STEPS = 258
"""An 8-bit result that is further than this from the zero point is surely clamped."""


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
    dtype: np.dtype[np.generic]

    def apply(self, sums: Array) -> Array:
        """The plain formula, for sums whose last axis is the channel."""
        steps = self._rescale(sums.astype(np.int64) + self.bias)
        return np.asarray(np.clip(steps + self.zero_point, self.low, self.high)).astype(self.dtype)

    def store(self, pixels: int) -> Store:
        """The same results, as quickly as possible, for rows of so many `pixels`."""
        in_q31 = self.rounding in (Rounding.GEMMLOWP, Rounding.RUY)
        if in_q31 and self.dtype.itemsize == 1:
            return _Float64Store(self, pixels)

        def store(sums: Array, out: Array) -> None:
            out[...] = self.apply(sums.reshape(-1, len(self.bias))).reshape(out.shape)

        return store

    @cached_property
    def multiplier_and_shift(self) -> tuple[Array, Array]:
        return quantize_multiplier(self.scale)

    def _rescale(self, sums: Array) -> Array:
        if self.rounding is Rounding.FLOAT64:
            return round_half_away(sums * self.scale)
        if self.rounding is Rounding.FLOAT32:
            return np.asarray(np.rint(sums.astype(np.float32) * self.scale.astype(np.float32)))
        multiplier, shift = self.multiplier_and_shift
        if self.rounding is Rounding.WIDE:
            return multiply_wide_by_quantized_multiplier(sums, multiplier, shift)
        if self.rounding is Rounding.GEMMLOWP:
            return multiply_by_quantized_multiplier(sums, multiplier, shift)
        left, right = np.maximum(shift, 0), np.maximum(-shift, 0)
        product = doubling_high_mul(sums << left, multiplier)
        return np.asarray((product + ((1 << right) >> 1)) >> right)


class _Float64Store:
    """Q31 requantisation to 8 bits as one multiplication and one addition in float64.

    Rounding to a whole number and then shifting by `n` bits, both with ties up, is
    `floor(x + 1/2 + 2**-(n + 1))`. For ties away from zero, that last term takes the sign of `x`.
    Every term is a multiple of `2**(shift - 31)`, so nothing is rounded while they stay under
    2**53 of those. The few channels where they might not are done again by the plain formula.
    """

    def __init__(self, plain: Requantization, pixels: int) -> None:
        multiplier, shift = plain.multiplier_and_shift
        unit = np.ldexp(1.0, shift - 31)
        scale = multiplier * unit
        bias = plain.bias * scale
        nudge = np.where(shift < 0, np.ldexp(0.5, shift), 0)

        # Counting from the type's lowest value makes the cast, which truncates, a floor.
        lowest = int(np.iinfo(plain.dtype.name).min)
        self._sign_bit = np.uint8(-lowest)
        self._bounds = (float(plain.low - lowest), float(plain.high - lowest))
        self._origin = plain.zero_point - lowest + 0.5

        self._scale = along_row(scale, pixels)
        self._nudges: tuple[Array, Array] | None = None
        if plain.rounding is Rounding.GEMMLOWP and plain.low < plain.zero_point:
            self._offset = along_row(bias, pixels)
            self._nudges = (along_row(-nudge, pixels), along_row(nudge, pixels))
        else:
            self._offset = along_row(bias + nudge + self._origin, pixels)

        self._channels = len(bias)
        self._inexact = np.flatnonzero(np.abs(bias) + _UNCLAMPED_STEPS > unit * 2**_FLOAT64_BITS)
        self._redo = replace(
            plain, bias=plain.bias[self._inexact], scale=plain.scale[self._inexact]
        )

    def __call__(self, sums: Array, out: Array) -> None:
        steps = sums.astype(np.float64)
        steps *= self._scale
        steps += self._offset
        if self._nudges:
            # One unit of a sum is worth a nudge at least, so this is the nudge with its sign.
            steps += np.minimum(np.maximum(steps, self._nudges[0]), self._nudges[1])
            steps += self._origin
        steps.clip(*self._bounds, out=steps)
        unsigned = out.view(np.uint8)
        unsigned[...] = steps
        if self._sign_bit:
            unsigned ^= self._sign_bit

        if len(self._inexact):
            again = self._redo.apply(sums.reshape(-1, self._channels)[:, self._inexact])
            out.reshape(-1, self._channels)[:, self._inexact] = again


def along_row(by_channel: Array, pixels: int) -> Array:
    """Values repeated for each pixel of a row, as NumPy is slow to broadcast a short axis."""
    if (by_channel == by_channel[0]).all():
        return np.asarray(by_channel[0])
    return np.tile(by_channel, pixels)
