"""Sizes between the boundaries, and forms that only some kinds of network have.

Networks scale their channels by any factor, so a kernel meets every remainder of its tiles.
"""

from __future__ import annotations

import itertools
from typing import Any

from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.families import convolutions, images, matrices, reductions, softmax
from drivers.kit.generation.hard.families.grids import dealt, product
from drivers.kit.generation.hard.table import register
from drivers.kit.generation.hard.themes import (
    PAST_16_BITS,
    AnyOf,
    Kind,
    Theme,
    both,
    originals,
    twins,
)
from drivers.kit.generation.recipes import Arguments
from hal import Declaration, Operand, OperandType, PaddingCode
from hal.operations import OutputRequest

_WIDTHS = (
    *(21, 27, 44, 56, 58, 80, 85, 88, 91, 112, 116, 120, 136, 144, 176, 180, 184, 200, 208, 228),
    *(232, 240, 273, 288, 300, 336, 384, 432, 464, 480, 546, 640, 672, 720, 768, 816, 896, 1152),
    *(1392, 1536),
)
"""Of EfficientNet, MobileNet, ShuffleNet, SwinIR, the heads of detectors and transformers."""
_ANY_WIDTH = AnyOf(*_WIDTHS[:27])
_SIDES = AnyOf((3, 4), (4, 4), (5, 3), (2, 7))


def _has_usual_type(declaration: Declaration, flavour: Flavour) -> bool:
    return flavour.label in ("float32", "quant8_asymm_signed")


def _widths(**settings: Any) -> list[Theme]:
    return dealt(Kind.WIDTHS, product(channels=_WIDTHS), **settings)


_POINTWISE = {"kernel": AnyOf((1, 1), (1, 1), (3, 3))}
register(
    "CONV_2D",
    *_widths(sides=_SIDES, units=_ANY_WIDTH, usual=_POINTWISE),
    recipe=convolutions.convolution,
)
register("DEPTHWISE_CONV_2D", *_widths(sides=_SIDES), recipe=convolutions.convolution)
register(
    "TRANSPOSE_CONV_2D",
    *_widths(sides=(2, 3), units=_ANY_WIDTH, usual={"kernel": (2, 2)})[::2],
    recipe=convolutions.transpose_convolution,
)
_PRODUCTS = _widths(batches=AnyOf(*range(1, 20)), units=_ANY_WIDTH)
register("FULLY_CONNECTED", *_PRODUCTS, recipe=matrices.fully_connected)
register("BATCH_MATMUL", *_PRODUCTS[::2], recipe=matrices.batch_matmul)
register("AVERAGE_POOL_2D MAX_POOL_2D", *_widths(sides=_SIDES)[::3], recipe=images.pool)
register("MEAN", *_widths()[::2], recipe=reductions.summing)
register("SOFTMAX", *_widths()[::3], recipe=softmax.softmax)


def _parts(widths: tuple[int, ...], **more: Any) -> list[dict[str, Any]]:
    return [{"shape": AnyOf(*((1, n, n, c) for n in (2, 3, 4))), **more} for c in widths]


register(
    "CONCATENATION",
    # Four equal branches, as in an Inception module or a pooling pyramid, in every type.
    *(
        Theme(Kind.WIDTHS, when=originals, others=3, axis=3, length=0, **part)
        for part in _parts(_WIDTHS[:24])
    ),
    *dealt(Kind.WIDTHS, _parts(_WIDTHS, others=AnyOf(1, 2, 4, 5, 7)), axis=3, length=0),
    *dealt(Kind.WIDTHS, _parts(_WIDTHS[::2], others=AnyOf(1, 2, 3)), axis=3, length=_ANY_WIDTH),
)
register("SPLIT CHANNEL_SHUFFLE", *_widths(axis=-1, parts=AnyOf(2, 3, 4, 6))[::2])
register("PACK", *_widths(others=AnyOf(1, 2, 3, 5))[::3])

_MIDDLING = dealt(Kind.MIXED, product(middling=(2, 3, 3, 4, 4, 4) * 3))
register(
    "TRANSPOSE PAD PAD_V2 MIRROR_PAD SLICE STRIDED_SLICE SPLIT TILE GATHER REVERSE "
    "DEPTH_TO_SPACE SPACE_TO_DEPTH PRELU SUB DIV MAXIMUM MINIMUM",
    *_MIDDLING,
)
register("ADD MUL CONCATENATION", *_MIDDLING[::2])
register("MEAN REDUCE_SUM", *_MIDDLING, recipe=reductions.summing)
register("REDUCE_MAX", *_MIDDLING[::2], recipe=reductions.extreme)
register("ARGMAX", *_MIDDLING, recipe=reductions.position)
register("L2_NORMALIZATION", *_MIDDLING[::2], recipe=reductions.l2_normalization)
register("SOFTMAX LOG_SOFTMAX", *_MIDDLING[::2], recipe=softmax.softmax)


