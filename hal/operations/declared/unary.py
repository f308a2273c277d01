"""Mathematical functions of each element."""

from hal.enums import OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE, NONLINEAR
from hal.operations.requirements import nnapi_max_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    FLOAT,
    FLOAT64,
    FLOAT_SINCE_V1_0,
    INT32,
    INT64,
    INTEGER,
    LEVEL_7,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    QUANTIZED,
    V1_2,
    V1_3,
)


def each_element(rules: Rules, x: Operand) -> Shape:
    """State an output with the type and shape of `x`, and any quantisation."""
    rules.output(x.type)
    return x.dims


@declare(
    OperationType.ABS,
    ELEMENTWISE,
    since={FLOAT: V1_2, INT32: V1_3},
    wider=QUANTIZED | INTEGER | FLOAT64,
)
def absolute(rules: Rules, x: Operand) -> Shape:
    """The absolute value of each element."""
    return each_element(rules, x)


@declare(OperationType.EXP, NONLINEAR, since={FLOAT: V1_2}, wider=QUANTIZED | FLOAT64)
def exp(rules: Rules, x: Operand) -> Shape:
    """The exponential of each element."""
    return each_element(rules, x)


@declare(OperationType.LOG, NONLINEAR, since={FLOAT: V1_2}, wider=QUANTIZED | FLOAT64)
def log(rules: Rules, x: Operand) -> Shape:
    """The natural logarithm of each element."""
    return each_element(rules, x)


@declare(OperationType.NEG, ELEMENTWISE, since={FLOAT | INT32: V1_2}, wider=INT64 | FLOAT64)
def neg(rules: Rules, x: Operand) -> Shape:
    """Negate each element."""
    return each_element(rules, x)


@declare(OperationType.FLOOR, ELEMENTWISE, since=FLOAT_SINCE_V1_0, wider=FLOAT64)
def floor(rules: Rules, x: Operand) -> Shape:
    """Round each element down."""
    nnapi_max_rank(rules, x)
    return each_element(rules, x)


@declare(OperationType.SIN, NONLINEAR, since={FLOAT: V1_2}, wider=FLOAT64)
def sin(rules: Rules, x: Operand) -> Shape:
    """The sine of each element."""
    return each_element(rules, x)


@declare(OperationType.SQRT, NONLINEAR, since={FLOAT: V1_2}, wider=QUANTIZED | FLOAT64)
def sqrt(rules: Rules, x: Operand) -> Shape:
    """The square root of each element."""
    return each_element(rules, x)


@declare(
    OperationType.RSQRT,
    NONLINEAR,
    since={FLOAT: V1_2, QUANT8 | QUANT8_SIGNED: LEVEL_7},
    wider=QUANT16_SYMM | FLOAT64,
)
def rsqrt(rules: Rules, x: Operand) -> Shape:
    """The reciprocal of the square root of each element."""
    return each_element(rules, x)


@declare("litert.SQUARE", ELEMENTWISE, since=FLOAT | INT32)
def square(rules: Rules, x: Operand) -> Shape:
    """The square of each element."""
    return each_element(rules, x)


@declare("litert.COS", NONLINEAR, since=FLOAT | FLOAT64)
def cos(rules: Rules, x: Operand) -> Shape:
    """The cosine of each element."""
    return each_element(rules, x)


@declare("litert.CEIL", ELEMENTWISE, since=FLOAT | FLOAT64)
def ceil(rules: Rules, x: Operand) -> Shape:
    """Round each element up."""
    return each_element(rules, x)


@declare("litert.ROUND", ELEMENTWISE, since=FLOAT | FLOAT64)
def round_(rules: Rules, x: Operand) -> Shape:
    """Round each element to the nearest integer, and ties to the even one."""
    return each_element(rules, x)


@declare("litert.SIGN", ELEMENTWISE, since=FLOAT | INT32 | FLOAT64)
def sign(rules: Rules, x: Operand) -> Shape:
    """1 for a positive element, -1 for a negative one, and otherwise 0."""
    return each_element(rules, x)
