"""One operation on its way to ONNX: how its operands are read, and its results given.

A quantised tensor passes between operations as integers. Each reader dequantises it and each
result is quantised, which is the QDQ form. An image stays channels-first from one window to the
next, and is only turned back for an operation that needs the model's own order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hal.enums import Arithmetic, FusedActivation, Layout
from hal.errors import InvalidModel
from hal.formats.onnx.writing.qdq import AS_IT_IS, Axes, dequantized, quantized
from hal.formats.onnx.writing.values import Value, constant, ints, node
from hal.model import UNKNOWN, Operand, Operation
from hal.operations import OperationKind

TO_NCHW: Axes = (0, 3, 1, 2)
_TO_NHWC: Axes = (0, 2, 3, 1)

Translate = Callable[["Call"], Value | Sequence[Value]]
"""Gives an operation's outputs. For a quantised one, floats are quantised and integers kept."""


class Translation(NamedTuple):
    translate: Translate
    computed: tuple[str, ...]


TRANSLATIONS: dict[str, Translation] = {}


def translates(*names: str, computed: tuple[str, ...] = ()) -> Callable[[Translate], Translate]:
    """Register a translation of these operations and their twins.

    `computed` names the attributes that need not be constants, which it reads with `Call.ints`.
    """

    def register(translate: Translate) -> Translate:
        TRANSLATIONS.update(dict.fromkeys(names, Translation(translate, computed)))
        return translate

    return register


class Tensors:
    """The stored values of a graph's operands, in each order of axes that has been needed."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self._forms: dict[Operand, dict[Axes, Value]] = {}

    def put(self, operand: Operand, value: Value, axes: Axes = AS_IT_IS) -> None:
        self._forms[operand] = {axes: value}

    def is_channels_first(self, operand: Operand) -> bool:
        return next(iter(self._forms.get(operand, ())), None) == TO_NCHW

    def get(self, operand: Operand, axes: Axes = AS_IT_IS) -> Value:
        if not operand.is_variable and operand not in self._forms:
            self.put(operand, constant(operand.data))
        forms = self._forms[operand]
        if axes not in forms:
            if axes == AS_IT_IS:
                forms[axes] = _transposed(forms[TO_NCHW], operand, _TO_NHWC)
            else:
                forms[axes] = _transposed(self.get(operand), operand, axes)
        if not operand.is_variable:
            forms[axes].name = operand.name
        return forms[axes]


def _transposed(stored: Value, operand: Operand, axes: Axes) -> Value:
    if stored.data is not None:
        return stored.reshape((1,) * (len(axes) - stored.data.ndim) + operand.dims).transpose(axes)
    if operand.is_quantized and operand.scale:
        return quantized(dequantized(stored, operand).transpose(axes), operand)
    return stored.transpose(axes)


def activated(x: Value, activation: FusedActivation) -> Value:
    if activation == FusedActivation.NONE:
        return x
    if activation == FusedActivation.RELU:
        return node("Relu", x) if x.dtype.kind == "f" else x.clip(0, None)
    if activation == FusedActivation.RELU6:
        return x.clip(0, 6)
    return x.clip(0 if x.dtype.kind == "u" else -1, 1)


class Call:
    def __init__(self, op: Operation, tensors: Tensors) -> None:
        self.op = op
        self.name = op.base_type.name
        self.args: Any = op.args
        self.output = op.output
        self.tensors = tensors
        self.axes = AS_IT_IS
        """The order in which the translation sees the axes of its tensors."""

    @property
    def follows_nnapi(self) -> bool:
        """Whether Android's kernels set its arithmetic, and not LiteRT's."""
        return self.op.kind is OperationKind.NNAPI and self.tensors.arithmetic is Arithmetic.NNAPI

    @property
    def follows_onnx(self) -> bool:
        return self.tensors.arithmetic is Arithmetic.ONNX

    def require(self, holds: bool, reason: str) -> None:
        if not holds:
            raise InvalidModel(reason)

    def see_channels_first(self) -> None:
        """For ONNX's operations on images, which take no other layout."""
        if getattr(self.args, "layout", Layout.NHWC) == Layout.NHWC:
            self.axes = TO_NCHW

    def keep_layout(self, *operands: Operand) -> None:
        """For a translation that serves any layout: leave channels-first tensors as they are."""
        variables = [operand for operand in operands if operand.is_variable]
        if (
            any(map(self.tensors.is_channels_first, variables))
            and all(operand.rank == 4 for operand in variables)
            and all(len(operand.nominal_shape) <= 4 for operand in operands)
        ):
            self.axes = TO_NCHW

    def axis(self, axis: int, rank: int | None = None) -> int:
        """Where an axis of the model's tensors is, as the translation sees them."""
        if self.axes:
            return self.axes.index(axis % len(self.axes))
        return axis % rank if rank else axis

    def by_axis(self, entries: Sequence[Any]) -> list[Any]:
        return [entries[axis] for axis in self.axes] if self.axes else list(entries)

    def stored(self, operand: Operand, axes: Axes | None = None) -> Value:
        return self.tensors.get(operand, self._axes_of(operand, axes))

    def real(self, operand: Operand, axes: Axes | None = None) -> Value:
        """The numbers that a tensor stands for."""
        axes = self._axes_of(operand, axes)
        stored = self.stored(operand, axes)
        return dequantized(stored, operand, axes) if operand.is_quantized else stored

    def precise(self, operand: Operand) -> Value:
        """As `real`, for a formula of several nodes, which float16 would round at each."""
        real = self.real(operand)
        return real.cast(np.float32) if real.dtype == np.float16 else real

    def moved(self, operand: Operand) -> Value:
        """As `real`, for elements that reach the output as they are stored, whatever its scale."""
        stored = self.stored(operand)
        return dequantized(stored, self.output) if self.output.is_quantized else stored

    def settled(self, moved: Value) -> Value:
        """Moved elements, quantised and dequantised again, which changes none of them.

        ONNX Runtime's optimiser would otherwise add that pair, in a form that it then refuses.
        """
        output = self.output
        return dequantized(quantized(moved, output), output) if output.is_quantized else moved

    def element(self, stored: float) -> float:
        """One of the output's stored values, as `moved` would give it."""
        output = self.output
        return (stored - output.zero_point) * output.scale if output.is_quantized else stored

    def ints(self, parameter: str) -> Value:
        """A list of integers, whether it is a constant or the model computes it."""
        given = getattr(self.args, parameter)
        if given is not UNKNOWN:
            return constant(ints(np.ravel(given).tolist()))
        operand = self.op.inputs[self.op.spans[parameter].start]
        value = self.tensors.get(operand).cast(np.int64)
        return value if operand.rank == 1 else value.reshape([-1])

    def give(self, results: Value | Sequence[Value]) -> None:
        values = [results] if isinstance(results, Value) else results
        for output, value in zip(self.op.outputs, values, strict=False):
            axes = self.axes if output.rank == 4 else AS_IT_IS
            if output.is_quantized and value.dtype.kind == "f":
                value = quantized(value, output, axes)
            value = value.cast(output.dtype)
            value.name = value.name or output.name
            self.tensors.put(output, value, axes)

    def _axes_of(self, operand: Operand, axes: Axes | None) -> Axes:
        if axes is not None:
            return axes
        is_one_number = not operand.is_variable and operand.size == 1 and operand.rank != 4
        return AS_IT_IS if is_one_number else self.axes
