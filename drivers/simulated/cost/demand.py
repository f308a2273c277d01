"""What an operation asks of any device: arithmetic and memory traffic, counted from its shapes."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hal import Operand, OperandType, Operation
from hal.operations import UNSTATED, VIEW, OperationClass, Sizes

WEIGHTED_CLASSES = (
    OperationClass.CONV,
    OperationClass.POINTWISE,
    OperationClass.GROUPED,
    OperationClass.DEPTHWISE,
    OperationClass.DENSE,
)


class Precision(StrEnum):
    """The arithmetic that an operation runs in. Other types count as the one of their width."""

    FLOAT32 = "float32"
    FLOAT16 = "float16"
    INT8 = "int8"
    UINT8 = "uint8"

    @property
    def signed(self) -> Precision:
        """Most devices run both kinds of 8-bit tensor at one speed, which goes by `int8`."""
        return Precision.INT8 if self is Precision.UINT8 else self


_BY_WIDTH = {1: Precision.INT8, 2: Precision.FLOAT16}


class Demand(NamedTuple):
    kind: OperationClass
    precision: Precision
    arithmetic: int
    """A multiply-accumulate counts as two operations, as in a data sheet's TOPS."""
    results: int
    """The elements that go through the epilogue."""
    activation_bytes: int
    weight_bytes: int


# Planning, sweeps and layer lists ask about the same operations many times over.
_DEMANDS: WeakKeyDictionary[Operation, dict[tuple[int, bool], Demand]] = WeakKeyDictionary()


def demand_of(op: Operation, channel_multiple: int = 1, *, halved: bool = False) -> Demand:
    """With `halved`, float32 tensors are held and computed in float16."""
    known = _DEMANDS.get(op) or _DEMANDS.setdefault(op, {})
    if (channel_multiple, halved) not in known:
        known[channel_multiple, halved] = _count(op, channel_multiple, halved)
    return known[channel_multiple, halved]


def _count(op: Operation, channel_multiple: int, halved: bool) -> Demand:
    sizes = Sizes(op.inputs, op.outputs, op.args, channel_multiple)
    kind, arithmetic = op.declaration.cost(sizes)
    tensors = sizes.variables
    moved = () if op.declaration.cost is VIEW else tensors
    traffic = sum(sizes.stored(tensor) * _item_bytes(tensor, halved) for tensor in moved)
    weights = bytes_of(filter(_is_weight, op.inputs), halved=halved)
    if kind is OperationClass.MOVEMENT:
        # A look-up reads only the rows that it returns.
        weights = min(weights, traffic)
    precision = _BY_WIDTH.get(_item_bytes(tensors[0], halved), Precision.FLOAT32)
    if tensors[0].dtype == np.uint8:
        precision = Precision.UINT8
    results = sizes.stored(op.output) if kind in WEIGHTED_CLASSES else 0
    return Demand(kind, precision, arithmetic, results, traffic, weights)


def streamed_share(weight_bytes: float, on_chip_bytes: int) -> float:
    """The part of a step's weights that does not fit on the chip."""
    return max(1 - on_chip_bytes / weight_bytes, 0) if weight_bytes else 0


def guessed_costs(operations: Iterable[Operation]) -> list[str]:
    """A warning for each kind of operation whose declaration states no cost."""
    guessed = [op for op in operations if op.declaration.cost is UNSTATED]
    names = dict.fromkeys(op.source.name if op.source else op.type.name for op in guessed)
    return [
        f"the cost of {name} is not declared, so it is taken for one elementwise pass"
        for name in names
    ]


def weights_of(operations: Iterable[Operation]) -> set[Operand]:
    """The constant tensors that the operations and their subgraphs read, each once."""
    operands = {operand for op in operations for operand in op.inputs}
    graphs = [operand.subgraph for operand in operands if operand.subgraph is not None]
    for graph in {inner for outer in graphs for inner in (outer, *outer.referenced)}:
        operands.update(graph.operands)
    return set(filter(_is_weight, operands))


def bytes_of(operands: Iterable[Operand], *, halved: bool = False) -> int:
    return sum(operand.size * _item_bytes(operand, halved) for operand in operands)


def _item_bytes(operand: Operand, halved: bool) -> int:
    return 2 if halved and operand.type is OperandType.TENSOR_FLOAT32 else operand.dtype.itemsize


def _is_weight(operand: Operand) -> bool:
    return operand.is_tensor and operand.is_constant
