"""Operations that combine the elements along some axes."""

from collections.abc import Sequence

from hal.enums import OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import REDUCING
from hal.operations.movement import Axis, OneInt, nnapi_scalar_axis
from hal.operations.parameters import Ints
from hal.operations.requirements import nnapi_max_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    BOOL8,
    COMMON_SINCE_V1_2,
    FLOAT,
    FLOAT64,
    INT32,
    INT64,
    INTEGER,
    NO_TYPES,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    QUANTIZED,
    V1_1,
    V1_2,
    Levels,
    TypeSet,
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
    wider=QUANT16_SYMM | INT32 | INT64 | FLOAT64,
)
def mean(rules: Rules, x: Operand, axes: Ints, keep_dims: int = 0) -> Shape:
    """The mean over `axes`, which stay, with size 1, if `keep_dims` is positive."""
    return _reduction(rules, x, axes, keep_dims > 0)


def _declare_reduction(type: OperationType, result: str, since: Levels, wider: TypeSet) -> None:
    def reduce(rules: Rules, x: Operand, axes: Ints, keep_dims: bool = False) -> Shape:
        return _reduction(rules, x, axes, keep_dims)

    reduce.__doc__ = f"{result} over `axes`, which stay, with size 1, if `keep_dims`."
    declare(type, REDUCING, since=since, wider=wider)(reduce)


_ORDERED, _WIDER = float_and_quant8_since(V1_2), QUANT16_SYMM | INTEGER | FLOAT64
_declare_reduction(OperationType.REDUCE_SUM, "The sum", {FLOAT: V1_2}, _WIDER | QUANTIZED)
_declare_reduction(OperationType.REDUCE_PROD, "The product", {FLOAT: V1_2}, _WIDER | QUANT8_SIGNED)
_declare_reduction(OperationType.REDUCE_MAX, "The largest element", _ORDERED, _WIDER)
_declare_reduction(OperationType.REDUCE_MIN, "The smallest element", _ORDERED, _WIDER)
_declare_reduction(OperationType.REDUCE_ANY, "Whether any element is true", {BOOL8: V1_2}, NO_TYPES)
_declare_reduction(
    OperationType.REDUCE_ALL, "Whether every element is true", {BOOL8: V1_2}, NO_TYPES
)


def _position(rules: Rules, x: Operand, axis: int) -> Shape:
    rules.output(INT32 | INT64 if rules.widened else INT32)
    nnapi_scalar_axis(rules)
    size = x.dims[rules.axis(axis, len(x.dims))]
    rules.require(size > 0, f"has no elements along axis {axis}", x)
    return _reduced_shape(rules, x, [axis], keep_dims=False)


@declare(OperationType.ARGMAX, REDUCING, since=COMMON_SINCE_V1_2, wider=_WIDER | BOOL8)
def argmax(rules: Rules, x: Operand, axis: Axis = -1) -> Shape:
    """The position of the first largest element along `axis`."""
    return _position(rules, x, axis)


@declare(OperationType.ARGMIN, REDUCING, since=COMMON_SINCE_V1_2, wider=_WIDER | BOOL8)
def argmin(rules: Rules, x: Operand, axis: Axis = -1) -> Shape:
    """The position of the first smallest element along `axis`."""
    return _position(rules, x, axis)


@declare("litert.CUMSUM", REDUCING, since=FLOAT | INT32 | INT64 | FLOAT64)
def cumsum(
    rules: Rules, x: Operand, axis: OneInt = 0, exclusive: bool = False, reverse: bool = False
) -> Shape:
    """Running sums along `axis`: from the end if `reverse`, one element behind if `exclusive`."""
    rules.output(x.type)
    if axis is not UNKNOWN:
        rules.axis(axis, len(x.dims))
    return x.dims
