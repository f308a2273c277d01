"""Operations that combine or rank the elements along some axes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hal.formats.onnx.drafting import Tensor, broadcast_to, elementwise, reduce, require, select
from hal.formats.onnx.drafting.algebra import without_axes
from hal.formats.onnx.element_types import operand_type_of
from hal.formats.onnx.lowerings.elementwise import inverted
from hal.formats.onnx.lowerings.movement import flipped
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.operations import OutputRequest

Reduce = Callable[[Tensor, Sequence[int], bool], Tensor]


def widened(x: Tensor) -> Tensor:
    """float16 overflows in sums of squares."""
    return x.cast(np.float32) if x.dtype == np.float16 else x


def _real(x: Tensor) -> Tensor:
    return widened(x) if x.dtype.kind == "f" else x.cast(np.float64)


def _sum(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    return reduce("REDUCE_SUM", x, axes, keep)


def _sum_of_squares(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    return _sum(x * x, axes, keep)


def _extreme(is_largest: bool, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    if x.dtype == bool:
        return reduce("REDUCE_ANY" if is_largest else "REDUCE_ALL", x, axes, keep)
    result = reduce("REDUCE_MAX" if is_largest else "REDUCE_MIN", x, axes, keep)
    if x.dtype.kind == "f" and any(x.length(x.axis(axis)) == 0 for axis in axes):
        # Of no elements, NNAPI gives the most extreme finite number.
        return broadcast_to(x.like(-np.inf if is_largest else np.inf), result.dims)
    return result


def _log_sum_exp(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    x = _real(x)
    largest = _extreme(True, x, axes, True)
    shift = select(elementwise("ABS", largest) < np.inf, largest, x.like(0))
    result = elementwise("LOG", _sum(elementwise("EXP", x - shift), axes, True)) + shift
    return result if keep else result.squeezed(*axes)


_REDUCTIONS: dict[str, Reduce] = {
    "ReduceSum": _sum,
    "ReduceMean": lambda *args: reduce("MEAN", *args),
    "ReduceProd": lambda *args: reduce("REDUCE_PROD", *args),
    "ReduceMax": lambda *args: _extreme(True, *args),
    "ReduceMin": lambda *args: _extreme(False, *args),
    "ReduceL1": lambda x, *args: _sum(elementwise("ABS", x), *args),
    "ReduceL2": lambda x, *args: elementwise("SQRT", _sum_of_squares(_real(x), *args)),
    "ReduceSumSquare": _sum_of_squares,
    "ReduceLogSum": lambda x, *args: elementwise("LOG", _sum(_real(x), *args)),
    "ReduceLogSumExp": _log_sum_exp,
}


@lowering(*_REDUCTIONS)
def reduction(node: Node) -> Tensor:
    x, axes, keep = node.x, node.ints("axes", 1), bool(node["keepdims"])
    if not node.get("noop_with_empty_axes", 0) and not axes:
        axes = list(range(x.rank))
    return _REDUCTIONS[node.op_type](x, axes or [], keep).cast(x.dtype)


@lowering("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def global_pool(node: Node) -> Tensor:
    x = node.x
    axes = range(2, x.rank)
    if node.op_type != "GlobalLpPool":
        return reduce("MEAN" if node.op_type == "GlobalAveragePool" else "REDUCE_MAX", x, axes)
    return norm(x, node["p"], lambda powers: _sum(powers, axes, True))


def norm(x: Tensor, p: int, total: Callable[[Tensor], Tensor]) -> Tensor:
    """The Lp norm, with `total` to add up the powers."""
    require(p > 0, f"`p` cannot be {p}")
    real = widened(x)
    if p == 2:
        return elementwise("SQRT", total(real * real)).cast(x.dtype)
    powers = elementwise("POW", elementwise("ABS", real), real.like(p))
    return elementwise("POW", total(powers), real.like(1 / p)).cast(x.dtype)


@lowering("ArgMax", "ArgMin")
def position(node: Node) -> Tensor:
    x, takes_last = node.x, node.get("select_last_index", 0)
    axis = x.axis(node["axis"])
    searched = flipped(x, axis) if takes_last else x
    found = node.draft.add(node.op_type.upper(), searched.operand, searched.stored_axis(axis))
    result = without_axes(searched, found, {axis})
    if takes_last:
        result = (x.length(axis) - 1) - result
    return (result.unsqueezed(axis) if node["keepdims"] else result).cast(np.int64)


@lowering("TopK")
def top_k(node: Node) -> list[Tensor]:
    # Sorted results serve where any order would.
    node.ignore("sorted")
    k = node["k"] if node.version < 10 else node.input(1).item()
    axis, rows = node["axis"], node.x.moved(node["axis"], -1)
    reverse = Tensor.__neg__ if rows.dtype.kind == "f" else inverted
    largest = node.get("largest", 1)
    ranked = rows if largest else reverse(rows)
    count = node.constant([k], np.int32).operand
    outputs = node.draft.add_several("litert.TOPK_V2", ranked.natural, count, outputs=_INDICES)
    values, indices = (Tensor(node.draft, output).moved(-1, axis) for output in outputs)
    return [values if largest else reverse(values), indices.cast(np.int64)]


_INDICES = OutputRequest(operand_type_of(np.dtype(np.int32)))


@lowering("CumSum", "CumProd")
def cumulative(node: Node) -> Tensor:
    x, name = node.x, "litert.CUMSUM" if node.op_type == "CumSum" else "onnx.CUMPROD"
    flags: dict[str, Any] = {flag: True for flag in ("exclusive", "reverse") if node[flag]}
    return x.holding(node.draft.add(name, x.operand, x.stored_axis(node.input(1).item()), **flags))
