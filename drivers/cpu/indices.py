"""NumPy subscripts from the indices in a model, which unlike NumPy's cannot be negative."""

from collections.abc import Sequence

import numpy as np

from hal import BadInput, Operation
from hal.model import Array, Shape


def check_indices(op: Operation, indices: Array, size: int, name: str = "indices") -> None:
    outside = indices[(indices < 0) | (indices >= size)]
    if outside.size:
        allowed = f"must be from 0 to {size - 1}" if size else "the axis is empty"
        raise BadInput(f"`{name}` holds {outside[0]}, but {allowed}", where=op)


def coordinates_of(op: Operation, indices: Array, dims: Shape) -> tuple[Array, ...]:
    """The NumPy subscript for the coordinates that lie along the last axis of `indices`."""
    by_axis = tuple(np.moveaxis(indices, -1, 0))
    for positions, size in zip(by_axis, dims, strict=False):
        check_indices(op, positions, size)
    return by_axis


def window_at(begin: Sequence[int], sizes: Shape) -> tuple[slice, ...]:
    """The NumPy subscript for a box of these sizes."""
    return tuple(slice(start, start + size) for start, size in zip(begin, sizes, strict=True))
