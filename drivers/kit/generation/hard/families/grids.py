"""Every combination of an operation's usual options, on small tensors of varied sizes.

A kernel is chosen by several options at once, so one that is wrong may need them all to be reached.
"""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.families import (
    convolutions,
    images,
    matrices,
    reductions,
    softmax,
)
from drivers.kit.generation.hard.table import register
from drivers.kit.generation.hard.themes import AnyOf, Kind, Theme
from drivers.kit.generation.recipes import Arguments
from hal import Declaration, Layout, PaddingCode

Settings = dict[str, Any]

_SHARES = {
    "float32": (0, 1),
    "quant8_asymm_signed": (0, 1),
    "quant8_asymm": (0, 0.5),
    "relaxed": (0.5, 0.75),
    "float16": (0.75, 1),
    "int32": (0, 0.25),
}
"""The part of each grid that a type gets."""

_SIDES = AnyOf(*range(3, 21))
_WIDTHS = AnyOf(2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 10, 12, 15, 16, 16, 17, 20, 24, 32, 33, 40)
_PADDINGS = (PaddingCode.SAME, PaddingCode.VALID, "half")
_OBLONGS = (*itertools.permutations((1, 2, 3, 5), 2), (1, 7), (7, 1), (3, 4), (4, 2))
_RANKS = (1, 2, 3, 4)
_LONGEST = 2**31 - 1


def _grid(combinations: Iterable[Settings], **settings: Any) -> list[Theme]:
    return dealt(Kind.GRID, combinations, **settings)


def dealt(kind: Kind, combinations: Iterable[Settings], **settings: Any) -> list[Theme]:
    """A theme for each combination, of which the less usual types get a share."""
    lots = random.Random(0)
    return [
        Theme(kind, when=partial(_is_dealt, lots.random()), **settings | combination)
        for combination in combinations
    ]


def _is_dealt(lot: float, declaration: Declaration, flavour: Flavour) -> bool:
    low, high = _SHARES.get(flavour.label, (0, 0))
    return low <= lot < high and not declaration.twin_of


def product(**options: Iterable[Any]) -> Iterator[Settings]:
    for values in itertools.product(*options.values()):
        yield dict(zip(options, values, strict=True))


def _squares(*sides: float) -> list[tuple[float, float]]:
    return [(side, side) for side in sides]


def _windows(*parts: Iterable[Settings]) -> list[Theme]:
    sizes = {"height": _SIDES, "width": _SIDES, "channels": _WIDTHS, "units": _WIDTHS}
    layouts = AnyOf(*[Layout.NHWC] * 9, Layout.NCHW)
    return _grid(itertools.chain(*parts), dilation=(1, 1), usual={"layout": layouts}, **sizes)


_SQUARE = [
    *product(kernel=_squares(1, 2, 3, 4, 5, 7), stride=_squares(1, 2, 3, 4), padding=_PADDINGS),
    *product(kernel=_squares(4, 5, 7), stride=_squares(1, 2), padding=["one"]),
]
_OTHERS = [
    *product(
        kernel=_squares(6, 8, 9, 11), stride=_squares(1, 2, 3, 4), padding=[AnyOf(*_PADDINGS)]
    ),
    *product(kernel=_OBLONGS, stride=_squares(1, 2), padding=_PADDINGS),
    *product(kernel=_squares(1, 2, 3, 5), stride=[(1, 2), (2, 1)], padding=_PADDINGS[:2]),
]
_DILATED = list(
    product(
        kernel=[*_squares(2, 3, 5), AnyOf((1, 3), (3, 1), (1, 1))],
        dilation=[*_squares(2, 3), AnyOf((1, 2), (2, 1))],
        stride=_squares(1, 2),
        padding=[PaddingCode.SAME, AnyOf(*_PADDINGS[1:])],
    )
)

register(
    "CONV_2D DEPTHWISE_CONV_2D",
    *_windows(_SQUARE, _OTHERS, _DILATED),
    recipe=convolutions.convolution,
)
register("GROUPED_CONV_2D", *_windows(_SQUARE[::4]), recipe=convolutions.convolution)
register(
    "TRANSPOSE_CONV_2D",
    *_grid(
        [*_SQUARE, *_OTHERS[::5]],
        sides=AnyOf(*itertools.product(range(2, 9), repeat=2)),
        channels=_WIDTHS,
        units=_WIDTHS,
    ),
    recipe=convolutions.transpose_convolution,
)
register("AVERAGE_POOL_2D MAX_POOL_2D", *_windows(_SQUARE, _OTHERS[::2]), recipe=images.pool)

