"""Hard reductions, rankings and normalisations."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from drivers.kit.generation.draw import in_layout
from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.sums import addends, to_be_squared
from drivers.kit.generation.hard.table import SIZES, register
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    PAST_16_BITS,
    AnyOf,
    Kind,
    Theme,
    both,
    eight_bits,
    floats,
    halves,
    plain_numbers,
    strict_floats,
    twins,
)
from drivers.kit.generation.recipes import Arguments
from drivers.kit.generation.recipes.reductions import some_axes
from hal import Layout
from hal.model import Shape
from hal.operations import OutputRequest

_MOST_HALF_PIXELS = 400


def _reduced(draw: HardDraw) -> tuple[Shape, list[int]]:
    """A shape and axes to reduce, which mostly include its longest."""
    shape = draw.shape()
    axes, _ = some_axes(draw, shape)
    longest = int(np.argmax(shape))
    if draw.pick(True, True, False) and not (draw.plain and len(shape) == 4):
        axes = [longest, *axes[1:]]
    wanted = draw.setting("axes", axes)
    return shape, list(wanted) if all(-len(shape) <= n < len(shape) for n in wanted) else axes


def summing(draw: HardDraw) -> Arguments:
    keep_dims, (shape, axes) = draw.setting("keep_dims", draw.flag()), _reduced(draw)
    summed = {axis % len(shape) for axis in axes}
    terms = math.prod(shape[axis] for axis in summed)
    is_sum = draw.declaration.name.endswith("SUM")
    x = addends(draw, shape, summed, terms, 1 if is_sum else 1 / terms)
    if draw.quantized and is_sum:
        draw.outputs = OutputRequest(scale=x.scale * terms, zero_point=x.zero_point)
    return {"x": x, "axes": axes, "keep_dims": keep_dims}


def cancelling_sum(draw: HardDraw) -> Arguments:
    """The first half of each row overflows float16, and the second undoes it."""
    rows, length = draw.setting("shape", (2, 32))
    signs = np.where(np.arange(length) < length // 2, 1, -1)
    x = draw.main_holding(signs * (1000 + draw.arrays.integers(-9, 10, (rows, length))))
    return {"x": x, "axes": [1], "keep_dims": draw.flag()}


def extreme(draw: HardDraw) -> Arguments:
    keep_dims, (shape, axes) = draw.setting("keep_dims", draw.flag()), _reduced(draw)
    return {"x": draw.main(shape), "axes": axes, "keep_dims": keep_dims}


def position(draw: HardDraw) -> Arguments:
    shape = draw.shape()
    axis = int(np.argmax(shape)) if draw.pick(True, True, True, False) else draw.axis(len(shape))
    x, axis = draw.main(shape), draw.setting("axis", axis)
    if draw.setting("late", False) and draw.dtype.kind != "b":
        # Some extremes are in the last place, whose index needs the most bits.
        values = np.array(x.data)
        rows = np.moveaxis(values, axis, -1)
        is_least = draw.declaration.name.endswith("MIN")
        best = values.min() if is_least else values.max()
        values[values == best] = np.median(values)
        rows[..., -1].flat[::2] = best
        draw.fed = [x := x.evolved(value=values)]
    return {"x": x, "axis": draw.maybe_from_end(axis % len(shape), len(shape))}


def top_k(draw: HardDraw) -> Arguments:
    """Without `ties`, the largest elements all differ, as NNAPI leaves their order open."""
    *rows, length = draw.shape()
    levels = 200 if draw.dtype.itemsize == 1 else 2000
    k = min(draw.setting("k", draw.pick(1, 5, 10, 40)), length, levels - 1)
    ranks = np.maximum(np.arange(length) - max(length - levels, 0), 0)
    ranks = ranks // draw.setting("ties", 1)
    ranks = draw.arrays.permuted(np.broadcast_to(ranks, (*rows, length)), axis=-1)
    shift = 0 if draw.dtype.kind == "u" else draw.pick(levels // 2, levels // 2, levels * 5 // 8)
    if draw.quantized:
        x = draw.main_holding(ranks - shift, (1.0, 0))
    else:
        x = draw.main_holding((ranks - shift) * (0.25 if draw.is_float else 1))
    return {"x": x, "k": k}


def _reduction_themes(**settings: Any) -> Iterator[Theme]:
    def over(kind: Kind, shape: Any, *axes: int, **more: Any) -> Theme:
        return Theme(kind, shape=shape, usual={"axes": axes}, **(settings | more))

    yield over(Kind.REAL, (1, 7, 7, 1280), 1, 2)
    yield over(Kind.REAL, (2, 56, 56, 24), 1, 2)
    yield over(Kind.REAL, (1, 197, 192), -1)
    yield over(Kind.REAL, (2, 128, 96), 1)
    yield over(Kind.DEEP, (1, 112, 112, 3), 1, 2)
    yield over(Kind.DEEP, (1, 261, 259, 2), 1, 2)
    yield over(Kind.DEEP, (3, PAST_16_BITS), 1)
    for theme in SIZES:
        yield Theme(
            theme.kind, thorough=theme.thorough, usual=theme.usual, **theme.settings | settings
        )
    for size in BOUNDARIES[4::5]:
        yield over(Kind.SIZES, (5, size), 1)
    subsets = (axes for n in range(1, 5) for axes in itertools.combinations(range(4), n))
    for axes in subsets:
        shape = AnyOf((2, 3, 5, 7), (3, 4, 4, 4), (2, 1, 6, 17), (1, 9, 1, 8), (5, 6, 3, 1))
        yield Theme(Kind.OPTIONS, shape=shape, axes=axes, **settings)


register(
    "MEAN REDUCE_SUM",
    *_reduction_themes(),
    Theme(Kind.VALUES, when=strict_floats, magnitude=1e7),
    recipe=summing,
)
register(
    "MEAN",
    *(
        Theme(Kind.SCALES, when=both(twins, eight_bits), vital=True, output=relation)
        for relation in ((0.3, 20), (1, 37))
    ),
    *(
        Theme(Kind.RANGE, when=halves, overflows=True, shape=shape, usual={"axes": axes})
        for shape, axes in (
            ((1, 112, 112, 2), (1, 2)),
            ((1, 7, 7, 16), (1, 2)),
            ((1, 5, 768), (-1,)),
        )
    ),
    recipe=summing,
)
register("REDUCE_SUM", Theme(Kind.RANGE, when=halves, shape=(3, 2048)), recipe=cancelling_sum)
for names, tail, end in (("REDUCE_MAX", "peaks", "lowest"), ("REDUCE_MIN", "pits", "highest")):
    register(
        names,
        *_reduction_themes(values=tail),
        Theme(Kind.VALUES, values=end),
        Theme(Kind.VALUES, when=plain_numbers, values="wide"),
        recipe=extreme,
    )
register("REDUCE_MAX", Theme(Kind.VALUES, when=floats, values="masked"), recipe=extreme)
for name, void in (("REDUCE_MAX", "minus infinity"), ("REDUCE_MIN", "infinity")):
    register(
        name,
        Theme(Kind.VALUES, when=floats, values=void, infinite=True, shape=(40, 4), axes=(1,)),
        recipe=extreme,
    )
register("REDUCE_PROD REDUCE_ANY REDUCE_ALL", *SIZES)
for names, tail, end in (
    ("ARGMAX TENSORFLOW_MAX_EX", "peaks", "lowest"),
    ("ARGMIN", "pits", "highest"),
):
    register(
        names,
        *(
            Theme(t.kind, thorough=t.thorough, usual=t.usual, values=tail, late=True, **t.settings)
            for t in SIZES
        ),
        Theme(Kind.LARGE, shape=(2, 128_256), values=tail, late=True),
        Theme(Kind.VALUES, values=end),
        Theme(Kind.VALUES, when=plain_numbers, values="infinite", infinite=True),
        *(Theme(Kind.VALUES, values="tied", long=(axis, 600)) for axis in (-1, 1)),
        recipe=position,
    )
register(
    "TOPK_V2 TOPK_V2_EX litert.TOPK_V2",
    Theme(Kind.LARGE, shape=(2, PAST_16_BITS)),
    Theme(Kind.REAL, shape=(8, 1001), k=5),
    Theme(Kind.REAL, shape=(1, 8400), k=300),
    Theme(Kind.SIZES, shape=(2, 4097), k=1025),
    Theme(Kind.SIZES, long=(0, 259)),
    Theme(Kind.SIZES, long=(-1, AnyOf(*BOUNDARIES)), k=AnyOf(17, 33, 65, 129)),
    recipe=top_k,
)
register(
    "TOPK_V2_EX litert.TOPK_V2", Theme(Kind.VALUES, shape=(3, 150), k=20, ties=3), recipe=top_k
)


def along_longest(draw: HardDraw, shape: Shape) -> tuple[int, Arguments]:
    """An axis and its argument, which a plain case leaves out."""
    last, longest = len(shape) - 1, int(np.argmax(shape))
    axis = draw.setting("axis", draw.unless_plain(last, longest, last, longest, 0))
    if draw.plain and axis == last:
        return last, {}
    return axis, {"axis": draw.maybe_from_end(axis, len(shape))}


def l2_normalization(draw: HardDraw) -> Arguments:
    shape = draw.shape()
    axis, arguments = along_longest(draw, shape)
    values = to_be_squared(draw, shape, shape[axis])
    rows = np.moveaxis(values, axis, -1)
    # One large element in each row, as those of a long one would all round to nothing.
    rows[..., -1] = abs(values).max() * (1 if draw.half else max(math.sqrt(shape[axis]) / 4, 1))
    if draw.quantized:
        rows[..., -1] = abs(rows[..., :-1]).max(initial=1) * 4
    if draw.setting("values", "") == "sparse":
        rows[0] = 0
    draw.rtol += 0 if draw.half else draw.last_digit * math.sqrt(shape[axis])
    return {"x": draw.main_holding(values)} | arguments


def local_response_normalization(draw: HardDraw) -> Arguments:
    shape = draw.shape()
    _, arguments = along_longest(draw, shape)
    radius = draw.setting("radius", draw.pick(2, 5, 4))
    x = draw.main_holding(to_be_squared(draw, shape, 2 * radius + 1))
    alpha = draw.setting("alpha", draw.pick(0.25, 2**-13))
    settings = {"radius": radius, "bias": draw.pick(1.0, 2.0), "alpha": alpha}
    return {"x": x, "beta": draw.pick(0.75, 0.5)} | settings | arguments


def instance_normalization(draw: HardDraw) -> Arguments:
    layout, (batches, height, width, channels) = draw.layout(), draw.image(3)
    overflows = draw.setting("overflows", False)
    while draw.half and not overflows and height * width > _MOST_HALF_PIXELS:
        # A float16 sum of more squares would stall, which NNAPI allows.
        height, width = (max(height // 2, 3), width) if height > width else (height, width // 2)
        channels *= 2
    shape = in_layout((batches, height, width, channels), layout)
    offset, spread = draw.setting("offset", 0.0), draw.setting("spread", 1.0)
    values = to_be_squared(draw, shape, height * width) * spread + offset
    if draw.setting("values", "") == "sparse":
        np.moveaxis(values, 1 if layout is Layout.NCHW else 3, 0)[0] = 0.5
    if not overflows:
        draw.allow_for_sum(height * width, 1 + offset / 2)
    settings = {"gamma": draw.pick(1.0, 0.5, -1.5), "beta": draw.pick(0.0, 0.75, -1.0)}
    epsilon = draw.setting("epsilon", 2**-10 if draw.half else draw.pick(1e-5, 1e-3))
    return {"x": draw.main_holding(values), "layout": layout, "epsilon": epsilon} | settings


register(
    "L2_NORMALIZATION",
    *SIZES,
    Theme(Kind.VALUES, values="sparse", shape=(3, 32)),
    *(Theme(Kind.VALUES, when=strict_floats, magnitude=size) for size in (1e-3, 1e12)),
    *(Theme(Kind.RANGE, shape=(2, size), when=halves, overflows=True) for size in (512, 8)),
    recipe=l2_normalization,
)
register(
    "LOCAL_RESPONSE_NORMALIZATION",
    *SIZES,
    Theme(Kind.OPTIONS, radius=AnyOf(9, 20), channels=64),
    Theme(Kind.VALUES, when=strict_floats, magnitude=200),
    Theme(Kind.RANGE, when=halves, overflows=True, alpha=2**-13, channels=16),
    recipe=local_response_normalization,
)
register(
    "INSTANCE_NORMALIZATION",
    *SIZES,
    *(Theme(Kind.MIXED, shape=(n, 9, 7, c)) for n, c in ((5, 32), (2, 130))),
    *(
        Theme(Kind.VALUES, when=strict_floats, offset=offset, shape=(1, 6, 7, 8))
        for offset in (200, 3000, 20_000)
    ),
    Theme(Kind.VALUES, when=strict_floats, spread=2e-3, epsilon=AnyOf(1e-5, 1e-6)),
    Theme(Kind.VALUES, when=strict_floats, spread=1e-4, epsilon=1e-12),
    Theme(Kind.VALUES, when=strict_floats, magnitude=1e6),
    Theme(Kind.VALUES, when=halves, values="sparse"),
    Theme(Kind.VALUES, when=strict_floats, arguments={"gamma": 1.3001, "beta": 0.7001}),
    *(Theme(Kind.RANGE, when=halves, overflows=True, shape=(1, side, side, 3)) for side in (64, 4)),
    recipe=instance_normalization,
)
