"""The NDK's structures and constants, where they are not the HAL's."""

import ctypes
from collections.abc import Sequence
from enum import IntEnum
from typing import TypeVar

from hal import BadInput, FeatureLevel, Operand, OperandType, OperationType
from hal.model import MAX_RANK, PartialShape

T = TypeVar("T")

MAX_COPIED_BYTES = 128
NO_DURATION = 2**64 - 1
RUNTIME_LEVEL = max(FeatureLevel)

OPERAND_TYPES = tuple(t for t in OperandType if t <= OperandType.TENSOR_OEM_BYTE)
OPERATION_TYPES = tuple(t for t in OperationType if t <= OperationType.OEM_OPERATION)
EX_OPERATION_TYPES = tuple(t for t in OperationType if t not in OPERATION_TYPES)


class PriorityCode(IntEnum):
    LOW = 90
    MEDIUM = 100
    HIGH = 110
    DEFAULT = MEDIUM


class DurationCode(IntEnum):
    DURATION_ON_HARDWARE = 0
    DURATION_IN_DRIVER = 1
    FENCED_DURATION_ON_HARDWARE = 2
    FENCED_DURATION_IN_DRIVER = 3


class ANeuralNetworksOperandType(ctypes.Structure):
    _fields_ = (
        ("type", ctypes.c_int32),
        ("dimensionCount", ctypes.c_uint32),
        ("dimensions", ctypes.POINTER(ctypes.c_uint32)),
        ("scale", ctypes.c_float),
        ("zeroPoint", ctypes.c_int32),
    )

    def operand(self) -> Operand:
        """The operand that this describes. A per-channel one is still without its scales."""
        if self.type not in OPERAND_TYPES:
            raise BadInput(f"no operand type has the code {self.type}")
        if bool(self.dimensions) != bool(self.dimensionCount):
            raise BadInput("`dimensions` must be NULL exactly when `dimensionCount` is 0")
        if self.dimensionCount > MAX_RANK:
            raise BadInput(f"rank {self.dimensionCount} is over the limit of {MAX_RANK}")
        operand_type = OperandType(self.type)
        # The HAL accepts these two only complete, so a plain type stands in for the checks.
        checked_as = {
            OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: OperandType.TENSOR_INT8,
            OperandType.SUBGRAPH: OperandType.UINT32,
        }.get(operand_type, operand_type)
        shape = shape_of(self.dimensions[: self.dimensionCount] if self.dimensions else ())
        if checked_as is not operand_type and (self.scale or self.zeroPoint):
            raise BadInput(f"the scale and zero point of {operand_type.name} must be 0")
        operand = Operand(checked_as, shape, scale=self.scale, zero_point=self.zeroPoint)
        return operand.evolved(type=operand_type)


class ANeuralNetworksSymmPerChannelQuantParams(ctypes.Structure):
    _fields_ = (
        ("channelDim", ctypes.c_uint32),
        ("scaleCount", ctypes.c_uint32),
        ("scales", ctypes.POINTER(ctypes.c_float)),
    )


STRUCTURES = (ANeuralNetworksOperandType, ANeuralNetworksSymmPerChannelQuantParams)


def shape_of(dimensions: Sequence[int]) -> PartialShape:
    """In the NDK, 0 is an unknown size, and no dimensions are an unknown rank."""
    return tuple(size or None for size in dimensions) or None


def with_shape(operand: Operand, shape: PartialShape) -> Operand:
    """The operand with what `shape` adds to its own, which it must not contradict."""
    if not shape:
        return operand
    if not operand.accepts_shape(shape):
        other = operand.evolved(shape=shape)
        raise BadInput(f"the dimensions of {other} contradict those of {operand}")
    known = operand.shape or shape
    refined = operand.evolved(shape=tuple(a or b for a, b in zip(known, shape, strict=True)))
    refined.check_size()
    return refined


def item_at(what: str, index: int, items: Sequence[T]) -> T:
    if not 0 <= index < len(items):
        raise BadInput(f"there is no {what} {index}; the count is {len(items)}")
    return items[index]
