"""ONNX tensors as expressions, so that a translation reads like its formula."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from onnx.helper import np_dtype_to_tensor_dtype

from hal.formats.onnx.writing.widening import wider_type
from hal.model import Array

_PREDICATES = frozenset({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"})
_GIVE_INT64 = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Shape", "Size"})
_serials = itertools.count()


@dataclass(eq=False)
class Value:
    """A node's output, a constant, or else a graph's input."""

    dtype: np.dtype[Any]
    producer: Node | None = None
    data: Array | None = None
    name: str = ""
    """What it should be called, if that name is still free."""

    # Lets `array * value` reach `__rmul__`.
    __array_ufunc__ = None

    def __add__(self, other: Any) -> Value:
        return node("Add", self, other)

    def __sub__(self, other: Any) -> Value:
        return node("Sub", self, other)

    def __rsub__(self, other: Any) -> Value:
        return node("Sub", other, self)

    def __mul__(self, other: Any) -> Value:
        return node("Mul", self, other)

    def __truediv__(self, other: Any) -> Value:
        return node("Div", self, other)

    def __rtruediv__(self, other: Any) -> Value:
        return node("Div", other, self)

    def __neg__(self) -> Value:
        return node("Neg", self) if self.dtype.kind == "f" else 0 - self

    def __lt__(self, other: Any) -> Value:
        return node("Less", self, other)

    def __gt__(self, other: Any) -> Value:
        return node("Greater", self, other)

    def equals(self, other: Any) -> Value:
        return node("Equal", self, other)

    def cast(self, dtype: DTypeLike) -> Value:
        dtype = np.dtype(dtype)
        if dtype == self.dtype:
            return self
        if self.data is not None:
            return constant(self.data.astype(dtype))
        return node("Cast", self, dtype=dtype, to=np_dtype_to_tensor_dtype(dtype))

    def reshape(self, shape: Sequence[int]) -> Value:
        sizes = ints(shape)
        if self.data is not None:
            return constant(self.data.reshape(sizes))
        return node("Reshape", self, sizes, allowzero=1 if 0 in sizes else None)

    def transpose(self, axes: Sequence[int]) -> Value:
        if list(axes) == list(range(len(axes))):
            return self
        if self.data is not None:
            return constant(self.data.transpose(axes))
        return node("Transpose", self, perm=list(axes))

    def unsqueeze(self, *axes: int) -> Value:
        return node("Unsqueeze", self, ints(axes)) if axes else self

    def squeeze(self, *axes: int) -> Value:
        return node("Squeeze", self, ints(axes)) if axes else self

    def slice(self, axis: int, start: int, stop: int) -> Value:
        return node("Slice", self, ints([start]), ints([stop]), ints([axis]))

    def clip(self, low: float | None, high: float | None) -> Value:
        return node("Clip", self, low, high)


@dataclass(eq=False)
class Node:
    type: str
    inputs: Sequence[Value | None]
    attributes: Mapping[str, Any]
    outputs: list[Value] = field(default_factory=list)
    serial: int = field(default_factory=lambda: next(_serials))
    """Nodes are written in the order in which they were made."""


class Port(NamedTuple):
    """An input or an output of a graph."""

    value: Value
    shape: Sequence[int | str | None] | None = None
    """An unknown size may have a name."""
    name: str = ""


class Body(NamedTuple):
    """A graph. As a node's attribute, it can read the `captured` values of the one around it."""

    inputs: Sequence[Port]
    outputs: Sequence[Port]
    captured: Sequence[Value] = ()


def constant(values: Any, dtype: DTypeLike | None = None) -> Value:
    data = np.asarray(values, dtype)
    return Value(data.dtype, data=data)


def ints(numbers: Sequence[int]) -> Array:
    """Sizes or axes as ONNX takes them. One that is not yet known raises `NotYetKnown`."""
    return np.array([int(number) for number in numbers], np.int64)


def node(type: str, *inputs: Any, dtype: DTypeLike | None = None, **attributes: Any) -> Value:
    """The one output of a node, which has the type of its first tensor unless `dtype` is given.

    Among `inputs`, arrays are constants, numbers take the tensors' type, and None is omitted.
    """
    typed = inputs[1:] if type == "Where" else inputs
    lead = next(each.dtype for each in typed if isinstance(each, Value | np.ndarray))
    values = [_as_value(each, lead) for each in inputs]
    if dtype is None:
        dtype = np.bool_ if type in _PREDICATES else np.int64 if type in _GIVE_INT64 else lead
    return nodes(type, values, [dtype], lead, **attributes)[0]


def nodes(
    type: str,
    inputs: Sequence[Value | None],
    dtypes: Sequence[DTypeLike],
    lead: np.dtype[Any] | None = None,
    **attributes: Any,
) -> list[Value]:
    """The outputs of a node that has several. `lead` is the type that it computes in."""
    if lead is not None and (wider := wider_type(type, lead)) is not None:
        return _widened(type, inputs, dtypes, lead, wider, attributes)
    made = Node(type, inputs, {key: v for key, v in attributes.items() if v is not None})
    made.outputs += [Value(np.dtype(dtype), made) for dtype in dtypes]
    return made.outputs


def where(condition: Value, if_true: Any, if_false: Any) -> Value:
    return node("Where", condition, if_true, if_false)


def concat(values: Sequence[Value], axis: int) -> Value:
    return node("Concat", *values, axis=axis)


def reduced(type: str, x: Value, axes: Sequence[int], *, keep: bool = True) -> Value:
    return node(type, x, ints(axes), keepdims=int(keep)) if axes else x


def round_half_away(x: Value) -> Value:
    """ONNX's Round takes ties to the even number."""
    magnitude = node("Abs", x)
    whole = node("Floor", magnitude)
    return node("Sign", x) * where(magnitude - whole < 0.5, whole, whole + 1)


def _as_value(given: Any, lead: np.dtype[Any]) -> Value | None:
    if given is None or isinstance(given, Value):
        return given
    return constant(given, None if isinstance(given, np.ndarray) else lead)


def _widened(
    type: str,
    inputs: Sequence[Value | None],
    dtypes: Sequence[DTypeLike],
    lead: np.dtype[Any],
    wider: np.dtype[Any],
    attributes: Mapping[str, Any],
) -> list[Value]:
    kept = 1 if type == "Where" else 0
    rest = [each.cast(wider) if each and each.dtype == lead else each for each in inputs[kept:]]
    is_widened = [np.dtype(dtype) == lead and type not in _PREDICATES for dtype in dtypes]
    wide_types = [wider if wide else dtype for dtype, wide in zip(dtypes, is_widened, strict=True)]
    results = nodes(type, [*inputs[:kept], *rest], wide_types, **attributes)
    return [result.cast(dtype) for result, dtype in zip(results, dtypes, strict=True)]
