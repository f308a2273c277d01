"""Recipes for convolutions, matrix products, pools and resizing."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from drivers.kit.generation.draw import PER_CHANNEL, Draw, Style, in_layout, root_mean_square
from drivers.kit.generation.recipes import Arguments, Stress, quantized_stress_of, recipe, stress_of
from drivers.kit.generation.weights import (
    bias_holding,
    may_be_per_channel,
    one_sided,
    weights_holding,
)
from hal import FusedActivation, Layout, Operand, PaddingCode
from hal.model import Array, Shape
from hal.operations import OutputRequest

Pair = tuple[int, int]

_KERNELS = ((1, 1), (3, 3), (3, 3), (2, 2), (5, 5), (1, 3), (3, 2), (2, 4), (3, 1), (1, 1), (7, 7))
_TYPICAL_SUM = 3.0
"""Large enough for RELU6 to matter, and small enough for float32 sums to stay in tolerance."""
_LONGEST_INEXACT_SUM = 200
_DEEP = 1500
"""So many products of large 8-bit values that their sum needs over 24 bits."""
_FAINT_SCALE = 0.125
_FAINT_TERMS = 30
"""About how many weights of each sum are not zero, so that few results saturate."""
_BOTH = (Stress.DEEP, Stress.FAINT)


def _layer(
    draw: Draw, x_shape: Shape, weights_shape: Shape, fan_in: int, channel_axis: int = 0
) -> tuple[Operand, Operand, Operand | None]:
    """The input, the weights and the bias of a layer that sums `fan_in` products."""
    stress = quantized_stress_of(draw)
    if stress is Stress.FAINT:
        return _faint_layer(draw, x_shape, weights_shape, fan_in, channel_axis)
    coarse = draw.is_float and (draw.half or fan_in > _LONGEST_INEXACT_SUM)
    if stress is Stress.DEEP:
        x = draw.main_holding(draw.arrays.uniform(0.7, 1, x_shape))
        values = one_sided(draw, weights_shape, channel_axis) * (4 / fan_in)
    else:
        x = draw.main(x_shape, coarse=coarse)
        reach = _TYPICAL_SUM * math.sqrt(3 / fan_in) / root_mean_square(x)
        values = draw.arrays.uniform(-reach, reach, weights_shape)
    offsets = draw.arrays.uniform(-2, 2, weights_shape[channel_axis])
    if coarse and not draw.given:
        values = np.floor(values * 8 + draw.arrays.random(weights_shape)) / 8
        offsets = np.rint(offsets * 8) / 8
    weights = weights_holding(draw, values, channel_axis)
    bias = (
        None
        if draw.wide and draw.flag()
        else draw.rarely_feed(bias_holding(draw, offsets, x, weights))
    )
    return x, draw.rarely_feed(weights), bias


def _faint(draw: Draw, shape: Shape, share: float = 1) -> Array:
    """Whole numbers from -2 to 2, in about this share of the places."""
    return draw.arrays.integers(-2, 3, shape) * (draw.arrays.random(shape) < share)


def _in_faint_steps(draw: Draw, steps: Array, offset: int = 0) -> Operand:
    """A tensor of these steps, whose zero point is `offset` from the middle if it may have one."""
    middle = 0 if draw.dtype.kind == "i" else 128
    zero_point = middle + offset if "ASYMM" in draw.type.name else 0
    return draw.holding(steps * _FAINT_SCALE, quantization=(_FAINT_SCALE, zero_point))


def _scale_up(draw: Draw, x: Operand) -> None:
    """Ask for an output that makes the requantisation multiplier more than 1."""
    multiplier = draw.random.uniform(1.1, 1.9) * draw.pick(1, 2)
    draw.outputs = OutputRequest(scale=_FAINT_SCALE**2 / multiplier, zero_point=x.zero_point)


def _faint_layer(
    draw: Draw, x_shape: Shape, weights_shape: Shape, fan_in: int, channel_axis: int
) -> tuple[Operand, Operand, Operand]:
    x = draw.feed(_in_faint_steps(draw, _faint(draw, x_shape), offset=3))
    steps = _faint(draw, weights_shape, _FAINT_TERMS / fan_in)
    channels = weights_shape[channel_axis]
    # Each kind of weights gets a plain case and another.
    if draw.dtype.itemsize == 2 or (may_be_per_channel(draw) and draw.number % 24 >= 12):
        scales = tuple(_FAINT_SCALE * draw.random.uniform(0.95, 1.5) for _ in range(channels))
        weights = Operand(PER_CHANNEL, value=steps, channel_scales=scales, channel_dim=channel_axis)
    else:
        weights = _in_faint_steps(draw, steps)
    _scale_up(draw, x)
    return x, weights, bias_holding(draw, draw.arrays.uniform(-0.1, 0.2, channels), x, weights)


def _activation(draw: Draw) -> FusedActivation:
    """A layer's activation. A clamp could hide that a long sum has overflowed."""
    return FusedActivation.NONE if quantized_stress_of(draw) is Stress.DEEP else draw.activation()


