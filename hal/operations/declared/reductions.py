"""Operations that combine the elements along some axes."""

from collections.abc import Sequence

from hal.enums import OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import REDUCING
from hal.operations.movement import OneInt
from hal.operations.parameters import Ints
from hal.operations.requirements import nnapi_max_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    BOOL8,
    COMMON_SINCE_V1_2,
    FLOAT,
    INT32,
    INT64,
    INTEGER,
    NO_TYPES,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    QUANTIZED,
    V1_1,
    V1_2,
    float_and_quant8_since,
)


def _reduced_shape(rules: Rules, x: Operand, axes: Sequence[int], keep_dims: bool) -> Shape:
    # LiteRT reduces a scalar to itself, whatever the axes.
    if rules.widened and x.rank == 0:
        return ()
    reduced = {rules.axis(axis, len(x.dims)) for axis in axes}
    if keep_dims:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(x.dims))
    shape = tuple(size for axis, size in enumerate(x.dims) if axis not in reduced)
    # NNAPI has no tensors of rank 0.
    return shape if shape or rules.widened else (1,)


def _reduction(rules: Rules, x: Operand, axes: Sequence[int], keep_dims: bool) -> Shape:
    rules.output_like(x)
    nnapi_max_rank(rules, x)
    return _reduced_shape(rules, x, axes, keep_dims)


@declare(
    OperationType.MEAN,
    REDUCING,
    since=float_and_quant8_since(V1_1),
    wider=QUANT16_SYMM | INT32 | INT64,
)
def mean(rules: Rules, x: Operand, axes: Ints, keep_dims: int = 0) -> Shape:
    """The mean over `axes`, which stay, with size 1, if `keep_dims` is positive."""
    return _reduction(rules, x, axes, keep_dims > 0)


@declare(OperationType.REDUCE_SUM, REDUCING, since={FLOAT: V1_2}, wider=QUANTIZED | INTEGER)
def reduce_sum(rules: Rules, x: Operand, axes: Ints, keep_dims: bool = False) -> Shape:
    """The sum over `axes`, which stay, with size 1, if `keep_dims`."""
    return _reduction(rules, x, axes, keep_dims)


@declare(
    OperationType.REDUCE_PROD,
    REDUCING,
    since={FLOAT: V1_2},
    wider=QUANT8_SIGNED | QUANT16_SYMM | INTEGER,
)
def reduce_prod(rules: Rules, x: Operand, axes: Ints, keep_dims: bool = False) -> Shape:
    """The product over `axes`, which stay, with size 1, if `keep_dims`."""
    return _reduction(rules, x, axes, keep_dims)


@declare(
    OperationType.REDUCE_MAX,
    REDUCING,
    since=float_and_quant8_since(V1_2),
    wider=QUANT16_SYMM | INTEGER,
)
def reduce_max(rules: Rules, x: Operand, axes: Ints, keep_dims: bool = False) -> Shape:
    """The largest element over `axes`, which stay, with size 1, if `keep_dims`."""
    return _reduction(rules, x, axes, keep_dims)


@declare(
    OperationType.REDUCE_MIN,
    REDUCING,
    since=float_and_quant8_since(V1_2),
    wider=QUANT16_SYMM | INTEGER,
)
def reduce_min(rules: Rules, x: Operand, axes: Ints, keep_dims: bool = False) -> Shape:
    """The smallest element over `axes`, which stay, with size 1, if `keep_dims`."""
    return _reduction(rules, x, axes, keep_dims)


@declare(OperationType.REDUCE_ANY, REDUCING, since={BOOL8: V1_2}, wider=NO_TYPES)
def reduce_any(rules: Rules, x: Operand, axes: Ints, keep_dims: bool = False) -> Shape:
    """Whether any element is true over `axes`, which stay, with size 1, if `keep_dims`."""
    return _reduction(rules, x, axes, keep_dims)


@declare(OperationType.REDUCE_ALL, REDUCING, since={BOOL8: V1_2}, wider=NO_TYPES)
def reduce_all(rules: Rules, x: Operand, axes: Ints, keep_dims: bool = False) -> Shape:
    """Whether every element is true over `axes`, which stay, with size 1, if `keep_dims`."""
    return _reduction(rules, x, axes, keep_dims)


def _position(rules: Rules, x: Operand, axis: int) -> Shape:
    rules.output(INT32 | INT64 if rules.widened else INT32)
    size = x.dims[rules.axis(axis, len(x.dims))]
    rules.require(size > 0, f"has no elements along axis {axis}", x)
    return _reduced_shape(rules, x, [axis], keep_dims=False)


@declare(
    OperationType.ARGMAX, REDUCING, since=COMMON_SINCE_V1_2, wider=QUANT16_SYMM | INTEGER | BOOL8
)
def argmax(rules: Rules, x: Operand, axis: int = -1) -> Shape:
    """The position of the first largest element along `axis`."""
    return _position(rules, x, axis)


@declare(
    OperationType.ARGMIN, REDUCING, since=COMMON_SINCE_V1_2, wider=QUANT16_SYMM | INTEGER | BOOL8
)
def argmin(rules: Rules, x: Operand, axis: int = -1) -> Shape:
    """The position of the first smallest element along `axis`."""
    return _position(rules, x, axis)


@declare("litert.CUMSUM", REDUCING, since=FLOAT | INT32 | INT64)
def cumsum(
    rules: Rules, x: Operand, axis: OneInt = 0, exclusive: bool = False, reverse: bool = False
) -> Shape:
    """Running sums along `axis`: from the end if `reverse`, one element behind if `exclusive`."""
    rules.output(x.type)
    if axis is not UNKNOWN:
        rules.axis(axis, len(x.dims))
    return x.dims
