"""Hard pools and resizing."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from drivers.kit.generation.draw import in_layout
from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.sums import addends, to_be_squared
from drivers.kit.generation.hard.table import COPIED, EMPTY, SIZES, register
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    PAST_16_BITS,
    AnyOf,
    Kind,
    Theme,
    floats,
    halves,
    originals,
    quantized,
    strict_floats,
)
from drivers.kit.generation.hard.weighted import layer_activation
from drivers.kit.generation.hard.windows import BATCHES, SIDES, WIDTHS, Window
from drivers.kit.generation.recipes import Arguments
from drivers.kit.generation.recipes.windows import is_safe_length, with_layout
from hal import FusedActivation, Layout, PaddingCode

_SAME, _VALID = PaddingCode.SAME, PaddingCode.VALID
_NONE = {"activation": FusedActivation.NONE}
_WINDOWS = ((2, 2), (3, 3), (2, 2), (3, 3), (5, 5), (1, 2), (3, 1), (4, 4), (2, 3))


def pool(draw: HardDraw) -> Arguments:
    window = Window.draw(draw, dilates=False, kernels=_WINDOWS)
    activation, name = layer_activation(draw), draw.declaration.name
    window.keep_affordable(draw, window.channels, window.taps)
    if "MAX" in name:
        x = draw.main(window.shape, 4, lopsided=not draw.large)
    elif "L2" in name:
        x = draw.main_holding(to_be_squared(draw, window.shape, window.taps))
        draw.rtol += 0 if draw.half else draw.last_digit * math.sqrt(window.taps)
    else:
        axes = (2, 3) if window.layout is Layout.NCHW else (1, 2)
        x = addends(draw, window.shape, axes, window.taps, 1 / window.taps)
    arguments: Arguments = {"x": x, "padding": window.amounts(draw), "stride": window.stride}
    arguments |= {"size": window.kernel, "activation": activation}
    return with_layout(draw, arguments, window.layout)


def _whole(kind: Kind, side: int, channels: int, **settings: Any) -> Theme:
    sides, usual = (side, side), _NONE | {"padding": _VALID, "stride": (1, 1)}
    if kind is Kind.DEEP:
        # With padding, so large a window would have thousands of places, and take minutes.
        settings["padding"] = _VALID
    return Theme(kind, kernel=sides, sides=sides, channels=channels, usual=usual, **settings)


def _sliding(kernel: tuple[int, int], stride: tuple[int, int], *sides: int, **more: Any) -> Theme:
    return Theme(Kind.OPTIONS, kernel=kernel, stride=stride, sides=sides, values="peaks", **more)


register(
    "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    Theme(Kind.REAL, sides=(56, 56), channels=64, usual={"kernel": (3, 3), "stride": (2, 2)}),
    Theme(Kind.REAL, sides=(26, 26), channels=128, usual={"kernel": (2, 2), "stride": (2, 2)}),
    _whole(Kind.REAL, 7, 1280, values="peaks"),
    _whole(Kind.REAL, 14, 240, values="peaks", batches=2),
    *(
        Theme(Kind.SIZES, sides=(4, 5), channels=size, thorough=step % 2 > 0)
        for step, size in enumerate(BOUNDARIES)
    ),
    *(Theme(Kind.SIZES, batches=count) for count in (5, 33, 130)),
    *(Theme(Kind.SIZES, sides=sides) for sides in ((4, 259), (3, 4099), (1025, 4))),
    Theme(Kind.LARGE, sides=(259, 263), channels=16, usual={"stride": (2, 2)}),
    Theme(Kind.LARGE, sides=(2, PAST_16_BITS), channels=1, usual={"kernel": (2, 2)}),
    _whole(Kind.DEEP, 33, 8, values="peaks"),
    _whole(Kind.DEEP, 112, 4, values="peaks"),
    _whole(Kind.DEEP, 260, 2, values="peaks"),
    *(_sliding((n, n), (1, 1), 19, 20, padding=_SAME) for n in (9, 13)),
    *(_sliding((n, n), (n, n), 3 * n + 1, 2 * n + 3) for n in (5, 8, 16)),
    _sliding((2, 2), (9, 5), 30, 23),
    _sliding((1, 1), (1, 1), 5, 6),
    _sliding((1, 1), (2, 2), 7, 8),
    _sliding((1, 300), (1, 100), 2, 700),
    _sliding((25, 5), (25, 5), 25, 5),
    _sliding((5, 5), (1, 1), 2, 3, padding=_SAME),
    _sliding((7, 7), (2, 2), 7, 7, padding=_SAME),
    _sliding((3, 3), (2, 2), 8, 9, padding="full"),
    *(
        Theme(Kind.MIXED, batches=BATCHES, height=SIDES, width=SIDES, channels=WIDTHS)
        for _ in range(12)
    ),
    Theme(Kind.VALUES, when=strict_floats, magnitude=1e7, usual=_NONE),
    Theme(Kind.SCALES, when=quantized, magnitude=1e-9, activation=FusedActivation.RELU6),
    Theme(Kind.SCALES, when=quantized, magnitude=300),
    Theme(Kind.EMPTY, batches=0),
    recipe=pool,
)
register(
    "MAX_POOL_2D",
    Theme(Kind.VALUES, values="lowest", usual=_NONE | {"padding": _SAME}, vital=True),
    Theme(Kind.VALUES, values="wide", usual=_NONE),
    Theme(Kind.VALUES, when=floats, values="masked", usual={"kernel": (3, 3)}),
    recipe=pool,
)
register(
    "AVERAGE_POOL_2D L2_POOL_2D",
    _whole(Kind.RANGE, 112, 3, when=halves, overflows=True),
    _whole(Kind.RANGE, 7, 8, when=halves, overflows=True),
    recipe=pool,
)


def resize(draw: HardDraw) -> Arguments:
    layout = draw.layout()
    option = draw.setting("option", draw.pick(None, "align_corners", "half_pixel_centers"))
    factors = draw.setting("factors", draw.pick((2, 2), (2, 1), (0.5, 0.5), (1, 2)))
    batches, *sides, channels = draw.image()
    size = tuple(
        _resized(draw, side, factor, option) for side, factor in zip(sides, factors, strict=True)
    )
    x = draw.main(in_layout((batches, *sides, channels), layout), 1)
    later = {option: True} if option else {}
    return with_layout(draw, {"x": x, "size": size}, layout, **later)


def _resized(draw: HardDraw, side: int, factor: float, option: str | None) -> int:
    """A fair length that is about `factor` times `side`."""
    corner = option == "align_corners"
    wanted = max(round((side - corner) * factor) + corner, 1)
    if draw.is_float and not draw.half and "BILINEAR" in draw.declaration.name:
        if not is_safe_length(draw, side, wanted, option):
            # A coordinate has a float32's digits, and the next pixel may differ by 2.
            draw.atol += 4 * side * draw.last_digit
        return wanted
    near = (wanted + step for step in (0, 1, -1, 2, -2, 3, 4, 5) if wanted + step > 0)
    return next((n for n in near if is_safe_length(draw, side, n, option)), side)


register(
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    Theme(Kind.REAL, shape=(1, 13, 13, 256), factors=(2, 2)),
    Theme(Kind.REAL, shape=(1, 17, 17, 21), factors=(8, 8)),
    Theme(Kind.REAL, shape=(1, 120, 160, 3), factors=(0.8, 0.6)),
    Theme(Kind.LARGE, shape=(1, 67, 65, 64), factors=(2, 2)),
    Theme(Kind.LARGE, shape=(1, 261, 259, 3), factors=(0.5, 0.25)),
    *(theme for theme in SIZES if theme.kind is Kind.SIZES),
    *(
        Theme(Kind.OPTIONS, factors=factors, channels=AnyOf(1, 3, 4, 16))
        for factors in ((3, 3), (4, 4), (16, 32), (1.5, 2.5), (1, 1), (0.01, 0.01), (4, 0.5))
    ),
    *(
        Theme(Kind.OPTIONS, shape=(1, 40, 67, 4), factors=factors)
        for factors in ((0.25, 0.125), (0.34, 0.7), (1.3, 1.7))
    ),
    Theme(Kind.OPTIONS, shape=(1, 1, 1, 32), factors=(7, 9), usual={"option": None}),
    Theme(Kind.OPTIONS, shape=(2, 1, 9, 5), factors=(4, 2)),
    Theme(Kind.VALUES, when=quantized, values="ends"),
    EMPTY,
    recipe=resize,
)
register("RESIZE_NEAREST_NEIGHBOR", COPIED, recipe=resize)


def tied_resize(draw: HardDraw) -> Arguments:
    """Sizes at which some results lie exactly on the edge between two pixels."""
    offset, is_close = draw.setting("offset", 0.0), draw.flag()
    lengths = ((draw.between(2, 64), draw.between(2, 64)) for _ in itertools.count())
    tied = (pair for pair in lengths if _has_fair_ties(*pair, offset, is_close))
    rows, columns = next(tied), next(tied)
    arguments = {"x": draw.main((1, rows[0], columns[0], 2)), "size": (rows[1], columns[1])}
    return arguments | ({"layout": Layout.NHWC, "half_pixel_centers": True} if offset else {})


def _has_fair_ties(side: int, length: int, offset: float, is_close: bool) -> bool:
    """Whether there are ties, which NNAPI's float32 formula and float64 both settle exactly.

    A close one falls on the wrong side if the scale is rounded the other way up.
    """
    places = np.arange(length) + offset
    exact, rest = np.divmod(places * side, length)
    single = places.astype(np.float32) * (np.float32(side) / np.float32(length))
    rounded = np.floor([single, places * (side / length), places / (length / side)])
    inverted = places.astype(np.float32) / (np.float32(length) / np.float32(side))
    is_tied = np.floor(inverted) != exact if is_close else rest[1:] == 0
    return bool(is_tied.any() and (rounded == exact).all())


register(
    "RESIZE_NEAREST_NEIGHBOR",
    *(Theme(Kind.TIES, when=originals, offset=offset) for offset in (0.0, 0.0, 0.5, 0.5) * 2),
    recipe=tied_resize,
)
