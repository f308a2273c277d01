"""Writing elements at given indices."""

import numpy as np

from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE
from hal.operations.declared.lookup import indexed_shape
from hal.operations.movement import MOVABLE, OneInt, inserted
from hal.operations.parameters import INT_TENSOR, Ints, Weights
from hal.operations.requirements import (
    require_at_least,
    require_entries,
    require_min_rank,
    require_not_negative,
    require_one_element,
)
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import FLOAT, FLOAT32, INT32, INT64


@declare("litert.SCATTER_ND", ELEMENTWISE, since=MOVABLE, typed_by="updates")
def scatter_nd(rules: Rules, indices: Operand, updates: Operand, shape: Ints) -> Shape:
    """Add `updates` to a tensor of zeros, at the places from which GATHER_ND would read them."""
    rules.output_like(updates)
    rules.type(indices, INT_TENSOR)
    require_at_least(rules, "shape", shape, 0)
    rules.shape(updates, indexed_shape(rules, shape, indices))
    return shape


@declare("litert.SPARSE_TO_DENSE", ELEMENTWISE, since=MOVABLE, typed_by="values")
def sparse_to_dense(
    rules: Rules, indices: Operand, shape: Ints, values: Operand, default_value: Operand
) -> Shape:
    """Put `values`, or one value for all, at the coordinates in the rows of `indices`."""
    rules.output_like(values)
    rules.type(indices, INT_TENSOR)
    rules.type(default_value, values.type)
    rules.rank(indices, 0, 1, 2)
    require_one_element(rules, default_value)
    require_at_least(rules, "shape", shape, 0)
    # A vector holds one coordinate for each place, and a scalar one place.
    places, coordinates = (*indices.dims, 1, 1)[:2]
    rules.require(len(shape) > 0, "`shape` cannot be empty")
    require_entries(rules, "shape", shape, int(coordinates))
    if values.dims:
        rules.shape(values, [places])
    return shape


@declare("litert.ONE_HOT", ELEMENTWISE, since=MOVABLE, typed_by="on_value")
def one_hot(
    rules: Rules,
    indices: Operand,
    depth: OneInt,
    on_value: Operand,
    off_value: Operand,
    axis: int = -1,
) -> Shape:
    """Add an axis of size `depth`, with `on_value` at each index and `off_value` elsewhere."""
    rules.output_like(on_value)
    rules.type(indices, INT_TENSOR)
    rules.type(off_value, on_value.type)
    require_one_element(rules, on_value)
    require_one_element(rules, off_value)
    require_not_negative(rules, depth=depth)
    return inserted(indices.dims, rules.axis(axis, len(indices.dims) + 1), depth)


@declare("litert.SEGMENT_SUM", ELEMENTWISE, since=FLOAT | INT32 | INT64)
def segment_sum(rules: Rules, x: Operand, segment_ids: Weights) -> Shape:
    """Add up the rows of `x` that have the same id. The ids are in ascending order."""
    rules.output_like(x)
    rules.type(segment_ids, INT_TENSOR)
    require_min_rank(rules, x, 1)
    rules.shape(segment_ids, x.dims[:1])
    ids = segment_ids.data
    ascending = bool(np.all(ids >= 0) and np.all(ids[1:] >= ids[:-1]))
    rules.require(ascending, "must be 0 or more and in ascending order", segment_ids)
    return (int(ids.max(initial=-1)) + 1, *x.dims[1:])


def _declare_unsorted_segments(name: str, doc: str) -> None:
    def segments(rules: Rules, x: Operand, segment_ids: Operand, num_segments: OneInt) -> Shape:
        rules.output_like(x)
        rules.type(segment_ids, INT32)
        require_not_negative(rules, num_segments=num_segments)
        indexed_axes = len(segment_ids.dims)
        rules.shape(segment_ids, x.dims[:indexed_axes])
        return (num_segments, *x.dims[indexed_axes:])

    segments.__doc__ = f"{doc} the slices of `x` that have the same id. A negative id drops one."
    declare(f"litert.UNSORTED_SEGMENT_{name}", ELEMENTWISE, since=FLOAT32 | INT32)(segments)


_declare_unsorted_segments("SUM", "Add up")
_declare_unsorted_segments("PROD", "Multiply")
_declare_unsorted_segments("MAX", "Take the largest elements of")
_declare_unsorted_segments("MIN", "Take the smallest elements of")


@declare("litert.MATRIX_DIAG", ELEMENTWISE, since=MOVABLE)
def matrix_diag(rules: Rules, x: Operand) -> Shape:
    """Make each row of `x` the diagonal of a square matrix whose other stored values are 0."""
    rules.output_like(x)
    require_min_rank(rules, x, 1)
    return (*x.dims, x.dims[-1])


@declare("litert.MATRIX_SET_DIAG", ELEMENTWISE, since=MOVABLE)
def matrix_set_diag(rules: Rules, x: Operand, diagonal: Operand) -> Shape:
    """Replace the diagonal of each matrix in the last two axes."""
    rules.output_like(x)
    rules.type(diagonal, x.type)
    require_min_rank(rules, x, 2)
    *batches, rows, columns = x.dims
    rules.shape(diagonal, (*batches, min(rows, columns)))
    return x.dims
