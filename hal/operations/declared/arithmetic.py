"""Arithmetic on two tensors, with broadcasting."""

import numpy as np

from hal.enums import FusedActivation, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE, NONLINEAR
from hal.operations.parameters import Tensors
from hal.operations.requirements import nnapi_max_rank, whole_exponent
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    COMMON_SINCE_V1_2,
    FLOAT,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8_WEIGHTS,
    INT32,
    INT64,
    INTEGER,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    QUANTIZED,
    V1_0,
    V1_1,
    V1_2,
    V1_3,
    float_and_quant8_since,
)

_ADD_LEVELS = {FLOAT32 | QUANT8: V1_0, FLOAT16: V1_2, QUANT8_SIGNED | INT32: V1_3}


def pairwise_shape(rules: Rules, x: Operand, y: Operand) -> Shape:
    rules.output(x.type)
    rules.type(y, x.type)
    return rules.broadcast(x, y)


def _fused_shape(rules: Rules, x: Operand, y: Operand, activation: FusedActivation) -> Shape:
    nnapi_max_rank(rules, x)
    nnapi_max_rank(rules, y)
    rules.type(y, x.type)
    if x.type in INT32:
        rules.nnapi(activation == FusedActivation.NONE, "`activation` must be NONE for integers")
    return rules.broadcast(x, y)


@declare(OperationType.ADD, ELEMENTWISE, since=_ADD_LEVELS, wider=QUANT16_SYMM | INTEGER | FLOAT64)
def add(
    rules: Rules, x: Operand, y: Operand, activation: FusedActivation = FusedActivation.NONE
) -> Shape:
    """Add two tensors."""
    rules.output(x.type)
    return _fused_shape(rules, x, y, activation)


@declare(
    OperationType.SUB,
    ELEMENTWISE,
    since={FLOAT32: V1_1, FLOAT16 | QUANT8: V1_2, QUANT8_SIGNED | INT32: V1_3},
    wider=QUANT16_SYMM | INTEGER | FLOAT64,
)
def sub(
    rules: Rules, x: Operand, y: Operand, activation: FusedActivation = FusedActivation.NONE
) -> Shape:
    """Subtract `y` from `x`."""
    rules.output(x.type)
    return _fused_shape(rules, x, y, activation)


def aligning_shifts(x: Operand, y: Operand, output: Operand) -> list[int]:
    """The right shifts that bring 16-bit operands to the output's scale, if LiteRT uses shifts."""
    of_x, of_y, of_output = (whole_exponent(operand.scale) for operand in (x, y, output))
    if of_x is None or of_y is None or of_output is None:
        return []
    shifts = [min(of_output - exponent, 31) for exponent in (of_x, of_y)]
    return shifts if min(shifts) == 0 else []


@declare("litert.UNSHIFTED_ADD", ELEMENTWISE, since=QUANT16_SYMM)
def unshifted_add(
    rules: Rules, x: Operand, y: Operand, activation: FusedActivation = FusedActivation.NONE
) -> Shape:
    """A 16-bit ADD whose scales are powers of two, in a file that clears `pot_scale_int16`.

    It rounds the sum, where `litert.ADD` would shift and round the operand of the finer scale.
    """
    output = rules.output(x.type, default=(max(x.scale, y.scale), 0))
    rules.type(y, x.type)
    rules.require(any(aligning_shifts(x, y, output)), "needs scales that a shift would align")
    return _fused_shape(rules, x, y, activation)


@declare("litert.UNSHIFTED_SUB", ELEMENTWISE, since=QUANT16_SYMM)
def unshifted_sub(
    rules: Rules, x: Operand, y: Operand, activation: FusedActivation = FusedActivation.NONE
) -> Shape:
    """As `litert.UNSHIFTED_ADD`, for SUB."""
    return unshifted_add(rules, x, y, activation)


@declare(OperationType.MUL, ELEMENTWISE, since=_ADD_LEVELS, wider=QUANT16_SYMM | INTEGER | FLOAT64)
def mul(
    rules: Rules, x: Operand, y: Operand, activation: FusedActivation = FusedActivation.NONE
) -> Shape:
    """Multiply two tensors. A quantised output's scale must exceed the product of theirs.

    `litert.MUL` can give 8 bits for 16-bit tensors. It then takes all three to span [-1, 1).
    """
    # Left to itself, a builder keeps the type.
    may_narrow = x.type in QUANT16_SYMM and rules.output_count is not None
    output = rules.output(QUANTIZED if may_narrow else x.type)
    if x.is_quantized and y.is_quantized:
        with np.errstate(over="ignore"):
            product = float(np.float32(x.scale * y.scale))
        message = f"must have a scale above the inputs' product, {product:.6g}"
        rules.nnapi(output.scale > product, f"{message}, not {output.scale:.6g}", output)
    return _fused_shape(rules, x, y, activation)


