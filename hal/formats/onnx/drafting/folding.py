"""The operations that are computed while a file is read, if all their inputs are constants.

Each takes the operation's arguments in order, with tensors as arrays. An operation that is not
listed stays in the model, which is slower but as right.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from hal.model import Array

Fold = Callable[..., Any]

_OPTIONS = frozenset({"activation", "batch_dims", "exclusive", "reverse"})
_MAX_PRODUCT_OF_SIZES = 1 << 32


def _divide(x: Array, y: Array) -> Any:
    """ONNX rounds an integer quotient toward zero."""
    return x / y if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


def _slice(x: Array, begin: Sequence[int], size: Sequence[int]) -> Array:
    return x[tuple(slice(start, start + n) for start, n in zip(begin, size, strict=True))]


def _strided_slice(
    x: Array,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int],
    begin_mask: int,
    end_mask: int,
) -> Array:
    starts = [None if begin_mask >> axis & 1 else start for axis, start in enumerate(begin)]
    stops = [None if end_mask >> axis & 1 else stop for axis, stop in enumerate(end)]
    return x[tuple(map(slice, starts, stops, strides))]


def _scatter(x: Array, indices: Array, updates: Array, _: int) -> Array:
    result = x.copy()
    result[tuple(np.moveaxis(indices, -1, 0))] = updates
    return result


def _reduction(combine: Fold) -> Fold:
    return lambda x, axes, keep_dims: combine(x, tuple(axes), keepdims=bool(keep_dims))


VIEWS: dict[str, Fold] = {
    "RESHAPE": np.reshape,
    "TRANSPOSE": np.transpose,
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "litert.STRIDED_SLICE": _strided_slice,
}
"""These mostly give a view, so that mapped weights stay mapped."""

FOLDS: dict[str, Fold] = VIEWS | {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": _divide,
    "POW": np.power,
    "MAXIMUM": np.maximum,
    "MINIMUM": np.minimum,
    "litert.FLOOR_MOD": np.mod,
    "litert.FLOOR_DIV": np.floor_divide,
    "onnx.FMOD": np.fmod,
    "onnx.BITWISE_AND": np.bitwise_and,
    "onnx.BITWISE_OR": np.bitwise_or,
    "litert.BITWISE_XOR": np.bitwise_xor,
    "litert.SIGN": lambda x: np.subtract(x > 0, x < 0, dtype=x.dtype),
    "NEG": np.negative,
    "ABS": np.abs,
    "FLOOR": np.floor,
    "litert.CEIL": np.ceil,
    "litert.ROUND": np.rint,
    "SQRT": np.sqrt,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "EXP": np.exp,
    "LOG": np.log,
    "SIN": np.sin,
    "litert.COS": np.cos,
    "TANH": np.tanh,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "RELU": lambda x: np.maximum(x, 0),
    "EQUAL": np.equal,
    "NOT_EQUAL": np.not_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_OR": np.logical_or,
    "LOGICAL_NOT": np.logical_not,
    "SELECT": np.where,
    "litert.SELECT_V2": np.where,
    "CAST": lambda x: x,
    "CONCATENATION": np.concatenate,
    "SPLIT": lambda x, axis, count: np.split(x, count, axis),
    "GATHER": lambda x, axis, indices: x.take(indices, axis),
    "litert.GATHER": lambda x, indices, axis=0: x.take(indices, axis),
    "litert.GATHER_ND": lambda x, indices: x[tuple(np.moveaxis(indices, -1, 0))],
    "TILE": np.tile,
    "REVERSE": lambda x, axes: np.flip(x, tuple(axes)),
    "litert.BROADCAST_TO": np.broadcast_to,
    "PAD": np.pad,
    "litert.PADV2": lambda x, paddings, value: np.pad(x, paddings, constant_values=value.item()),
    "litert.CUMSUM": lambda x, axis: x.cumsum(axis, x.dtype),
    "BATCH_MATMUL": lambda x, y, adj_x, adj_y: (x.mT if adj_x else x) @ (y.mT if adj_y else y),
    "onnx.SCATTER_ND": _scatter,
    "REDUCE_SUM": _reduction(np.sum),
    "REDUCE_PROD": _reduction(np.prod),
    "REDUCE_MAX": _reduction(np.max),
    "REDUCE_MIN": _reduction(np.min),
    "REDUCE_ANY": _reduction(np.any),
    "REDUCE_ALL": _reduction(np.all),
}


def folded(
    name: str, arguments: Mapping[str, Any], dtypes: Sequence[np.dtype[Any]]
) -> list[Array] | None:
    """The operation's outputs, or None for a form that is better left to its kernel."""
    if not _is_plain(name, arguments, dtypes[0]):
        return None
    with np.errstate(all="ignore"):
        result = FOLDS[name](*arguments.values())
        results = result if isinstance(result, list) else [result]
        return [np.asarray(r).astype(t, copy=False) for r, t in zip(results, dtypes, strict=True)]


def _is_plain(name: str, arguments: Mapping[str, Any], dtype: np.dtype[Any]) -> bool:
    """Whether NumPy's function means just what the operation does, and is quick."""
    if not _OPTIONS.isdisjoint(arguments) or arguments.get("reduction"):
        return False
    if "indices" in arguments:
        return not (arguments["indices"] < 0).any()
    if name == "CAST":
        return _fits(arguments["x"], dtype)
    if name == "POW":
        return dtype.kind == "f" or not (arguments["y"] < 0).any()
    if name == "BATCH_MATMUL":
        return bool(arguments["x"].size * arguments["y"].size <= _MAX_PRODUCT_OF_SIZES)
    if name.startswith("REDUCE_") or name == "litert.CUMSUM":
        return bool(arguments["x"].size) and dtype != np.float16
    return True


def _fits(x: Array, dtype: np.dtype[Any]) -> bool:
    """NumPy leaves open what a float out of an integer type's range becomes."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return True
    bounds, real = np.iinfo(dtype), x.astype(np.float64)
    return bool(np.all((real > bounds.min - 1) & (real < bounds.max + 1)))
