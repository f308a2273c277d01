"""Mathematical functions of each element."""

from hal.enums import OperationType
from hal.operand import Operand, Shape
from hal.operations.rules import Rules
from hal.operations.table import operation
from hal.operations.type_sets import (
    FLOAT,
    FLOAT16,
    FLOAT32,
    INT32,
    INT64,
    INTEGER,
    LEVEL_7,
    NO_TYPES,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    QUANTIZED,
    V1_0,
    V1_2,
    V1_3,
)


def each_element(rules: Rules, x: Operand) -> Shape:
    """State an output with the type and shape of `x`, and any quantisation."""
    rules.output(x.type)
    return x.dims


@operation(OperationType.ABS, since={FLOAT: V1_2, INT32: V1_3}, wider=QUANTIZED | INTEGER)
def absolute(rules: Rules, x: Operand) -> Shape:
    """The absolute value of each element."""
    return each_element(rules, x)


@operation(OperationType.EXP, since={FLOAT: V1_2}, wider=QUANTIZED)
def exp(rules: Rules, x: Operand) -> Shape:
    """The exponential of each element."""
    return each_element(rules, x)


@operation(OperationType.LOG, since={FLOAT: V1_2}, wider=QUANTIZED)
def log(rules: Rules, x: Operand) -> Shape:
    """The natural logarithm of each element."""
    return each_element(rules, x)


@operation(OperationType.NEG, since={FLOAT | INT32: V1_2}, wider=INT64)
def neg(rules: Rules, x: Operand) -> Shape:
    """Negate each element."""
    return each_element(rules, x)


@operation(OperationType.FLOOR, since={FLOAT32: V1_0, FLOAT16: V1_2}, wider=NO_TYPES)
def floor(rules: Rules, x: Operand) -> Shape:
    """Round each element down."""
    rules.nnapi_max_rank(x)
    return each_element(rules, x)


@operation(OperationType.SIN, since={FLOAT: V1_2})
def sin(rules: Rules, x: Operand) -> Shape:
    """The sine of each element."""
    return each_element(rules, x)


@operation(OperationType.SQRT, since={FLOAT: V1_2}, wider=QUANTIZED)
def sqrt(rules: Rules, x: Operand) -> Shape:
    """The square root of each element."""
    return each_element(rules, x)


@operation(
    OperationType.RSQRT, since={FLOAT: V1_2, QUANT8 | QUANT8_SIGNED: LEVEL_7}, wider=QUANT16_SYMM
)
def rsqrt(rules: Rules, x: Operand) -> Shape:
    """The reciprocal of the square root of each element."""
    return each_element(rules, x)


@operation("litert.SQUARE", since=FLOAT | INT32)
def square(rules: Rules, x: Operand) -> Shape:
    """The square of each element."""
    return each_element(rules, x)


@operation("litert.COS", since=FLOAT)
def cos(rules: Rules, x: Operand) -> Shape:
    """The cosine of each element."""
    return each_element(rules, x)


@operation("litert.CEIL", since=FLOAT)
def ceil(rules: Rules, x: Operand) -> Shape:
    """Round each element up."""
    return each_element(rules, x)


@operation("litert.ROUND", since=FLOAT)
def round_(rules: Rules, x: Operand) -> Shape:
    """Round each element to the nearest integer, and ties to the even one."""
    return each_element(rules, x)


@operation("litert.SIGN", since=FLOAT | INT32)
def sign(rules: Rules, x: Operand) -> Shape:
    """1 for a positive element, -1 for a negative one, and otherwise 0."""
    return each_element(rules, x)
