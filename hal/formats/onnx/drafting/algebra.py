"""What lowerings are written with. Each function works in the layout that its tensor has."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hal.formats.onnx.drafting import layout
from hal.formats.onnx.drafting.tensor import Tensor, common_layout, elementwise, require
from hal.model import Operand, format_shape
from hal.operations import OutputRequest

_INT32 = np.iinfo(np.int32)


def select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`x` where `condition` holds, and `y` elsewhere."""
    tensors = (condition, x, y)
    if not x.is_sized or any(tensor.shape != x.shape for tensor in tensors):
        return elementwise("litert.SELECT_V2", *tensors)
    axes = common_layout(tensors)
    return x.holding(x.draft.add("SELECT", *(t.arranged(axes) for t in tensors)), axes)


def along(name: str, x: Tensor, axis: int, **settings: Any) -> Tensor:
    """An operation, such as SOFTMAX, that works along an axis and keeps the shape."""
    stored = x.stored_axis(axis)
    if stored != len(x.axes) - 1:
        settings["axis"] = stored
    return x.holding(x.draft.add(name, x.operand, **settings))


def reduce(name: str, x: Tensor, axes: Sequence[int], keep: bool = True) -> Tensor:
    """MEAN or a REDUCE operation over `axes`, which stay with size 1 if `keep`."""
    reduced = {x.axis(axis) for axis in axes}
    if not reduced:
        return x
    stored = tuple(sorted(map(x.stored_axis, reduced)))
    result = x.draft.add(name, x.operand, stored, int(keep) if name == "MEAN" else keep)
    return x.holding(result) if keep else without_axes(x, result, reduced)


def without_axes(x: Tensor, result: Operand, removed: set[int]) -> Tensor:
    """The tensor for an operation's result that lacks these axes of `x`."""
    kept = [axis for axis in range(x.rank) if axis not in removed]
    axes = tuple(None if a is None else kept.index(a) for a in x.axes if a not in removed)
    # Where no axis is left, NNAPI gives one of size 1.
    return x.holding(result, axes or (None,) * (result.rank or 0))


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    require(tensors, "there is nothing to join")
    filled = [t for t in tensors if t.shape != (0,) and t.shape[t.axis(axis)] != 0] or tensors[:1]
    first = filled[0]
    require(all(t.rank == first.rank for t in filled), "the tensors to join differ in rank")
    if len(filled) == 1:
        return first
    axes = common_layout(filled)
    operands = [tensor.arranged(axes) for tensor in filled]
    joined = first.draft.add("CONCATENATION", operands, axes.index(first.axis(axis)))
    return first.holding(joined, axes)


def split(x: Tensor, axis: int, sizes: Sequence[int]) -> list[Tensor]:
    total = x.length(x.axis(axis))
    fits = sum(sizes) == total and min(sizes, default=0) >= 0
    require(fits, f"parts of {format_shape(sizes)} do not make {total}, the size of axis {axis}")
    if len(sizes) > 1 and len(set(sizes)) == 1:
        parts = x.draft.add_several(
            "SPLIT", x.operand, x.stored_axis(axis), len(sizes), outputs=OutputRequest()
        )
        return [x.holding(part) for part in parts]
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [take_slices(x, {axis: slice(start, stop)}) for start, stop in bounds]


def take_slices(x: Tensor, slices: Mapping[int, slice]) -> Tensor:
    """Slice some axes as Python would."""
    cuts = [slice(None, None, 1)] * len(x.axes)
    for axis, cut in slices.items():
        cuts[x.stored_axis(axis)] = _tidied(cut, x.shape[x.axis(axis)])
    if all(cut == slice(None, None, 1) for cut in cuts):
        return x
    if x.is_sized:
        ranges = [range(size)[cut] for size, cut in zip(x.operand.dims, cuts, strict=True)]
        if all(each.step == 1 or not each for each in ranges):
            begin = tuple(each.start if each else 0 for each in ranges)
            return x.holding(x.draft.add("SLICE", x.operand, begin, tuple(map(len, ranges))))
    is_nnapi = x.dtype in (np.float32, np.float16) and len(cuts) <= 4
    result = x.draft.add(
        "STRIDED_SLICE" if is_nnapi else "litert.STRIDED_SLICE",
        x.operand,
        tuple(cut.start or 0 for cut in cuts),
        tuple(cut.stop or 0 for cut in cuts),
        tuple(cut.step for cut in cuts),
        sum(1 << axis for axis, cut in enumerate(cuts) if cut.start is None),
        sum(1 << axis for axis, cut in enumerate(cuts) if cut.stop is None),
    )
    return x.holding(result)


def _tidied(cut: slice, size: int | None) -> slice:
    """The same slice, in numbers of 32 bits."""
    if size is not None and range(size)[cut] == range(size):
        return slice(None, None, 1)
    start, stop, step = (
        None if number is None else min(max(number, _INT32.min), _INT32.max)
        for number in (cut.start, cut.stop, cut.step)
    )
    return slice(start, stop, step or 1)


