"""Turning a layer's integer sums into its output's steps, under each way of rounding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, partial

import numpy as np

from drivers.cpu.fixed_point import (
    INT32_MAX,
    INT32_MIN,
    multiply_by_quantized_multiplier,
    multiply_wide_by_quantized_multiplier,
    quantize_multiplier,
    round_half_away,
    shift_right_ties_up,
)
from drivers.cpu.reuse import FasterOnceReused
from hal.model import Array

Store = Callable[[Array, Array], None]
"""Finishes sums, which it may overwrite, into its second argument. Both are rows of pixels."""

_FEW_SUMS = 2048
_FLOAT64_BITS = 53
_CHANNELS_TRIED_AT_ONCE = 32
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
        return (steps + self.zero_point).clip(self.low, self.high).astype(self.dtype)

    def store(self, pixels: int) -> Store:
        """The same results, as quickly as possible, for rows of so many `pixels`."""
        if pixels * len(self.bias) > _FEW_SUMS:
            return self._quickest_store(pixels)
        return FasterOnceReused(self._plain_store, partial(self._quickest_store, pixels))

    def _quickest_store(self, pixels: int) -> Store:
        in_q31 = self.rounding in (Rounding.GEMMLOWP, Rounding.RUY)
        if in_q31 and self.dtype.itemsize == 1 and _is_exact_in_float64(self):
            return _Float64Store(self, pixels)
        return self._plain_store

    def _plain_store(self, sums: Array, out: Array) -> None:
        out[...] = self.apply(sums.reshape(-1, len(self.bias))).reshape(out.shape)

    @cached_property
    def multipliers_and_shifts(self) -> tuple[Array, Array]:
        return quantize_multiplier(self.scale)

    @cached_property
    def scale_and_nudge(self) -> tuple[Array, Array]:
        """The scale that the Q31 multiplier stands for, and what its first rounding can add."""
        multiplier, shift = self.multipliers_and_shifts
        return np.ldexp(multiplier, shift - 31), np.where(shift < 0, np.ldexp(0.5, shift), 0)

    def _rescale(self, sums: Array) -> Array:
        if self.rounding is Rounding.FLOAT64:
            return round_half_away(sums * self.scale)
        if self.rounding is Rounding.FLOAT32:
            return np.asarray(np.rint(sums.astype(np.float32) * self.scale.astype(np.float32)))
        multiplier, shift = self.multipliers_and_shifts
        if self.rounding is Rounding.WIDE:
            return multiply_wide_by_quantized_multiplier(sums, multiplier, shift)
        if self.rounding is Rounding.GEMMLOWP:
            return multiply_by_quantized_multiplier(sums, multiplier, shift)
        right = np.maximum(-shift, 0)
        product = multiply_by_quantized_multiplier(sums, multiplier, shift + right)
        return shift_right_ties_up(product, right)


class _Float64Store:
    """Q31 requantisation to 8 bits as one multiplication and one addition in float64.

    Rounding to a whole number and then shifting by `n` bits, both with ties up, is
    `floor(x + 1/2 + 2**-(n + 1))`. For ties away from zero, that last term, the nudge, takes the
    sign of `x`.
    """

    def __init__(self, plain: Requantization, pixels: int) -> None:
        scale, nudge = plain.scale_and_nudge
        bias = plain.bias * scale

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

    def __call__(self, sums: Array, out: Array) -> None:
        steps = sums.astype(np.float64, copy=False)
        steps *= self._scale
        steps += self._offset
        if self._nudges:
            # One unit of a sum is worth a nudge at least, so this is the nudge with its sign.
            signed = np.maximum(steps, self._nudges[0])
            steps += np.minimum(signed, self._nudges[1], out=signed)
            steps += self._origin
        steps.clip(*self._bounds, out=steps)
        unsigned = out.view(np.uint8)
        unsigned[...] = steps
        if self._sign_bit:
            unsigned ^= self._sign_bit


def _is_exact_in_float64(plain: Requantization) -> bool:
    """Whether `_Float64Store` gives the plain formula's result for every sum.

    Its terms are multiples of one power of two, and none is rounded while they stay under 2**53
    of that. Other channels are tried on both sides of every step, as both functions only rise.
    """
    _, shift = plain.multipliers_and_shifts
    scale, _ = plain.scale_and_nudge
    exact_up_to = np.ldexp(1.0, _FLOAT64_BITS + np.minimum(shift - 31, -1))
    doubtful = np.flatnonzero(np.abs(plain.bias * scale) + _UNCLAMPED_STEPS > exact_up_to)
    for start in range(0, len(doubtful), _CHANNELS_TRIED_AT_ONCE):
        channels = doubtful[start : start + _CHANNELS_TRIED_AT_ONCE]
        part = replace(plain, bias=plain.bias[channels], scale=plain.scale[channels])
        sums = _sums_around_steps(part)
        expected, stored = part.apply(sums), np.empty(sums.shape, plain.dtype)
        _Float64Store(part, 1)(sums, stored)
        if not np.array_equal(stored, expected):
            return False
    return True


def _sums_around_steps(plain: Requantization) -> Array:
    """For each channel, the sums at which the result steps up, and their neighbours."""
    scale, nudge = plain.scale_and_nudge
    ties = np.arange(plain.low, plain.high)[:, np.newaxis] - plain.zero_point + 0.5
    sign = np.sign(ties) if plain.rounding is Rounding.GEMMLOWP else 1
    nearest = np.rint((ties - sign * nudge) / scale).clip(INT32_MIN, INT32_MAX) - plain.bias
    return np.concatenate([nearest - 1, nearest, nearest + 1])


def along_row(by_channel: Array, pixels: int) -> Array:
    """Values repeated for each pixel of a row, as NumPy is slow to broadcast a short axis."""
    if not np.count_nonzero(by_channel != by_channel[0]):
        return np.asarray(by_channel[0])
    return by_channel[np.newaxis].repeat(pixels, axis=0).ravel()
