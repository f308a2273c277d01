"""Hard cases of operations on each pair of elements: broadcasting, magnitudes and scales."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.table import COPIED, EMPTY, SIZES, register
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    AnyOf,
    Kind,
    Theme,
    both,
    eight_bits,
    floats,
    halves,
    integers,
    originals,
    plain_numbers,
    quantization_corners,
    quantized,
    twins,
)
from drivers.kit.generation.hard.values import magnitudes, signs, sprinkled
from drivers.kit.generation.recipes import Arguments, recipe_for
from hal import FusedActivation
from hal.model import Shape

_SHAPE = (1, 6, 7, 16)
_BOTH_FED = ("x", "y", "alpha", "condition")
_SIZES = ({"n": 2, "h": 3, "w": 5, "c": 7}, {"n": 3, "h": 4, "w": 6, "c": 20})
_SQUARE = dict.fromkeys("nhwc", 4)
"""Where axes are equally long, a wrong one fits too."""


def _shapes(pattern: str, *sizes: dict[str, int]) -> AnyOf:
    """Pairs of shapes for a pattern such as `nhwc 1w1`, whose letters stand for sizes."""

    def shape(letters: str, lengths: dict[str, int]) -> Shape:
        return tuple(lengths.get(letter, 1) for letter in letters.strip("-"))

    return AnyOf(*(tuple(shape(part, lengths) for part in pattern.split()) for lengths in sizes))


def _broadcasts(*patterns: str, **more: Any) -> Iterator[Theme]:
    for pattern in patterns:
        shapes = _shapes(pattern, *_SIZES, _SQUARE)
        yield Theme(Kind.OPTIONS, shapes=shapes, **more)


_MIXED_RANKS = ("hwc 11wc", "nhwc hwc", "hwc nhwc", "nhwc h11", "wc nhwc", "nhwc w1", "h1c n1w1")
_LOW_RANKS = ("hwc c", "hwc hw1", "c wc", "w1 1c", "hwc h1c", "1 hwc", "hwc wc", "1hwc hwc")
_EACH_AXIS = ["nhwc " + "".join(axes) for axes in itertools.product("n1", "h1", "w1", "c1")]
_REVERSED = ("111c nhwc", "n11c nhwc", "nhw1 nhwc", "1hwc nhwc", "1111 nhwc", "nh11 11wc")
_COMMON_BROADCASTS = (
    *_broadcasts(*_MIXED_RANKS[:4], *_LOW_RANKS[1:4], _REVERSED[1], usual={"fed": _BOTH_FED}),
    *_broadcasts("nhwc c", "1 nhwc", usual={"fed": ("y",)}),
    *_broadcasts("nhwcc h1c", "n1w1cc nhwc1c", "- wc", "wc -", "- -", when=twins, vital=True),
)
_FURTHER_BROADCASTS = (
    *_broadcasts(*_MIXED_RANKS[4:], *_LOW_RANKS[4:], *_REVERSED, usual={"fed": _BOTH_FED}),
    *_broadcasts(*_EACH_AXIS, usual={"fed": _BOTH_FED}),
    *_broadcasts("nhwc h11", "nhwc hw1", "nhwc wc", "nhwc 1hwc", "nhwc w1", fed=("x",)),
    *_broadcasts("c nhwc", "nhwc nhwc", "nhwc 1", fed=("y",)),
    *(
        Theme(Kind.REAL, shapes=shapes, usual={"fed": _BOTH_FED})
        for shapes in (
            ((1, 28, 28, 96),) * 2,
            ((2, 14, 14, 240), (2, 1, 1, 240)),
            ((2, 4, 64, 64), (2, 1, 1, 64)),
            ((1, 197, 192), (1, 197, 1)),
            ((8, 49, 49), (1, 1, 49, 49)),
        )
    ),
    *(
        Theme(Kind.SIZES, shapes=AnyOf(*(((1, 2, 3, size), other) for other in ((size,), (3, 1)))))
        for size in BOUNDARIES[2::3]
    ),
    *(Theme(Kind.SIZES, shapes=((1, 2, 2, size),) * 2) for size in BOUNDARIES[::4]),
    Theme(Kind.LARGE, shapes=((1, 131, 67, 9), (9,))),
    Theme(Kind.LARGE, shapes=((261, 1), (1, 263))),
)


def _with_values(draw: HardDraw, first: np.ndarray, second: np.ndarray) -> Arguments:
    """The ordinary recipe's arguments with these tensors, and no activation to hide them."""
    arguments = recipe_for(draw.declaration)(draw)
    other = "alpha" if "alpha" in arguments else "y"
    draw.fed, draw.clamped = [], False
    arguments |= {"x": draw.main_holding(first), other: draw.holding(second)}
    if second.size > 1:
        draw.feed(arguments[other])
    return arguments | ({"activation": FusedActivation.NONE} if "activation" in arguments else {})


