"""Arithmetic on two tensors, with broadcasting."""

from hal.enums import FusedActivation, OperationType
from hal.operand import Operand, Shape
from hal.operations.rules import Rules
from hal.operations.table import operation
from hal.operations.type_sets import (
    FLOAT16,
    FLOAT32,
    INT32,
    INT64,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    V1_0,
    V1_2,
    V1_3,
)


@operation(
    OperationType.ADD,
    since={FLOAT32 | QUANT8: V1_0, FLOAT16: V1_2, QUANT8_SIGNED | INT32: V1_3},
    wider=QUANT16_SYMM | INT64,
)
def add(
    rules: Rules, x: Operand, y: Operand, activation: FusedActivation = FusedActivation.NONE
) -> Shape:
    """Add two tensors."""
    rules.output(x.type)
    rules.type(y, x.type)
    rules.nnapi_max_rank(x)
    rules.nnapi_max_rank(y)
    return rules.broadcast(x, y)
