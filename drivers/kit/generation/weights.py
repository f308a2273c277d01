"""The weights and biases of layers, in the number formats that converters give them."""

from __future__ import annotations

import numpy as np

from drivers.kit.cases import along
from drivers.kit.generation.draw import Draw
from hal import Operand, OperandType
from hal.model import Array, Shape


def one_sided(draw: Draw, shape: Shape, channel_axis: int) -> Array:
    """Values of up to 1, which are much the same within a channel."""
    levels = draw.arrays.permutation(np.linspace(1, 0.2, shape[channel_axis]))
    return np.asarray(along(levels, channel_axis, len(shape)) * draw.arrays.uniform(0.9, 1, shape))


def may_be_per_channel(draw: Draw) -> bool:
    return draw.wide or draw.declaration.name != "FULLY_CONNECTED"


def weights_holding(draw: Draw, values: Array, channel_axis: int) -> Operand:
    if not draw.quantized:
        return draw.holding(values)
    is_16_bit = draw.dtype.itemsize == 2
    if may_be_per_channel(draw) and (is_16_bit or draw.flag()):
        return draw.per_channel(values, channel_axis)
    if draw.dtype.kind == "i" and (draw.plain or draw.wide):
        # Converters give signed weights no zero point.
        return draw.holding(values, quantization=(float(abs(values).max()) / 127, 0))
    return draw.holding(values)


def bias_holding(draw: Draw, offsets: Array, x: Operand, weights: Operand) -> Operand:
    if not draw.quantized:
        return draw.holding(offsets)
    scales = x.scale * np.asarray(weights.channel_scales or weights.scale)
    bias_type = OperandType.TENSOR_INT64 if x.dtype.itemsize == 2 else OperandType.TENSOR_INT32
    return Operand(bias_type, value=np.rint(offsets / scales), scale=x.scale * weights.scale)