def _stride(draw: Draw) -> Pair:
    side = draw.pick(1, 2)
    return draw.unless_plain((side, side), (1, 1), (2, 2), (1, 2), (2, 1), (3, 3), (3, 2), (1, 4))


def _padding(draw: Draw, extent: Pair) -> PaddingCode | tuple[int, ...]:
    """Explicit padding differs on each side, and leaves no window wholly outside."""
    explicit = tuple(draw.between(0, min(side - 1, 3)) for side in extent for _ in range(2))
    implicit = draw.pick(PaddingCode.SAME, PaddingCode.VALID, PaddingCode.SAME)
    return explicit if draw.unless_plain(False, False, True) or draw.chance(0.15) else implicit


def with_layout(draw: Draw, arguments: Arguments, layout: Layout, **later: object) -> Arguments:
    """Add the optional operands. At their defaults they are mostly, but not always, left out."""
    if layout is Layout.NCHW or later or (not draw.plain and draw.chance(0.3)):
        return arguments | {"layout": layout} | later
    return arguments


@recipe("CONV_2D", "DEPTHWISE_CONV_2D", cases=48, stresses=_BOTH)
@recipe("GROUPED_CONV_2D", cases=24, stresses=_BOTH)
def convolution(draw: Draw) -> Arguments:
    name = draw.declaration.name.removeprefix("litert.")
    kernel, layout = draw.pick(*_KERNELS), draw.layout()
    dilation = draw.unless_plain((1, 1), (1, 1), (2, 2), (1, 2), (3, 1), (1, 1), (2, 3))
    if name == "GROUPED_CONV_2D" and not draw.wide:
        dilation = (1, 1)
    is_deep = (stress_of(draw) if name == "CONV_2D" else quantized_stress_of(draw)) is Stress.DEEP
    if is_deep and name == "DEPTHWISE_CONV_2D":
        # Only the kernel makes its sums long, but many drivers take nothing over 3 by 3.
        kernel = (7, 7) if draw.number % 24 < 12 else (3, 3)
    extent = ((kernel[0] - 1) * dilation[0] + 1, (kernel[1] - 1) * dilation[1] + 1)
    # SAME padding also allows an image that is smaller than the kernel.
    batches, height, width, channels = draw.image(max(extent) if draw.chance(0.85) else 1)
    deep_channels = _DEEP // math.prod(kernel) + 3
    if is_deep:
        batches, height, width = 1, extent[0] + 2, extent[1] + 2
        channels = max(channels, 3) if name == "DEPTHWISE_CONV_2D" else deep_channels
    has_many_units = draw.pick(False, False, True)
    units = draw.awkward_size(draw.pick(40, 140)) if has_many_units else draw.between(2, 7)
    units = min(units, 9) if draw.large else units

    arguments: Arguments = {}
    if name == "DEPTHWISE_CONV_2D":
        multiplier = arguments["multiplier"] = draw.unless_plain(1, 1, 2, 3)
        shape, depth, channel_axis = (1, *kernel, channels * multiplier), 1, 3
    elif name == "GROUPED_CONV_2D":
        groups = arguments["groups"] = draw.divisor(channels) if draw.given else draw.pick(2, 3, 4)
        depth = deep_channels if is_deep else max(channels // groups, 1)
        shape, channels, channel_axis = (groups * min(units, 5), *kernel, depth), depth * groups, 0
    else:
        shape, depth, channel_axis = (units, *kernel, channels), channels, 0
    image = in_layout((batches, height, width, channels), layout)
    layer = _layer(draw, image, shape, math.prod(kernel) * depth, channel_axis)
    arguments |= dict(zip(("x", "filter", "bias"), layer, strict=True))
    arguments |= {"padding": _padding(draw, extent), "stride": _stride(draw)}
    arguments["activation"] = _activation(draw)
    later = {} if dilation == (1, 1) else {"dilation": dilation}
    return with_layout(draw, arguments, layout, **later)


@recipe("TRANSPOSE_CONV_2D", cases=24, stresses=_BOTH)
def transpose_convolution(draw: Draw) -> Arguments:
    kernel, stride, layout = draw.pick(*_KERNELS[:-2]), _stride(draw), draw.layout()
    batches, height, width, channels = draw.image()
    units = draw.awkward_size(20) if draw.chance(0.3) and not draw.large else draw.between(1, 4)
    terms = math.prod(kernel)
    if quantized_stress_of(draw) is Stress.DEEP:
        # A stride spreads the taps over several results.
        terms = math.prod(math.ceil(taps / step) for taps, step in zip(kernel, stride, strict=True))
        batches, height, width, channels = 1, kernel[0] + 1, kernel[1] + 1, _DEEP // terms + 3
    image = in_layout((batches, height, width, channels), layout)
    x, weights, bias = _layer(draw, image, (units, *kernel, channels), terms * channels)
    padding: Any = _padding(draw, kernel)
    if isinstance(padding, PaddingCode):
        sides = [
            size * step if padding is PaddingCode.SAME else (size - 1) * step + taps
            for size, step, taps in zip((height, width), stride, kernel, strict=True)
        ]
        padding = in_layout((batches, *sides, units), layout), padding
    arguments = {"x": x, "filter": weights, "bias": bias, "padding": padding, "stride": stride}
    return arguments | {"activation": _activation(draw), "layout": layout}


@recipe("FULLY_CONNECTED", cases=24, stresses=_BOTH)
def fully_connected(draw: Draw) -> Arguments:
    shape = draw.shape(2, 4)
    if stress_of(draw) is Stress.DEEP:
        shape = (draw.between(1, 3), _DEEP + draw.between(0, 700))
    depth = draw.random.choice([shape[-1], math.prod(shape[1:])])
    units = draw.awkward_size(min(260, 40_000 // depth, 80_000 * depth // math.prod(shape)))
    if draw.flag():
        units = min(units, draw.between(2, 7))
    x, weights, bias = _layer(draw, shape, (units, depth), depth)
    return {"x": x, "weights": weights, "bias": bias, "activation": _activation(draw)}


@recipe("BATCH_MATMUL", cases=12, stresses=_BOTH)
def batch_matmul(draw: Draw) -> Arguments:
    shape, adj_x, adj_y = draw.shape(2, 4), draw.flag(), draw.flag()
    stress = quantized_stress_of(draw)
    if stress is Stress.DEEP:
        shape = (2, _DEEP, 3) if adj_x else (2, 3, _DEEP)
    depth, columns = shape[-2 if adj_x else -1], draw.random.choice((1, 2, 3, 5, 9, 17))
    batches = shape[:-2] if not draw.wide or draw.flag() else ()
    other = (*batches, columns, depth) if adj_y else (*batches, depth, columns)
    if stress is Stress.DEEP:
        x = draw.main_holding(one_sided(draw, shape, 2 if adj_x else 1))
        y = draw.maybe_feed(draw.holding(draw.arrays.uniform(0.7, 1, other) * (4 / depth)))
    elif stress is Stress.FAINT:
        x = draw.feed(_in_faint_steps(draw, _faint(draw, shape), offset=3))
        y = draw.maybe_feed(_in_faint_steps(draw, _faint(draw, other, _FAINT_TERMS / depth)))
        _scale_up(draw, x)
    else:
        style: Style = {"coarse": draw.half or depth > 32, "bits": 8}
        x, y = draw.main(shape, 2, **style), draw.partner(other, 0.5, **style)
    return {"x": x, "y": y, "adj_x": adj_x, "adj_y": adj_y}


@recipe("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D", cases=24, stresses=(Stress.DEEP,))
def pool(draw: Draw) -> Arguments:
    size, layout = draw.pick(*_KERNELS[1:-2], (2, 2), (4, 4)), draw.layout()
    image = draw.image(max(size) if draw.chance(0.85) else 1)
    padding, activation = _padding(draw, size), draw.activation()
    is_deep = stress_of(draw) is Stress.DEEP
    if is_deep:
        # One window over all, whose 8-bit sum needs more than 16 bits.
        size = (7, 7) if draw.half else (draw.between(23, 26), draw.between(23, 26))
        image, padding = (1, *size, draw.between(3, 9)), PaddingCode.VALID
        activation = FusedActivation.NONE
    if is_deep and draw.quantized:
        x = draw.main_near_limits(in_layout(image, layout), 1 if layout is Layout.NCHW else 3)
    elif activation is not FusedActivation.NONE and not draw.given:
        # Noise alone would pool to much the same in every window, all on one side of the clamp.
        top = 1.5 if activation is FusedActivation.RELU1 else 7.0
        levels = draw.arrays.permutation(np.linspace(-3, top, image[3] + 1))[1:]
        values = np.rint((levels + draw.arrays.uniform(-2, 2, image)) * 4) / 4
        x = draw.main_holding(values.transpose(in_layout(range(4), layout)))
    else:
        coarse = draw.half or math.prod(size) > 16
        x = draw.main(in_layout(image, layout), coarse=coarse, lopsided=True)
    arguments = {"x": x, "padding": padding, "stride": _stride(draw), "size": size}
    return with_layout(draw, arguments | {"activation": activation}, layout)


@recipe("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR", cases=18)
def resize(draw: Draw) -> Arguments:
    layout = draw.layout()
    batches, height, width, channels = draw.image(2)
    option = draw.pick(None, "align_corners", "half_pixel_centers")
    size: Any = tuple(_resized(draw, side, option) for side in (height, width))
    factors = tuple(new / old for new, old in zip(size, (height, width), strict=True))
    if all(float(np.float16(factor)) == factor for factor in factors) and not draw.plain:
        size = factors
    x = draw.main(in_layout((batches, height, width, channels), layout), 1)
    later = {option: True} if option else {}
    return with_layout(draw, {"x": x, "size": size}, layout, **later)


def _resized(draw: Draw, side: int, option: str | None) -> int:
    lengths = list(range(1, 2 * side + 2 if draw.large else 3 * side + 1))
    draw.random.shuffle(lengths)
    if draw.chance(0.3):
        lengths.insert(0, 2 * side)
    safe = (n for n in lengths if n != side and is_safe_length(draw, side, n, option))
    return next(safe, side)


def is_safe_length(draw: Draw, side: int, length: int, option: str | None) -> bool:
    """Whether the rounding of the scale cannot change the result of resizing to `length`."""
    corner = 1 if option == "align_corners" else 0
    scale = Fraction(side - corner, max(length - corner, 1))
    if scale.denominator.bit_count() == 1:
        return True
    if "NEAREST" not in draw.declaration.name:
        # Fixed-point and long float coordinates both drift from the true ones.
        return not draw.quantized and side <= 10
    offset = Fraction(1, 2) if option == "half_pixel_centers" else 0
    places = ((i + offset) * scale + Fraction(corner, 2) for i in range(1, length))
    return all(place.denominator > 1 for place in places)
