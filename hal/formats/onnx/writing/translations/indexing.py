"""Reading and writing elements at given indices, and making tensors from a description."""

import numpy as np

from hal.formats.onnx.writing.call import Call, translates
from hal.formats.onnx.writing.values import (
    Value,
    concat,
    constant,
    ints,
    node,
    nodes,
    reduced,
    where,
)
from hal.model import Operand

_SEGMENT_REDUCTIONS = {"SUM": "add", "PROD": "mul", "MAX": "max", "MIN": "min"}


def _indices(call: Call, operand: Operand) -> Value:
    return call.stored(operand).cast(np.int64)


def _filled(element: Value, shape: Value | np.ndarray) -> Value:
    return node("Expand", element.reshape([]), shape)


@translates("GATHER", "GATHER_EX", "litert.GATHER")
def gather(call: Call) -> Value:
    args, shared = call.args, getattr(call.args, "batch_dims", 0)
    x, indices = call.moved(args.x), call.stored(args.indices)
    if not shared:
        indices = indices.cast(np.int32) if indices.dtype == np.int16 else indices
        return node("Gather", x, indices, axis=args.axis)
    rank, index_rank = len(args.x.dims), len(args.indices.dims)
    shared, axis = shared + index_rank * (shared < 0), args.axis % rank
    # GatherND reads the axis that follows the shared ones.
    x = x.transpose([*range(shared), axis, *range(shared, axis), *range(axis + 1, rank)])
    result = node("GatherND", x, indices.cast(np.int64).unsqueeze(-1), batch_dims=shared)
    skipped = range(index_rank, index_rank + axis - shared)
    rest = range(skipped.stop, len(call.output.dims))
    return result.transpose([*range(shared), *skipped, *range(shared, index_rank), *rest])


@translates("litert.GATHER_ND")
def gather_nd(call: Call) -> Value:
    return node("GatherND", call.moved(call.args.x), _indices(call, call.args.indices))


@translates("EMBEDDING_LOOKUP")
def embedding_lookup(call: Call) -> Value:
    table, indices = call.args.x, call.stored(call.args.indices)
    if table.type is call.output.type:
        return node("Gather", call.moved(table), indices)
    if table.blocks:
        return node("Gather", call.real(table), indices)
    # LiteRT reads such a table as signed and symmetric, whatever its type says.
    rows = node("Gather", call.stored(table), indices).cast(np.int8).cast(np.float32)
    if not table.channel_scales:
        return rows * float(table.scale)
    scales = np.array(table.channel_scales, np.float32).reshape(-1, *[1] * (table.rank - 1))
    return rows * node("Gather", scales, indices)


@translates("HASHTABLE_LOOKUP")
def hashtable_lookup(call: Call) -> list[Value]:
    args = call.args
    matches = call.stored(args.lookups).unsqueeze(1).equals(call.stored(args.keys)).cast(np.int32)
    hits = reduced("ReduceMax", matches, [1], keep=False)
    rows = node("Gather", call.stored(args.x), node("ArgMax", matches, axis=1, keepdims=0))
    return [where(hits.cast(np.bool_).unsqueeze(*range(1, len(args.x.dims))), rows, 0), hits]


@translates("TOPK_V2", "TOPK_V2_EX", "litert.TOPK_V2")
def top_k(call: Call) -> list[Value]:
    x, k = call.moved(call.args.x), constant(ints([call.args.k]))
    if call.name != "TOPK_V2":
        return nodes("TopK", [x, k], [x.dtype, np.int64], x.dtype)
    # Of equal elements, TopK gives the one with the lower index first.
    last = int(call.args.x.dims[-1]) - 1
    backward = node("Gather", x, np.arange(last, -1, -1), axis=-1)
    values, indices = nodes("TopK", [backward, k], [x.dtype, np.int64], x.dtype)
    return [values, last - indices]


@translates("litert.SCATTER_ND", computed=("shape",))
def scatter_nd(call: Call) -> Value:
    updates, indices = call.stored(call.args.updates), _indices(call, call.args.indices)
    if updates.dtype in (np.bool_, np.float16):
        updates = updates.cast(np.float32)
    zeros = _filled(constant(0, updates.dtype), call.ints("shape"))
    return node("ScatterND", zeros, indices, updates, reduction="add")


@translates("litert.SPARSE_TO_DENSE")
def sparse_to_dense(call: Call) -> Value:
    args = call.args
    indices = _indices(call, args.indices).reshape([-1, len(args.shape)])
    values = node("Expand", call.stored(args.values), node("Shape", indices, end=1))
    background = _filled(call.stored(args.default_value), ints(args.shape))
    return node("ScatterND", background, indices, values)