_TILES = _grid(
    product(batches=range(1, 19), units=[AnyOf(*range(1, 17)), AnyOf(*range(17, 81))]),
    channels=AnyOf(*range(1, 81)),
)
register("FULLY_CONNECTED", *_TILES, recipe=matrices.fully_connected)
register("BATCH_MATMUL", *_TILES, recipe=matrices.batch_matmul)

_FACTORS = (0.25, 0.4, 0.5, 0.75, 1, 1.25, 1.5, 2, 2, 3, 4, 5, 8)
register(
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    *_grid(
        product(
            option=(None, "align_corners", "half_pixel_centers"),
            factors=[*_squares(*_FACTORS), AnyOf(*itertools.permutations(_FACTORS, 2))],
        ),
        varied=4,
    ),
    recipe=images.resize,
)


def _subsets(*ranks: int) -> Iterator[Settings]:
    for rank in ranks:
        for count in range(1, rank + 1):
            yield from product(varied=[rank], axes=itertools.combinations(range(rank), count))


_AXES: list[Settings] = [{"varied": rank, "axis": axis} for rank in _RANKS for axis in range(rank)]
_REDUCED = [each | {"keep_dims": keeps} for each in _subsets(*_RANKS) for keeps in (False, True)]

register("MEAN REDUCE_SUM", *_grid(_REDUCED), recipe=reductions.summing)
register("REDUCE_MAX REDUCE_MIN", *_grid(_REDUCED[::3]), recipe=reductions.extreme)
register("ARGMAX ARGMIN", *_grid(_AXES), recipe=reductions.position)
register("L2_NORMALIZATION", *_grid(_AXES), recipe=reductions.l2_normalization)
register("SOFTMAX LOG_SOFTMAX", *_grid(_AXES * 2), recipe=softmax.softmax)
register("SPLIT GATHER", *_grid(_AXES * 2))
register("CHANNEL_SHUFFLE", *_grid(_AXES))
register("PAD PAD_V2 MIRROR_PAD SLICE", *_grid(_subsets(*_RANKS)))
register("ADD SUB MUL DIV PRELU MAXIMUM MINIMUM", *_grid(product(varied=(2, 3, 4, 4) * 4)))
register("TRANSPOSE TILE", *_grid(product(varied=(2, 3, 4, 4) * 4)))
register("DEPTH_TO_SPACE SPACE_TO_DEPTH", *_grid(product(varied=[4] * 3, block=(2, 3, 4))))
register(
    "CONCATENATION",
    *_grid(each | {"others": others} for each in _AXES for others in (1, 2, 3)),
    # Parts of one width, as the branches of real networks give.
    *_grid(
        product(others=(1, 2, 3, 4, 7), axis=(3, 3, 1)),
        shape=AnyOf(*((1, n, n, c) for n in (7, 10, 13) for c in range(4, 260, 4))),
        length=0,
    ),
)


def slice_at_the_edges(draw: HardDraw) -> Arguments:
    """Bounds on, beside and far past both ends of each axis, counted from either."""
    x = draw.main(draw.shape())
    spans = []
    for size in x.dims:
        edges = (-_LONGEST, -size - 2, -size, -2, -1, 0, 1, size - 1, size, size + 2, _LONGEST)
        begin = draw.pick(*edges)
        strides = draw.random.sample((1, -1, 2, -2, 3, -3, size + 1), 7, counts=(3, 3, *[1] * 5))
        choices = itertools.product(strides, draw.random.sample(edges, len(edges)))
        spans.append(
            next(
                ((begin, end, step) for step, end in choices if range(size)[begin:end:step]),
                (0, size, 1),
            )
        )
    return {"x": x} | dict(zip(("begin", "end", "strides"), zip(*spans, strict=True), strict=True))


register("STRIDED_SLICE", *_grid(product(varied=_RANKS * 6)), recipe=slice_at_the_edges)
register("STRIDED_SLICE", *_grid(product(varied=_RANKS * 4)))
