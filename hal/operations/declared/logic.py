"""Comparisons, Boolean logic and selection."""

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    BOOL8,
    COMMON_SINCE_V1_2,
    FLOAT,
    FLOAT64,
    INT32,
    INTEGER,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    QUANTIZED,
    V1_2,
    V1_3,
)

_COMPARISON_LEVELS = {BOOL8 | FLOAT | INT32 | QUANT8: V1_2, QUANT8_SIGNED: V1_3}
_WIDER = QUANT16_SYMM | INTEGER | FLOAT64


def _predicate(rules: Rules, x: Operand, y: Operand) -> Shape:
    rules.output(OperandType.TENSOR_BOOL8)
    rules.type(y, x.type)
    return rules.broadcast(x, y)


def _declare_comparison(type: OperationType, relation: str) -> None:
    def compare(rules: Rules, x: Operand, y: Operand) -> Shape:
        return _predicate(rules, x, y)

    compare.__doc__ = f"Whether `x` {relation} `y`."
    declare(type, ELEMENTWISE, since=_COMPARISON_LEVELS, wider=_WIDER)(compare)


_declare_comparison(OperationType.EQUAL, "equals")
_declare_comparison(OperationType.NOT_EQUAL, "differs from")
_declare_comparison(OperationType.LESS, "is less than")
_declare_comparison(OperationType.LESS_EQUAL, "is at most")
_declare_comparison(OperationType.GREATER, "is greater than")
_declare_comparison(OperationType.GREATER_EQUAL, "is at least")


@declare(OperationType.LOGICAL_AND, ELEMENTWISE, since={BOOL8: V1_2})
def logical_and(rules: Rules, x: Operand, y: Operand) -> Shape:
    """Whether both are true."""
    return _predicate(rules, x, y)


@declare(OperationType.LOGICAL_OR, ELEMENTWISE, since={BOOL8: V1_2})
def logical_or(rules: Rules, x: Operand, y: Operand) -> Shape:
    """Whether either is true."""
    return _predicate(rules, x, y)


@declare(OperationType.LOGICAL_NOT, ELEMENTWISE, since={BOOL8: V1_2})
def logical_not(rules: Rules, x: Operand) -> Shape:
    """Whether each element is false."""
    rules.output(x.type)
    return x.dims


def _selection_types(rules: Rules, condition: Operand, x: Operand, y: Operand) -> None:
    rules.output(x.type)
    rules.type(condition, BOOL8)
    rules.type(y, x.type)


@declare(
    OperationType.SELECT, ELEMENTWISE, since=COMMON_SINCE_V1_2, wider=_WIDER | BOOL8, typed_by="x"
)
def select(rules: Rules, condition: Operand, x: Operand, y: Operand) -> Shape:
    """Take `x` where `condition` is true and `y` elsewhere. All three have one shape.

    `litert.SELECT` ignores scales and zero points. There, a scalar condition picks a whole tensor,
    and a vector picks rows.
    """
    _selection_types(rules, condition, x, y)
    rules.shape(y, x.dims)
    picks_rows = rules.widened and len(condition.dims) <= 1
    rules.shape(condition, x.dims[: condition.rank] if picks_rows else x.dims)
    return x.dims


@declare("litert.SELECT_V2", ELEMENTWISE, since=FLOAT | _WIDER | QUANTIZED | BOOL8, typed_by="x")
def select_v2(rules: Rules, condition: Operand, x: Operand, y: Operand) -> Shape:
    """Take `x` where `condition` is true and `y` elsewhere, with broadcasting.

    Scales and zero points are ignored.
    """
    _selection_types(rules, condition, x, y)
    return rules.broadcast(condition, x, y)
