"""The tensors of layers that multiply by weights, at any depth of sum.

Strict float32 data uses every digit, so that lost precision shows, and is the smaller the longer
its sums are, so that honest rounding stays in tolerance. Float16 data is whole multiples of one
power of two, whose sums are exact even in a float16 accumulator.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from drivers.kit.cases import along
from drivers.kit.generation.draw import root_mean_square
from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.themes import (
    AnyOf,
    Kind,
    Theme,
    both,
    eight_bits,
    halves,
    quantization_corners,
    quantized,
    sixteen_bits,
    strict_floats,
    twins,
)
from drivers.kit.generation.hard.values import magnitudes, signs, sprinkled
from drivers.kit.generation.weights import (
    bias_holding,
    may_be_per_channel,
    one_sided,
    weights_holding,
)
from hal import Blocks, FusedActivation, Operand, OperandType
from hal.model import Array, Shape

Layer = tuple[Operand, Operand, Operand | None]

_TYPICAL_SUM = 3.0
_MOST_DENSE_HALF_TERMS = 16_000
"""A longer sum of small whole numbers could pass 2,048, where float16 starts to skip some."""
_LARGEST_BIAS = 2**30
_NONE = {"activation": FusedActivation.NONE}
_MODEST: dict[str, Any] = {"channels": AnyOf(8, 19, 32, 40), "units": AnyOf(8, 17, 32, 36)}

LAYER_THEMES = (
    Theme(Kind.VALUES, values="sparse", batches=2, **_MODEST),
    Theme(Kind.VALUES, filling="pruned", usual={"kernel": (1, 1)}, channels=64, units=32),
    Theme(Kind.VALUES, filling="pruned", **_MODEST),
    Theme(Kind.VALUES, when=strict_floats, gain=1e6, usual=_NONE, **_MODEST),
    Theme(Kind.VALUES, when=strict_floats, magnitude=1e7, **_MODEST),
    Theme(Kind.VALUES, when=strict_floats, magnitude=1e-9, **_MODEST),
    Theme(Kind.VALUES, when=halves, gain=1024, usual=_NONE, **_MODEST),
    Theme(Kind.VALUES, when=halves, magnitude=256, **_MODEST),
    Theme(Kind.VALUES, when=quantized, values="ends", filling="ends", **_MODEST),
    Theme(Kind.VALUES, when=quantized, values="highest", filling="ends", **_MODEST),
    Theme(Kind.VALUES, when=eight_bits, bias=_LARGEST_BIAS, usual=_NONE, **_MODEST),
    Theme(Kind.VALUES, when=eight_bits, bias=2**19, usual=_NONE, **_MODEST),
    Theme(Kind.SCALES, when=quantized, channel_scales="dead", vital=True, **_MODEST),
    Theme(Kind.SCALES, when=quantized, channel_scales="dead", **_MODEST),
    Theme(Kind.SCALES, when=quantized, channel_scales="spread", **_MODEST),
    Theme(Kind.SCALES, when=eight_bits, zoom=AnyOf(400, 1500), usual=_NONE, **_MODEST),
    Theme(Kind.SCALES, when=eight_bits, zoom=12, **_MODEST),
    Theme(Kind.SCALES, when=quantized, round_scales=True, **_MODEST),
    Theme(Kind.SCALES, when=quantized, round_scales=True, nudge=2**-23, **_MODEST),
    Theme(Kind.SCALES, when=quantized, gain=1e-8, usual={"activation": FusedActivation.RELU6}),
    Theme(Kind.SCALES, when=quantized, gain=AnyOf(0.01, 30), magnitude=AnyOf(1e-3, 500)),
    Theme(Kind.SCALES, when=quantized, gain=1e4, magnitude=1e3, usual=_NONE),
    Theme(Kind.SCALES, when=eight_bits, lean=1, filling="positive", **_MODEST),
    Theme(Kind.SCALES, when=eight_bits, lean=-1, filling="negative", usual=_NONE, **_MODEST),
    Theme(Kind.WEIGHTS, fed=("x", "filter", "weights", "bias"), **_MODEST),
    Theme(Kind.WEIGHTS, fed=("x", "filter", "weights"), **_MODEST),
    Theme(Kind.WEIGHTS, fed=("x", "bias"), **_MODEST),
    *quantization_corners(usual=_NONE, **_MODEST),
    # Sums of 64 bits are rescaled by a multiplier of 16, which this one overflows if rounded up.
    Theme(
        Kind.SCALES, when=sixteen_bits, vital=True, round_scales=True, shortfall=2.0**-18, **_MODEST
    ),
    *(
        Theme(Kind.VALUES, when=eight_bits, values=end, filling="ends", zero_points=at, **_MODEST)
        for end in ("ends", "bottom", "top")
        for at in ((0.5, 0.5), AnyOf((0, 0.5), (1, 0.5)))
    ),
    Theme(Kind.SUBNORMAL, when=halves, magnitude=2**13, gain=0.125, usual=_NONE, channels=32),
)
"""For every layer that `layer` draws the tensors of."""


def mixed_precision(*formats: str, **settings: Any) -> list[Theme]:
    """Themes of float layers whose weights have these formats. Only blocks go with float16."""

    def theme(name: str) -> Theme:
        labels = ("float32", "relaxed", *["float16"] * ("blocks" in name))
        when = both(twins, lambda _, flavour: flavour.label in labels)
        return Theme(Kind.WEIGHTS, when=when, vital=True, weights=name, **settings)

    return [theme(name) for name in formats]


def layer_activation(draw: HardDraw) -> FusedActivation:
    activation = draw.setting("activation", draw.pick(*FusedActivation, FusedActivation.NONE))
    draw.clamped = activation is not FusedActivation.NONE
    return activation


def layer(
    draw: HardDraw, x_shape: Shape, weights_shape: Shape, terms: int, channel_axis: int = 0
) -> Layer:
    """The input, the weights and the bias of a layer that sums `terms` products."""
    has_bias = not (draw.wide and draw.flag())
    if draw.quantized:
        x, weights, bias = _quantized_layer(draw, x_shape, weights_shape, terms, channel_axis)
    elif number_format := draw.setting("weights", ""):
        x, weights, bias = _mixed_layer(draw, x_shape, weights_shape, channel_axis, number_format)
    else:
        values, factors, unit = float_factors(draw, x_shape, weights_shape, terms)
        x, weights = draw.main_holding(values), draw.holding(_filled(draw, factors, channel_axis))
        offsets = draw.noise((weights_shape[channel_axis],))
        bias = draw.holding(unit * (np.rint(offsets * 8) if draw.half else offsets))
    if draw.setting("filling", "") == "pruned":
        bias = bias.evolved(value=sprinkled(draw, bias.data, 0, share=draw.pick(0.5, 1)))
    return x, weights, bias if has_bias else None


def float_factors(
    draw: HardDraw, x_shape: Shape, weights_shape: Shape, terms: int
) -> tuple[Array, Array, float]:
    """Values whose products can be summed in any order, and the size that a bias is made of."""
    magnitude, gain = draw.setting("magnitude", 1.0), draw.setting("gain", 1.0)
    if draw.half:
        values = draw.arrays.integers(-3, 4, x_shape, np.int8) * np.float32(magnitude / 2)
        steps = draw.arrays.integers(-2, 3, weights_shape, np.int8)
        if terms > _MOST_DENSE_HALF_TERMS:
            steps = sprinkled(draw, steps, 0, share=1 - _MOST_DENSE_HALF_TERMS / terms)
        spread = 2.8 * math.sqrt(min(terms, _MOST_DENSE_HALF_TERMS))
        unit = gain * 2.0 ** round(math.log2(_TYPICAL_SUM / spread))
        factors = steps * np.float32(2 * unit / magnitude)
    else:
        unit = gain * min(_TYPICAL_SUM, 12 / math.sqrt(terms))
        values = draw.noise(x_shape) * np.float32(2 * magnitude)
        factors = draw.noise(weights_shape) * np.float32(1.5 * unit / magnitude / math.sqrt(terms))
        # Results of any size have the same share of rounding.
        draw.atol += 1e-5 * max(gain - 1, 0)
    if draw.setting("values", "") == "sparse":
        values = sprinkled(draw, abs(values), 0, share=0.7)
        values[0] = 0
    if draw.setting("overflows", False):
        values, factors = _cancelling(draw, x_shape, weights_shape, terms)
        # A float32 sum that starts from the bias would lose its fraction on the way.
        unit = 1.0
    return values, factors, unit


def _cancelling(
    draw: HardDraw, x_shape: Shape, weights_shape: Shape, terms: int
) -> tuple[Array, Array]:
    """Along the last axis, the first half of each sum overflows float16 and the rest undoes it."""
    depth = weights_shape[-1]
    draw.require(x_shape[-1] == depth == terms and depth % 2 == 0)
    halves_of = np.where(np.arange(depth) < depth // 2, 1, -1)
    values = 64 + draw.arrays.integers(-2, 3, x_shape)
    return values, halves_of * (64 + draw.arrays.integers(-2, 3, weights_shape))


def _filled(draw: HardDraw, values: Array, channel_axis: int) -> Array:
    """Random weights, changed to the theme's `filling`."""
    match draw.setting("filling", ""):
        case "pruned":
            is_alive = draw.arrays.random(values.shape[channel_axis]) < 0.8
            kept = sprinkled(draw, values, 0, share=0.85)
            return np.asarray(kept * along(is_alive, channel_axis, values.ndim))
        case "ends":
            return np.asarray(abs(values).max() * np.sign(values))
        case "positive":
            return np.asarray(abs(values))
        case "negative":
            return np.asarray(-abs(values))
    return values


