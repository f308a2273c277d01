"""Short names for the operand types and feature levels that declarations speak of."""

import functools
from collections.abc import Collection, Mapping, Sequence

from hal.enums import FeatureLevel, OperandType
from hal.model.operand import TENSOR_TYPES

TypeSet = frozenset[OperandType]
Levels = Mapping[TypeSet, FeatureLevel]
Types = OperandType | Collection[OperandType]
"""One operand type, or a choice of them."""

NO_TYPES: TypeSet = frozenset()
BLOCKS = frozenset({OperandType.TENSOR_QUANT_BLOCKS})
"""A type for weights, which only the operations that name it take."""
ANY_TENSOR = TENSOR_TYPES - BLOCKS
FLOAT32 = frozenset({OperandType.TENSOR_FLOAT32})
FLOAT16 = frozenset({OperandType.TENSOR_FLOAT16})
FLOAT = FLOAT32 | FLOAT16
FLOAT64 = frozenset({OperandType.TENSOR_FLOAT64})
INT32 = frozenset({OperandType.TENSOR_INT32})
INT64 = frozenset({OperandType.TENSOR_INT64})
BOOL8 = frozenset({OperandType.TENSOR_BOOL8})
QUANT8 = frozenset({OperandType.TENSOR_QUANT8_ASYMM})
QUANT8_SIGNED = frozenset({OperandType.TENSOR_QUANT8_ASYMM_SIGNED})
QUANT8_SYMM = frozenset({OperandType.TENSOR_QUANT8_SYMM})
PER_CHANNEL = frozenset({OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL})
QUANT16_SYMM = frozenset({OperandType.TENSOR_QUANT16_SYMM})
QUANT16_ASYMM = frozenset({OperandType.TENSOR_QUANT16_ASYMM})

V1_0 = FeatureLevel.FEATURE_LEVEL_1
V1_1 = FeatureLevel.FEATURE_LEVEL_2
V1_2 = FeatureLevel.FEATURE_LEVEL_3
V1_3 = FeatureLevel.FEATURE_LEVEL_4
LEVEL_6 = FeatureLevel.FEATURE_LEVEL_6
LEVEL_7 = FeatureLevel.FEATURE_LEVEL_7

EXTENSION_TYPES = frozenset(t for t in OperandType if t >= OperandType.TENSOR_INT64) - BLOCKS
INTEGER = INT32 | (EXTENSION_TYPES - FLOAT64)
RARE_INTEGERS = frozenset({OperandType.TENSOR_UINT16, OperandType.TENSOR_UINT64})
"""Only ONNX files hold these."""
QUANTIZED = QUANT8 | QUANT8_SIGNED | QUANT16_SYMM
"""The types of quantised activations in `.tflite` files."""
INT8_WEIGHTS = QUANT8_SIGNED | QUANT8_SYMM

COMMON_TYPES = FLOAT | INT32 | QUANT8 | QUANT8_SIGNED
FLOAT_SINCE_V1_0 = {FLOAT32: V1_0, FLOAT16: V1_2}
QUANT8_SINCE_V1_2 = {FLOAT32: V1_0, FLOAT16 | QUANT8: V1_2, QUANT8_SIGNED: V1_3}
"""For the first operations that at first took only float32."""
COMMON_SINCE_V1_2 = {FLOAT | INT32 | QUANT8: V1_2, QUANT8_SIGNED: V1_3}


def float_and_quant8_since(first: FeatureLevel) -> dict[TypeSet, FeatureLevel]:
    """The types of an operation that came at level `first`, and those that it gained later."""
    return {FLOAT32 | QUANT8: first, FLOAT16: V1_2, QUANT8_SIGNED: V1_3}


@functools.cache
def level_of_type(operand_type: OperandType) -> FeatureLevel:
    """The first feature level that has this operand type."""
    if operand_type in EXTENSION_TYPES or operand_type in BLOCKS:
        return V1_2
    if operand_type <= OperandType.TENSOR_QUANT8_ASYMM or operand_type >= OperandType.OEM:
        return V1_0
    return V1_3 if operand_type >= OperandType.TENSOR_QUANT8_ASYMM_SIGNED else V1_2


def as_type_set(types: Types) -> TypeSet:
    return frozenset({types} if isinstance(types, OperandType) else types)


def describe_types(types: TypeSet) -> str:
    return "a tensor" if types >= ANY_TENSOR else join_or([t.name for t in sorted(types)])


def join_or(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"
