"""Hard convolutions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from drivers.kit.generation.draw import in_layout
from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.table import register
from drivers.kit.generation.hard.themes import (
    BOUNDARIES,
    MEGABYTE,
    PAST_16_BITS,
    AnyOf,
    Kind,
    Theme,
    halves,
)
from drivers.kit.generation.hard.weighted import (
    LAYER_THEMES,
    layer,
    layer_activation,
    mixed_precision,
)
from drivers.kit.generation.hard.windows import BATCHES, SIDES, WIDTHS, Window
from drivers.kit.generation.recipes import Arguments
from drivers.kit.generation.recipes.windows import with_layout
from hal import FusedActivation, Layout, PaddingCode

_SAME, _VALID = PaddingCode.SAME, PaddingCode.VALID
_NONE = {"activation": FusedActivation.NONE}
_FEW = AnyOf(3, 4, 5, 8)


def convolution(draw: HardDraw) -> Arguments:
    name = draw.declaration.name.removeprefix("litert.")
    window = Window.draw(draw, dilates=draw.wide or name != "GROUPED_CONV_2D")
    activation, units = layer_activation(draw), draw.width("units", draw.between(2, 9))
    arguments: Arguments = {}
    channel_axis, depth = 0, window.channels
    if name == "DEPTHWISE_CONV_2D":
        multiplier = draw.setting("multiplier", draw.unless_plain(1, 1, 1, 2, 1, 3))
        arguments["multiplier"] = multiplier
        channel_axis, depth, units = 3, 1, window.channels * multiplier
    elif name == "GROUPED_CONV_2D":
        groups = arguments["groups"] = draw.setting("groups", draw.pick(2, 4, 3))
        depth, units = math.ceil(depth / groups), groups * math.ceil(units / groups)
        window.channels = depth * groups
    _fill_bytes(draw, window)
    window.keep_affordable(draw, units, window.taps * depth)
    shape = (1, *window.kernel, units) if channel_axis else (units, *window.kernel, depth)
    tensors = layer(draw, window.shape, shape, window.taps * depth, channel_axis)
    arguments |= dict(zip(("x", "filter", "bias"), tensors, strict=True))
    arguments |= {"padding": window.amounts(draw), "stride": window.stride}
    later = {} if window.dilation == (1, 1) else {"dilation": window.dilation}
    return with_layout(draw, arguments | {"activation": activation}, window.layout, **later)


def transpose_convolution(draw: HardDraw) -> Arguments:
    window = Window.draw(draw, dilates=False)
    activation, units = layer_activation(draw), draw.width("units", draw.between(2, 9))
    _fill_bytes(draw, window)
    window.keep_affordable(draw, units * math.prod(window.stride), window.taps * window.channels)
    pairs = list(zip(window.kernel, window.stride, strict=True))
    terms = window.channels * math.prod(math.ceil(taps / step) for taps, step in pairs)
    shape = (units, *window.kernel, window.channels)
    x, weights, bias = layer(draw, window.shape, shape, terms)
    padding: Any = window.amounts(draw)
    if isinstance(padding, PaddingCode):
        # With SAME, an output up to a stride shorter comes from the same input.
        short = 0 if draw.plain else draw.pick(0, 1)
        sides = [
            size * step - min(short, step - 1) if padding is _SAME else (size - 1) * step + taps
            for size, (taps, step) in zip((window.height, window.width), pairs, strict=True)
        ]
        padding = in_layout((window.batches, *sides, units), window.layout), padding
    arguments = {"x": x, "filter": weights, "bias": bias, "padding": padding}
    return arguments | {"stride": window.stride, "activation": activation, "layout": window.layout}


def _fill_bytes(draw: HardDraw, window: Window) -> None:
    if total := draw.setting("bytes", 0):
        pixels = 1.07 * total / (2 if draw.half else draw.dtype.itemsize) / window.channels
        window.height = math.isqrt(int(pixels) // window.batches) | 1
        window.width = math.ceil(pixels / window.batches / window.height)


def _real(side: int, channels: int, units: int, kernel: int, stride: int, **more: Any) -> Theme:
    usual = {"kernel": (kernel, kernel), "stride": (stride, stride), "padding": _SAME} | more
    return Theme(Kind.REAL, sides=(side, side), channels=channels, units=units, usual=usual)


def _geometry(**settings: Any) -> Theme:
    usual = {"dilation": (1, 1), "stride": (1, 1)} | settings.pop("usual", {})
    widths: dict[str, Any] = {"channels": AnyOf(1, 3, 4, 8, 16), "units": AnyOf(4, 5, 8, 16)}
    return Theme(Kind.OPTIONS, usual=usual, **(widths | settings))


def _ladder(*, units: bool, every: int = 1) -> Iterator[Theme]:
    """Each boundary as the number of input channels and, in another order, of output channels."""
    for step, (size, opposite) in enumerate(zip(BOUNDARIES, BOUNDARIES[::-1], strict=True)):
        is_heavy = units and size * opposite > 40_000
        yield Theme(
            Kind.SIZES,
            thorough=step % every > 0,
            sides=AnyOf((3, 4), (4, 3), (2, 5)),
            channels=size,
            units=opposite,
            usual={"kernel": AnyOf((1, 1), (1, 1), (3, 3), (1, 3))}
            if is_heavy
            else {"multiplier": 1},
        )


_SLIDING = (
    *(
        _geometry(kernel=(size, size), stride=(size, size), sides=(3 * size, 2 * size))
        for size in (4, 8, 14, 16, 32)
    ),
    *(_geometry(stride=(step, step), sides=(2 * step + 4, 3 * step)) for step in (5, 9, 17)),
    _geometry(stride=(1, 10), sides=(4, 45)),
    _geometry(stride=(8, 1), sides=(33, 4)),
    *(_geometry(kernel=(size, size), sides=(size + 3, size + 4)) for size in (6, 9, 13)),
    _geometry(kernel=(11, 11), sides=(35, 39), usual={"stride": (4, 4)}),
    _geometry(kernel=(1, 7), sides=(9, 17)),
    _geometry(kernel=(7, 1), sides=(17, 9)),
    _geometry(kernel=(1, 257), sides=(1, 300)),
    _geometry(kernel=(33, 1), sides=(70, 1)),
    _geometry(kernel=(1, 1), stride=AnyOf((2, 2), (3, 2)), sides=(8, 11)),
    _geometry(sides=AnyOf((1, 1), (2, 2)), usual={"kernel": (5, 5), "padding": _SAME}),
    _geometry(sides=(1, 1), usual={"kernel": (3, 3), "padding": _SAME}),
    _geometry(kernel=(7, 7), sides=(7, 7), padding=_VALID),
    _geometry(padding="full", usual={"kernel": AnyOf((3, 3), (5, 5))}),
    _geometry(padding="even", sides=(16, 16), usual={"kernel": (7, 7), "stride": (2, 2)}),
)
_DILATED = (
    *(
        _geometry(dilation=(gap, gap), sides=(2 * gap + 5,) * 2, usual={"kernel": (3, 3)})
        for gap in (4, 6, 9, 18)
    ),
    _geometry(dilation=(36, 36), sides=(33, 33), padding=_SAME, usual={"kernel": (3, 3)}),
    _geometry(dilation=(1, 256), sides=(1, 600), kernel=(1, 3)),
    _geometry(dilation=(2, 2), stride=(2, 2), sides=(14, 15), usual={"kernel": (3, 3)}),
)
_SIZES = (
    *(Theme(Kind.SIZES, batches=count, channels=_FEW, units=_FEW) for count in (5, 8, 33, 130)),
    *(Theme(Kind.SIZES, sides=(3, n), channels=_FEW, units=_FEW) for n in (128, 259, 1025, 4099)),
    *(Theme(Kind.SIZES, sides=(n, 3), channels=_FEW, units=_FEW) for n in (257, 2051)),
    Theme(Kind.SIZES, channels=1, units=1, sides=(28, 28)),
    Theme(Kind.LARGE, bytes=MEGABYTE, channels=8, units=8, usual={"stride": (1, 1)}),
    Theme(Kind.LARGE, sides=(1, PAST_16_BITS), channels=2, units=2, usual={"kernel": (1, 3)}),
    Theme(Kind.LARGE, sides=(259, 261), channels=1, units=2, usual={"stride": (1, 1)}),
)


def _mixed(count: int, **settings: Any) -> list[Theme]:
    sizes: dict[str, Any] = {"height": SIDES, "width": SIDES, "channels": WIDTHS, "units": WIDTHS}
    return [Theme(Kind.MIXED, batches=BATCHES, **sizes, **settings) for _ in range(count)]


register(
    "CONV_2D",
    _real(224, 3, 16, 3, 2),
    _real(112, 3, 64, 7, 2),
    _real(56, 24, 144, 1, 1),
    _real(28, 64, 64, 3, 1),
    _real(14, 256, 512, 1, 2),
    _real(14, 128, 256, 3, 2),
    _real(7, 320, 1280, 1, 1),
    _real(1, 1280, 1001, 1, 1),
    _real(13, 512, 255, 1, 1),
    _real(64, 3, 192, 16, 16, padding=_VALID),
    _real(17, 32, 48, 5, 1),
    *_ladder(units=True),
    *_SIZES,
    Theme(Kind.LARGE, sides=(4, 4), channels=384, units=320, usual={"kernel": (3, 3)}),
    Theme(Kind.DEEP, sides=(3, 3), channels=1030, units=5, usual={"kernel": (3, 3)} | _NONE),
    Theme(Kind.DEEP, sides=(2, 2), channels=16_400, units=5, usual={"kernel": (1, 1)} | _NONE),
    *_SLIDING,
    *_DILATED,
    *_mixed(36),
    *LAYER_THEMES,
    *mixed_precision("per-tensor", "per-channel", batches=AnyOf(2, 5), channels=19, units=33),
    *mixed_precision("per-tensor", "per-channel", sides=(14, 14), channels=64, units=32),
    *mixed_precision("4-bit per-channel", channels=AnyOf(16, 19), units=AnyOf(8, 9)),
    Theme(Kind.EMPTY, batches=0),
    Theme(
        Kind.RANGE,
        when=halves,
        overflows=True,
        kernel=(1, 1),
        layout=Layout.NHWC,
        channels=512,
        usual=_NONE,
    ),
    recipe=convolution,
)
register(
    "DEPTHWISE_CONV_2D",
    _real(112, 16, 0, 3, 1),
    _real(56, 96, 0, 3, 2),
    _real(28, 120, 0, 5, 1),
    _real(14, 576, 0, 3, 2),
    _real(14, 240, 0, 5, 2),
    _real(7, 960, 0, 3, 1),
    _real(14, 96, 0, 7, 1),
    *_ladder(units=False),
    *_SIZES,
    Theme(Kind.DEEP, sides=(31, 31), kernel=(31, 31), channels=5, usual=_NONE),
    *_SLIDING,
    *_DILATED,
    *(_geometry(multiplier=times) for times in (4, 5, 8, 16, 33)),
    _geometry(multiplier=AnyOf(8, 32), channels=1, usual={"stride": (2, 2)}),
    *_mixed(28),
    *LAYER_THEMES,
    *mixed_precision("per-channel", batches=AnyOf(2, 5), channels=AnyOf(19, 32)),
    recipe=convolution,
)
register(
    "GROUPED_CONV_2D",
    _real(14, 256, 256, 3, 1, groups=32),
    _real(14, 240, 240, 1, 1, groups=3),
    *_ladder(units=True, every=4),
    *_SIZES[1::2],
    Theme(Kind.DEEP, sides=(3, 3), channels=2060, units=4, usual={"kernel": (3, 3)} | _NONE),
    *_SLIDING[1::3],
    *(_geometry(groups=count, channels=64, units=AnyOf(64, 128)) for count in (1, 8, 16, 64)),
    *_mixed(10, groups=AnyOf(2, 3, 4, 8, 32)),
    *LAYER_THEMES[::2],
    recipe=convolution,
)
register(
    "TRANSPOSE_CONV_2D",
    _real(16, 128, 64, 2, 2),
    _real(8, 256, 128, 4, 2),
    _real(28, 32, 21, 3, 2),
    *_ladder(units=True, every=4),
    *_SIZES[1::2],
    Theme(Kind.DEEP, sides=(3, 3), channels=4100, units=4, usual=_NONE),
    *(
        _geometry(kernel=(size, size), stride=(step, step), sides=(4, 5))
        for size, step in ((8, 4), (16, 8), (9, 9), (2, 5), (1, 2), (9, 1), (5, 3))
    ),
    _geometry(kernel=(1, 32), stride=(1, 16), sides=(1, 40)),
    _geometry(sides=(1, 1), padding=_SAME),
    *_mixed(14),
    *LAYER_THEMES[::2],
    Theme(Kind.EMPTY, batches=0),
    recipe=transpose_convolution,
)
register(
    "litert.CONV_3D litert.CONV_3D_TRANSPOSE",
    Theme(Kind.SIZES, volume=(5, 5, 6, 5, 33), units=AnyOf(32, 65)),
    Theme(Kind.SIZES, volume=(34, 5, 5, 5, 2), units=3),
    Theme(Kind.LARGE, volume=(1, 17, 45, 47, 8), units=8),
)
