"""Operations that move elements without computing on them."""

from collections.abc import Sequence

import numpy as np

from hal.formats.onnx.writing.call import TO_NCHW, Call, translates
from hal.formats.onnx.writing.qdq import AS_IT_IS, dequantized, quantized
from hal.formats.onnx.writing.values import Value, concat, constant, ints, node, nodes, where
from hal.model import UNKNOWN, Operand
from hal.operations.declared.slicing import strided_subscript

_FAR = np.iinfo(np.int64).max


def _in_element_order(call: Call) -> Value:
    """The stored input, left channels-first where that orders its elements no differently."""
    x = call.args.x
    is_alike = call.tensors.is_channels_first(x) and (x.shape[1:3] == (1, 1) or x.shape[3] == 1)
    return call.stored(x, TO_NCHW if is_alike else AS_IT_IS)


def reshaped(call: Call, shape: Sequence[int]) -> Value:
    """The real values of the input in another shape, for a node that wants them dequantised."""
    x, stored = call.args.x, _in_element_order(call)
    if not x.is_quantized:
        return stored.reshape(shape)
    return dequantized(quantized(dequantized(stored, x).reshape(shape), x), x)


def padded(
    x: Value, paddings: Sequence[Sequence[int]], value: Value | float | None = None
) -> Value:
    if not np.any(paddings):
        return x
    return node("Pad", x, np.array(paddings, np.int64).T.ravel(), value)


@translates("RESHAPE", computed=("shape",))
def reshape(call: Call) -> Value:
    x, output = _in_element_order(call), call.output
    x = dequantized(x, output) if output.is_quantized else x
    if call.args.shape is UNKNOWN:
        return node("Reshape", x, call.ints("shape"), allowzero=1)
    return x.reshape(call.args.shape)


@translates("SQUEEZE")
def squeeze(call: Call) -> Value:
    dims = call.args.x.dims
    if call.output.is_sized:
        x = _in_element_order(call)
        x = dequantized(x, call.output) if call.output.is_quantized else x
        return x.reshape(call.output.dims)
    axes = call.args.axes or [axis for axis, size in enumerate(dims) if size == 1]
    return call.moved(call.args.x).squeeze(*sorted({axis % len(dims) for axis in axes}))


@translates("EXPAND_DIMS")
def expand_dims(call: Call) -> Value:
    return call.moved(call.args.x).unsqueeze(call.args.axis)


@translates("TRANSPOSE")
def transpose(call: Call) -> Value:
    x, rank = call.args.x, len(call.args.x.dims)
    axes = [axis % rank for axis in call.args.permutation or reversed(range(rank))]
    call.keep_layout(x)
    value, axes = call.moved(x), [call.axis(axis) for axis in axes]
    call.axes = AS_IT_IS
    return value.transpose(axes)


@translates("CHANNEL_SHUFFLE")
def channel_shuffle(call: Call) -> Value:
    x = call.args.x
    call.keep_layout(x)
    order = np.arange(int(x.dims[call.args.axis])).reshape(call.args.groups, -1).T.ravel()
    return node("Gather", call.moved(x), order, axis=call.axis(call.args.axis))


@translates("CONCATENATION")
def concatenation(call: Call) -> Value:
    call.keep_layout(*call.args.tensors)
    return concat([call.real(tensor) for tensor in call.args.tensors], call.axis(call.args.axis))


@translates("PACK")
def pack(call: Call) -> Value:
    axis = call.args.axis
    parts = [call.settled(call.moved(tensor).unsqueeze(axis)) for tensor in call.args.tensors]
    return concat(parts, axis)


def _stored_parts(call: Call, parts: Sequence[Value]) -> list[Value]:
    """Each part keeps the input's stored values, whatever its own scale."""
    x = call.args.x
    return [quantized(part, x) if x.is_quantized else part for part in parts]


@translates("SPLIT", "litert.SPLIT_V")
def split(call: Call) -> list[Value]:
    args, outputs = call.args, call.op.outputs
    call.keep_layout(args.x)
    x, axis = call.real(args.x), call.axis(args.axis)
    dtypes = [x.dtype] * len(outputs)
    if call.name == "SPLIT":
        return _stored_parts(call, nodes("Split", [x], dtypes, axis=axis, num_outputs=len(outputs)))
    sizes = constant(ints([output.dims[args.axis] for output in outputs]))
    return _stored_parts(call, nodes("Split", [x, sizes], dtypes, axis=axis))


@translates("litert.UNPACK")
def unpack(call: Call) -> list[Value]:
    x, axis, count = call.real(call.args.x), call.args.axis, call.args.num_splits
    parts = [node("Gather", x, constant(index, np.int64), axis=axis) for index in range(count)]
    return _stored_parts(call, parts)


