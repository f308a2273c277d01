"""QuantizeLinear and DequantizeLinear for each way in which an operand can be quantised."""

import numpy as np
from onnx import TensorProto, helper

from hal.formats.onnx.writing.values import Value, constant, node
from hal.model import Blocks, Operand

Axes = tuple[int, ...]
"""The order in which a value has its operand's axes."""
AS_IT_IS: Axes = ()

_INT4 = np.dtype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))


def quantized(real: Value, operand: Operand, axes: Axes = AS_IT_IS) -> Value:
    *parameters, axis = _parameters(operand, axes)
    real = real.cast(np.float32)
    return node("QuantizeLinear", real, *parameters, dtype=operand.dtype, axis=axis)


def dequantized(stored: Value, operand: Operand, axes: Axes = AS_IT_IS) -> Value:
    if operand.bits and stored.data is not None and -8 <= operand.zero_point < 8:
        stored = stored.cast(_INT4)
    if operand.blocks is not None:
        return _by_blocks(stored, operand, operand.blocks, axes or tuple(range(len(operand.dims))))
    scale, zero_point, axis = _parameters(operand, axes)
    zero_point = zero_point.cast(stored.dtype)
    return node("DequantizeLinear", stored, scale, zero_point, dtype=np.float32, axis=axis)


def _parameters(operand: Operand, axes: Axes) -> tuple[Value, Value, int | None]:
    if not operand.channel_scales:
        zero_point = constant(operand.zero_point, operand.dtype)
        return constant(operand.scale, np.float32), zero_point, None
    zero_points = constant(np.zeros(len(operand.channel_scales), operand.dtype))
    axis = axes.index(operand.channel_dim) if axes else operand.channel_dim
    return constant(operand.channel_scales, np.float32), zero_points, axis


def _by_blocks(stored: Value, operand: Operand, blocks: Blocks, axes: Axes) -> Value:
    """ONNX has blocks along one axis, and zero points that the stored type can hold."""
    longest = int(np.argmax(blocks.shape))
    scales = blocks.scales
    offsets = np.zeros_like(scales) if blocks.zero_points is None else blocks.zero_points
    owners = [
        np.arange(size) // step for size, step in zip(operand.dims, blocks.shape, strict=True)
    ]
    for other, owner in enumerate(owners):
        if other != longest:
            scales, offsets = scales.take(owner, other), offsets.take(owner, other)
    scales, offsets, axis = scales.transpose(axes), offsets.transpose(axes), axes.index(longest)
    zero_points = offsets.astype(np.int8).astype(stored.dtype)
    fits = np.array_equal(zero_points.astype(np.float32), offsets)
    real = node(
        "DequantizeLinear",
        stored,
        scales,
        zero_points if fits and offsets.any() else None,
        dtype=np.float32,
        axis=axis,
        block_size=blocks.shape[longest],
    )
    return real if fits else real - node("Gather", offsets * scales, owners[longest], axis=axis)
