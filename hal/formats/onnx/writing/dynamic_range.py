"""LiteRT's dynamic-range layers, which quantise a float input to meet their 8-bit weights.

ONNX's DynamicQuantizeLinear has one range for a whole tensor, where these have one for each row
or image. So the steps are spelt out.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hal.formats.onnx.writing.call import Call
from hal.formats.onnx.writing.qdq import Axes, dequantized
from hal.formats.onnx.writing.values import Value, node, reduced, round_half_away, where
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
