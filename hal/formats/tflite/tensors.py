"""A file's tensors as operands, and the reverse."""

import math

import numpy as np

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.sparse import densified
from hal.model import DTYPES, Array, Operand, PartialShape, format_shape

_PLAIN_TYPES = {
    "FLOAT32": OperandType.TENSOR_FLOAT32,
    "FLOAT16": OperandType.TENSOR_FLOAT16,
    "FLOAT64": OperandType.TENSOR_FLOAT64,
    "BOOL": OperandType.TENSOR_BOOL8,
    "INT64": OperandType.TENSOR_INT64,
    "INT32": OperandType.TENSOR_INT32,
    "INT16": OperandType.TENSOR_INT16,
    "INT8": OperandType.TENSOR_INT8,
    "UINT32": OperandType.TENSOR_UINT32,
    "UINT8": OperandType.TENSOR_UINT8,
}
_QUANTIZED_TYPES = {
    "UINT8": OperandType.TENSOR_QUANT8_ASYMM,
    "INT8": OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
    "INT16": OperandType.TENSOR_QUANT16_SYMM,
    "UINT16": OperandType.TENSOR_QUANT16_ASYMM,
}
# Signed weights with several values a byte, which become int8.
_PACKED_BITS = {"INT4": 4, "INT2": 2}


def why_unreadable(tensor: FileTensor) -> str | None:
    """The reason, if no operand can stand for this tensor."""
    stored = _stored_type(tensor)
    if stored not in _PLAIN_TYPES and not (stored in _QUANTIZED_TYPES and _is_scaled(tensor)):
        return f"{tensor.type} tensors are not supported"
    if tensor.has_other_quantization:
        return "quantisation by blocks is not supported"
    is_per_channel = stored in _QUANTIZED_TYPES and len(tensor.scales) > 1
    if is_per_channel and (stored != "INT8" or any(tensor.zero_points)):
        return "per-channel tensors must be signed and of 8 bits or fewer, with zero points of 0"
    return None


def operand_of(tensor: FileTensor, shape: PartialShape) -> Operand:
    """An operand with the tensor's type and name. A type that the HAL lacks becomes OEM bytes."""
    stored = _stored_type(tensor)
    if why_unreadable(tensor):
        return Operand(OperandType.TENSOR_OEM_BYTE, shape, name=tensor.name)
    # Converters leave ranges on floats, and a bias's scale follows from its layer.
    if stored not in _QUANTIZED_TYPES or not _is_scaled(tensor) or is_offset_int16(tensor):
        return Operand(_PLAIN_TYPES[stored], shape, name=tensor.name)
    if len(tensor.scales) == 1:
        scale, zero_point = tensor.scales[0], tensor.zero_point
        quantized = _QUANTIZED_TYPES[stored]
        return Operand(quantized, shape, scale=scale, zero_point=zero_point, name=tensor.name)
    return Operand(
        OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL,
        tensor.shape,
        # A pruned channel can have a scale of 0, which the HAL forbids.
        channel_scales=tuple(s or float(np.finfo(np.float32).tiny) for s in tensor.scales),
        channel_dim=tensor.channel_dim if len(tensor.shape) > 1 else 0,
        name=tensor.name,
    )


def constant_of(tensor: FileTensor) -> Operand:
    """The operand for a tensor that has data, or that has no elements and so needs none."""
    blank = operand_of(tensor, tensor.shape)
    data = np.zeros(0, np.uint8) if tensor.data is None else tensor.data
    if why_unreadable(tensor):
        return with_value(Operand(blank.type, name=blank.name), data)
    values = _unpacked(data, _PACKED_BITS[tensor.type]) if tensor.type in _PACKED_BITS else data
    if tensor.type == "BOOL":
        values = values != 0
    values = values[: len(values) - len(values) % blank.dtype.itemsize].view(blank.dtype)
    if tensor.sparsity is not None:
        values = densified(values, tensor.shape, tensor.sparsity)
    elif values.size < blank.size:
        raise InvalidModel(
            f"shape {format_shape(tensor.shape)} needs {blank.size:,} values, "
            f"but the file has {values.size:,}"
        )
    # BLAS is slow on weights that the file has left unaligned.
    aligned = np.require(values.reshape(-1)[: blank.size], requirements="A")
    return with_value(blank, aligned.reshape(tensor.shape))


def blank_like(operand: Operand, shape: PartialShape = None, name: str = "") -> Operand:
    """A new operand with the type and quantisation of `operand`."""
    scale, zero_point = operand.scale, operand.zero_point
    return Operand(operand.type, shape, scale=scale, zero_point=zero_point, name=name)


def with_value(operand: Operand, value: Array) -> Operand:
    """A constant with the type, quantisation and name of `operand`."""
    return Operand(
        operand.type,
        value=value,
        scale=operand.scale,
        zero_point=operand.zero_point,
        channel_scales=operand.channel_scales,
        channel_dim=operand.channel_dim,
        name=operand.name,
    )


def zero_bias(x: Operand, weights: Operand, channels: int) -> Operand:
    """The bias of a layer that has none."""
    zeros = np.broadcast_to(np.int8(0), channels)
    if not x.is_quantized:
        return Operand(x.type, value=zeros)
    integers = OperandType.TENSOR_INT32 if x.dtype.itemsize == 1 else OperandType.TENSOR_INT64
    return Operand(integers, value=zeros, scale=x.scale * weights.scale)


def differently_quantized(*operands: Operand) -> bool:
    return len({(operand.scale, operand.zero_point) for operand in operands}) > 1


def tensor_of(operand: Operand) -> FileTensor:
    """The file's tensor for an operand. A scalar becomes a tensor of rank 0."""
    if operand.type in (OperandType.OEM, OperandType.TENSOR_OEM_BYTE) or operand.blocks:
        raise InvalidModel(f"LiteRT has no type for {operand.type.name}")
    data = None if operand.value is None else np.frombuffer(operand.value.tobytes(), np.uint8)
    scales = operand.channel_scales or ((operand.scale,) if operand.scale else ())
    return FileTensor(
        DTYPES[operand.type].name.upper(),
        operand.nominal_shape,
        name=operand.name,
        signature=None if operand.is_sized else operand.shape,
        scales=scales,
        zero_points=(operand.zero_point,) * len(scales),
        channel_dim=operand.channel_dim,
        data=data,
    )


def is_offset_int16(tensor: FileTensor) -> bool:
    """No quantised type holds int16 with a zero point, so its operand has plain integers."""
    return tensor.type == "INT16" and _is_scaled(tensor) and any(tensor.zero_points)


def stated_shape(tensor: FileTensor) -> tuple[int | None, ...]:
    return tensor.signature or tensor.shape


def has_constant_value(tensor: FileTensor) -> bool:
    return tensor.data is not None or tensor.sparsity is not None or math.prod(tensor.shape) == 0


def _stored_type(tensor: FileTensor) -> str:
    return "INT8" if tensor.type in _PACKED_BITS and tensor.data is not None else tensor.type


def _is_scaled(tensor: FileTensor) -> bool:
    return any(tensor.scales)


def _unpacked(packed: Array, bits: int) -> Array:
    """The lowest bits come first. Shifting a value to the top and back extends its sign."""
    signed, top = packed.view(np.int8), 8 - bits
    values = [(signed << (top - start)) >> top for start in range(0, 8, bits)]
    return np.stack(values, axis=-1).reshape(-1)
