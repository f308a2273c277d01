"""What a declaration states its cost with: its class, and its arithmetic, counted from shapes."""

from __future__ import annotations

import math
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

from hal.enums import Layout
from hal.model.operand import Operand, Shape


class OperationClass(StrEnum):
    """Operations that run at one rate."""

    DEFAULT = "default"
    CONV = "conv"
    POINTWISE = "pointwise"
    GROUPED = "grouped"
    DEPTHWISE = "depthwise"
    DENSE = "dense"
    POOL = "pool"
    ELEMENTWISE = "elementwise"
    NONLINEAR = "nonlinear"
    REDUCE = "reduce"
    MOVEMENT = "movement"
    EPILOGUE = "epilogue"
    """Not operations, but the bias, activation and rescaling of each result of a weighted one."""
    PRODUCT = "product"
    NORMALIZE = "normalize"
    TRANSPOSE = "transpose"

    @property
    def broad(self) -> OperationClass:
        """The class of which this is a special case, or else itself."""
        return _BROADER.get(self, self)


_BROADER = {
    OperationClass.PRODUCT: OperationClass.DENSE,
    OperationClass.NORMALIZE: OperationClass.NONLINEAR,
    OperationClass.TRANSPOSE: OperationClass.MOVEMENT,
}


class Sizes(NamedTuple):
    """An operation's operands, as held by a device that rounds channels up to a multiple."""

    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    args: Any
    channel_multiple: int

    @property
    def variables(self) -> list[Operand]:
        return [operand for operand in (*self.inputs, *self.outputs) if operand.is_variable]

    def padded(self, channels: int) -> int:
        return -(-channels // self.channel_multiple) * self.channel_multiple

    def channels(self, image: Operand) -> int:
        return last_sizes(image, 4)[1 if getattr(self.args, "layout", None) is Layout.NCHW else 3]

    def pixels(self, image: Operand) -> int:
        return image.size // max(self.channels(image), 1)

    def stored(self, tensor: Operand) -> int:
        """The elements that a tensor takes up, once an image's channels are padded."""
        if self.channel_multiple == 1 or tensor.rank != 4:
            return tensor.size
        return self.pixels(tensor) * self.padded(self.channels(tensor))


Count = tuple[OperationClass, int]
"""A class, and so many operations. A multiply-accumulate is two, as in a data sheet's TOPS."""
Cost = Callable[[Sizes], Count]


def last_sizes(operand: Operand, rank: int) -> Shape:
    """The last `rank` sizes, with 1 for those that are missing or unknown."""
    return ((1,) * rank + operand.nominal_shape)[-rank:]


def per_element(kind: OperationClass, passes: int = 1) -> Cost:
    """So many operations for each element of the largest tensor that is not a constant."""
    return lambda op: (kind, passes * max(map(op.stored, op.variables)))


def per_result(kind: OperationClass, passes: int = 1) -> Cost:
    """So many operations for each element of the outputs."""
    return lambda op: (kind, passes * sum(map(op.stored, op.outputs)))


def _recurrent(op: Sizes) -> Count:
    """Every weight is used once for each row of the input, at each step of a sequence."""
    rows = math.prod(op.inputs[0].nominal_shape[:-1])
    weights = sum(o.size for o in op.inputs[1:] if o.is_constant and o.rank == 2)
    return OperationClass.DENSE, 2 * rows * weights


ELEMENTWISE = per_element(OperationClass.ELEMENTWISE)
NONLINEAR = per_element(OperationClass.NONLINEAR)
NORMALIZING = per_element(OperationClass.NORMALIZE, 3)
REDUCING = per_element(OperationClass.REDUCE)
SORTING = per_element(OperationClass.REDUCE, 8)
INTERPOLATING = per_result(OperationClass.POOL, 4)
RECURRENT: Cost = _recurrent
MOVING = per_result(OperationClass.MOVEMENT)
TRANSPOSING = per_result(OperationClass.TRANSPOSE)
VIEW = per_result(OperationClass.MOVEMENT, 0)
"""Moves no data either: it gives the same bytes another shape, or reads only the shape."""
UNSTATED = per_element(OperationClass.ELEMENTWISE)
"""A guess, which an estimate warns of, for an operation whose work nobody has stated."""
