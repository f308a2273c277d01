"""Operands as plain tuples. Most are one number or hold nothing, and pickle is slow on those."""

from __future__ import annotations

import functools
from dataclasses import fields
from operator import attrgetter
from typing import Any

import numpy as np

from hal.enums import OperandLifeTime, OperandType
from hal.model.operand import Operand

Packed = Operand | tuple[Any, ...]

_PACKED_FIELDS = ("type", "shape", "scale", "zero_point", "value", "lifetime", "index")
_other_fields = attrgetter(*(f.name for f in fields(Operand) if f.name not in _PACKED_FIELDS))
_UNSET = _other_fields(Operand(OperandType.INT32))
_FEW_BYTES = 256


def packed(operand: Operand) -> Packed:
    """A large or an unusual one stays as it is. The index is left for its graph to set."""
    value = operand.value
    if _other_fields(operand) != _UNSET or (value is not None and value.nbytes > _FEW_BYTES):
        return operand
    kind = (int(operand.type), int(operand.lifetime))
    data = None if value is None else value.tobytes()
    return kind, operand.shape, operand.scale, operand.zero_point, data


def unpacked(row: Packed) -> Operand:
    if isinstance(row, Operand):
        return row
    kind, shape, scale, zero_point, data = row
    blank = _blank(*kind)
    value = None if data is None else np.ndarray(shape, blank.dtype, data)
    return blank.evolved(shape=shape, scale=scale, zero_point=zero_point, value=value)


@functools.cache
def _blank(type: int, lifetime: int) -> Operand:
    kind = {"type": OperandType(type), "lifetime": OperandLifeTime(lifetime)}
    return Operand(OperandType.INT32).evolved(**kind)