@translates("TILE", computed=("multiples",))
def tile(call: Call) -> Value:
    x = call.moved(call.args.x)
    return node("Tile", x, call.ints("multiples")) if call.args.x.rank != 0 else x


@translates("litert.BROADCAST_TO", computed=("shape",))
def broadcast_to(call: Call) -> Value:
    return node("Expand", call.moved(call.args.x), call.ints("shape"))


@translates("PAD", "PAD_V2", "litert.PADV2")
def pad(call: Call) -> Value:
    args = call.args
    call.keep_layout(args.x)
    value: Value | float | None = None
    if call.name != "PAD":
        is_tensor = isinstance(args.value, Operand)
        value = call.moved(args.value).reshape([]) if is_tensor else call.element(args.value)
    return padded(call.moved(args.x), call.by_axis(args.paddings), value)


@translates("MIRROR_PAD")
def mirror_pad(call: Call) -> Value:
    args = call.args
    call.keep_layout(args.x)
    x, paddings = call.moved(args.x), call.by_axis(args.paddings)
    if args.mode.name == "REFLECT" and paddings:
        return node("Pad", x, np.array(paddings, np.int64).T.ravel(), mode="reflect")
    for axis, (size, amounts) in enumerate(zip(call.by_axis(args.x.dims), paddings, strict=True)):
        if any(amounts):
            x = node("Gather", x, np.pad(np.arange(int(size)), amounts, "symmetric"), axis=axis)
    return x


@translates("SLICE", computed=("begin", "size"))
def slice_(call: Call) -> Value:
    args = call.args
    if args.begin is UNKNOWN or args.size is UNKNOWN:
        begin, size = call.ints("begin"), call.ints("size")
        return node("Slice", call.moved(args.x), begin, where(size < 0, _FAR, begin + size))
    call.keep_layout(args.x)
    pairs = zip(args.begin, args.size, strict=True)
    ranges = [slice(start, None if size < 0 else start + size) for start, size in pairs]
    return _sliced(call, ranges)


def _sliced(call: Call, ranges: Sequence[slice]) -> Value:
    """The input, subscripted as Python would with a slice for each axis."""
    rows = []
    for axis, (size, part) in enumerate(zip(call.args.x.dims, ranges, strict=True)):
        step = part.step or 1
        if size is UNKNOWN:
            first, last = (0, _FAR) if step > 0 else (_FAR, -_FAR)
            start = first if part.start is None else part.start
            rows.append((start, last if part.stop is None else part.stop, call.axis(axis), step))
        elif (taken := range(size)[part]) != range(size):
            stop = taken.stop if taken.stop >= 0 else -_FAR
            rows.append((taken.start, stop, call.axis(axis), step) if taken else (0, 0, axis, 1))
    x = call.moved(call.args.x)
    return node("Slice", x, *np.array(rows, np.int64).T) if rows else x


@translates("STRIDED_SLICE", "litert.STRIDED_SLICE")
def strided_slice(call: Call) -> Value:
    settings = {name: value for name, value in vars(call.args).items() if name != "x"}
    is_nnapi = call.name == "STRIDED_SLICE"
    # NNAPI slices an axis as any other before it removes it.
    removed = settings.pop("shrink_axis_mask") if is_nnapi else 0
    subscript = strided_subscript(call.args.x.dims, **settings)
    entries = [entry for entry in subscript if entry is not None]
    dropped = [n for n, e in enumerate(entries) if isinstance(e, int) or removed >> n & 1]
    kept = [entry for entry in subscript if not isinstance(entry, int)]
    added = [axis for axis, entry in enumerate(kept) if entry is None]
    if not dropped and not added:
        call.keep_layout(call.args.x)
    ranges = [slice(e, e + 1 or None) if isinstance(e, int) else e for e in entries]
    if is_nnapi and len(dropped) == len(entries):
        dropped.pop()
    return _sliced(call, ranges).squeeze(*dropped).unsqueeze(*added)


@translates("REVERSE")
def reverse(call: Call) -> Value:
    rank = len(call.args.x.dims)
    axes = {axis % rank for axis in call.args.axes}
    call.keep_layout(call.args.x)
    return _sliced(call, [slice(None, None, -1 if axis in axes else 1) for axis in range(rank)])


@translates("litert.REVERSE_SEQUENCE")
def reverse_sequence(call: Call) -> Value:
    args, rank = call.args, len(call.args.x.dims)
    leading = [args.batch_axis % rank, args.axis % rank]
    order = [*leading, *(axis for axis in range(rank) if axis not in leading)]
    # ONNX Runtime clears an item whose length is 0, and 1 reverses as little.
    lengths = call.stored(args.lengths).cast(np.int64).clip(1, None)
    x = call.settled(call.moved(args.x).transpose(order))
    result = node("ReverseSequence", x, lengths, batch_axis=0, time_axis=1)
    return call.settled(result).transpose(np.argsort(order).tolist())
