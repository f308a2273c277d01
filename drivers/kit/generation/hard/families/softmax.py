"""Hard softmaxes: long rows, large logits and masks."""

from __future__ import annotations

import math

import numpy as np

from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.families.reductions import along_longest
from drivers.kit.generation.hard.table import EMPTY, SIZES, register
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    AnyOf,
    Kind,
    Theme,
    floats,
    quantized,
    strict_floats,
)
from drivers.kit.generation.recipes import Arguments
from hal.model import Array, Shape

_LONGEST_FLAT_ROW = 64
_LOWEST = float(np.finfo(np.float32).min)
"""As a mask, the lowest number of the case's type, which is what PyTorch's exports hold."""
_PEAKS = 4
_DROP = 16
"""How far under the peaks the rest of a long row lies, so that its share cannot matter."""


def softmax(draw: HardDraw) -> Arguments:
    shape, is_log = draw.shape(), "LOG" in draw.declaration.name
    beta = draw.setting("beta", draw.unless_plain(1.0, 1.0, 0.5, 1.0, 2.0))
    beta = 1.0 if is_log and draw.quantized else beta
    axis, later = along_longest(draw, shape)
    logits = _logits(draw, (*shape[:axis], *shape[axis + 1 :], shape[axis])) / beta
    if draw.is_float and not draw.half:
        draw.rtol += draw.last_digit * math.sqrt(shape[axis])
        draw.atol += is_log * draw.last_digit * math.sqrt(shape[axis])
    x = draw.main_holding(np.moveaxis(logits, -1, axis))
    return {"x": x, "beta": beta} | later


def _logits(draw: HardDraw, shape: Shape) -> Array:
    """Rows along the last axis. Large floats are in quarters, which subtract exactly."""
    *rows, length = shape
    level, spread = draw.setting("level", 0.0), draw.setting("spread", 3.0)
    logits: Array = draw.noise(shape) * np.float32(spread)
    is_exact = draw.is_float and (draw.half or level or spread > 8)
    if is_exact:
        logits = np.rint(logits * 4) / 4
    if length > _LONGEST_FLAT_ROW and logits.size and not draw.setting("flat", False):
        # The shares of a flat row would all be under the tolerance.
        is_coarse = draw.half or (draw.quantized and not draw.setting("crowded", False))
        logits -= _DROP if is_coarse else round(math.log(length))
        places = draw.arrays.integers(0, length, (*rows, _PEAKS))
        places[..., 0] = length - 1
        np.put_along_axis(logits, places, np.rint(draw.noise(places.shape) * 8) / 4, -1)
    if level:
        logits += draw.arrays.choice([-level, level], (*rows, 1)).astype(np.float32)
    if mask := draw.setting("mask", 0.0):
        # Each row keeps a run at its start or its end, so whole tiles are masked.
        kept = np.arange(length) < draw.arrays.integers(1, length + 1, (*rows, 1))
        kept = np.where(draw.arrays.random((*rows, 1)) < 0.5, kept, kept[..., ::-1])
        lowest = float(np.finfo(np.float16 if draw.half else np.float32).min)
        least = lowest if mask == _LOWEST else -draw.largest / 2
        logits = np.where(kept, logits, max(mask, least) if mask > -np.inf else mask)
    if draw.setting("flat", False):
        logits[0] = logits.min()
    return logits


_LENGTHS = AnyOf(7, 33, 64, 200, 1030)
register(
    "SOFTMAX LOG_SOFTMAX",
    Theme(Kind.REAL, shape=(1, 1001)),
    Theme(Kind.REAL, shape=(1, 3, 197, 197)),
    Theme(Kind.REAL, shape=(2, 32_000)),
    *SIZES,
    *(Theme(Kind.SIZES, shape=(5, size)) for size in (1, 2, *BOUNDARIES[1::2])),
    Theme(Kind.VALUES, when=floats, mask=-1e9, channels=_LENGTHS),
    Theme(Kind.VALUES, when=floats, mask=-1e4, channels=_LENGTHS),
    Theme(Kind.VALUES, when=floats, level=AnyOf(200, 400), channels=_LENGTHS),
    Theme(Kind.VALUES, when=floats, level=16, channels=_LENGTHS),
    Theme(Kind.VALUES, when=strict_floats, level=1e5, channels=_LENGTHS),
    Theme(Kind.VALUES, when=floats, spread=150, channels=40),
    Theme(Kind.VALUES, flat=True, spread=0.5, shape=AnyOf((3, 10), (3, 40))),
    Theme(Kind.VALUES, when=strict_floats, flat=True, shape=(3, 1500)),
    *(Theme(Kind.SCALES, when=quantized, spread=size) for size in (0.05, 12, 40, 400)),
    Theme(Kind.DEEP, when=quantized, crowded=True, shape=(3, 1001)),
    Theme(Kind.VALUES, when=strict_floats, beta=0.3),
    *(Theme(Kind.OPTIONS, beta=beta, channels=_LENGTHS) for beta in (2**-7, 0.125, 16.0)),
    recipe=softmax,
)
register(
    "SOFTMAX",
    *(
        Theme(Kind.VALUES, when=floats, vital=True, mask=-np.inf, shape=(2, 6, length))
        for length in (9, 300, 4100)
    ),
    Theme(Kind.VALUES, when=strict_floats, mask=-1e9, flat=True, shape=(4, 16), beta=1.0),
    *(
        Theme(Kind.VALUES, when=floats, vital=True, mask=_LOWEST, flat=True, shape=shape, beta=1.0)
        for shape in ((4, 16), (2, 3, 5, 40))
    ),
    EMPTY,
    recipe=softmax,
)
