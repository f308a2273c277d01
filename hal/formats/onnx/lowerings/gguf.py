"""DequantizePacked, for those of GGUF's formats that have blocks of 32 numbers."""

import math
from collections.abc import Callable

import numpy as np

from hal.enums import OperandType
from hal.formats.onnx.drafting import Tensor, concatenate, elementwise, gather, require, split
from hal.formats.onnx.element_types import dtype_of
from hal.formats.onnx.lowerings.node import Node, lowering

_BLOCK = 32
_NON_LINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
# Twice the values of a 4-bit float. Its scale is then half a power of two.
_DOUBLED_FLOAT4 = (0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)


def _half(pairs: Tensor) -> Tensor:
    halves = pairs.draft.add("litert.BITCAST", pairs.natural, type=OperandType.TENSOR_FLOAT16)
    return Tensor(pairs.draft, halves).cast(np.float32).unsqueezed(1)


def _shifted(stored: Tensor, bits: int | np.ndarray) -> Tensor:
    return elementwise("FLOOR", stored.cast(np.float32) * 0.5**bits)


def _nibbles(stored: Tensor) -> Tensor:
    """The low half of each byte, and then the high half of each."""
    high = _shifted(stored, 4)
    return concatenate([stored.cast(np.float32) - high * 16, high], 1)


def _five_bits(fifths: Tensor, stored: Tensor) -> Tensor:
    places, each = np.arange(8), fifths.unsqueezed(2)
    bits = _shifted(each, places) - _shifted(each, places + 1) * 2
    return _nibbles(stored) + bits.reshaped((-1, _BLOCK)) * 16


def _coded(table: np.ndarray | tuple[int, ...], codes: Tensor) -> Tensor:
    return gather(Tensor.constant(codes.draft, table, np.float32), codes.cast(np.int32), 0)


def _microscaled(exponent: Tensor, stored: Tensor) -> Tensor:
    return _coded(0.5 ** (128 - np.arange(256)), exponent) * _coded(
        _DOUBLED_FLOAT4, _nibbles(stored)
    )


_FORMATS: dict[str, tuple[list[int], Callable[..., Tensor]]] = {
    "gguf:q4_0": ([2, 16], lambda d, q: _half(d) * (_nibbles(q) - 8)),
    "gguf:q4_1": ([2, 2, 16], lambda d, m, q: _half(d) * _nibbles(q) + _half(m)),
    "gguf:q5_0": ([2, 4, 16], lambda d, h, q: _half(d) * (_five_bits(h, q) - 16)),
    "gguf:q5_1": ([2, 2, 4, 16], lambda d, m, h, q: _half(d) * _five_bits(h, q) + _half(m)),
    "gguf:q8_0": ([2, 32], lambda d, q: _half(d) * q.cast(np.int8).cast(np.float32)),
    "gguf:iq4_nl": ([2, 16], lambda d, q: _half(d) * _coded(_NON_LINEAR, _nibbles(q))),
    "gguf:mxfp4": ([1, 16], _microscaled),
}
"""The bytes of each field of a block, and its numbers from those fields."""


@lowering("DequantizePacked")
def dequantize_packed(node: Node) -> Tensor:
    x, shape, name = node.x, node["shape"], node["format"]
    dtype = dtype_of(node.get("output_dtype", 1) or 1)
    if 0 in shape and not x.size:
        return node.constant(np.zeros(shape, dtype))
    require(name in _FORMATS, f"the format `{name}` is not supported")
    fields, decode = _FORMATS[name]
    blocks = math.prod(shape) // _BLOCK
    fits = shape and shape[-1] % _BLOCK == 0 and x.dims == (blocks * sum(fields),)
    require(fits and x.dtype == np.uint8, f"its input is not the bytes of shape {shape}")
    return decode(*split(x.reshaped((blocks, -1)), 1, fields)).reshaped(shape).cast(dtype)
