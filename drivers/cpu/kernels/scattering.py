"""Writing elements at given indices."""

import numpy as np

from drivers.cpu.indices import coordinates_of
from drivers.cpu.registry import kernel
from hal.enums import Arithmetic
from hal.graph import Operation
from hal.interpreter import Run
from hal.operand import Array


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