@translates("litert.DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(call: Call) -> Value:
    args = call.args
    x, update = call.stored(args.x), call.stored(args.update)
    if not args.x.dims or not args.update.size:
        return x if args.x.dims else update
    room = ints(args.x.dims) - ints(args.update.dims)
    begin = node("Min", _indices(call, args.begin).clip(0, None), room)
    # Trailing axes that are replaced whole need no coordinates.
    rank = int(np.flatnonzero(room).max(initial=0)) + 1
    places = np.moveaxis(np.indices(args.update.dims[:rank], np.int64), 0, -1)
    return node("ScatterND", x, begin.slice(0, 0, rank) + places, update)


@translates("litert.ONE_HOT")
def one_hot(call: Call) -> Value:
    """OneHot would count a negative index from the end."""
    args, rank = call.args, len(call.output.dims)
    axis = args.axis % rank
    classes = np.arange(args.depth).reshape(-1, *[1] * (rank - 1 - axis))
    is_hot = _indices(call, args.indices).unsqueeze(axis).equals(classes)
    on, off = (call.stored(operand).reshape([]) for operand in (args.on_value, args.off_value))
    return where(is_hot, on, off)


@translates("litert.SEGMENT_SUM", *(f"litert.UNSORTED_SEGMENT_{r}" for r in _SEGMENT_REDUCTIONS))
def segments(call: Call) -> Value:
    x, reduction = call.precise(call.args.x), _SEGMENT_REDUCTIONS[call.name.split("_")[-1]]
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    if_empty = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    count, *sizes = call.output.dims
    # A negative id goes to one more segment, which is then cut off.
    ids = _indices(call, call.args.segment_ids).clip(-1, None).unsqueeze(-1)
    initial = _filled(constant(if_empty, x.dtype), ints([count + 1, *sizes]))
    return node("ScatterND", initial, ids, x, reduction=reduction).slice(0, 0, count)


@translates("litert.MATRIX_DIAG")
def matrix_diag(call: Call) -> Value:
    on_diagonal = np.eye(int(call.output.dims[-1]), dtype=np.bool_)
    return where(constant(on_diagonal), call.stored(call.args.x).unsqueeze(-1), 0)


@translates("litert.MATRIX_SET_DIAG")
def matrix_set_diag(call: Call) -> Value:
    rows, columns = ints(call.output.dims[-2:])
    diagonal = call.stored(call.args.diagonal).unsqueeze(-1 if rows <= columns else -2)
    on_diagonal = constant(np.eye(rows, columns, dtype=np.bool_))
    return where(on_diagonal, diagonal, call.stored(call.args.x))


@translates("FILL", "litert.FILL", computed=("shape", "value"))
def fill(call: Call) -> Value:
    return _filled(call.stored(call.op.inputs[1]), call.ints("shape"))


@translates("litert.ZEROS_LIKE")
def zeros_like(call: Call) -> Value:
    zero = constant(call.output.zero_point, call.output.dtype)
    return _filled(zero, node("Shape", call.stored(call.args.x)))


@translates("litert.RANGE")
def range_(call: Call) -> Value:
    return node("Range", *(call.stored(operand).reshape([]) for operand in call.op.inputs))


@translates("litert.SHAPE", "RANK", "litert.RANK")
def shape(call: Call) -> Value:
    sizes = node("Shape", call.stored(call.args.x))
    return sizes if call.name == "litert.SHAPE" else node("Size", sizes)


@translates("litert.BROADCAST_ARGS")
def broadcast_args(call: Call) -> Value:
    (length,) = ints(call.output.dims)
    one, other = (
        concat([constant(np.ones(length - int(each.dims[0]), each.dtype)), call.stored(each)], 0)
        for each in call.op.inputs
    )
    return where(one.equals(1), other, one)


@translates("litert.WHERE")
def coordinates(call: Call) -> Value:
    call.require(len(call.args.x.dims) > 0, "ONNX gives a scalar's element one coordinate")
    return node("NonZero", call.stored(call.args.x).cast(np.bool_)).transpose((1, 0))


@translates("litert.UNIQUE")
def unique(call: Call) -> list[Value]:
    x = call.stored(call.args.x)
    wide = x.cast(np.float64 if x.dtype.kind == "f" else np.int64)
    values, _, indices = nodes("Unique", [wide], [wide.dtype, np.int64, np.int64], sorted=0)
    return [values, indices]