def far_apart(draw: HardDraw) -> Arguments:
    """Operands of every magnitude, for which the result still fits."""
    name = draw.declaration.name
    is_sum = name.endswith(("ADD", "SUB"))
    if draw.is_float:
        high = draw.largest / 2.1 if is_sum else draw.largest**0.5 / 2.1
        low = 1e-2 if draw.half else 1e-18
    else:
        top = min(float(np.iinfo(draw.dtype).max), 2.0**62)
        low, high = 1, top / 2 if is_sum or "DIV" in name or "MOD" in name else top**0.5 / 2
    shape = draw.setting("shape", _SHAPE)
    first, second = (signs(draw, shape) * magnitudes(draw, shape, low, high) for _ in "xy")
    if not draw.is_float:
        # Odd numbers, which a float with too few digits cannot hold.
        first, second = np.trunc(first / 2) * 2 + 1, np.rint(second)
        if draw.dtype.kind == "u":
            first, second = abs(first) + abs(second) * name.endswith("SUB"), abs(second)
    return _with_values(draw, first, second)


def by_constant(draw: HardDraw) -> Arguments:
    """A constant that a compiler has a shortcut for, with whatever activation and scales."""
    arguments = recipe_for(draw.declaration)(draw)
    constant = draw.setting("constant", 1.0)
    quantization = (abs(constant) / 64 or 0.1, 100 if draw.dtype.kind == "u" else 0)
    y = draw.holding(
        np.full(draw.pick((1,), arguments["x"].dims[-1:]), constant), None, quantization
    )
    x, is_first = arguments["x"], draw.setting("first", False)
    draw.fed = [x]
    return arguments | ({"x": y, "y": x} if is_first else {"y": y})


def power(draw: HardDraw) -> Arguments:
    exponent = draw.setting("exponent", 2.0)
    high = min(draw.largest ** (0.9 / max(abs(exponent), 1)), 1e6)
    bases = magnitudes(draw, _SHAPE, 1 / high, high)
    bases *= signs(draw, _SHAPE) if float(exponent).is_integer() else 1
    bases = sprinkled(draw, bases, 0, 1, share=0.1) if exponent >= 0 else bases
    # A power is the exponential of a product, whose last digit grows with it.
    draw.rtol += abs(exponent) * np.log(high) * draw.last_digit
    return _with_values(draw, bases, np.array([exponent]))


def subnormal(draw: HardDraw) -> Arguments:
    tiny = draw.arrays.integers(256, 1024, draw.setting("shape", _SHAPE)) * 2.0**-24
    is_product = draw.declaration.name.endswith("MUL")
    return _with_values(
        draw, tiny, magnitudes(draw, tiny.shape, *((1e4, 6e4) if is_product else (1e-4, 1e-3)))
    )


def close_pairs(draw: HardDraw) -> Arguments:
    """Of every magnitude: equal, a last digit apart, or too far apart to be subtracted."""
    first = draw.tensor(_SHAPE).data
    if draw.is_float:
        narrow = first.astype(np.float16) if draw.half else first
        # Around zero the neighbours are subnormal, which a driver may flush.
        near = np.where(np.isfinite(narrow) & (narrow != 0), np.nextafter(narrow, 0), narrow)
    else:
        near = first ^ 1
    choice = draw.arrays.integers(0, 3, _SHAPE)
    second = np.choose(choice, [first, near.astype(first.dtype), np.flip(first)])
    x, y = (draw.feed(draw.tensor(_SHAPE).evolved(value=values)) for values in (first, second))
    return {"x": x, "y": y}


