"""The kernels that a compiler makes of a step's operations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from drivers.simulated.cost.demand import (
    FUSED_AWAY,
    WEIGHTED_CLASSES,
    Demand,
    Holding,
    bytes_of,
    demand_of,
)
from hal import Operand, Operation
from hal.fusions import Fusion, find_fusions
from hal.operations import VIEW

_EPILOGUES = frozenset({"ADD", "SUB", "MUL", "DIV", "MINIMUM", "MAXIMUM", "RELU", "RELU1", "RELU6"})
"""What the multiplier array can do to each result on its way out: scale, shift and clamp."""
_ATTENTION_KERNELS = ("BATCH_MATMUL", "SOFTMAX")


class Kernel(NamedTuple):
    operation: Operation
    tiled: tuple[Operand, ...] = ()
    """Those of its tensors that only ever exist a tile at a time, and so never spill."""


def kernels_of(
    operations: Sequence[Operation], outputs: Sequence[Operand], *, fusion: bool
) -> list[Kernel | None]:
    """What runs in each operation's place. Nothing does if the operation is fused into another."""
    if not fusion:
        return [Kernel(op) for op in operations]
    # A layer list repeats its operations.
    distinct = list(dict.fromkeys(operations))
    kernels: dict[Operation, Kernel | None] = {}
    for found in find_fusions(distinct, outputs):
        kernels |= _fused(found)
    kernels |= dict.fromkeys(
        _absorbed([op for op in distinct if op not in kernels], outputs, distinct)
    )
    return [kernels[op] if op in kernels else Kernel(op) for op in operations]


def demand_in(kernel: Kernel | None, holding: Holding) -> Demand:
    if kernel is None:
        return FUSED_AWAY
    demand = demand_of(kernel.operation, holding)
    if not kernel.tiled:
        return demand
    return demand._replace(live_bytes=demand.live_bytes - bytes_of(kernel.tiled, holding))


def _fused(fusion: Fusion) -> dict[Operation, Kernel | None]:
    """Attention keeps its products and its softmax. The others are one kernel."""
    kernels: dict[Operation, Kernel | None] = dict.fromkeys(fusion.parts)
    if fusion.operation.type.name != "nnhal.ATTENTION":
        return kernels | {fusion.parts[-1]: Kernel(fusion.operation)}
    scores = {op.output for op in fusion.parts[:-1]}
    for op in fusion.parts:
        if op.base_type.name in _ATTENTION_KERNELS:
            kernels[op] = Kernel(op, tuple(t for t in (*op.inputs, *op.outputs) if t in scores))
    return kernels


def _absorbed(
    candidates: Sequence[Operation], outputs: Sequence[Operand], everything: Sequence[Operation]
) -> Iterator[Operation]:
    """Reshapes, and what scales, shifts or clamps results that nothing else reads."""
    uses = Counter([*outputs, *(t for op in everything for t in op.inputs if t.is_variable)])
    in_array: set[Operand] = set()
    for op in candidates:
        is_view = op.declaration.cost is VIEW
        if is_view or op.base_type.name in _EPILOGUES:
            sources = [tensor for tensor in op.inputs if tensor.is_variable]
            is_private = len(sources) == 1 and sources[0] in in_array and uses[sources[0]] == 1
            follows = is_private and (is_view or _is_by_channel(op, sources[0]))
            if follows:
                in_array.add(op.output)
            if follows or is_view:
                yield op
        elif demand_of(op).kind in WEIGHTED_CLASSES:
            in_array.add(op.output)


def _is_by_channel(op: Operation, source: Operand) -> bool:
    """Whether its constants vary along one axis at most, and it is no division by the results."""
    if op.output.size != source.size or (op.base_type.name == "DIV" and op.inputs[1] is source):
        return False
    constants = (tensor for tensor in op.inputs if tensor.is_tensor and tensor.is_constant)
    return all(tensor.size == max(tensor.nominal_shape, default=1) for tensor in constants)
