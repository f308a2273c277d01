"""A model as a line for each operation, so that a failure shows what the driver was asked."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum

from hal import Model, Operand, Operation
from hal.model import Array, format_shape

_MAX_OPERATIONS = 8
_MAX_VALUES = 8


def listing(model: Model, inputs: Sequence[Array | None] = ()) -> str:
    """The values of inputs follow, if they are few."""
    lines = [_call(op) for op in model.operations[:_MAX_OPERATIONS]]
    if len(model.operations) > _MAX_OPERATIONS:
        lines.append(f"... {len(model.operations):,} operations in all")
    given = [(o, x) for o, x in zip(model.inputs, inputs, strict=False) if x is not None]
    if sum(x.size for _, x in given) <= _MAX_VALUES:
        lines += [f"t{o.index} holds {', '.join(map(str, x.flat))}" for o, x in given if x.size]
    return "\n".join(lines)


def _call(op: Operation) -> str:
    arguments = ", ".join(
        f"{name}={_argument(value)}" for name, value in vars(op.args).items() if value is not None
    )
    return f"{', '.join(map(_operand, op.outputs))} = {op.type.name}({arguments})"


def _argument(value: object) -> str:
    match value:
        case Operand():
            return _operand(value)
        case Enum():
            return value.name
        case float():
            return f"{value:g}"
        case list() | tuple():
            return f"({', '.join(map(_argument, value))})"
    return str(value)


def _operand(operand: Operand) -> str:
    if operand.subgraph:
        return "graph"
    name = f"t{operand.index}" if operand.is_variable else "constant"
    text = f"{name} {format_shape(operand.shape)}"
    return f"{text} per channel" if operand.channel_scales else text
