"""The rank that an operation needs, once neighbouring axes that it treats alike are merged."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from hal import Operand, Operation
from hal.model import Shape
from hal.operations import VIEW, OperationClass, Sizes

_AROUND_ONE_AXIS = 3
"""The axes before it, itself, and those after it."""
_ALONG_ONE_AXIS = (
    *("CONCATENATION", "SPLIT", "SPLIT_V", "PACK", "UNPACK", "GATHER", "CUMSUM", "TOPK_V2"),
    *("SOFTMAX", "LOG_SOFTMAX", "L2_NORMALIZATION", "LAYER_NORM", "RMS_NORM", "ARGMAX", "ARGMIN"),
)
_BY_AXIS = ("SLICE", "STRIDED_SLICE", "PAD", "PAD_V2", "PADV2", "MIRROR_PAD", "TILE")
_ELEMENT_BY_ELEMENT = (OperationClass.ELEMENTWISE, OperationClass.NONLINEAR)


def merged_rank(op: Operation) -> int | None:
    """None if the operation's axes cannot be merged, or not until it runs."""
    tensors = [t for t in (*op.inputs, *op.outputs) if t.is_tensor and not t.is_omitted]
    if not all(tensor.is_sized for tensor in tensors):
        return None
    name = op.base_type.name.rpartition(".")[2]
    x, result = tensors[0], op.output
    if op.declaration.cost is VIEW or name == "FULLY_CONNECTED":
        return 2
    if name in _ALONG_ONE_AXIS:
        return _AROUND_ONE_AXIS + bool(getattr(op.args, "batch_dims", 0))
    if name == "TRANSPOSE":
        return _transposed(x.dims, op)
    if name == "BATCH_MATMUL":
        return _broadcast([t.dims[:-2] for t in tensors[:2]], result.dims[:-2]) + 2
    if name in _BY_AXIS:
        return _by_axis(x, op)
    if name == "BROADCAST_TO":
        return _broadcast([x.dims], result.dims)
    kind, _ = op.declaration.cost(Sizes(op.inputs, op.outputs, op.args, 1))
    if kind is OperationClass.REDUCE and (axes := _known(op, "axes")) is not None:
        reduced = {axis % len(x.dims) for axis in axes}
        return _runs(axis in reduced for axis, size in enumerate(x.dims) if size > 1)
    if kind in _ELEMENT_BY_ELEMENT and all(_stretches(t.dims, result.dims) for t in tensors):
        return _broadcast([tensor.dims for tensor in tensors], result.dims)
    return None


def _runs(treatments: Iterable[object]) -> int:
    return sum(1 for _ in itertools.groupby(treatments))


def _known(op: Operation, argument: str) -> Sequence[int] | None:
    values = getattr(op.args, argument, None)
    return values if isinstance(values, tuple) and all(type(v) is int for v in values) else None


def _transposed(shape: Shape, op: Operation) -> int | None:
    """Axes that stay neighbours move as one."""
    order = _known(op, "permutation")
    if not order:
        return None
    kept = [axis for axis, size in enumerate(shape) if size > 1]
    moved = [kept.index(axis % len(shape)) for axis in order if shape[axis] > 1]
    return _runs(axis - place for place, axis in enumerate(moved))


def _by_axis(x: Operand, op: Operation) -> int | None:
    """Each axis that is cut or extended stays. Those between them merge."""
    strides = _known(op, "strides") if hasattr(op.args, "strides") else ()
    if x.rank != op.output.rank or strides is None or any(stride < 0 for stride in strides):
        return None
    pairs = enumerate(zip(x.dims, op.output.dims, strict=True))
    return _runs(axis if a != b else None for axis, (a, b) in pairs if max(a, b) > 1)


def _stretches(shape: Shape, result: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(result), strict=False)
    return len(shape) <= len(result) and all(size in (1, whole) for size, whole in pairs)


def _broadcast(shapes: Sequence[Shape], result: Shape) -> int:
    """Axes merge if the same tensors are stretched along them."""
    aligned = [(1,) * (len(result) - len(shape)) + shape for shape in shapes]
    axes = (axis for axis, size in enumerate(result) if size > 1)
    return _runs([shape[axis] == 1 for shape in aligned] for axis in axes)
