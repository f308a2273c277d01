"""LiteRT's dynamic-range layers, which quantise a float input to meet their 8-bit weights.

In ONNX's arithmetic they have one range for the whole tensor, as DynamicQuantizeLinear has. In any
other they have one for each row or image, and the steps are spelt out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hal.formats.onnx.writing.call import Call
from hal.formats.onnx.writing.qdq import Axes, dequantized
from hal.formats.onnx.writing.values import (
    Value,
    constant,
    node,
    nodes,
    reduced,
    round_half_away,
    where,
)
from hal.model import Operand


def dynamic_range_product(
    call: Call,
    x: Value,
    weights: Operand,
    order: Axes,
    product: Callable[[Value, Value], Value] = lambda x, y: node("MatMul", x, y),
    *,
    axes: Sequence[int] = (-1,),
    asymmetric: bool,
) -> Value:
    """`product` of `x` and the weights, whose axes it takes in `order`.

    `x` has a range for each slice over `axes`, of which the first has the result's channels.
    """
    steps, scale = _quantized(x, axes, asymmetric)
    if weights.blocks:
        return product(steps, call.real(weights, order)) * scale
    unscaled = weights.evolved(scale=1.0, channel_scales=())
    whole = dequantized(call.stored(weights, order), unscaled)
    scales = np.array(weights.channel_scales or weights.scale, np.float32)
    return product(steps, whole) * scales.reshape(-1, *[1] * (len(axes) - 1)) * scale


def linear_product(
    call: Call, x: Value, weights: Operand, order: Axes, type: str, **attributes: Any
) -> Value:
    """The layer in ONNX's own arithmetic. `type` is MatMul, Conv or ConvTranspose."""
    steps, scale, zero_point = nodes("DynamicQuantizeLinear", [x], [np.uint8, np.float32, np.uint8])
    if weights.blocks or type == "ConvTranspose":
        centred = steps.cast(np.float32) - zero_point.cast(np.float32)
        return node(type, centred, call.real(weights, order), **attributes) * scale
    # Unsigned weights, as some processors saturate sums of products with signed ones.
    stored = (call.stored(weights, order).cast(np.int32), constant(weights.zero_point, np.int32))
    unsigned, offset = (_plus_128(each).cast(np.uint8) for each in stored)
    sums = node(f"{type}Integer", steps, unsigned, zero_point, offset, dtype=np.int32, **attributes)
    scales = np.array(weights.channel_scales or weights.scale, np.float32)
    is_by_plane = type == "Conv" and weights.channel_scales
    return sums.cast(np.float32) * (scale * (scales.reshape(-1, 1, 1) if is_by_plane else scales))


def _plus_128(stored: Value) -> Value:
    return stored + 128 if stored.data is None else constant(stored.data + 128)


def _quantized(x: Value, axes: Sequence[int], asymmetric: bool) -> tuple[Value, Value]:
    low = reduced("ReduceMin", x, axes).clip(None, 0)
    high = reduced("ReduceMax", x, axes).clip(0, None)
    is_flat = low.equals(high)
    if not asymmetric:
        reach = where(is_flat, 127, node("Max", -low, high))
        return round_half_away(x * (127 / reach)).clip(-127, 127), reach / 127
    low, high = low.cast(np.float64), high.cast(np.float64)
    exact_scale = where(is_flat, 1, (high - low) / 255)
    zero_point = round_half_away(-128 - low / exact_scale).clip(-128, 127).cast(np.float32)
    scale = exact_scale.cast(np.float32)
    return round_half_away(x * (1 / scale) + zero_point).clip(-128, 127) - zero_point, scale
