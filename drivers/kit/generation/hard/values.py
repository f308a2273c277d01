"""Patterns of values that real models hold, each of which replaces a tensor's random ones."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from drivers.kit.generation.draw import Draw
from hal import Operand
from hal.model import Array, Shape

Pattern = Callable[[Draw, Operand], Array]

_LARGEST_HALF = 60_000
_MASK = -1e9


def magnitudes(draw: Draw, shape: Shape, low: float, high: float) -> Array:
    """Positive values, as many in each decade from `low` to `high`."""
    return np.asarray(np.exp(draw.arrays.uniform(math.log(low), math.log(high), shape)))


def signs(draw: Draw, shape: Shape) -> Array:
    return np.asarray(draw.arrays.integers(0, 2, shape, np.int8) * 2 - 1)


def sprinkled(draw: Draw, values: Array, *specials: float, share: float = 0.15) -> Array:
    """`values`, of which this share are replaced by `specials`."""
    chosen = np.array(specials, values.dtype)[draw.arrays.integers(0, len(specials), values.shape)]
    return np.where(draw.arrays.random(values.shape) < share, chosen, values)


def _wide(draw: Draw, tensor: Operand) -> Array:
    """Every magnitude that the type has, and the ends of its range."""
    shape = tensor.dims
    if tensor.dtype.kind == "f":
        low, high = (1e-3, _LARGEST_HALF) if draw.half else (1e-30, 1e38)
        return sprinkled(draw, signs(draw, shape) * magnitudes(draw, shape, low, high), 0, -0.0)
    bounds = np.iinfo(tensor.dtype)
    values = draw.arrays.integers(bounds.min, bounds.max, shape, tensor.dtype, endpoint=True)
    return sprinkled(draw, values, bounds.min, bounds.max, bounds.max - 1)


def _infinite(draw: Draw, tensor: Operand) -> Array:
    values = _wide(draw, tensor)
    return sprinkled(draw, values, -np.inf, np.inf) if tensor.dtype.kind == "f" else values


def _masked(draw: Draw, tensor: Operand) -> Array:
    return sprinkled(draw, tensor.data, -np.inf, -_LARGEST_HALF if draw.half else _MASK, share=0.1)


def _void(sign: int) -> Pattern:
    """So many infinities that some rows hold nothing else, as when all of a row is masked."""
    return lambda draw, tensor: sprinkled(draw, tensor.data, sign * np.inf, share=0.8)


def _far(sign: int) -> Pattern:
    """All at one end of the range, beyond any stand-in for infinity that a search starts from."""

    def pattern(draw: Draw, tensor: Operand) -> Array:
        if tensor.dtype.kind == "f":
            low, high = (12_000, _LARGEST_HALF) if draw.half else (1e31, 1e38)
            return sign * magnitudes(draw, tensor.dims, low, high)
        bounds = np.iinfo(tensor.dtype)
        margins = draw.arrays.integers(0, 40, tensor.dims, tensor.dtype)
        return np.asarray(bounds.max - margins if sign > 0 else bounds.min + margins)

    return pattern


def _ends(draw: Draw, tensor: Operand) -> Array:
    """The lowest and the highest integer, and nothing between."""
    bounds = np.iinfo(tensor.dtype)
    return np.where(signs(draw, tensor.dims) > 0, bounds.max, bounds.min)


def _mostly(sign: int) -> Pattern:
    """The very end of the range, whose products with its like need one more bit than any other."""

    def pattern(draw: Draw, tensor: Operand) -> Array:
        bounds = np.iinfo(tensor.dtype)
        return sprinkled(draw, tensor.data, bounds.max if sign > 0 else bounds.min, share=0.8)

    return pattern


def _sparse(draw: Draw, tensor: Operand) -> Array:
    """Mostly real zeros, as after a RELU, and a first quarter of nothing else."""
    values = sprinkled(draw, tensor.data, tensor.zero_point, share=0.7)
    values.flat[: values.size // 4] = tensor.zero_point
    return values


def _peaked(sign: int) -> Pattern:
    """Few elements stand out, so that the extremes of long rows differ, and lie anywhere."""

    def pattern(draw: Draw, tensor: Operand) -> Array:
        # Gumbel's tail is long enough to part the extremes, and short enough for 8 bits.
        heights = sign * (draw.arrays.gumbel(size=tensor.dims) / 10 - 1).clip(-1, 1)
        if tensor.dtype.kind == "f":
            return np.asarray(4 * heights)
        bounds = np.iinfo(tensor.dtype)
        low, high = max(bounds.min, -(2**28)), min(bounds.max, 2**28)
        return np.asarray(np.rint(low + (heights + 1) / 2 * (high - low)))

    return pattern


def _tied(draw: Draw, tensor: Operand) -> Array:
    """Each extreme occurs a few times, far apart."""
    return sprinkled(draw, np.full(tensor.dims, 2), 0, 4, share=0.02)


PATTERNS: dict[str, Pattern] = {
    "wide": _wide,
    "infinite": _infinite,
    "masked": _masked,
    "minus infinity": _void(-1),
    "infinity": _void(1),
    "lowest": _far(-1),
    "highest": _far(1),
    "ends": _ends,
    "bottom": _mostly(-1),
    "top": _mostly(1),
    "sparse": _sparse,
    "peaks": _peaked(1),
    "pits": _peaked(-1),
    "tied": _tied,
}