def _along_one_axis(taps: int, step: int, gap: int, padding: Any, axis: int) -> dict[str, Any]:
    """A layer of a network for sound, whose other axis has the size 1."""

    def pair(size: int) -> tuple[int, int]:
        return (1, size) if axis else (size, 1)

    sides = AnyOf(*(pair(taps * gap + more) for more in (7, 24, 49)))
    window = {"kernel": pair(taps), "stride": pair(step), "dilation": pair(gap)}
    return {"sides": sides, "padding": padding, **window}


_NARROW: dict[str, Any] = {"channels": AnyOf(1, 4, 8, 13, 32), "units": AnyOf(1, 4, 8, 13, 32)}
_SOUND = [
    _along_one_axis(taps, *steps, AnyOf(PaddingCode.SAME, PaddingCode.VALID, "causal"), axis)
    for taps, steps, axis in itertools.product((2, 3, 5, 10, 31), ((1, 1), (2, 1), (1, 4)), (0, 1))
]
register(
    "CONV_2D DEPTHWISE_CONV_2D",
    *dealt(Kind.GRID, _SOUND, **_NARROW),
    recipe=convolutions.convolution,
)
register(
    "GROUPED_CONV_2D", *dealt(Kind.GRID, _SOUND[::2], **_NARROW), recipe=convolutions.convolution
)
register(
    "TRANSPOSE_CONV_2D",
    *dealt(Kind.GRID, _SOUND[::2], **_NARROW),
    recipe=convolutions.transpose_convolution,
)
register("AVERAGE_POOL_2D MAX_POOL_2D", *dealt(Kind.GRID, _SOUND[::3]), recipe=images.pool)


# Attention in windows, pixel shuffles, and heads that are split from one projection.
register(
    "TRANSPOSE",
    *(
        Theme(
            Kind.OPTIONS,
            when=both(twins, _has_usual_type),
            vital=True,
            shape=shape,
            arguments={"permutation": order},
        )
        for shape, order in (
            ((2, 2, 7, 3, 7, 8), (0, 1, 3, 2, 4, 5)),
            ((1, 3, 2, 2, 5, 6), (0, 1, 4, 2, 5, 3)),
            ((1, 3, 4, 2, 5, 2), (0, 3, 5, 1, 2, 4)),
            ((2, 9, 3, 4, 8), (2, 0, 3, 1, 4)),
            ((1, 2, 12, 5, 6), (0, 2, 1, 3, 4)),
            ((2, 3, 17, 4, 5), (0, 1, 3, 4, 2)),
            ((2, 3, 4, 5, 6), (0, 4, 1, 2, 3)),
        )
    ),
)

_LONG_OUTPUTS = [
    Theme(Kind.LARGE, when=_has_usual_type, sides=sides, channels=1, units=1, usual=window)
    for sides, kernel in (((1, PAST_16_BITS), (1, 3)), ((PAST_16_BITS, 1), (3, 1)))
    for window in [{"kernel": kernel, "stride": (1, 1), "dilation": (1, 1), "batches": 1}]
]
"""A few seconds of sound, with a stride of 1 so that the output is as long."""
register("CONV_2D DEPTHWISE_CONV_2D", *_LONG_OUTPUTS, recipe=convolutions.convolution)
register("TRANSPOSE_CONV_2D", *_LONG_OUTPUTS, recipe=convolutions.transpose_convolution)
register("AVERAGE_POOL_2D MAX_POOL_2D", *_LONG_OUTPUTS, recipe=images.pool)
register(
    "CONV_2D",
    Theme(
        Kind.LARGE,
        when=_has_usual_type,
        sides=(1, 2),
        channels=2,
        units=PAST_16_BITS,
        usual={"kernel": (1, 1)},
    ),
    recipe=convolutions.convolution,
)
register(
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    Theme(Kind.LARGE, when=_has_usual_type, shape=(1, 1, PAST_16_BITS // 2, 1), factors=(1, 2)),
    recipe=images.resize,
)

_CUBE = (4, 4, 4, 4)
_EQUAL_VOLUMES = [(1, 4, 4, 4), (4, 1, 4, 4), (4, 4, 1, 4), (4, 4, 4, 1)]
"""Operands that a cache of programs can only tell apart by their whole shapes."""


def selection(draw: HardDraw) -> Arguments:
    """The condition alone is broadcast, as a mask is."""
    x, values = draw.main(_CUBE), draw.arrays.random(draw.setting("mask", _CUBE)) < 0.5
    condition = draw.feed(Operand(OperandType.TENSOR_BOOL8, value=values))
    if draw.quantized:
        draw.outputs = OutputRequest(scale=x.scale, zero_point=x.zero_point)
    return {"condition": condition, "x": x, "y": draw.feed(draw.tensor(_CUBE, like=x))}


register(
    "litert.SELECT_V2",
    *(Theme(Kind.OPTIONS, when=_has_usual_type, vital=True, mask=s) for s in _EQUAL_VOLUMES),
    recipe=selection,
)
register(
    "ADD SUB MUL DIV MAXIMUM MINIMUM",
    *(
        Theme(Kind.OPTIONS, when=_has_usual_type, shapes=(_CUBE, shape), fed=("x", "y"))
        for shape in _EQUAL_VOLUMES
    ),
)
