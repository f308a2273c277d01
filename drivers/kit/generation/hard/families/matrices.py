"""Hard matrix products."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.table import register
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    PAST_16_BITS,
    AnyOf,
    Kind,
    Theme,
    eight_bits,
    halves,
    integers,
    quantization_corners,
    quantized,
    strict_floats,
    twins,
)
from drivers.kit.generation.hard.weighted import (
    LAYER_THEMES,
    float_factors,
    layer,
    layer_activation,
    mixed_precision,
    mixed_rows,
    narrow_weights,
)
from drivers.kit.generation.hard.windows import WIDTHS
from drivers.kit.generation.recipes import Arguments
from drivers.kit.generation.weights import one_sided
from hal import FusedActivation, Operand
from hal.model import Shape

_NONE = {"activation": FusedActivation.NONE}
_ROWS = AnyOf(1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 31, 32, 33, 49, 64, 65, 77, 128, 197)


def _sizes(draw: HardDraw) -> tuple[int, int, int]:
    """The rows, the length of each sum and the columns."""
    rows = draw.setting("batches", draw.between(1, 6))
    depth = draw.width("channels", draw.between(9, 40))
    return rows, depth, draw.width("units", draw.between(3, 12))


def fully_connected(draw: HardDraw) -> Arguments:
    rank, keeps = draw.unless_plain(2, 2, 3, 4), draw.wide and draw.flag()
    flattens, asymmetric = draw.flag() and not keeps, draw.flag()
    activation, (rows, depth, units) = layer_activation(draw), _sizes(draw)
    shape = [rows, depth]
    while len(shape) < draw.setting("rank", rank):
        axis = -1 if flattens and not draw.setting("weights", "") else 0
        part = draw.divisor(shape[axis]) or 1
        shape[axis] //= part
        shape.insert(1, part)
    x, weights, bias = layer(draw, tuple(shape), (units, depth), depth)
    arguments: Arguments = {"x": x, "weights": weights, "bias": bias, "activation": activation}
    if draw.wide:
        # XNNPACK takes blocks only with asymmetric inputs.
        asymmetric = draw.is_float and weights.is_quantized and (asymmetric or bool(weights.blocks))
        arguments |= {"keep_num_dims": keeps, "asymmetric_quantize_inputs": asymmetric}
    return arguments


def batch_matmul(draw: HardDraw) -> Arguments:
    adj_x, adj_y = draw.unless_plain(False, False, True), draw.flag()
    leading = draw.pick((2, 3), (3,), (), (1, 2), (1,))
    is_fed, asymmetric = draw.pick(True, True, False), draw.flag()
    ours, theirs = draw.setting("leading", (leading, leading))
    rows, depth, columns = _sizes(draw)
    x, y = _matrices(draw, (*ours, rows, depth), (*theirs, columns, depth))
    x, y = _transposed(x) if adj_x else x, y if adj_y else _transposed(y)
    is_mixed = draw.is_float and y.is_quantized
    draw.fed = [x, y] if is_fed and not is_mixed else [x]
    later = {"asymmetric_quantize_inputs": asymmetric} if is_mixed else {}
    return {"x": x, "y": y, "adj_x": adj_x, "adj_y": adj_y} | later


def _matrices(draw: HardDraw, ours: Shape, theirs: Shape) -> tuple[Operand, Operand]:
    """Two tensors, whose sums both run along the last axis."""
    depth = ours[-1]
    if number_format := draw.setting("weights", ""):
        values = draw.noise(theirs) * (3 / math.sqrt(depth))
        return mixed_rows(draw, ours), narrow_weights(draw, values, 0, number_format)
    if draw.is_float:
        values, factors, _ = float_factors(draw, ours, theirs, depth)
        return draw.holding(values), draw.holding(factors)
    if not draw.quantized:
        # Sums of over 24 bits, which a detour through float32 would round.
        limit = math.isqrt(2**30 // depth)
        x, y = (draw.arrays.integers(-limit // 2, limit, shape) for shape in (ours, theirs))
        return draw.holding(x), draw.holding(y)
    if draw.theme.kind is Kind.DEEP and draw.dtype.itemsize == 1:
        rows = draw.holding(one_sided(draw, ours, len(ours) - 2))
        return rows, draw.holding((0.85 + 0.15 * draw.noise(theirs)) / depth)
    return draw.tensor(ours), draw.tensor(theirs, 0.5)


def _transposed(operand: Operand) -> Operand:
    values = np.ascontiguousarray(operand.data.mT)
    return operand.evolved(value=values, shape=values.shape)


def _product(kind: Kind, rows: Any, depth: Any, columns: Any, **settings: Any) -> Theme:
    return Theme(kind, batches=rows, channels=depth, units=columns, **settings)


_BLOCKS = ("4-bit blocks", "4-bit blocks with zero points")
_ALONE = {"usual": {"leading": ((), ())}}
_FEW = AnyOf(1, 3, 5, 8)
_SIZES = (
    *(
        _product(Kind.SIZES, _FEW, size, opposite, **_ALONE)
        for size, opposite in zip(BOUNDARIES, BOUNDARIES[::-1], strict=True)
    ),
    *(_product(Kind.SIZES, rows, WIDTHS, _FEW) for rows in (64, 127, 257, 1025, 4099)),
    _product(Kind.SIZES, 33, 1, 35),
    _product(Kind.SIZES, 1, 300, 1),
    _product(Kind.LARGE, 1031, 1027, 4, **_ALONE),
    _product(Kind.LARGE, 1031, 5, 1027, **_ALONE),
    _product(Kind.LARGE, 2, 1031, 1027, **_ALONE),
    _product(Kind.LARGE, PAST_16_BITS, 3, 2, **_ALONE),
    _product(Kind.LARGE, 2, 3, PAST_16_BITS, **_ALONE),
    _product(Kind.DEEP, 3, 9216, 5, usual=_NONE),
    _product(Kind.DEEP, 2, 25_088, 3, usual=_NONE),
    *(_product(Kind.MIXED, _ROWS, WIDTHS, WIDTHS) for _ in range(20)),
    _product(Kind.RANGE, 3, 512, 8, when=halves, overflows=True, usual=_NONE | {"rank": 2}),
)

register(
    "FULLY_CONNECTED",
    _product(Kind.REAL, 1, 1280, 1000),
    _product(Kind.REAL, 197, 192, 576),
    _product(Kind.REAL, 128, 384, 384),
    _product(Kind.REAL, 16, 3072, 96),
    _product(Kind.REAL, 1, 16, 32_000),
    *_SIZES,
    *LAYER_THEMES,
    *(
        theme
        for rows in (1, 4, 5, 9, 33, 130)
        for theme in mixed_precision(
            "per-tensor", "per-channel", batches=rows, channels=WIDTHS, units=WIDTHS
        )
    ),
    *mixed_precision("per-tensor", "per-channel", batches=3, channels=4100, units=33),
    *mixed_precision("4-bit per-tensor", "4-bit per-channel", batches=1, channels=64, units=16),
    *mixed_precision("4-bit per-channel", "2-bit per-channel", batches=7, channels=36, units=9),
    *mixed_precision("4-bit per-tensor", "4-bit per-channel", batches=5, channels=33, units=7),
    *(
        theme
        for rows, depth, units in ((1, 256, 33), (6, 96, 8), (33, 384, 64), (2, 4096, 12))
        for theme in mixed_precision(*_BLOCKS, batches=rows, channels=depth, units=units)
    ),
    *mixed_precision(
        "4-bit blocks with zero points", "8-bit blocks with zero points", batches=3, channels=75
    ),
    *mixed_precision("2-bit blocks with zero points", "8-bit blocks", batches=5, channels=128),
    # An odd number of blocks leaves a row's packed zero points with a part of a byte.
    *mixed_precision(
        *(f"{bits}-bit blocks with zero points" for bits in (4, 2)), channels=96, block=32
    ),
    recipe=fully_connected,
)
register(
    "BATCH_MATMUL",
    _product(Kind.REAL, 197, 64, 197, usual={"leading": ((1, 3),) * 2}),
    _product(Kind.REAL, 64, 64, 64, usual={"leading": ((2, 12),) * 2}),
    _product(Kind.REAL, 1, 128, 513, usual={"leading": ((1, 8),) * 2}),
    _product(Kind.REAL, 1, 513, 128, usual={"leading": ((1, 8),) * 2}),
    *_SIZES,
    *(_product(Kind.SIZES, 4, 5, 3, leading=((count,),) * 2) for count in (17, 300)),
    *(
        Theme(Kind.OPTIONS, when=twins, vital=True, leading=pair)
        for pair in (
            ((2, 3), ()),
            ((), (3,)),
            ((2, 3), (2, 1)),
            ((2, 3), (1, 3)),
            ((2, 1), (3,)),
            ((2, 2, 3), (2, 2, 1)),
        )
    ),
    Theme(Kind.VALUES, when=strict_floats, gain=1e6),
    Theme(Kind.VALUES, when=strict_floats, magnitude=1e7),
    Theme(Kind.VALUES, when=halves, gain=1024),
    Theme(Kind.VALUES, when=quantized, values="ends", second_values="ends"),
    Theme(Kind.VALUES, when=integers, channels=3),
    Theme(Kind.SCALES, when=eight_bits, zoom=400),
    Theme(Kind.SCALES, when=quantized, magnitude=AnyOf(1e-3, 500)),
    *quantization_corners(),
    Theme(Kind.VALUES, when=eight_bits, values="bottom", second_values="bottom", channels=64),
    Theme(Kind.WEIGHTS, fed=("y",)),
    *(
        theme
        for rows in (1, 6, 33)
        for theme in mixed_precision("per-tensor", batches=rows, channels=WIDTHS, units=WIDTHS)
    ),
    recipe=batch_matmul,
)
