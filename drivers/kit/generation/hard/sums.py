"""Data for long sums and means, whose results are fair to ask in any order and precision."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.values import sprinkled
from hal import Operand
from hal.model import Array, Shape

_MOST_DENSE_HALF_TERMS = 16_000
_MOST_HALF_SQUARES = 500
_LARGEST_HALF_UNIT = 16


def addends(
    draw: HardDraw, shape: Shape, axes: Collection[int], terms: int, gain: float
) -> Operand:
    """The main tensor of sums of `terms` elements along `axes`, which are then times `gain`."""
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    if draw.setting("overflows", False):
        # A sum of over 65,504, and a mean far under it.
        level = max(6, 2e5 / terms) * draw.arrays.uniform(1, 2, kept)
        return draw.main_holding(level * (1 + draw.noise(shape) / 3))
    if draw.quantized:
        x, bounds = draw.tensor(shape), np.iinfo(draw.dtype)
        # Noise alone would average to the middle of the range everywhere.
        levels = draw.arrays.uniform(-1, 1, kept).astype(np.float32) * min(1, terms / 16)
        shares = (1.1 * levels + draw.noise(shape) * max(0.2, 1 - terms / 16) + 1).clip(0, 2) / 2
        stored = np.rint(bounds.min + shares * (int(bounds.max) - bounds.min))
        return draw.feed(x.evolved(value=stored.astype(draw.dtype)))
    if not draw.is_float:
        limit = min(np.iinfo(draw.dtype).max, 2**30) // terms
        draw.require(limit)
        return draw.main_holding(draw.arrays.integers(-limit // 4, limit + 1, shape))
    if draw.half:
        # Whole multiples of one power of two, whose running sum stays under 2,048 of them.
        steps = draw.arrays.integers(-3, 4, shape, np.int8)
        dense = min(terms, _MOST_DENSE_HALF_TERMS)
        steps = sprinkled(draw, steps, 0, share=1 - dense / terms) if terms > dense else steps
        unit = min(2.0 ** round(math.log2(1 / (gain * math.sqrt(dense)))), _LARGEST_HALF_UNIT)
        return draw.main_holding(steps * np.float32(unit))
    magnitude = draw.setting("magnitude", 1.0)
    draw.atol += 1e-5 * (magnitude - 1)
    reach = magnitude * min(4, 12 / math.sqrt(terms)) / (gain * math.sqrt(terms))
    levels = draw.noise(kept) / np.float32(math.sqrt(terms))
    return draw.main_holding((draw.noise(shape) + levels) * np.float32(reach))


def to_be_squared(draw: HardDraw, shape: Shape, terms: int) -> Array:
    """Values for sums of `terms` squares."""
    if draw.setting("overflows", False):
        return np.asarray(draw.noise(shape) * max(40, 2000 / math.sqrt(terms)))
    if not draw.half:
        return np.asarray(draw.noise(shape) * 2 * draw.setting("magnitude", 1.0))
    steps = draw.arrays.integers(-2, 3, shape, np.int8)
    thinned = sprinkled(draw, steps, 0, share=1 - _MOST_HALF_SQUARES / terms)
    return np.asarray(thinned / np.float32(2))
