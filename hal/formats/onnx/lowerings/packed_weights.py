"""Weights of a few bits each, packed into bytes and scaled by blocks."""

import math
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from hal.formats.onnx.drafting import Tensor, gather, matmul, require
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.quantization import MICROSOFT, Scaling, dequantized
from hal.model import Operand

_NARROW_TYPES = {2: TensorProto.UINT2, 4: TensorProto.UINT4, 8: 0}

# What each of the sixteen codes stands for: bitsandbytes' FP4 and NF4.
_FP4 = (0, 1 / 192, 2 / 3, 1, 1 / 3, 1 / 2, 1 / 6, 1 / 4)
_CODE_BOOKS = (
    (*_FP4, *(-number for number in _FP4)),
    (
        *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ),
)


def _unpacked(packed: Tensor, bits: int, length: int) -> Tensor:
    """The first `length` numbers of each row of bytes, from the lowest bits of each."""
    require(packed.dtype == np.uint8, f"packed numbers are in uint8, not {packed.dtype}")
    require(bits in _NARROW_TYPES, f"`bits` cannot be {bits}")
    *rows, count = packed.dims
    require(0 < length <= count * 8 // bits, f"{count} bytes do not hold {length} numbers")
    if missing := packed.operand.missing_file:
        result = Tensor(
            packed.draft, Operand(packed.operand.type, (*rows, length), missing_file=missing)
        )
    else:
        shifts = np.arange(0, 8, bits, dtype=np.uint8)
        numbers = packed.array[..., np.newaxis] >> shifts & np.uint8((1 << bits) - 1)
        result = Tensor.constant(packed.draft, numbers.reshape(*rows, -1)[..., :length])
    return replace(result, narrow_type=_NARROW_TYPES[bits])


def _middle(scales: Tensor, bits: int) -> Tensor:
    """The zero points that unsigned numbers have by default."""
    return Tensor.constant(scales.draft, np.broadcast_to(np.uint8(1 << (bits - 1)), scales.dims))


@lowering("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(node: Node) -> Tensor:
    # It allows a less exact input, and asks for none.
    node.ignore("accuracy_level")
    require(not node.get("weight_prepacked", 0), "its weights are packed for one kind of GPU")
    x, zero_points, bias = node.x, node.optional(3), node.optional(5)
    units, depth, bits, block = node["N"], node["K"], node.get("bits", 4), node["block_size"]
    require(min(units, depth, block) > 0, "`N`, `K` and `block_size` must be positive")
    scales = node.input(2).reshaped((units, -(-depth // block)))
    stored = _unpacked(node.input(1).reshaped((units, -1)), bits, depth)
    if zero_points is None:
        zero_points = _middle(scales, bits)
    elif zero_points.dtype == np.uint8:
        zero_points = _unpacked(zero_points.reshaped((units, -1)), bits, scales.length(1))
    scaling = Scaling(scales, zero_points.reshaped(scales.dims), axis=1, block=block)
    result = matmul(x, dequantized(stored, scaling, x.dtype).moved(0, 1))
    return result + bias if bias else result


@lowering("GatherBlockQuantized", domain=MICROSOFT, takes_narrow=True)
def gather_block_quantized(node: Node) -> Tensor:
    table, scales, zero_points = node.x, node.input(2), node.optional(3)
    bits, axis, block = (
        node.get("bits", 4),
        node.get("quantize_axis", 1),
        node.get("block_size", 128),
    )
    require(block > 0, f"`block_size` cannot be {block}")
    if not table.narrow_type:
        table = _unpacked(table, bits, table.length(-1) * 8 // bits)
        zero_points = zero_points and _unpacked(zero_points, bits, scales.length(-1))
        zero_points = zero_points or _middle(scales, bits)
    real = dequantized(table, Scaling(scales, zero_points, axis, block), scales.dtype)
    return gather(real, node.input(1), node.get("gather_axis", 0))


@lowering("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(node: Node) -> Tensor:
    """No scale gives these numbers, so the weights become floats."""
    require(not node.get("training_mode", 0), "nnhal does not train")
    require(node.get("transB", 1), "`transB` must be set")
    x, codes, largest = node.inputs()
    shape, block, kind = (node["N"], node["K"]), node["block_size"], node["quant_type"]
    require(kind in (0, 1) and block > 0, f"`quant_type` {kind} in blocks of {block} is unknown")
    count = math.prod(shape)
    fits = codes.size == -(-count // 2) and largest.size == -(-count // block)
    require(fits and min(shape) > 0, "its weights and their scales do not fit `N` and `K`")
    if missing := codes.operand.missing_file or largest.operand.missing_file:
        weights = Tensor(node.draft, Operand(x.operand.type, shape, missing_file=missing))
    else:
        pairs = np.stack([codes.array.ravel() >> 4, codes.array.ravel() & 15], -1).ravel()[:count]
        scales = largest.array.ravel()[np.arange(count) // block]
        numbers = np.array(_CODE_BOOKS[kind], x.dtype)[pairs] * scales
        weights = node.constant(numbers.reshape(shape), x.dtype)
    return matmul(x, weights.moved(0, 1))
