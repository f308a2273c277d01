"""The operand type for each of ONNX's element types."""

import functools
from typing import Any

import numpy as np
from onnx import TensorProto

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.model import DTYPES

OPERAND_TYPES: dict[int, OperandType] = {
    TensorProto.FLOAT: OperandType.TENSOR_FLOAT32,
    TensorProto.FLOAT16: OperandType.TENSOR_FLOAT16,
    TensorProto.DOUBLE: OperandType.TENSOR_FLOAT64,
    TensorProto.BOOL: OperandType.TENSOR_BOOL8,
    TensorProto.INT8: OperandType.TENSOR_INT8,
    TensorProto.INT16: OperandType.TENSOR_INT16,
    TensorProto.INT32: OperandType.TENSOR_INT32,
    TensorProto.INT64: OperandType.TENSOR_INT64,
    TensorProto.UINT8: OperandType.TENSOR_UINT8,
    TensorProto.UINT16: OperandType.TENSOR_UINT16,
    TensorProto.UINT32: OperandType.TENSOR_UINT32,
    TensorProto.UINT64: OperandType.TENSOR_UINT64,
}
_ELEMENT_TYPES = {DTYPES[ours]: theirs for theirs, ours in OPERAND_TYPES.items()}


def dtype_of(element_type: int) -> np.dtype[Any]:
    """The NumPy type for a `TensorProto.DataType` that nnhal has."""
    if element_type not in OPERAND_TYPES:
        raise InvalidModel(f"nnhal has no tensors of type {type_name(element_type)}")
    return DTYPES[OPERAND_TYPES[element_type]]


def element_type_of(dtype: np.dtype[Any]) -> int:
    if dtype not in _ELEMENT_TYPES:
        raise InvalidModel(f"nnhal has no tensors of type {dtype}")
    return _ELEMENT_TYPES[dtype]


def operand_type_of(dtype: np.dtype[Any]) -> OperandType:
    """The operand type that holds such numbers as they are, without a scale."""
    return OPERAND_TYPES[element_type_of(dtype)]


@functools.lru_cache(maxsize=64)
def type_name(element_type: int) -> str:
    if element_type not in TensorProto.DataType.values():
        return f"number {element_type}"
    return str(TensorProto.DataType.Name(element_type)).lower()
