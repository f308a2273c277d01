"""Tensors in a program's own memory."""

import ctypes

import numpy as np
from numpy.typing import DTypeLike

from hal import BadInput, Operand, OperandType
from hal.model import Array, Shape

MAX_BUFFER_BYTES = 2**32 - 1

# One array type serves every length, as making a ctypes type is slow.
_Bytes = ctypes.c_uint8 * MAX_BUFFER_BYTES


def bytes_at(address: int, length: int) -> Array:
    """The program's memory itself, not a copy."""
    if not 0 < length <= MAX_BUFFER_BYTES:
        raise BadInput(f"a buffer must have from 1 to {MAX_BUFFER_BYTES:,} bytes, not {length:,}")
    return np.frombuffer(memoryview(_Bytes.from_address(address)), np.uint8, length)


def fitted(operand: Operand, buffer: Array, *, padded: bool = False) -> Array:
    """The bytes of `buffer` that hold an operand, which must be all unless it is `padded`."""
    if operand.type is OperandType.OEM:
        return buffer
    if not operand.is_sized:
        raise BadInput(f"a value needs known dimensions, but the operand is {operand}")
    if buffer.size < operand.nbytes or (buffer.size > operand.nbytes and not padded):
        raise BadInput(f"the length is {buffer.size}, but {operand} has {operand.nbytes} bytes")
    return buffer[: operand.nbytes]


def as_tensor(operand: Operand, buffer: Array) -> Array:
    """A view of bytes that fit the operand."""
    return buffer.view(operand.dtype).reshape(operand.dims if operand.is_sized else -1)


def snapshot(tensor: Array) -> Array:
    """An aligned copy, which nothing changes. In C, any byte but 0 is true."""
    copy = np.array(tensor.view(np.uint8) if tensor.dtype == bool else tensor, tensor.dtype)
    copy.flags.writeable = False
    return copy


def tensor_at(address: int, shape: Shape, dtype: DTypeLike) -> Array:
    """The program's tensor itself, not a copy. One without elements needs no address."""
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, memoryview(_Bytes.from_address(address)))
