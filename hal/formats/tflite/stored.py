"""A constant's bytes as numbers, and the reverse."""

import math

import numpy as np

from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.sparse import densified
from hal.model import Array, format_shape

PACKED_BITS = {"INT4": 4, "UINT4": 4, "INT2": 2}
"""The types with several values a byte."""


def values_of(tensor: FileTensor, dtype: np.dtype[np.generic]) -> Array:
    """The elements of a constant, each in a `dtype` of its own."""
    values = np.zeros(0, np.uint8) if tensor.data is None else tensor.data
    if tensor.type in PACKED_BITS:
        values = _unpacked(values.view(dtype), PACKED_BITS[tensor.type])
    elif tensor.type == "BFLOAT16":
        values = (_viewed(values, np.dtype(np.uint16)).astype(np.uint32) << 16).view(dtype)
    else:
        values = values != 0 if tensor.type == "BOOL" else _viewed(values, dtype)
    size = math.prod(tensor.shape)
    if tensor.sparsity is not None:
        values = densified(values, tensor.shape, tensor.sparsity)
    elif values.size < size:
        raise InvalidModel(
            f"shape {format_shape(tensor.shape)} needs {size:,} values, "
            f"but the file has {values.size:,}"
        )
    # BLAS is slow on weights that the file has left unaligned.
    values = np.require(values.reshape(-1)[:size], requirements="A").reshape(tensor.shape)
    values.flags.writeable = False
    return values


def bytes_of(values: Array, bits: int = 0) -> Array:
    """With `bits`, several int8 values share each byte."""
    flat = np.frombuffer(values.tobytes(), np.uint8)
    if not bits:
        return flat
    per_byte = 8 // bits
    parts = np.pad(flat & (1 << bits) - 1, (0, -flat.size % per_byte)).reshape(-1, per_byte)
    return np.asarray(np.bitwise_or.reduce(parts << np.arange(0, 8, bits, dtype=np.uint8), axis=1))


def _viewed(data: Array, dtype: np.dtype[np.generic]) -> Array:
    return data[: len(data) - len(data) % dtype.itemsize].view(dtype)


def _unpacked(packed: Array, bits: int) -> Array:
    """The lowest bits come first. Shifting a value to the top and back extends any sign."""
    top = 8 - bits
    values = [(packed << (top - start)) >> top for start in range(0, 8, bits)]
    return np.stack(values, axis=-1).reshape(-1)
