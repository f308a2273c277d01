"""Expanding sparse weights, which are stored an axis at a time, dense or compressed."""

import numpy as np

from hal.errors import InvalidModel
from hal.formats.tflite.contents import Sparsity
from hal.model import Array, Shape


def densified(values: Array, shape: Shape, sparsity: Sparsity) -> Array:
    """The whole tensor, with zeros where nothing is stored."""
    dense = np.zeros(shape, values.dtype)
    levels = _levels(shape, sparsity)
    # The flat position of each stored entry of the levels walked so far.
    positions = np.zeros(1, np.int64)
    for axis, (size, stride) in zip(sparsity.axes, levels, strict=True):
        if axis.segments is None or axis.indices is None:
            positions = (positions[:, None] + np.arange(size) * stride).reshape(-1)
        else:
            positions = _compressed_level(positions, axis.segments, axis.indices, size, stride)
        _require(positions.size <= dense.size)
    _require(positions.size <= values.size)
    dense.reshape(-1)[positions] = values[: positions.size]
    return dense


def _levels(shape: Shape, sparsity: Sparsity) -> list[tuple[int, int]]:
    """The size and the stride of each level. Axes after the tensor's own run inside its blocks."""
    order, rank = list(sparsity.traversal_order), len(shape)
    _require(sorted(order) == list(range(rank + len(sparsity.block_map))))
    _require(len(order) == len(sparsity.axes) <= 2 * rank)
    levels = [(size, int(np.prod(shape[axis + 1 :]))) for axis, size in enumerate(shape)]
    for inner, blocked in enumerate(sparsity.block_map, rank):
        block = sparsity.axes[order.index(inner)].size
        _require(0 <= blocked < rank and block > 0 and levels[blocked][0] % block == 0)
        size, stride = levels[blocked]
        levels[blocked] = (size // block, stride * block)
        levels.append((block, stride))
    return [levels[axis] for axis in order]


def _compressed_level(
    parents: Array, segments: Array, indices: Array, size: int, stride: int
) -> Array:
    counts = np.diff(segments)
    _require(len(counts) == len(parents) and counts.min(initial=0) >= 0)
    _require(counts.sum() == len(indices) <= len(parents) * size)
    _require(bool(np.all((indices >= 0) & (indices < size))))
    return np.asarray(np.repeat(parents, counts) + indices * stride)


def _require(holds: bool) -> None:
    if not holds:
        raise InvalidModel("the description of its sparse storage is inconsistent")
