"""A file's tensors as operands, and the reverse."""

import math
from dataclasses import replace

import numpy as np

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.formats.tflite.blocks import (
    file_blocks,
    in_blocks,
    needs_blocks,
    why_blocks_are_unreadable,
)
from hal.formats.tflite.contents import FileOperator, FileTensor
from hal.formats.tflite.stored import PACKED_BITS, bytes_of, values_of
from hal.model import DTYPES, Array, Operand, PartialShape

_PLAIN_TYPES = {
    "FLOAT32": OperandType.TENSOR_FLOAT32,
    "FLOAT16": OperandType.TENSOR_FLOAT16,
    "FLOAT64": OperandType.TENSOR_FLOAT64,
    "BOOL": OperandType.TENSOR_BOOL8,
    "INT64": OperandType.TENSOR_INT64,
    "INT32": OperandType.TENSOR_INT32,
    "INT16": OperandType.TENSOR_INT16,
    "INT8": OperandType.TENSOR_INT8,
    "UINT64": OperandType.TENSOR_UINT64,
    "UINT32": OperandType.TENSOR_UINT32,
    "UINT16": OperandType.TENSOR_UINT16,
    "UINT8": OperandType.TENSOR_UINT8,
}
_QUANTIZED_TYPES = {
    "UINT8": OperandType.TENSOR_QUANT8_ASYMM,
    "INT8": OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
    "INT16": OperandType.TENSOR_QUANT16_SYMM,
    "UINT16": OperandType.TENSOR_QUANT16_ASYMM,
}
_TAKE_OFFSET_INT16 = ("QUANTIZE", "SOFTMAX", "RESHAPE")


def why_unreadable(tensor: FileTensor) -> str | None:
    """The reason, if no operand can stand for this tensor."""
    if tensor.other_quantization:
        return f"{tensor.other_quantization} is not supported"
    if needs_blocks(tensor):
        return why_blocks_are_unreadable(tensor)
    stored = _stored_type(tensor)
    if stored not in _PLAIN_TYPES and not (stored in _QUANTIZED_TYPES and _is_scaled(tensor)):
        return f"{tensor.type} tensors are not supported"
    if stored in ("INT16", "UINT16") and _is_scaled(tensor) and len(tensor.scales) > 1:
        return "per-channel tensors must be of 8 bits or fewer"
    return None


def check_types(operator: FileOperator) -> None:
    """Refuse an operator with a tensor that no operand can stand for, there."""
    for tensor in filter(None, (*operator.inputs, *operator.outputs)):
        if reason := why_unreadable(tensor):
            raise InvalidModel(reason)
        if is_offset_int16(tensor) and operator.name not in _TAKE_OFFSET_INT16:
            raise InvalidModel("its int16 tensors must have a zero point of 0")
        if needs_blocks(tensor) and not tensor.blocks and operator.name != "DEQUANTIZE":
            raise InvalidModel(
                "LiteRT takes per-channel zero points and UINT4 weights only in DEQUANTIZE"
            )
        if tensor.type == "BFLOAT16" and operator.name == "BITCAST":
            raise InvalidModel("the bits of BFLOAT16 tensors cannot be read")


def operand_of(tensor: FileTensor, shape: PartialShape) -> Operand:
    """An operand with the tensor's type and name. A type that the HAL lacks becomes OEM bytes."""
    stored = _stored_type(tensor)
    if why_unreadable(tensor):
        return Operand(OperandType.TENSOR_OEM_BYTE, shape, name=tensor.name)
    if needs_blocks(tensor):
        return in_blocks(tensor)
    # Converters leave ranges on floats, and a bias's scale follows from its layer.
    if stored not in _QUANTIZED_TYPES or not _is_scaled(tensor) or is_offset_int16(tensor):
        return Operand(_PLAIN_TYPES[stored], shape, name=tensor.name)
    bits = PACKED_BITS.get(tensor.type, 0)
    if len(tensor.scales) == 1:
        scale, zero_point = tensor.scales[0], tensor.zero_point
        quantized = _QUANTIZED_TYPES[stored]
        return Operand(
            quantized, shape, scale=scale, zero_point=zero_point, bits=bits, name=tensor.name
        )
    return Operand(
        OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL,
        tensor.shape,
        # A pruned channel can have a scale of 0, which the HAL forbids.
        channel_scales=tuple(s or float(np.finfo(np.float32).tiny) for s in tensor.scales),
        channel_dim=tensor.channel_dim if len(tensor.shape) > 1 else 0,
        bits=bits,
        name=tensor.name,
    )


def constant_of(tensor: FileTensor) -> Operand:
    """The operand for a tensor that has data, or that has no elements and so needs none."""
    blank = operand_of(tensor, tensor.shape)
    if blank.is_constant:
        return blank
    if tensor.missing_file:
        return replace(blank, missing_file=tensor.missing_file)
    if why_unreadable(tensor):
        data = np.zeros(0, np.uint8) if tensor.data is None else tensor.data
        return with_value(Operand(blank.type, name=blank.name), data)
    return with_value(blank, values_of(tensor, blank.dtype))


def byte_count(tensor: FileTensor) -> int:
    """The memory that a tensor's operand takes."""
    stored = _PLAIN_TYPES.get(_stored_type(tensor), OperandType.TENSOR_INT8)
    return Operand(stored, tensor.shape).nbytes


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
        bits=operand.bits,
        name=operand.name,
    )


def in_floats(constant: Operand, name: str) -> Operand:
    """The float32 constant that a compressed one stands for."""
    if constant.value is None:
        missing_file = constant.missing_file
        return Operand(
            OperandType.TENSOR_FLOAT32, constant.shape, missing_file=missing_file, name=name
        )
    stored = constant.value
    if constant.blocks is not None:
        real = constant.blocks.dequantize(stored)
    elif constant.is_quantized:
        scales = np.array(constant.channel_scales or constant.scale, np.float32)
        trailing = (1,) * (stored.ndim - constant.channel_dim - 1)
        with np.errstate(over="ignore"):
            real = (stored.astype(np.float32) - constant.zero_point) * scales.reshape(
                scales.shape + trailing
            )
    else:
        real = stored
    return Operand(OperandType.TENSOR_FLOAT32, value=np.reshape(real, stored.shape), name=name)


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
    if operand.type in (OperandType.OEM, OperandType.TENSOR_OEM_BYTE):
        raise InvalidModel(f"LiteRT has no type for {operand.type.name}")
    data = None if operand.value is None else bytes_of(operand.value)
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
        blocks=file_blocks(operand, operand.blocks) if operand.blocks else None,
    )


def is_offset_int16(tensor: FileTensor) -> bool:
    """No quantised type holds int16 with a zero point, so its operand has plain integers."""
    return tensor.type == "INT16" and _is_scaled(tensor) and any(tensor.zero_points)


def stated_shape(tensor: FileTensor) -> tuple[int | None, ...]:
    return tensor.signature or tensor.shape


def has_constant_value(tensor: FileTensor) -> bool:
    return tensor.is_constant or tensor.sparsity is not None or math.prod(tensor.shape) == 0


def _stored_type(tensor: FileTensor) -> str:
    """The type of its operand's elements, where the HAL or NumPy lacks the file's."""
    if tensor.type in PACKED_BITS and tensor.is_constant:
        return "UINT8" if tensor.type == "UINT4" else "INT8"
    return "FLOAT32" if tensor.type == "BFLOAT16" else tensor.type


def _is_scaled(tensor: FileTensor) -> bool:
    return any(tensor.scales)
