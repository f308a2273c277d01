"""CAST_EX, which unlike CAST converts the real values that quantised elements stand for."""

from hal.enums import OperationType
from hal.operand import Operand, Shape
from hal.operations.rules import Rules
from hal.operations.table import operation
from hal.operations.type_sets import BOOL8, COMMON_TYPES


@operation(OperationType.CAST_EX, since=COMMON_TYPES | BOOL8)
def cast_ex(rules: Rules, x: Operand) -> Shape:
    """Convert to the output's type, applying the scales and zero points that CAST ignores.

    A quantised result is rounded and an integer one truncated; both saturate.
    """
    rules.output(COMMON_TYPES | BOOL8)
    return x.dims
