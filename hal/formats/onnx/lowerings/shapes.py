"""Constants, shapes, and the operations that give the same elements another shape."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hal.formats.onnx.drafting import Tensor, broadcast_to, require
from hal.formats.onnx.element_types import dtype_of, operand_type_of
from hal.formats.onnx.lowerings.node import Node, Results, lowering
from hal.model.unknown import NotYetKnown

_MAX_TABLE = 1 << 25
_PLAIN_VALUES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@lowering("Constant")
def constant(node: Node) -> Tensor:
    require(len(node.proto.attribute) == 1, "it must have exactly one attribute")
    name = node.proto.attribute[0].name
    value = node[name]
    if isinstance(value, Tensor):
        return value
    require(name in _PLAIN_VALUES, "nnhal has no tensors of type string")
    return node.constant(value, _PLAIN_VALUES[name])


@lowering("Identity", takes_narrow=True)
def identity(node: Node) -> Results:
    return [node.value(0)]


@lowering("Shape", takes_narrow=True)
def shape(node: Node) -> Tensor:
    x, cut = node.x, slice(node.get("start", 0), node.get("end"))
    sizes = x.shape[cut]
    if None not in sizes:
        return node.constant([size or 0 for size in sizes], np.int64)
    stored = Tensor(node.draft, node.draft.add("litert.SHAPE", x.operand, type=_INT64))
    positions = [x.stored_axis(axis) for axis in range(x.rank)[cut]]
    if positions != list(range(len(x.axes))):
        stored = node.op("Gather", stored, positions)
    return replace(stored, entries=sizes)


_INT64 = operand_type_of(np.dtype(np.int64))


def with_entries(result: Tensor, entries: Sequence[int | None] | None) -> Tensor:
    """A part of a shape. It is a constant if its sizes are among the known ones."""
    if entries is None or result.is_known:
        return result
    if None in entries:
        return replace(result, entries=tuple(entries))
    return result.like(np.reshape([entry or 0 for entry in entries], result.dims))


def entries_of(x: Tensor) -> list[int | None] | None:
    """What is known of the elements of `x`, if it could be a shape or a part of one."""
    if x.dtype.kind != "i" or not x.is_sized or x.rank > 1 or x.size > 64:
        return None
    return list(x.ints() if x.is_known else x.entries or [None] * x.size)


@lowering("Size", takes_narrow=True)
def size(node: Node) -> Tensor:
    return node.constant(node.x.size, np.int64)


@lowering("Reshape")
def reshape(node: Node) -> Tensor:
    x, target, keeps_zeros = node.x, node.input(1), node.get("allowzero", 0)
    require(target.rank == 1, "its shape must be a vector")
    sizes = target.ints() if target.entries is None else list(target.entries)
    copied = [x.shape[i] if n == 0 and not keeps_zeros else n for i, n in enumerate(sizes)]
    # One size that only the execution knows is whatever the others leave.
    if None in copied and (copied.count(None) + copied.count(-1) > 1 or 0 in copied):
        raise NotYetKnown
    result = x.reshaped(-1 if size is None else size for size in copied)
    return with_entries(result, x.entries if result.rank <= 1 else None)


@lowering("Flatten")
def flatten(node: Node) -> Tensor:
    x, axis = node.x, node["axis"]
    require(-x.rank <= axis <= x.rank, f"axis {axis} is out of range for rank {x.rank}")
    halves = (x.shape[:axis], x.shape[axis:])
    sizes = [-1 if None in half else math.prod(n or 0 for n in half) for half in halves]
    if -1 in sizes and max(sizes) <= 0:
        raise NotYetKnown
    return x.reshaped(sizes)


@lowering("Squeeze")
def squeeze(node: Node) -> Tensor:
    x, axes = node.x, node.ints("axes", 1)
    return x.squeezed(*(axes or [axis for axis, size in enumerate(x.dims) if size == 1]))


@lowering("Unsqueeze")
def unsqueeze(node: Node) -> Tensor:
    axes = node.ints("axes", 1)
    require(axes is not None, "its axes are missing")
    return node.x.unsqueezed(*axes or ())


@lowering("Transpose")
def transpose(node: Node) -> Tensor:
    return node.x.transposed(node.get("perm") or range(node.x.rank)[::-1])


@lowering("Expand")
def expand(node: Node) -> Tensor:
    return broadcast_to(node.x, _broadcast(node.x.dims, node.input(1).ints()))


def _broadcast(one: Sequence[int], other: Sequence[int]) -> list[int]:
    rank = max(len(one), len(other))
    first, second = ([1] * (rank - len(sizes)) + list(sizes) for sizes in (one, other))
    return [ours if theirs == 1 else theirs for ours, theirs in zip(first, second, strict=True)]


@lowering("ConstantOfShape")
def constant_of_shape(node: Node) -> Tensor:
    value = node.get("value") or node.constant(0, np.float32)
    dtype_of(value.narrow_type or 1)
    return broadcast_to(value.reshaped(()), node.x.ints())


@lowering("Range")
def range_(node: Node) -> Tensor:
    dtype = node.x.dtype
    wide = dtype_of(node.get("stash_type", 1)) if dtype == np.float16 else dtype
    start, limit, delta = (bound.item() for bound in node.inputs())
    require(delta != 0, "its step cannot be 0")
    if dtype.kind == "f":
        count = math.ceil((wide.type(limit) - wide.type(start)) / wide.type(delta))
    else:
        count = -((start - limit) // delta)
    node.ignore("stash_type")
    return node.constant(start + positions(max(count, 0)) * delta, dtype)


def positions(count: int) -> np.ndarray:
    """0 to `count` - 1, if a table may be that long."""
    require_room(count)
    return np.arange(count)


def require_room(*sizes: int) -> None:
    """Refuse to compute a table that a small file could make as large as it likes."""
    count = math.prod(sizes)
    require(
        count <= _MAX_TABLE, f"a table of {count:,} numbers is over the limit of {_MAX_TABLE:,}"
    )


@lowering("EyeLike")
def eye_like(node: Node) -> Tensor:
    x = node.x
    require(x.rank == 2, "its input must be a matrix")
    dtype = dtype_of(node["dtype"]) if node.get("dtype") else x.dtype
    return node.op("Equal", _diagonals(node, x), node["k"]).cast(dtype)


@lowering("Trilu")
def triangle(node: Node) -> Tensor:
    x, k = node.x, node.optional(1) or node.constant(0)
    comparison = "GreaterOrEqual" if node["upper"] else "LessOrEqual"
    return node.op("Where", node.op(comparison, _diagonals(node, x), k.reshaped(())), x, x.like(0))


def _diagonals(node: Node, x: Tensor) -> Tensor:
    """For each element of the last two axes, how far it is above the main diagonal."""
    rows, columns = (node.constant(positions(x.length(axis))) for axis in (-2, -1))
    return columns - rows.unsqueezed(1)
