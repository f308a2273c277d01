"""Reading elements at given indices."""

import numpy as np

from drivers.cpu.indices import check_indices, coordinates_of
from drivers.cpu.quantization import scale_of
from drivers.cpu.registry import kernel
from hal import Arithmetic, BadInput, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array


@kernel(OperationType.GATHER, OperationType.GATHER_EX, "litert.GATHER")
def gather(op: Operation, arithmetic: Arithmetic) -> Run:
    dims, shape = op.args.x.dims, op.output.dims
    axis = op.args.axis % len(dims)
    shared = getattr(op.args, "batch_dims", 0)
    if shared < 0:
        shared += op.args.indices.rank

    def run(x: Array, indices: Array) -> Array:
        check_indices(op, indices, dims[axis])
        result = np.empty(shape, x.dtype)
        if not result.size:
            return result
        for item in np.ndindex(dims[:shared]):
            result[item] = x[item].take(indices[item], axis - shared)
        return result

    return run


@kernel("litert.GATHER_ND")
def gather_nd(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda x, indices: x[coordinates_of(op, indices, x.shape)]


@kernel(OperationType.EMBEDDING_LOOKUP)
def embedding_lookup(op: Operation, arithmetic: Arithmetic) -> Run:
    table = op.args.x
    hybrid = table.type is not op.output.type
    row_scales = np.broadcast_to(scale_of(table).ravel(), table.dims[:1])

    def run(indices: Array, x: Array) -> Array:
        check_indices(op, indices, len(x))
        rows: Array = x[indices]
        if table.blocks is not None:
            rows = table.blocks.of_rows(indices).dequantize(rows)
        elif hybrid:
            # LiteRT reads such a table as signed and symmetric, whatever its type says.
            rows = (rows.view(np.int8).T * row_scales[indices]).T
        return rows

    return run


@kernel(OperationType.HASHTABLE_LOOKUP)
def hashtable_lookup(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(lookups: Array, keys: Array, x: Array) -> list[Array]:
        if np.any(keys[1:] < keys[:-1]):
            raise BadInput("`keys` must be in ascending order", where=op)
        hits = np.isin(lookups, keys)
        rows = np.zeros(op.output.dims, x.dtype)
        rows[hits] = x[np.searchsorted(keys, lookups[hits])]
        return [rows, hits.astype(np.uint8)]

    return run