@declare(
    OperationType.DIV,
    NONLINEAR,
    since={FLOAT32: V1_1, FLOAT16: V1_2, INT32: V1_3},
    wider=QUANTIZED | INTEGER | FLOAT64,
)
def div(
    rules: Rules, x: Operand, y: Operand, activation: FusedActivation = FusedActivation.NONE
) -> Shape:
    """Divide `x` by `y`. An integer divided by zero is zero.

    Integer quotients round down; those of `litert.DIV` round toward zero.
    """
    rules.output(x.type)
    return _fused_shape(rules, x, y, activation)


@declare(OperationType.POW, NONLINEAR, since={FLOAT: V1_2}, wider=INT32 | INT64 | FLOAT64)
def power(rules: Rules, x: Operand, y: Operand) -> Shape:
    """Raise `x` to the power `y`."""
    return pairwise_shape(rules, x, y)


@declare(
    OperationType.MAXIMUM,
    ELEMENTWISE,
    since=COMMON_SINCE_V1_2,
    wider=QUANT16_SYMM | INTEGER | FLOAT64,
)
def maximum(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The larger of each pair of elements. `litert.MAXIMUM` ignores scales and zero points."""
    return pairwise_shape(rules, x, y)


@declare(
    OperationType.MINIMUM,
    ELEMENTWISE,
    since=COMMON_SINCE_V1_2,
    wider=QUANT16_SYMM | INTEGER | FLOAT64,
)
def minimum(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The smaller of each pair of elements. `litert.MINIMUM` ignores scales and zero points."""
    return pairwise_shape(rules, x, y)


@declare(OperationType.PRELU, ELEMENTWISE, since=float_and_quant8_since(V1_2), wider=QUANT16_SYMM)
def prelu(rules: Rules, x: Operand, alpha: Operand) -> Shape:
    """Scale negative elements by `alpha`; keep the others. A 16-bit `x` has an 8-bit `alpha`."""
    rules.output(x.type)
    rules.type(alpha, INT8_WEIGHTS if x.type in QUANT16_SYMM else x.type)
    return rules.broadcast(x, alpha)


@declare("litert.SQUARED_DIFFERENCE", ELEMENTWISE, since=FLOAT | INT32 | QUANT8_SIGNED)
def squared_difference(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The square of `x - y`."""
    return pairwise_shape(rules, x, y)


@declare("litert.FLOOR_DIV", ELEMENTWISE, since=FLOAT | INTEGER)
def floor_div(rules: Rules, x: Operand, y: Operand) -> Shape:
    """Divide `x` by `y` and round down. An integer divided by zero is zero."""
    return pairwise_shape(rules, x, y)


@declare("litert.FLOOR_MOD", ELEMENTWISE, since=FLOAT | INTEGER | FLOAT64)
def floor_mod(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The remainder of `litert.FLOOR_DIV`, which has the sign of `y`."""
    return pairwise_shape(rules, x, y)


@declare("litert.ATAN2", ELEMENTWISE, since=FLOAT)
def atan2(rules: Rules, y: Operand, x: Operand) -> Shape:
    """The angle of the point (`x`, `y`), in radians."""
    return pairwise_shape(rules, y, x)


@declare("litert.BITWISE_XOR", ELEMENTWISE, since=INTEGER)
def bitwise_xor(rules: Rules, x: Operand, y: Operand) -> Shape:
    """The bits in which two integers differ."""
    return pairwise_shape(rules, x, y)


@declare("litert.RIGHT_SHIFT", ELEMENTWISE, since=INTEGER)
def right_shift(rules: Rules, x: Operand, y: Operand) -> Shape:
    """Shift `x` right by `y` bits, keeping its sign. `y` is clamped to the width of the type."""
    return pairwise_shape(rules, x, y)


@declare("litert.ADD_N", ELEMENTWISE, since=FLOAT | INT32)
def add_n(rules: Rules, tensors: Tensors) -> Shape:
    """Add tensors of one shape."""
    rules.require(len(tensors) > 0, "needs at least one tensor")
    first = tensors[0]
    rules.output(first.type)
    for tensor in tensors:
        rules.type(tensor, first.type)
    # Apart from the types, as an unknown rank postpones what follows.
    for tensor in tensors:
        rules.shape(tensor, first.dims)
    return first.dims
