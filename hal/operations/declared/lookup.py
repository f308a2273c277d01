"""Reading elements at given indices. An index out of range fails the execution."""

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import MOVING
from hal.operations.movement import INDICES, MOVABLE, spliced
from hal.operations.requirements import nnapi_rank, require_min_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    BLOCKS,
    COMMON_SINCE_V1_2,
    COMMON_TYPES,
    FLOAT,
    FLOAT16,
    FLOAT32,
    INT32,
    PER_CHANNEL,
    QUANT8,
    QUANT8_SIGNED,
    QUANT8_SYMM,
    V1_0,
    V1_2,
    V1_3,
)

_HYBRID_TABLES = QUANT8 | QUANT8_SIGNED | QUANT8_SYMM | PER_CHANNEL | BLOCKS


@declare(OperationType.GATHER, MOVING, since=COMMON_SINCE_V1_2)
def gather(rules: Rules, x: Operand, axis: int, indices: Operand) -> Shape:
    """Take the slices at `indices` along an axis, which the indices' shape replaces."""
    rules.output_like(x)
    rules.type(indices, INT32)
    nnapi_rank(rules, indices)
    return spliced(x.dims, rules.axis(axis, len(x.dims)), *indices.dims)


@declare(OperationType.GATHER_EX, MOVING, since=COMMON_TYPES)
def gather_ex(rules: Rules, x: Operand, indices: Operand, axis: int = 0) -> Shape:
    """As GATHER, with the indices before the axis."""
    return gather(rules, x, axis, indices)


@declare("litert.GATHER", MOVING, since=MOVABLE)
def litert_gather(
    rules: Rules, x: Operand, indices: Operand, axis: int = 0, batch_dims: int = 0
) -> Shape:
    """As GATHER, for each position on the `batch_dims` leading axes that both tensors share."""
    rules.output_like(x)
    rules.type(indices, INDICES)
    axis = rules.axis(axis, len(x.dims))
    shared = batch_dims + len(indices.dims) if batch_dims < 0 else batch_dims
    most = min(axis, len(indices.dims))
    rules.require(0 <= shared <= most, f"`batch_dims` must be from 0 to {most}, not {batch_dims}")
    rules.shape(indices, (*x.dims[:shared], *indices.dims[shared:]))
    return spliced(x.dims, axis, *indices.dims[shared:])


@declare("litert.GATHER_ND", MOVING, since=MOVABLE)
def gather_nd(rules: Rules, x: Operand, indices: Operand) -> Shape:
    """Take the slices whose leading coordinates lie along the last axis of `indices`."""
    rules.output_like(x)
    rules.type(indices, INDICES)
    return indexed_shape(rules, x.dims, indices)


@declare(
    OperationType.EMBEDDING_LOOKUP,
    MOVING,
    since={FLOAT32: V1_0, INT32 | QUANT8: V1_2, FLOAT16 | QUANT8_SIGNED: V1_3},
    wider=MOVABLE | PER_CHANNEL | BLOCKS,
    typed_by="x",
)
def embedding_lookup(rules: Rules, indices: Operand, x: Operand) -> Shape:
    """Take the rows of `x` at `indices`. LiteRT can also give quantised rows as floats."""
    if rules.widened and x.type in _HYBRID_TABLES:
        rules.nnapi_output(FLOAT | ({x.type} & MOVABLE), (x.scale, x.zero_point))
    else:
        rules.output_like(x)
    rules.type(indices, INT32)
    rules.rank(indices, 1)
    require_min_rank(rules, x, 2)
    rules.require(not x.channel_scales or x.channel_dim == 0, "must have a scale for each row", x)
    return (*indices.dims, *x.dims[1:])


@declare(
    OperationType.HASHTABLE_LOOKUP,
    MOVING,
    since={FLOAT32 | INT32 | QUANT8: V1_0},
    wider=MOVABLE,
    typed_by="x",
)
def hashtable_lookup(rules: Rules, lookups: Operand, keys: Operand, x: Operand) -> list[Shape]:
    """Take the row of `x` whose key equals each lookup, or zero bytes where there is none.

    `keys` are in ascending order. The second output is 1 for a hit and 0 for a miss.
    """
    rules.output_like(x)
    hit_types = QUANT8 | {OperandType.TENSOR_UINT8} if rules.widened else QUANT8
    rules.nnapi_output(hit_types, (1.0, 0))
    for operand in (lookups, keys):
        rules.type(operand, INT32)
        rules.rank(operand, 1)
    require_min_rank(rules, x, 1)
    rules.shape(keys, x.dims[:1])
    return [(*lookups.dims, *x.dims[1:]), lookups.dims]


def indexed_shape(rules: Rules, dims: Shape, indices: Operand) -> Shape:
    """The shape of the slices of `dims` that the coordinates in `indices` pick."""
    require_min_rank(rules, indices, 1)
    *places, coordinates = indices.dims
    rules.require(
        1 <= coordinates <= len(dims),
        f"must have from 1 to {len(dims)} coordinates on its last axis, not {coordinates}",
        indices,
    )
    return (*places, *dims[coordinates:])
