"""Weights with a scale and a zero point for each block or each channel, in both directions."""

import math
from dataclasses import replace

import numpy as np

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileBlocks, FileTensor
from hal.formats.tflite.stored import PACKED_BITS, bytes_of, values_of
from hal.model import Array, Blocks, Operand, Shape, block_counts, format_shape

_ELEMENT_TYPES = ("INT8", "UINT8", *PACKED_BITS)
_SCALE_DTYPES = {"FLOAT32": "f4", "FLOAT16": "f2", "BFLOAT16": "f4"}
_ZERO_POINT_DTYPES = _SCALE_DTYPES | {
    **dict.fromkeys(("INT2", "INT4", "INT8"), "i1"),
    **dict.fromkeys(("UINT4", "UINT8"), "u1"),
    **{"INT16": "i2", "INT32": "i4", "INT64": "i8"},
}

# What LiteRT's and XNNPACK's kernels need of the older form.
_OLDER_BLOCK_MULTIPLE = 32
_OLDER_LEAST_ROWS = 4


def needs_blocks(tensor: FileTensor) -> bool:
    """Whether it is quantised in a way that none of NNAPI's types can hold."""
    if tensor.blocks is not None or (tensor.type == "UINT4" and any(tensor.scales)):
        return True
    is_per_channel = len(tensor.scales) > 1 and any(tensor.scales)
    has_offsets = tensor.type == "UINT8" or any(tensor.zero_points)
    return is_per_channel and tensor.type in _ELEMENT_TYPES and has_offsets


def why_blocks_are_unreadable(tensor: FileTensor) -> str | None:
    if not tensor.is_constant or tensor.sparsity is not None:
        return "a tensor in blocks, or with a zero point for each channel, must be a dense constant"
    if tensor.type not in _ELEMENT_TYPES:
        return f"{tensor.type} tensors in blocks are not supported"
    if tensor.blocks is None:
        return None
    scales, zero_points = tensor.blocks.scales, tensor.blocks.zero_points
    for part, dtypes in ((scales, _SCALE_DTYPES), (zero_points, _ZERO_POINT_DTYPES)):
        if part and not (part.is_constant and part.type in dtypes and part.sparsity is None):
            return f"`{part.name}` must be a dense constant of {', '.join(dtypes)}"
    return None


def in_blocks(tensor: FileTensor) -> Operand:
    """The constant for such weights. Unsigned ones become signed, and their zero points follow."""
    Operand(OperandType.TENSOR_INT8, tensor.shape).check_size()
    block, scales, zero_points = _by_block(tensor) if tensor.blocks else _by_channel(tensor)
    bits = PACKED_BITS.get(tensor.type, 0)
    is_unsigned = tensor.type.startswith("UINT")
    offset = 1 << ((bits or 8) - 1) if is_unsigned else 0
    parts = (tensor, *((tensor.blocks.scales, tensor.blocks.zero_points) if tensor.blocks else ()))
    missing_file = next((part.missing_file for part in parts if part and part.missing_file), "")
    value = None if missing_file else values_of(tensor, np.dtype("u1" if is_unsigned else "i1"))
    if value is not None and offset:
        value = (value - np.uint8(offset)).view(np.int8)
    return Operand(
        OperandType.TENSOR_QUANT_BLOCKS,
        tensor.shape,
        blocks=Blocks(block, scales, np.broadcast_to(zero_points - offset, scales.shape)),
        bits=bits,
        value=value,
        missing_file=missing_file,
        name=tensor.name,
    )


def file_blocks(weights: Operand, blocks: Blocks) -> FileBlocks:
    """The newer form, which can say everything."""
    zero_points = blocks.zero_points
    return FileBlocks(
        _floats(blocks.scales, f"{weights.name} scales"),
        None if zero_points is None else _floats(zero_points, f"{weights.name} zero points"),
        shape=blocks.shape,
    )


def in_older_blocks(tensor: FileTensor, weights: Operand) -> FileTensor:
    """The tensor in the form that converters write and XNNPACK takes, if that says the same."""
    blocks = weights.blocks
    if not blocks or blocks.zero_points is not None or (tensor.type, weights.rank) != ("INT4", 2):
        return tensor
    (rows, columns), (block_rows, size) = weights.dims, blocks.shape
    with np.errstate(over="ignore"):
        halves = blocks.scales.astype(np.float16)
    tiles = block_rows == 1 and not size % _OLDER_BLOCK_MULTIPLE and not columns % size
    if not tiles or rows < _OLDER_LEAST_ROWS or not np.array_equal(halves, blocks.scales):
        return tensor
    return replace(tensor, blocks=FileBlocks(_floats(halves, f"{weights.name} scales"), size=size))


def _floats(values: Array, name: str) -> FileTensor:
    return FileTensor(values.dtype.name.upper(), values.shape, name=name, data=bytes_of(values))


def _by_channel(tensor: FileTensor) -> tuple[Shape, Array, Array]:
    shape, count = tensor.shape, len(tensor.scales)
    axis = tensor.channel_dim if len(shape) > 1 else 0
    if len(tensor.zero_points) not in (1, count):
        raise InvalidModel(f"it has {count} scales, but {len(tensor.zero_points)} zero points")
    if count > 1 and not (0 <= axis < len(shape) and shape[axis] == count):
        raise InvalidModel(f"there are {count} scales for axis {axis} of {format_shape(shape)}")
    block = tuple(1 if i == axis and count > 1 else size or 1 for i, size in enumerate(shape))
    counts = block_counts(block, shape)
    along_axis = [count if i == axis else 1 for i in range(len(shape))]
    scales, zero_points = (
        np.broadcast_to(np.resize(np.array(numbers, np.float32), along_axis), counts)
        for numbers in (tensor.scales, tensor.zero_points)
    )
    return block, scales, zero_points


def _by_block(tensor: FileTensor) -> tuple[Shape, Array, Array]:
    assert tensor.blocks is not None
    stated = tensor.blocks
    block = stated.shape or (*[1] * (len(tensor.shape) - 1), stated.size)
    counts = block_counts(block, tensor.shape)
    zero_points = _for_each_block(stated.zero_points, counts, default=0)
    if not stated.shape and zero_points.any():
        raise InvalidModel("LiteRT ignores the zero points of blocks that have no `block_shape`")
    return block, _for_each_block(stated.scales, counts, default=1), zero_points


def _for_each_block(tensor: FileTensor | None, counts: Shape, default: int) -> Array:
    """One number may serve all the blocks along an axis."""
    if tensor is None or tensor.missing_file:
        return np.broadcast_to(np.float32(default), counts)
    Operand(OperandType.TENSOR_INT8, tensor.shape).check_size()
    numbers = values_of(tensor, np.dtype(_ZERO_POINT_DTYPES[tensor.type])).astype(np.float32)
    if numbers.size == math.prod(counts) and numbers.ndim != len(counts):
        return numbers.reshape(counts)
    shape = numbers.shape if numbers.size != 1 else (1,) * len(counts)
    if len(shape) != len(counts) or any(
        n not in (1, m) for n, m in zip(shape, counts, strict=True)
    ):
        raise InvalidModel(
            f"its blocks number {format_shape(counts)}, "
            f"but `{tensor.name}` has shape {format_shape(tensor.shape)}"
        )
    return np.broadcast_to(numbers.reshape(shape), counts)
