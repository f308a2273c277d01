"""Reading and writing elements at given indices."""

import numpy as np

from hal.formats.onnx.drafting import (
    Tensor,
    broadcast_to,
    concatenate,
    elementwise,
    gather,
    require,
    select,
)
from hal.formats.onnx.drafting.algebra import from_the_front
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.shapes import positions, with_entries
from hal.operations.declared.onnx import Reduction


@lowering("Gather")
def gather_(node: Node) -> Tensor:
    x, indices = node.inputs()
    result = gather(x, indices, node["axis"])
    if x.entries and x.rank == 1 and indices.is_known and indices.rank <= 1:
        return with_entries(result, [x.entries[index] for index in indices.ints()])
    return result


@lowering("GatherElements")
def gather_elements(node: Node) -> Tensor:
    x, indices = node.inputs()
    return _gathered_at(x, _coordinates(x, indices, node["axis"]))


@lowering("GatherND")
def gather_nd(node: Node) -> Tensor:
    (x, indices), shared = node.inputs(), node.get("batch_dims", 0)
    require(0 <= shared < min(x.rank, indices.rank), f"`batch_dims` cannot be {shared}")
    sizes = x.dims[shared : shared + indices.length(-1)]
    require(len(sizes) == indices.length(-1), "its indices have more coordinates than it has axes")
    indices = from_the_front(indices, sizes)
    places = (*indices.dims[:-1], 1)
    batches = [_own_positions(indices, places, axis) for axis in range(shared)]
    return _gathered_at(x, concatenate([*batches, indices], -1))


def _gathered_at(x: Tensor, coordinates: Tensor) -> Tensor:
    return Tensor(x.draft, x.draft.add("litert.GATHER_ND", x.natural, coordinates.natural))


def _coordinates(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Whole coordinates, on a new last axis, for indices that each give only the one on `axis`."""
    require(indices.rank == x.rank, "its indices and its data differ in rank")
    axis = x.axis(axis)
    given = from_the_front(indices, x.length(axis)).unsqueezed(-1)
    return concatenate(
        [given if i == axis else _own_positions(given, given.dims, i) for i in range(x.rank)], -1
    )


def _own_positions(like: Tensor, shape: tuple[int, ...], axis: int) -> Tensor:
    counting = positions(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis))
    return broadcast_to(like.like(counting), shape)


@lowering("Scatter", "ScatterElements")
def scatter_elements(node: Node) -> Tensor:
    x, indices, updates = node.inputs()
    return _reduced_into(node, x, _coordinates(x, indices, node["axis"]), updates)


@lowering("ScatterND")
def scatter_nd(node: Node) -> Tensor:
    x, indices, updates = node.inputs()
    sizes = x.dims[: indices.length(-1)]
    require(len(sizes) == indices.length(-1), "its indices have more coordinates than it has axes")
    return _reduced_into(node, x, from_the_front(indices, sizes), updates)


def _reduced_into(node: Node, x: Tensor, coordinates: Tensor, updates: Tensor) -> Tensor:
    name = node.choice("reduction", *(each.name.lower() for each in Reduction), "mean")
    if name != "mean":
        return scattered(x, coordinates, updates, Reduction[name.upper()])
    require(x.dtype.kind == "f" or x.dtype.itemsize < 8, f"a sum of {x.dtype} could overflow")
    wide = np.float64 if x.dtype.kind == "f" else np.int64
    totals = scattered(x.cast(wide), coordinates, updates.cast(wide), Reduction.ADD)
    ones = [broadcast_to(totals.like(1), each.dims) for each in (x, updates)]
    counts = scattered(ones[0], coordinates, ones[1], Reduction.ADD)
    divide = "DIV" if x.dtype.kind == "f" else "litert.FLOOR_DIV"
    return elementwise(divide, totals, counts).cast(x.dtype)


def scattered(x: Tensor, coordinates: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    operands = (x.natural, coordinates.natural, updates.natural)
    return Tensor(x.draft, x.draft.add("onnx.SCATTER_ND", *operands, reduction))


@lowering("TensorScatter")
def tensor_scatter(node: Node) -> Tensor:
    """Writes each batch item's update into a cache, from that item's own position on."""
    cache, update, starts = node.x, node.input(1), node.optional(2)
    axis, is_circular = cache.axis(node["axis"]), node.choice("mode", "linear", "circular")
    require(axis > 0, "its axis cannot be the batch's")
    places = node.constant(positions(update.length(axis))).unsqueezed(0)
    if starts is not None:
        places = places + starts.unsqueezed(1)
    if is_circular == "circular":
        places = node.op("Mod", places, cache.length(axis))
    shape = (cache.length(0), update.length(axis), 1)
    places = broadcast_to(places.unsqueezed(-1), shape)
    coordinates = concatenate([_own_positions(places, shape, 0), places], -1)
    written = scattered(cache.moved(axis, 1), coordinates, update.moved(axis, 1), Reduction.NONE)
    return written.moved(1, axis)


@lowering("OneHot")
def one_hot(node: Node) -> Tensor:
    indices, depth, values = node.inputs()
    count, axis = int(depth.item()), indices.axis(node["axis"], added=1)
    indices = indices.cast(np.int64)
    if node.version >= 11:
        indices = select(indices < 0, indices + count, indices)
    classes = positions(count).reshape(-1, *[1] * (indices.rank - axis))
    is_hot = node.op("Equal", indices.unsqueezed(axis), classes)
    return select(is_hot, node.op("Gather", values, 1), node.op("Gather", values, 0))


@lowering("NonZero")
def non_zero(node: Node) -> Tensor:
    x = node.x
    if x.is_known and node.draft.may_fold(8 * x.rank * x.size):
        return node.constant(np.argwhere(x.array).T, np.int64)
    return Tensor(node.draft, node.draft.add("litert.WHERE", x.natural)).transposed((1, 0))


@lowering("Compress")
def compress(node: Node) -> Tensor:
    (x, condition), axis = node.inputs(), node.get("axis")
    kept = node.op("NonZero", condition).squeezed(0)
    return gather(x.reshaped([-1]), kept, 0) if axis is None else gather(x, kept, axis)


@lowering("Unique")
def unique(node: Node) -> list[Tensor]:
    """Its sizes depend on its input's values, so it is computed when those are known."""
    values, axis = node.x.array, node.get("axis")
    if axis is None:
        values, axis = values.ravel(), 0
    _, firsts, inverse, counts = np.unique(values, True, True, True, axis=node.x.axis(axis))
    order = np.arange(len(firsts)) if node["sorted"] else np.argsort(firsts)
    indices = (firsts[order], np.argsort(order)[inverse.ravel()], counts[order])
    distinct = node.constant(values.take(firsts[order], axis))
    return [distinct, *(node.constant(each, np.int64) for each in indices)]
