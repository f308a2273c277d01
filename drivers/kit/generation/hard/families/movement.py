"""Hard cases of operations that rearrange, join, cut, pad and look up."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.families.pairs import RESCALINGS
from drivers.kit.generation.hard.table import COPIED, EMPTY, SIZES, register
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    PAST_16_BITS,
    AnyOf,
    Kind,
    Theme,
    both,
    eight_bits,
    floats,
    originals,
)
from drivers.kit.generation.hard.weighted import mixed_precision, narrow_weights
from drivers.kit.generation.recipes import Arguments, recipe_for
from hal import OperandType
from hal.operations import OutputRequest

_USUAL = (*SIZES, COPIED)


def _permuted(kind: Kind, shape: Any, order: tuple[int, ...]) -> Theme:
    return Theme(kind, shape=shape, usual={"arguments": {"permutation": order}})


register(
    "TRANSPOSE",
    *_USUAL,
    _permuted(Kind.REAL, (1, 197, 3, 64), (0, 2, 1, 3)),
    _permuted(Kind.REAL, (1, 3, 197, 64), (0, 1, 3, 2)),
    _permuted(Kind.REAL, (1, 3, 96, 96), (0, 2, 3, 1)),
    _permuted(Kind.REAL, (2, 14, 14, 96), (0, 3, 1, 2)),
    _permuted(Kind.REAL, (2, 84, 300), (0, 2, 1)),
    *(_permuted(Kind.SIZES, shape, (1, 0)) for shape in ((64, 64), (65, 127), (256, 33))),
    *(
        _permuted(
            Kind.OPTIONS, AnyOf((2, 3, 5, 7), (4, 4, 4, 4), (1, 6, 9, 8), (3, 1, 5, 1)), order
        )
        for order in itertools.permutations(range(4))
    ),
    *(_permuted(Kind.OPTIONS, (5, 9, 17), order) for order in itertools.permutations(range(3))),
    EMPTY,
)


def joined_with_nothing(draw: HardDraw) -> Arguments:
    """One of the tensors is empty, as a cache is at its first step."""
    arguments = recipe_for(draw.declaration)(draw)
    tensors, axis = arguments["tensors"], arguments["axis"]
    values = tensors[0].data.take([], axis)
    nothing = draw.feed(tensors[0].evolved(value=values, shape=values.shape))
    tensors.insert(draw.setting("place", 0), nothing)
    return arguments


register(
    "CONCATENATION",
    *_USUAL,
    Theme(Kind.REAL, shape=(1, 14, 14, 192), others=3, length=AnyOf(48, 64, 208)),
    Theme(Kind.REAL, shape=(2, 13, 13, 128), others=1, length=256),
    *(Theme(Kind.SIZES, channels=AnyOf(*BOUNDARIES[:15]), length=AnyOf(*BOUNDARIES[:15])),) * 5,
    *(Theme(Kind.SIZES, channels=AnyOf(4, 8, 16), length=AnyOf(4, 8, 16, 32)),) * 3,
    *(Theme(Kind.OPTIONS, others=count) for count in (0, 6, 10, 18, 70)),
    *(
        Theme(Kind.SCALES, when=both(originals, eight_bits), channels=16, **relation)
        for relation in (*RESCALINGS, {"other": (8, 20), "output": (1, 0)})
    ),
    *(Theme(Kind.EMPTY, recipe=joined_with_nothing, place=place) for place in (0, 1)),
)
register("PACK", *_USUAL, *(Theme(Kind.OPTIONS, others=count) for count in (9, 33)))
register(
    "SPLIT CHANNEL_SHUFFLE",
    *_USUAL,
    *(Theme(Kind.OPTIONS, parts=count) for count in (1, 8, 12, 33)),
)
register("REVERSE", *_USUAL)
register("TILE", *_USUAL, *(Theme(Kind.OPTIONS, times=count) for count in (1, 9, 260)))
register(
    "PAD PAD_V2 litert.PADV2 MIRROR_PAD",
    *_USUAL,
    Theme(Kind.OPTIONS, border=0),
    Theme(Kind.OPTIONS, border=12, shape=(1, 14, 15, 4)),
    Theme(Kind.OPTIONS, border=40, shape=(1, 45, 50, 3)),
    Theme(Kind.OPTIONS, border=400, shape=(500,)),
    *(
        Theme(Kind.OPTIONS, shape=(2, 6, 7, 13), usual={"arguments": {"paddings": amounts}})
        for amounts in (
            ((0, 0), (0, 0), (0, 0), (0, 3)),
            ((0, 0), (0, 0), (0, 0), (4, 8)),
            ((1, 0), (0, 0), (0, 0), (0, 0)),
        )
    ),
)
register(
    "PAD_V2",
    *(
        Theme(Kind.VALUES, when=floats, arguments={"value": value}, infinite=True)
        for value in (-np.inf, -30_000.0)
    ),
)
register(
    "STRIDED_SLICE litert.STRIDED_SLICE",
    *_USUAL,
    *(Theme(Kind.OPTIONS, step=step, long=(AnyOf(-1, 1, 0), 40 * step)) for step in (2, 5, 17)),
    *(Theme(Kind.MIXED, channels=AnyOf(8, 16, 33, 64, 130)),) * 6,
)


def masked_slice(draw: HardDraw) -> Arguments:
    """`x[1:, ..., None, ::-1]` and the like."""
    x, ellipsis = draw.main(draw.setting("shape", (3, 4, 5, 6))), draw.pick(0, 1, 2)
    new_axis = draw.pick(*(place for place in range(4) if place != ellipsis))
    bounds = {"begin": [1, 0, 1, 2], "end": [3, 2, 3, 3], "strides": [1, 1, 1, 1]}
    return {"x": x, "ellipsis_mask": 1 << ellipsis, "new_axis_mask": 1 << new_axis} | bounds


def batched_gather(draw: HardDraw) -> Arguments:
    x, batch_dims = draw.main(draw.setting("shape", (2, 3, 5, 4))), draw.pick(1, 2)
    axis = draw.between(batch_dims, 3)
    indices = draw.indices(draw.arrays.integers(0, x.dims[axis], (*x.dims[:batch_dims], 3)))
    return {"x": x, "indices": indices, "axis": axis, "batch_dims": batch_dims}


for name, recipe in (("litert.STRIDED_SLICE", masked_slice), ("litert.GATHER", batched_gather)):
    register(name, *(Theme(Kind.OPTIONS, shape=(3, 4, 5, 6)),) * 2, recipe=recipe)
register("SLICE", *_USUAL, *(Theme(Kind.MIXED, channels=AnyOf(8, 16, 33, 64, 130)),) * 4)
register(
    "DEPTH_TO_SPACE SPACE_TO_DEPTH",
    *_USUAL,
    *(Theme(Kind.OPTIONS, block=size, shape=(1, 16, 16, 130)) for size in (1, 5, 8)),
)
register(
    "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
    *_USUAL,
    *(Theme(Kind.OPTIONS, block=block) for block in ((1, 1), (6, 6), (12, 1))),
)
register(
    "litert.BATCH_TO_SPACE_ND",
    Theme(Kind.LARGE, image=(67, 65, 33)),
    Theme(Kind.SIZES, image=(3, 4, 1025)),
)

_TABLES = (
    Theme(Kind.LARGE, shape=(PAST_16_BITS, 16), axis=0, indices=(40,)),
    Theme(Kind.REAL, shape=(3001, 96), axis=0, indices=(128,)),
    Theme(Kind.SIZES, shape=(300, 3), axis=0, indices=(4099,)),
    Theme(Kind.LARGE, vital=True, shape=(300, 2), axis=0, indices=(PAST_16_BITS,)),
)
register("GATHER GATHER_EX litert.GATHER EMBEDDING_LOOKUP", *_TABLES, *_USUAL)
register(
    "GATHER GATHER_EX litert.GATHER",
    Theme(Kind.SIZES, shape=(3, 4099), axis=-1, indices=(2, 33)),
    Theme(Kind.OPTIONS, shape=(5, 6, 7), axis=AnyOf(0, 1, 2), indices=(4,)),
)


def narrow_table(draw: HardDraw) -> Arguments:
    """A table of integers, whose rows are looked up as floats."""
    values = draw.noise(
        (draw.setting("rows", 300), draw.setting("channels", draw.pick(96, 64, 34)))
    )
    x = narrow_weights(draw, values, 0, draw.setting("weights", "per-tensor"))
    draw.type, draw.outputs = x.type, OutputRequest(draw.type)
    rows = draw.arrays.integers(0, len(values), 40)
    return {"indices": draw.feed(draw.holding(rows, OperandType.TENSOR_INT32)), "x": x}


register(
    "EMBEDDING_LOOKUP",
    *mixed_precision("per-tensor", "per-channel", "4-bit per-channel", "4-bit blocks"),
    *(
        theme
        for bits, blocks in itertools.product((8, 4, 2), (3, 4))
        for theme in mixed_precision(
            f"{bits}-bit blocks with zero points", rows=20, channels=32 * blocks, block=32
        )
    ),
    recipe=narrow_table,
)
register(
    "FILL litert.FILL litert.SCATTER_ND litert.SPARSE_TO_DENSE",
    Theme(Kind.LARGE, shape=(131, 67, 129)),
    Theme(Kind.SIZES, shape=(3, 4097)),
)
register("FILL litert.FILL", Theme(Kind.VALUES, when=floats, values="lowest"))
register("litert.ONE_HOT", Theme(Kind.LARGE, depth=PAST_16_BITS), Theme(Kind.SIZES, depth=257))
register("litert.RANGE", Theme(Kind.SIZES, count=1025))