def _quantized_layer(
    draw: HardDraw, x_shape: Shape, weights_shape: Shape, terms: int, channel_axis: int
) -> tuple[Operand, Operand, Operand]:
    gain = draw.setting("gain", 1.0)
    x = draw.main(x_shape)
    if draw.theme.kind is Kind.DEEP:
        # Large terms of one sign, which overflow a narrow accumulator.
        draw.fed.clear()
        x = draw.main_holding(0.85 + 0.15 * draw.noise(x_shape))
        values = one_sided(draw, weights_shape, channel_axis) * (4 / terms)
    else:
        sample = x.evolved(value=x.data.ravel()[:: x.size // 999 | 1])
        reach = (
            gain
            * _TYPICAL_SUM
            * math.sqrt(3 / terms)
            / ((x.size and root_mean_square(sample)) or 1)
        )
        values = _filled(draw, draw.noise(weights_shape) * reach, channel_axis)
    draw.require(values.any())
    weights = weights_holding(draw, values, channel_axis)
    if scales := draw.setting("channel_scales", ""):
        weights = _with_unequal_scales(draw, values, channel_axis, scales)
    elif draw.setting("filling", "") == "ends" and not draw.wide:
        bounds = np.iinfo(weights.dtype)
        stored = np.where(values > 0, bounds.max, bounds.min).astype(weights.dtype)
        weights = weights.evolved(value=stored)
    weights = draw.with_corners(weights, is_first=False)
    if nudge := draw.setting("nudge", 0.0):
        # The multiplier is then nearer under a power of two than any one float32 can be.
        draw.fed.clear()
        x, weights = draw.feed(_rescaled(x, 1 + nudge)), _rescaled(weights, 1 - nudge)
    return x, weights, _quantized_bias(draw, x, weights, weights_shape[channel_axis], gain)


def _quantized_bias(
    draw: HardDraw, x: Operand, weights: Operand, channels: int, gain: float
) -> Operand:
    units = x.scale * np.asarray(weights.channel_scales or weights.scale)
    offsets = draw.noise((channels,)).astype(np.float64)
    steps = offsets * (draw.setting("bias", 0) or 2 * gain / units)
    return bias_holding(draw, steps.clip(-_LARGEST_BIAS, _LARGEST_BIAS) * units, x, weights)


def _with_unequal_scales(draw: HardDraw, values: Array, channel_axis: int, how: str) -> Operand:
    """Training leaves some channels with weights, and so scales, of almost nothing."""
    if not may_be_per_channel(draw):
        # With one scale for all, it is the whole layer that has died.
        return weights_holding(draw, values * (1e-7 if how == "dead" else 0.02), channel_axis)
    weights = draw.per_channel(values, channel_axis)
    count = (len(weights.channel_scales),)
    if how == "dead":
        is_dead = np.arange(count[0]) % 3 == draw.between(0, 2)
        factors = np.where(is_dead, magnitudes(draw, count, 1e-13, 1e-4), 1)
    else:
        factors = magnitudes(draw, count, 0.02, 20)
    scales = (factors * weights.channel_scales).astype(np.float32)
    return weights.evolved(channel_scales=tuple(scales.tolist()))


def _rescaled(operand: Operand, factor: float) -> Operand:
    scales = tuple(scale * factor for scale in operand.channel_scales)
    return replace(operand, scale=operand.scale * factor, channel_scales=scales)


def _mixed_layer(
    draw: HardDraw, x_shape: Shape, weights_shape: Shape, channel_axis: int, number_format: str
) -> tuple[Operand, Operand, Operand]:
    channels = weights_shape[channel_axis]
    terms = math.prod(weights_shape) // channels
    values = draw.noise(weights_shape) * (_TYPICAL_SUM / math.sqrt(terms))
    weights = narrow_weights(draw, values, channel_axis, number_format)
    return mixed_rows(draw, x_shape), weights, draw.holding(draw.noise((channels,)))


def mixed_rows(draw: HardDraw, shape: Shape) -> Operand:
    """A float input whose rows or images each need a scale of their own, or have no range."""
    leading = (shape[0],) if len(shape) == 4 else shape[:-1]
    leading += (1,) * (len(shape) - len(leading))
    offsets = signs(draw, leading) * draw.arrays.integers(0, 2, leading)
    values = (draw.noise(shape) + offsets) * magnitudes(draw, leading, 0.3, 1.5)
    if math.prod(leading) > 2:
        values[np.unravel_index(1, leading)[: 1 if len(shape) == 4 else -1]] = 0
    return draw.main_holding(values)


def narrow_weights(draw: HardDraw, values: Array, channel_axis: int, number_format: str) -> Operand:
    """Integer weights for a float layer, in a format such as `per-channel` or `4-bit blocks`."""
    bits = int(number_format[0]) if number_format[0].isdigit() else 8
    top = 2 ** (bits - 1) - 1
    if "blocks" in number_format:
        return _in_blocks(draw, values, bits, is_plain=not number_format.endswith("zero points"))
    if number_format.endswith("per-channel"):
        weights = draw.per_channel(values, channel_axis)
    else:
        type = draw.pick(OperandType.TENSOR_QUANT8_SYMM, OperandType.TENSOR_QUANT8_ASYMM_SIGNED)
        weights = draw.holding(values, type, (float(abs(values).max()) / 127, 0))
    if bits == 8:
        return weights
    scales = tuple(scale * 127 / top for scale in weights.channel_scales)
    stored = draw.arrays.integers(-top, top + 1, values.shape, np.int8)
    return replace(
        weights, value=stored, scale=weights.scale * 127 / top, channel_scales=scales, bits=bits
    )


def _in_blocks(draw: HardDraw, values: Array, bits: int, *, is_plain: bool) -> Operand:
    """Plain blocks are those that XNNPACK takes: whole, symmetric, with float16 scales."""
    rows, depth = values.shape
    size = draw.pick(32, 64, 128, 32) if is_plain else draw.pick(32, 16, 128, depth)
    size = draw.setting("block", size)
    size = math.gcd(size, depth) if is_plain else size
    count, half = (rows, math.ceil(depth / size)), 2 ** (bits - 1)
    scales = float(abs(values).max()) / half * magnitudes(draw, count, 0.3, 1.5)
    scales = scales.astype(np.float16) * (1 if is_plain else signs(draw, count))
    zero_points = None if is_plain else draw.arrays.integers(-half // 2, half // 2 + 1, count)
    blocks = Blocks((1, size), scales, zero_points, weight_only=not is_plain and draw.flag())
    stored = draw.arrays.integers(-half, half, values.shape, np.int8)
    return Operand(OperandType.TENSOR_QUANT_BLOCKS, value=stored, bits=bits % 8, blocks=blocks)
