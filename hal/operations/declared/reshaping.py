"""Operations that keep every element, and change the shape or the order."""

import math

from hal.enums import OperationType
from hal.model.operand import Operand, Shape, format_shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import ELEMENTWISE, MOVING, TRANSPOSING, VIEW
from hal.operations.movement import MOVABLE, Axis, inserted, nnapi_scalar_axis
from hal.operations.parameters import INT_TENSOR, Ints
from hal.operations.requirements import divided, nnapi_rank, require_at_least
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    COMMON_SINCE_V1_2,
    COMMON_TYPES,
    INT32,
    LEVEL_6,
    LEVEL_7,
    V1_0,
    V1_1,
    V1_2,
    float_and_quant8_since,
)


@declare(
    OperationType.RESHAPE,
    VIEW,
    since=float_and_quant8_since(V1_0) | {INT32: LEVEL_6},
    wider=MOVABLE,
)
def reshape(rules: Rules, x: Operand, shape: Ints) -> Shape:
    """Give the elements a new shape. One size can be -1, which takes up what the others leave."""
    output = rules.output_like(x)
    nnapi_rank(rules, x, 4)
    nnapi_rank(rules, output, 4)
    # The number of sizes is known even where the model computes them.
    sizes = rules.inputs[1].size
    rules.nnapi(1 <= sizes <= 4, f"`shape` must have 1 to 4 sizes, not {sizes}")
    require_at_least(rules, "shape", shape, -1)
    rules.require(shape.count(-1) <= 1, "`shape` can have only one size of -1")
    elements = UNKNOWN if x.shape is None else math.prod(x.dims)
    given = math.prod(size for size in shape if size != -1)
    result = tuple(elements // max(given, 1) if size == -1 else size for size in shape)
    rules.require(
        math.prod(result) == elements,
        f"has {elements} elements, which do not fit the shape {format_shape(shape)}",
        x,
    )
    return result


@declare(OperationType.SQUEEZE, VIEW, since=float_and_quant8_since(V1_1), wider=MOVABLE)
def squeeze(rules: Rules, x: Operand, axes: Ints | None = None) -> Shape:
    """Remove these axes of size 1, or all of them. Where none remains, NNAPI gives shape [1]."""
    rules.output_like(x)
    nnapi_rank(rules, x, 4)
    dims = x.dims
    removed = {rules.axis(axis, len(dims)) for axis in axes or ()}
    for axis in sorted(removed):
        rules.require(dims[axis] == 1, f"has size {dims[axis]}, not 1, on axis {axis}", x)
    removed = removed or {axis for axis, size in enumerate(dims) if size == 1}
    kept = tuple(size for axis, size in enumerate(dims) if axis not in removed)
    return kept if kept or rules.widened else (1,)


@declare(OperationType.EXPAND_DIMS, VIEW, since=COMMON_SINCE_V1_2, wider=MOVABLE)
def expand_dims(rules: Rules, x: Operand, axis: Axis) -> Shape:
    """Insert an axis of size 1."""
    rules.output_like(x)
    nnapi_scalar_axis(rules)
    nnapi_rank(rules, x)
    return inserted(x.dims, rules.axis(axis, len(x.dims) + 1), 1)


@declare(OperationType.TRANSPOSE, TRANSPOSING, since=float_and_quant8_since(V1_1), wider=MOVABLE)
def transpose(rules: Rules, x: Operand, permutation: Ints | None = None) -> Shape:
    """Make the input's axis `permutation[i]` the output's axis i. The default reverses the axes."""
    rules.output_like(x)
    nnapi_rank(rules, x, 4)
    dims = x.dims
    if not permutation:
        return dims[::-1]
    rules.nnapi(min(permutation) >= 0, "`permutation` cannot have negative axes")
    axes = [rules.axis(axis, len(dims)) for axis in permutation]
    rules.require(
        sorted(axes) == list(range(len(dims))),
        f"`permutation` must name each of the {len(dims)} axes once, not {list(permutation)}",
    )
    return tuple(dims[axis] for axis in axes)


@declare(OperationType.CHANNEL_SHUFFLE, TRANSPOSING, since=float_and_quant8_since(V1_2))
def channel_shuffle(rules: Rules, x: Operand, groups: int, axis: int = -1) -> Shape:
    """Cut an axis into equal groups, and interleave them."""
    rules.output_like(x)
    nnapi_rank(rules, x, 4)
    rules.positive(groups=groups)
    if axis is not UNKNOWN:
        divided(rules, x.dims[rules.axis(axis, len(x.dims))], groups, "the number of channels")
    return x.dims


@declare(OperationType.REVERSE, MOVING, since={COMMON_TYPES: LEVEL_7}, wider=MOVABLE)
def reverse(rules: Rules, x: Operand, axes: Ints) -> Shape:
    """Reverse the order along the axes given, of which NNAPI takes exactly one."""
    rules.output_like(x)
    nnapi_rank(rules, x, 8)
    rules.nnapi(rules.inputs[1].size == 1, "`axes` must be one axis")
    if axes is not UNKNOWN:
        rules.nnapi(min(axes, default=0) >= 0, "`axes` cannot be negative")
        distinct = {rules.axis(axis, len(x.dims)) for axis in axes}
        rules.require(len(distinct) == len(axes), "`axes` names an axis twice")
    return x.dims


@declare("litert.REVERSE_SEQUENCE", ELEMENTWISE, since=MOVABLE)
def reverse_sequence(
    rules: Rules, x: Operand, lengths: Operand, axis: int, batch_axis: int = 0
) -> Shape:
    """Reverse the first `lengths[i]` steps along `axis` of each item i along `batch_axis`."""
    rules.output_like(x)
    rules.type(lengths, INT_TENSOR)
    steps, batch = rules.axis(axis, len(x.dims)), rules.axis(batch_axis, len(x.dims))
    rules.require(steps != batch, "`axis` and `batch_axis` must be different axes")
    rules.shape(lengths, [x.dims[batch]])
    return x.dims
