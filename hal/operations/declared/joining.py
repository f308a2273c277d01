"""Joining tensors, repeating them and cutting them into parts."""

from collections.abc import Sequence

from hal.enums import OperationType
from hal.model import limits
from hal.model.operand import Operand, Shape, format_shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import MOVING
from hal.operations.movement import MOVABLE, Axis, OneInt, inserted, nnapi_scalar_axis, spliced
from hal.operations.parameters import Ints, Tensors
from hal.operations.requirements import divided, nnapi_rank, require_at_least, require_entries
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    COMMON_SINCE_V1_2,
    COMMON_TYPES,
    LEVEL_6,
    V1_0,
    V1_2,
    float_and_quant8_since,
)


@declare(OperationType.CONCATENATION, MOVING, since=float_and_quant8_since(V1_0), wider=MOVABLE)
def concatenation(rules: Rules, tensors: Tensors, axis: int) -> Shape:
    """Join tensors along an axis. Quantised ones are rescaled to the output's scale."""
    rules.require(len(tensors) > 0, "needs at least one tensor")
    first = tensors[0]
    output = rules.output(first.type, default=(first.scale, first.zero_point))
    for tensor in tensors:
        rules.type(tensor, first.type)
        nnapi_rank(rules, tensor, 4)
        rescaled = (tensor.scale, tensor.zero_point) != (output.scale, output.zero_point)
        rules.since(V1_2, when=tensor.is_quantized and rescaled)
    rules.nnapi(axis >= 0, f"`axis` must be 0 or more, not {axis}")
    axis = rules.axis(axis, len(first.dims))
    common = _common_shape(rules, tensors, spliced(first.dims, axis, UNKNOWN), except_axis=axis)
    return spliced(common, axis, sum(tensor.dims[axis] for tensor in tensors))


@declare(OperationType.PACK, MOVING, since={COMMON_TYPES: LEVEL_6}, wider=MOVABLE)
def pack(rules: Rules, axis: int, tensors: Tensors) -> Shape:
    """Stack tensors of one shape along a new axis."""
    rules.require(len(tensors) > 0, "needs at least one tensor")
    first = tensors[0]
    rules.output_like(first)
    for tensor in tensors:
        rules.type(tensor, first.type)
        rules.quantization(tensor, first.scale, first.zero_point)
        nnapi_rank(rules, tensor)
    rules.nnapi(axis >= 0, f"`axis` must be 0 or more, not {axis}")
    common = _common_shape(rules, tensors, first.dims)
    return inserted(common, rules.axis(axis, len(common) + 1), len(tensors))


@declare(OperationType.SPLIT, MOVING, since=COMMON_SINCE_V1_2, wider=MOVABLE)
def split(rules: Rules, x: Operand, axis: Axis, num_splits: int) -> list[Shape]:
    """Cut an axis into equal parts, with an output for each."""
    count = _state_parts(rules, x, num_splits)
    nnapi_scalar_axis(rules)
    axis = rules.axis(axis, len(x.dims))
    size = divided(rules, x.dims[axis], count, f"the size of axis {axis}")
    return [spliced(x.dims, axis, size)] * count


@declare("litert.SPLIT_V", MOVING, since=MOVABLE)
def split_v(rules: Rules, x: Operand, sizes: Ints, axis: OneInt) -> list[Shape]:
    """Cut an axis into parts of these sizes. One can be -1, which takes what the others leave."""
    _state_parts(rules, x, len(sizes) if isinstance(sizes, tuple) else UNKNOWN)
    require_at_least(rules, "sizes", sizes, -1)
    rules.require(sizes.count(-1) <= 1, "`sizes` can have only one size of -1")
    axis = rules.axis(axis, len(x.dims))
    left = x.dims[axis] - sum(size for size in sizes if size != -1)
    rules.require(
        left >= 0 if -1 in sizes else left == 0,
        f"`sizes` {list(sizes)} do not add up to {x.dims[axis]}, the size of axis {axis}",
    )
    return [spliced(x.dims, axis, left if size == -1 else size) for size in sizes]


@declare("litert.UNPACK", MOVING, since=MOVABLE)
def unpack(rules: Rules, x: Operand, num_splits: int, axis: int = 0) -> list[Shape]:
    """Remove an axis of size `num_splits`, with an output for each position on it."""
    count = _state_parts(rules, x, num_splits)
    axis = rules.axis(axis, len(x.dims))
    rules.shape(x, spliced(x.dims, axis, count))
    return [spliced(x.dims, axis)] * count


@declare(OperationType.TILE, MOVING, since=COMMON_SINCE_V1_2, wider=MOVABLE)
def tile(rules: Rules, x: Operand, multiples: Ints) -> Shape:
    """Repeat a tensor `multiples[i]` times along each axis i."""
    rules.output_like(x)
    nnapi_rank(rules, x)
    require_at_least(rules, "multiples", multiples, 0)
    require_entries(rules, "multiples", multiples, len(x.dims))
    return tuple(size * times for size, times in zip(x.dims, multiples, strict=True))


@declare("litert.BROADCAST_TO", MOVING, since=MOVABLE)
def broadcast_to(rules: Rules, x: Operand, shape: Ints) -> Shape:
    """Repeat a tensor along its axes of size 1, and along new leading ones, to fill `shape`."""
    rules.output_like(x)
    require_at_least(rules, "shape", shape, 0)
    message = f"has shape {format_shape(x.shape)}, which does not broadcast to {list(shape)}"
    rules.require(len(x.dims) <= len(shape), message, x)
    for size, wanted in zip(reversed(x.dims), reversed(shape), strict=False):
        rules.require((size == 1) | (size == wanted), message, x)
    return shape


def _common_shape(
    rules: Rules, tensors: Sequence[Operand], shape: Shape, except_axis: int | None = None
) -> Shape:
    """Check that the tensors have `shape`, and fill in its unknown sizes from theirs."""
    for tensor in tensors:
        rules.shape(tensor, shape)
        shape = tuple(
            theirs if ours is UNKNOWN and axis != except_axis else ours
            for axis, (ours, theirs) in enumerate(zip(shape, tensor.dims, strict=True))
        )
    return shape


def _state_parts(rules: Rules, x: Operand, parts: int) -> int:
    """State an output like `x` for each part, and give their number."""
    count = parts if rules.output_count is None else rules.output_count
    rules.require(count is not UNKNOWN, "the number of parts is unknown", hint="pass `outputs`")
    rules.require(parts == count, f"makes {parts} parts, but has {count} outputs")
    rules.require(
        1 <= count <= limits.MAX_OPERANDS,
        f"must make from 1 to {limits.MAX_OPERANDS:,} parts, not {count}",
    )
    for _ in range(count):
        rules.output_like(x)
    return count
