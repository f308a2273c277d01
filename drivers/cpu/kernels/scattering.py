"""Writing elements at given indices."""

import numpy as np

from drivers.cpu.indices import check_indices, coordinates_of
from drivers.cpu.quantization import finite_range
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation
from hal.interpreter import Run
from hal.model import Array

_SEGMENT_REDUCTIONS: dict[str, np.ufunc] = {
    "litert.UNSORTED_SEGMENT_SUM": np.add,
    "litert.UNSORTED_SEGMENT_PROD": np.multiply,
    "litert.UNSORTED_SEGMENT_MAX": np.maximum,
    "litert.UNSORTED_SEGMENT_MIN": np.minimum,
}


@kernel("litert.SCATTER_ND")
def scatter_nd(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(indices: Array, updates: Array) -> Array:
        result = np.zeros(op.args.shape, updates.dtype)
        np.add.at(result, coordinates_of(op, indices, result.shape), updates)
        return result

    return run


@kernel("litert.SPARSE_TO_DENSE")
def sparse_to_dense(op: Operation, arithmetic: Arithmetic) -> Run:
    shape = op.args.shape

    def run(indices: Array, values: Array, default_value: Array) -> Array:
        result = np.full(shape, default_value.item(), values.dtype)
        result[coordinates_of(op, indices.reshape(-1, len(shape)), shape)] = values
        return result

    return run


@kernel("litert.ONE_HOT")
def one_hot(op: Operation, arithmetic: Arithmetic) -> Run:
    shape = op.output.dims
    axis = op.args.axis % len(shape)

    def run(indices: Array, on_value: Array, off_value: Array) -> Array:
        result = np.full(shape, off_value.item(), off_value.dtype)
        hot = (indices >= 0) & (indices < op.args.depth)
        places = np.argwhere(hot).T
        np.moveaxis(result, axis, -1)[(*places, indices[hot])] = on_value.item()
        return result

    return run


@kernel("litert.SEGMENT_SUM")
def segment_sum(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(x: Array) -> Array:
        sums = np.zeros(op.output.dims, x.dtype)
        np.add.at(sums, op.args.segment_ids.data, x)
        return sums

    return run


@kernel(*_SEGMENT_REDUCTIONS)
def unsorted_segments(op: Operation, arithmetic: Arithmetic) -> Run:
    combine, dtype = _SEGMENT_REDUCTIONS[op.type.name], op.output.dtype
    lowest, highest = finite_range(op.output)
    extremes: dict[np.ufunc, object] = {np.maximum: lowest, np.minimum: highest}
    if_empty = extremes.get(combine, combine.identity)

    def run(x: Array, segment_ids: Array) -> Array:
        kept = segment_ids >= 0
        check_indices(op, segment_ids[kept], op.args.num_segments, "segment_ids")
        result = np.full(op.output.dims, if_empty, dtype)
        combine.at(result, segment_ids[kept], x[kept])
        return result

    return run


@kernel("litert.MATRIX_DIAG")
def matrix_diag(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x: _set_diagonal(np.zeros(op.output.dims, x.dtype), x)


@kernel("litert.MATRIX_SET_DIAG")
def matrix_set_diag(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x, diagonal: _set_diagonal(x.copy(), diagonal)


def _set_diagonal(matrices: Array, diagonal: Array) -> Array:
    positions = np.arange(diagonal.shape[-1])
    matrices[..., positions, positions] = diagonal
    return matrices
