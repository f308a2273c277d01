"""Who writes and reads each tensor, and what a recognised group of operations is."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from hal.enums import FusedActivation
from hal.model import Operand, Operation
from hal.operations import check_operation, declaration_of

Parts = frozenset[Operation]


class Fusion(NamedTuple):
    """One operation that computes what its parts do. It has the last part's place and output."""

    operation: Operation
    parts: tuple[Operation, ...]


class Wiring:
    """The links between some operations, whose `outputs` are also read elsewhere."""

    def __init__(self, operations: Sequence[Operation], outputs: Iterable[Operand]) -> None:
        self.writer = {tensor: op for op in operations for tensor in op.outputs}
        self.readers: dict[Operand, list[Operation]] = defaultdict(list)
        for op in operations:
            for tensor in dict.fromkeys(op.inputs):
                self.readers[tensor].append(op)
        self._outputs = set(outputs)

    def written_by(self, tensor: Operand, *names: str) -> Operation | None:
        op = self.writer.get(tensor)
        return op if op and name_of(op) in names else None

    def fusion(self, name: str, parts: Collection[Operation], **arguments: Any) -> Fusion | None:
        """The parts as the operation `name`, unless something else needs a tensor between them."""
        *inner, last = sorted(parts, key=lambda op: op.index)
        for tensor in (tensor for op in inner for tensor in op.outputs):
            if tensor in self._outputs or any(op not in parts for op in self.readers[tensor]):
                return None
        declaration = declaration_of(name)
        main = arguments[declaration.signature.parameters[0].name]
        if main.type not in declaration.levels or last.output.type is not main.type:
            return None
        inputs = tuple(declaration.signature.encode(arguments, main.type))
        if any(self.writer.get(tensor) in parts for tensor in inputs):
            return None
        checked = check_operation(declaration, inputs, last.outputs)._replace(outputs=last.outputs)
        place: dict[str, Any] = {"index": last.index, "origin": last.origin, "source": last.source}
        return Fusion(Operation(declaration, inputs, **place, **checked._asdict()), (*inner, last))


def name_of(op: Operation) -> str:
    """An operation with an activation, or with settings that are computed, matches no name."""
    if getattr(op.args, "activation", FusedActivation.NONE) is not FusedActivation.NONE:
        return ""
    is_settled = all(o.is_tensor or o.value is not None for o in op.inputs)
    return op.base_type.name if is_settled else ""


def number(tensor: Operand) -> float | None:
    """The real value of a constant that has one element."""
    if tensor.value is None or tensor.size != 1 or tensor.channel_scales or tensor.blocks:
        return None
    stored = float(tensor.value.item())
    return (stored - tensor.zero_point) * tensor.scale if tensor.is_quantized else stored


def scaling(op: Operation) -> tuple[Operand, float] | None:
    """For a product or a quotient with a constant number: the other tensor, and the factor."""
    if name_of(op) not in ("MUL", "DIV"):
        return None
    x, y = op.inputs[:2]
    if name_of(op) == "MUL" and number(y) is None:
        x, y = y, x
    factor = number(y)
    if not factor or not math.isfinite(factor) or op.output.shape != x.shape:
        return None
    return x, factor if name_of(op) == "MUL" else 1 / factor


def tolerance(tensor: Operand) -> float:
    """How far a constant may be from the formula's, by the precision that it is stored in."""
    return 1e-5 if tensor.dtype.itemsize >= 4 else 2e-3
