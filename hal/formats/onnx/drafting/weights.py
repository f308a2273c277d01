"""Quantised constants, and the forms in which layers take them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hal.enums import OperandType
from hal.model import DTYPES, Array, Blocks, Operand

_SIGN_BIT = 128
_QUANTIZED_TYPES: dict[np.dtype[Any], OperandType] = {
    DTYPES[type]: type
    for type in (
        OperandType.TENSOR_QUANT8_ASYMM,
        OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
        OperandType.TENSOR_QUANT16_SYMM,
    )
}


class Grid(NamedTuple):
    """One scale and zero point for a whole tensor: what an operand's integers stand for."""

    type: OperandType
    scale: float
    zero_point: int

    @classmethod
    def of(cls, operand: Operand) -> Grid:
        return cls(operand.type, operand.scale, operand.zero_point)

    @classmethod
    def holding(cls, dtype: np.dtype[Any], scale: float, zero_point: int) -> Grid | None:
        """None if the operations on quantised tensors have no such type."""
        fits = dtype in _QUANTIZED_TYPES and not (dtype.itemsize > 1 and zero_point)
        if not (fits and np.finfo(np.float32).tiny <= scale < math.inf):
            return None
        return cls(_QUANTIZED_TYPES[dtype], float(np.float32(scale)), zero_point)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self.type]

    def on(self, operand: Operand) -> Operand:
        """`operand` with this quantisation."""
        return operand.evolved(**self._asdict())

    def nearest(self, real: Array) -> Array:
        limits = np.iinfo(self.dtype)
        with np.errstate(over="ignore"):
            steps = np.rint(real.astype(np.float32) / np.float32(self.scale)) + self.zero_point
        return np.asarray(steps.clip(limits.min, limits.max), self.dtype)

    def in_other_bytes(self) -> Grid:
        """The same numbers, in unsigned bytes if these are signed, or the other way round."""
        if self.dtype == np.uint8:
            return Grid(OperandType.TENSOR_QUANT8_ASYMM_SIGNED, self.scale, self.zero_point - 128)
        return Grid(OperandType.TENSOR_QUANT8_ASYMM, self.scale, self.zero_point + 128)


def with_value(like: Operand, value: Array | None) -> Operand:
    """Without a value, `like` is absent and stays so."""
    if value is None:
        return like
    value = np.asarray(value)
    value.flags.writeable = False
    return like.evolved(value=value, shape=value.shape)


def _flipped(stored: Array | None, dtype: np.dtype[Any]) -> Array | None:
    return None if stored is None else np.asarray(stored.view(np.uint8) ^ _SIGN_BIT).view(dtype)


def in_bytes(constant: Operand, dtype: np.dtype[Any]) -> Operand:
    """A constant of one scale in signed or in unsigned bytes. Any other stays as it is."""
    if not constant.scale or constant.dtype.itemsize > 1 or constant.dtype == dtype:
        return constant
    flipped = Grid.of(constant).in_other_bytes().on(constant).evolved(bits=0)
    return with_value(flipped, _flipped(constant.value, flipped.dtype))


def quantized_constant(
    stored: Operand, scales: Array, zero_points: Array, block: Sequence[int], bits: int = 0
) -> Operand:
    """The plainest operand for bytes that have a scale and a zero point for each `block`.

    `scales` and `zero_points` have the rank of `stored`. `bits` is 2 or 4 if the values have fewer.
    """
    zero_points = np.broadcast_to(zero_points, scales.shape).astype(np.float32)
    value, dtype, missing = stored.value, stored.dtype, stored.missing_file
    is_whole = np.array_equal(zero_points, np.rint(zero_points))
    if dtype == np.uint8 and (bits or scales.size > 1 or not is_whole):
        shift = 1 << ((bits or 8) - 1)
        value = None if value is None else (value - np.uint8(shift)).view(np.int8)
        dtype, zero_points = np.dtype(np.int8), zero_points - shift
    fields: dict[str, Any] = {"missing_file": missing, "bits": bits}
    if value is not None:
        value = np.asarray(value)
        value.flags.writeable = False
    if scales.size == 1 and is_whole:
        grid = Grid.holding(dtype, scales.item(), int(zero_points.item()))
        if grid:
            fields |= {"scale": grid.scale, "zero_point": grid.zero_point}
            return Operand(grid.type, stored.shape, value=value, **fields)
    axes = [axis for axis, count in enumerate(scales.shape) if count > 1]
    if len(axes) == 1 and block[axes[0]] == 1 and scales.min() > 0 and not zero_points.any():
        type = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
        fields |= {"channel_scales": tuple(scales.ravel()), "channel_dim": axes[0]}
    else:
        type = OperandType.TENSOR_QUANT_BLOCKS
        if dtype == np.uint8:
            value, zero_points = _flipped(value, np.dtype(np.int8)), zero_points - _SIGN_BIT
        fields["blocks"] = Blocks(tuple(block), scales, zero_points, weight_only=True)
    return Operand(type, stored.shape, value=value, **fields)


def in_blocks(constant: Operand, *, weight_only: bool = True) -> Operand:
    """8-bit weights in the one type that says whether a layer's input stays float."""
    constant = in_bytes(constant, np.dtype(np.int8))
    blocks = _blocks_of(constant)
    return constant.evolved(
        type=OperandType.TENSOR_QUANT_BLOCKS,
        blocks=Blocks(blocks.shape, blocks.scales, blocks.zero_points, weight_only=weight_only),
        scale=0.0,
        zero_point=0,
        channel_scales=(),
    )


def _blocks_of(constant: Operand) -> Blocks:
    if constant.blocks:
        return constant.blocks
    block, counts = list(constant.dims), [1] * len(constant.dims)
    if constant.channel_scales:
        block[constant.channel_dim], counts[constant.channel_dim] = 1, -1
    scales = np.reshape(constant.channel_scales or constant.scale, counts)
    return Blocks(tuple(block), scales, np.full(scales.shape, constant.zero_point))


def as_floats(constant: Operand, type: OperandType) -> Operand:
    """The numbers that a quantised constant stands for."""
    if constant.value is None:
        return Operand(type, constant.shape, missing_file=constant.missing_file)
    return Operand(type, value=np.asarray(_blocks_of(constant).dequantize(constant.value)))


def rearranged(constant: Operand, name: str, setting: Sequence[int]) -> Operand | None:
    """The RESHAPE or TRANSPOSE of a constant that has several scales, if they can follow it."""
    view = np.reshape if name == "RESHAPE" else np.transpose
    shape = view(np.broadcast_to(False, constant.dims), setting).shape
    changes: dict[str, Any] = {"shape": shape}
    if blocks := constant.blocks:
        if name == "RESHAPE":
            return None
        offsets = None if blocks.zero_points is None else blocks.zero_points.transpose(setting)
        changes["blocks"] = Blocks(
            tuple(blocks.shape[axis] for axis in setting),
            blocks.scales.transpose(setting),
            offsets,
            weight_only=blocks.weight_only,
        )
    elif name == "TRANSPOSE":
        changes["channel_dim"] = list(setting).index(constant.channel_dim)
    else:
        place = math.prod(constant.dims[: constant.channel_dim]), len(constant.channel_scales)
        places = [(math.prod(shape[:axis]), size) for axis, size in enumerate(shape)]
        if place not in places:
            return None
        changes["channel_dim"] = places.index(place)
    value = None if constant.value is None else view(constant.value, setting)
    return with_value(constant.evolved(**changes), value)
