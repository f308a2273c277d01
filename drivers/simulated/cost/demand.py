"""What an operation asks of any device: arithmetic and memory traffic, counted from its shapes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hal import Operand, OperandType, Operation, OperationType
from hal.operations import UNSTATED, VIEW, OperationClass, Sizes

WEIGHTED_CLASSES = (
    OperationClass.CONV,
    OperationClass.POINTWISE,
    OperationClass.GROUPED,
    OperationClass.DEPTHWISE,
    OperationClass.DENSE,
    OperationClass.PRODUCT,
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
    live_bytes: int = 0
    """The activations that it has to hold at once, without padding."""
    matrices: int = 0
    """How many separate products it is."""
    launches: int = 1
    operation: str = ""
    """The name under which a device may give it a rate of its own."""
    cache_bytes: int = 0
    """Those of `weight_bytes` that are a batch of matrices, as a decoder's keys and values are."""


FUSED_AWAY = Demand(OperationClass.MOVEMENT, Precision.FLOAT32, 0, 0, 0, 0, launches=0)


class Holding(NamedTuple):
    """How a device holds tensors."""

    channel_multiple: int = 1
    halved: bool = False
    """Whether float32 tensors are held and computed in float16."""
    packed: bool = False
    """Whether weights of 2 or 4 bits take only those."""


# Planning, sweeps and layer lists ask about the same operations many times over.
_DEMANDS: WeakKeyDictionary[Operation, dict[Holding, Demand]] = WeakKeyDictionary()
_PLAINLY = Holding()


def demand_of(op: Operation, holding: Holding = _PLAINLY) -> Demand:
    known = _DEMANDS.get(op) or _DEMANDS.setdefault(op, {})
    if holding not in known:
        is_padded = holding.channel_multiple > 1
        unpadded = demand_of(op, holding._replace(channel_multiple=1)) if is_padded else None
        known[holding] = _padded(op, holding, unpadded) if unpadded else _count(op, holding)
    return known[holding]


def _count(op: Operation, holding: Holding) -> Demand:
    sizes = Sizes(op.inputs, op.outputs, op.args, 1)
    kind, arithmetic, results, traffic = _sized(op, sizes, holding)
    first = sizes.variables[0]
    precision = _BY_WIDTH.get(_item_bytes(first, holding.halved), Precision.FLOAT32)
    if first.dtype == np.uint8:
        precision = Precision.UINT8
    weights, name = _read_weights(op, kind, traffic, holding), op.base_type.name
    is_product = kind is OperationClass.PRODUCT
    is_cached = is_product and op.base_type is OperationType.BATCH_MATMUL and op.args.y.is_constant
    matrices = _matrices(op) if is_product and not is_cached else 0
    return Demand(
        kind,
        precision,
        arithmetic,
        results,
        traffic,
        weights,
        traffic,
        matrices,
        operation=name,
        cache_bytes=weights if is_cached else 0,
    )


def _padded(op: Operation, holding: Holding, plain: Demand) -> Demand:
    sizes = Sizes(op.inputs, op.outputs, op.args, holding.channel_multiple)
    kind, arithmetic, results, traffic = _sized(op, sizes, holding)
    is_look_up = kind.broad is OperationClass.MOVEMENT
    weights = _read_weights(op, kind, traffic, holding) if is_look_up else plain.weight_bytes
    return plain._replace(
        arithmetic=arithmetic, results=results, activation_bytes=traffic, weight_bytes=weights
    )


def _sized(op: Operation, sizes: Sizes, holding: Holding) -> tuple[OperationClass, int, int, int]:
    """The class, and what padding changes: the arithmetic, the results and the activations."""
    kind, arithmetic = op.declaration.cost(sizes)
    moved = () if op.declaration.cost is VIEW else sizes.variables
    traffic = sum(sizes.stored(tensor) * _item_bytes(tensor, holding.halved) for tensor in moved)
    results = sizes.stored(op.output) * _partial_sums(op) if kind in WEIGHTED_CLASSES else 0
    return kind, arithmetic, results, traffic


def _read_weights(op: Operation, kind: OperationClass, traffic: int, holding: Holding) -> int:
    weights = bytes_of(filter(_is_weight, op.inputs), holding)
    # A look-up reads only the rows that it returns.
    return min(weights, traffic) if kind.broad is OperationClass.MOVEMENT else weights


def _partial_sums(op: Operation) -> int:
    """A result has one to rescale for each block along a row of the weights."""
    return max((o.blocks.scales.shape[-1] for o in op.inputs if o.blocks), default=1)


def _matrices(op: Operation) -> int:
    """Each right-hand matrix has to be set up in the multiplier array."""
    tensors = [operand for operand in op.inputs if operand.is_tensor]
    return math.prod(tensors[:2][-1].nominal_shape[:-2])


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


def bytes_of(operands: Iterable[Operand], holding: Holding = _PLAINLY) -> int:
    return sum(
        operand.packed_nbytes
        if operand.blocks or (holding.packed and operand.bits)
        else operand.size * _item_bytes(operand, holding.halved)
        for operand in operands
    )


def _item_bytes(operand: Operand, halved: bool) -> int:
    return 2 if halved and operand.type is OperandType.TENSOR_FLOAT32 else operand.dtype.itemsize


def _is_weight(operand: Operand) -> bool:
    return operand.is_tensor and operand.is_constant