def gather(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The slices at `indices` along an axis. Negative indices count from the end."""
    axis = x.axis(axis)
    require(indices.dtype.kind == "i", f"indices cannot be {indices.dtype}")
    if x.shape[axis] is not None or not indices.is_known or (indices.array < 0).any():
        indices = from_the_front(indices, x.length(axis))
        if indices.is_known and indices.rank == 0:
            return take_slices(x, {axis: slice(indices.item(), indices.item() + 1)}).squeezed(axis)
    stored = x.stored_axis(axis)
    if indices.dtype == np.int32 and indices.rank and x.dtype in (np.float32, np.float16, np.int32):
        result = x.draft.add("GATHER", x.operand, stored, indices.natural)
    else:
        result = x.draft.add("litert.GATHER", x.operand, indices.natural, stored)
    later = [a if a is None or a < axis else a + indices.rank - 1 for a in x.axes]
    axes = (*later[:stored], *range(axis, axis + indices.rank), *later[stored + 1 :])
    return x.holding(result, axes)


def from_the_front(indices: Tensor, sizes: int | Sequence[int]) -> Tensor:
    """Indices without negative ones. Several sizes are for the coordinates on the last axis."""
    if not indices.is_known:
        return select(indices < 0, indices + sizes, indices)
    given, limit = indices.array, np.asarray(sizes)
    outside = given[(given < -limit) | (given >= limit)]
    require(not outside.size, f"the index {outside[:1].tolist()} is out of range for size {sizes}")
    return Tensor.constant(indices.draft, np.where(given < 0, given + limit, given), np.int32)


def pad(x: Tensor, amounts: Mapping[int, tuple[int, int]], value: Tensor | float = 0) -> Tensor:
    """Put (before, after) elements of `value` around some axes."""
    rows = stored_paddings(x, amounts)
    if not any(map(any, rows)):
        return x
    border = x.like(value)
    if border.is_known and border.item() == 0:
        return x.holding(x.draft.add("PAD", x.operand, rows))
    if border.is_known and not x.is_known and x.dtype in (np.float32, np.float16):
        return x.holding(x.draft.add("PAD_V2", x.operand, rows, border.item()))
    return x.holding(x.draft.add("litert.PADV2", x.operand, rows, border.natural))


def stored_paddings(
    x: Tensor, amounts: Mapping[int, tuple[int, int]]
) -> tuple[tuple[int, int], ...]:
    by_axis: dict[int | None, tuple[int, int]] = {x.axis(a): pair for a, pair in amounts.items()}
    return tuple(by_axis.get(axis, (0, 0)) for axis in x.axes)


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` repeated to fill `shape`, which has at least its rank."""
    x = x.unsqueezed(*range(len(shape) - x.rank))
    pairs = list(zip(x.dims, shape, strict=True))
    misfit = f"shape {format_shape(x.shape)} does not broadcast to {format_shape(shape)}"
    require(all(size in (1, wanted) and wanted >= 0 for size, wanted in pairs), misfit)
    if x.dims == tuple(shape):
        return x
    if x.is_fixed:
        target = layout.stored_shape(shape, x.axes)
        return x.holding(x.draft.add("litert.BROADCAST_TO", x.operand, target))
    repeats = [wanted if size == 1 else 1 for size, wanted in pairs]
    return x.holding(x.draft.add("TILE", x.operand, layout.stored_shape(repeats, x.axes)))


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """NumPy's matrix product. By a constant matrix, it is FULLY_CONNECTED."""
    require(x.rank and y.rank, "a matrix product takes no scalars")
    require(x.dtype == y.dtype, f"it cannot multiply {x.dtype} by {y.dtype}")
    if y.rank == 1:
        return matmul(x, y.unsqueezed(1)).squeezed(-1)
    if x.rank == 1:
        return matmul(x.unsqueezed(0), y).squeezed(-2)
    depths = (x.shape[-1], y.shape[-2])
    misfit = f"shapes {format_shape(x.shape)} and {format_shape(y.shape)} do not multiply"
    require(None in depths or depths[0] == depths[1], misfit)
    is_layer = x.dtype in (np.float32, np.float16) and not (x.is_known and y.is_known)
    if is_layer and 0 not in (*x.shape, *y.shape):
        if _is_weights(y):
            return fully_connected(x, y)
        if _is_weights(x):
            return fully_connected(y.moved(-1, -2), x.moved(-1, -2)).moved(-1, -2)
    (left, adj_x), (right, adj_y) = _as_matrices(x), _as_matrices(y)
    # Only the twin broadcasts, and unknown sizes may turn out to need that.
    may_broadcast = None in (*x.shape[:-2], *y.shape[:-2])
    product = x.draft.add("BATCH_MATMUL", left, right, adj_x, adj_y, twin=may_broadcast)
    return Tensor(x.draft, product)


def _is_weights(tensor: Tensor) -> bool:
    return tensor.is_fixed and tensor.rank == 2 and tensor.is_sized


def fully_connected(x: Tensor, weights: Tensor, **settings: Any) -> Tensor:
    """The order of the leading axes does not matter, if the summed one is stored last."""
    last = x.rank - 1
    axes = (*(axis for axis in x.axes if axis != last), last)
    if x.needs_transpose(axes):
        axes = layout.natural(x.rank)
    bias = x.like(np.broadcast_to(x.dtype.type(0), weights.length(1))).operand
    rows, stored = x.arranged(axes), weights.arranged((1, 0))
    product = x.draft.add("FULLY_CONNECTED", rows, stored, bias, keep_num_dims=True, **settings)
    return x.holding(product, axes)


def _as_matrices(x: Tensor) -> tuple[Operand, bool]:
    """The operand, and whether its matrices are stored transposed."""
    plain = layout.natural(x.rank)
    swapped = (*plain[:-2], plain[-1], plain[-2])
    if x.needs_transpose(plain) and not x.needs_transpose(swapped):
        return x.arranged(swapped), True
    return x.natural, False
