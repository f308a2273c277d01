"""What ONNX files need and neither NNAPI nor LiteRT can express."""

from enum import IntEnum

from hal.enums import OperandType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import (
    ELEMENTWISE,
    MOVING,
    NONLINEAR,
    REDUCING,
    Count,
    OperationClass,
    Sizes,
    last_sizes,
)
from hal.operations.declared.lookup import indexed_shape
from hal.operations.movement import MOVABLE
from hal.operations.parameters import INT_TENSOR, Tensors, Weights
from hal.operations.requirements import require_min_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import BOOL8, FLOAT, INTEGER

_REAL = FLOAT | {OperandType.TENSOR_FLOAT64}

FUNCTIONS = {
    "ERF": "The error function",
    "EXPM1": "`exp(x) - 1`, which stays exact near zero,",
    "LOG1P": "`log(1 + x)`, which stays exact near zero,",
    "TAN": "The tangent",
    "ASIN": "The inverse sine",
    "ACOS": "The inverse cosine",
    "ATAN": "The inverse tangent",
    "SINH": "The hyperbolic sine",
    "COSH": "The hyperbolic cosine",
    "ASINH": "The inverse hyperbolic sine",
    "ACOSH": "The inverse hyperbolic cosine",
    "ATANH": "The inverse hyperbolic tangent",
}


def _declare_function(name: str, doc: str) -> None:
    def function(rules: Rules, x: Operand) -> Shape:
        rules.output(x.type)
        return x.dims

    function.__doc__ = f"{doc} of each element."
    declare(f"onnx.{name}", NONLINEAR, since=_REAL)(function)


for _name, _doc in FUNCTIONS.items():
    _declare_function(_name, _doc)


def _binary(rules: Rules, x: Operand, y: Operand) -> Shape:
    rules.output(x.type)
    rules.type(y, x.type)
    return rules.broadcast(x, y)


@declare("onnx.FMOD", ELEMENTWISE, since=_REAL | INTEGER)
def fmod(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The remainder that has the sign of `x`. That of an integer divided by zero is zero."""
    return _binary(rules, x, y)


@declare("onnx.BITWISE_AND", ELEMENTWISE, since=INTEGER)
def bitwise_and(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The bits that both integers have."""
    return _binary(rules, x, y)


@declare("onnx.BITWISE_OR", ELEMENTWISE, since=INTEGER)
def bitwise_or(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The bits that either integer has."""
    return _binary(rules, x, y)


@declare("onnx.BIT_SHIFT", ELEMENTWISE, since=INTEGER)
def bit_shift(rules: Rules, x: Operand, y: Operand, left: bool = False) -> Shape:
    """Shift `x` by `y` bits, to the right unless `left`. A right shift keeps the sign.

    Unlike in `litert.RIGHT_SHIFT`, a negative `y`, or one past the width, shifts every bit out.
    """
    return _binary(rules, x, y)


@declare("onnx.CUMPROD", REDUCING, since=_REAL | INTEGER)
def cumprod(
    rules: Rules, x: Operand, axis: int = 0, exclusive: bool = False, reverse: bool = False
) -> Shape:
    """As `litert.CUMSUM`, with products."""
    rules.output(x.type)
    if axis is not UNKNOWN:
        rules.axis(axis, len(x.dims))
    return x.dims


def _elimination(op: Sizes) -> Count:
    x = op.inputs[0]
    return OperationClass.DENSE, 2 * x.size * last_sizes(x, 1)[0] // 3


@declare("onnx.DETERMINANT", _elimination, since=_REAL)
def determinant(rules: Rules, x: Operand) -> Shape:
    """The determinant of each square matrix in the last two axes."""
    rules.output(x.type)
    require_min_rank(rules, x, 2)
    rules.require(x.dims[-1] == x.dims[-2], "must hold square matrices", x)
    return x.dims[:-2]


class Reduction(IntEnum):
    """How an update meets the element that is there."""

    NONE = 0
    ADD = 1
    MUL = 2
    MAX = 3
    MIN = 4


@declare("onnx.SCATTER_ND", MOVING, since=_REAL | INTEGER | BOOL8)
def scatter_nd(
    rules: Rules,
    x: Operand,
    indices: Operand,
    updates: Operand,
    reduction: Reduction = Reduction.NONE,
) -> Shape:
    """Write `updates` into a copy of `x`, where `litert.GATHER_ND` would read them.

    With NONE, the last update of an element stays.
    """
    rules.output(x.type)
    rules.type(indices, INT_TENSOR)
    rules.type(updates, x.type)
    rules.shape(updates, indexed_shape(rules, x.dims, indices))
    return x.dims


@declare("onnx.DEFERRED", ELEMENTWISE, since=_REAL | INTEGER | BOOL8, typed_by="operands")
def deferred(rules: Rules, definition: Weights, operands: Tensors) -> list[Shape | None]:
    """A node of an ONNX file that can only be lowered once its inputs' sizes or values are known.

    `definition` holds the bytes of an ONNX model with that one node, which takes `operands`.
    """
    count = rules.output_count or 1
    for _ in range(count):
        rules.output(MOVABLE)
    rules.type(definition, OperandType.TENSOR_UINT8)
    return [None] * count