def _scales(**settings: Any) -> Theme:
    return Theme(Kind.SCALES, when=eight_bits, channels=32, **settings)


RESCALINGS: tuple[dict[str, Any], ...] = (
    {"other": (1, 37), "output": (1, 0)},
    {"other": (1, 0), "output": (1, 37)},
    {"other": (1.03, 0), "output": (1, 0)},
    {"other": (1, 0), "output": (1.03, 0)},
    {"other": (2, 0), "output": (2, 0)},
)
"""Quantisations so nearly alike that a driver may take them for the same."""

_ARITHMETIC = "ADD SUB MUL DIV"
_COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
_FURTHER = "litert.SQUARED_DIFFERENCE litert.FLOOR_DIV litert.FLOOR_MOD"

register(f"{_ARITHMETIC} MAXIMUM MINIMUM POW PRELU {_FURTHER}", *SIZES, *_COMMON_BROADCASTS)
register(
    f"{_COMPARISONS} LOGICAL_AND LOGICAL_OR litert.SELECT_V2", *SIZES, *_COMMON_BROADCASTS[::3]
)
register("ADD SUB MUL", *_FURTHER_BROADCASTS)
register("DIV MAXIMUM MINIMUM PRELU", *_FURTHER_BROADCASTS[::3])
register(
    f"{_ARITHMETIC} litert.SQUARED_DIFFERENCE PRELU",
    Theme(Kind.VALUES, when=plain_numbers, recipe=far_apart, shape=_SHAPE),
)
register(
    "litert.FLOOR_DIV litert.FLOOR_MOD",
    Theme(Kind.VALUES, when=integers, recipe=far_apart, shape=_SHAPE),
)
register(
    "ADD SUB MUL",
    *(Theme(Kind.VALUES, recipe=by_constant, constant=value) for value in (0, 1, -1)),
    Theme(Kind.VALUES, recipe=by_constant, constant=AnyOf(0, 1), first=True),
    Theme(Kind.VALUES, when=quantized, values="ends", second_values="ends"),
    *(_scales(other=(factor, 20)) for factor in (1 / 200, 30, 3000)),
    *(_scales(magnitude=size) for size in (1e-3, 300)),
    _scales(zoom=20),
    _scales(lean=1),
    _scales(lean=-1),
    _scales(round_scales=True),
    *quantization_corners(channels=32),
)
register("ADD SUB", _scales(zoom=300), _scales(magnitude=1e-9), *(_scales(**r) for r in RESCALINGS))
register(
    "DIV",
    *(Theme(Kind.VALUES, recipe=by_constant, constant=value) for value in (1, -1, 3, 8)),
)
register(_ARITHMETIC, EMPTY)
register("MUL DIV", Theme(Kind.SUBNORMAL, when=halves, recipe=subnormal, shape=_SHAPE))
register(
    "POW",
    *(
        Theme(Kind.VALUES, when=floats, recipe=power, exponent=exponent)
        for exponent in (2, 3, 0.5, -0.5, -1, 0, 1, 7, -2, 1.5)
    ),
)
register(
    "MAXIMUM MINIMUM SELECT",
    COPIED,
    *(
        Theme(Kind.SCALES, when=both(originals, eight_bits), channels=32, **relation)
        for relation in RESCALINGS
    ),
)
register("SELECT", *SIZES)
register("litert.SELECT_V2", COPIED)
register("PRELU", *quantization_corners(channels=32)[::2])
register("PRELU", _scales(other=(30, 0)), _scales(zoom=20), _scales(other=(1, 0), output=(1, 37)))
register(
    _COMPARISONS, Theme(Kind.VALUES, when=plain_numbers, recipe=close_pairs, values="infinite")
)
