"""What is known of the outputs of a node that cannot be lowered, and its placeholder."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import (
    NodeProto,
    TypeProto,
    helper,
    numpy_helper,
    shape_inference,
)

from hal.errors import InvalidModel
from hal.formats.onnx.drafting import Draft, Tensor
from hal.formats.onnx.element_types import OPERAND_TYPES, element_type_of
from hal.formats.onnx.lowerings import Value
from hal.formats.onnx.reading.definitions import NATIVE_ERRORS, Opsets, Schema
from hal.model import Operand, PartialShape
from hal.operations import UNKNOWN_OPERATION

_MAX_SETTING_SIZE = 64
IR_VERSION = 10


@dataclass(frozen=True)
class Pending:
    """A sequence or an optional that only the execution can make."""

    type: TypeProto


Held = Value | Pending
Lookup = Callable[[str], Held]


def type_of(value: Held) -> TypeProto:
    if isinstance(value, Pending):
        return value.type
    if value is None or value == ():
        return TypeProto()
    if isinstance(value, tuple):
        element = helper.make_tensor_type_proto(element_type_of(value[0].dtype), None)
        return helper.make_sequence_type_proto(element)
    shape = None if value.operand.shape is None else value.shape
    return helper.make_tensor_type_proto(value.narrow_type or element_type_of(value.dtype), shape)


def declared_shape(declared: TypeProto) -> PartialShape:
    """Some exporters write -1 for a size that varies."""
    if not declared.tensor_type.HasField("shape"):
        return None
    return tuple(
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else None
        for size in declared.tensor_type.shape.dim
    )


def output_types(
    node: NodeProto,
    schema: Schema | None,
    values: Mapping[str, Held],
    opsets: Opsets,
    declared: Mapping[str, TypeProto],
    *,
    guess: bool = False,
) -> dict[str, TypeProto]:
    """By ONNX's inference, else as the file declares them, else like the first input.

    That gives its shape too only with `guess`.
    """
    inferred = _inferred_types(node, schema, values, opsets)
    first = next((value for value in values.values() if isinstance(value, Tensor)), None)
    fallback = helper.make_tensor_type_proto(element_type_of(first.dtype) if first else 1, None)
    if guess and first:
        fallback = type_of(first)
    types = {}
    for name in filter(None, node.output):
        known = [t for t in (inferred.get(name), declared.get(name)) if t and t.ByteSize()]
        types[name] = known[0] if known else fallback
    return types


def _inferred_types(
    node: NodeProto, schema: Schema | None, values: Mapping[str, Held], opsets: Opsets
) -> dict[str, TypeProto]:
    if schema is None:
        return {}
    settings = {
        name: numpy_helper.from_array(value.array, name)
        for name, value in values.items()
        if isinstance(value, Tensor) and value.is_known and value.size <= _MAX_SETTING_SIZE
    }
    types = {name: type_of(value) for name, value in values.items()} | {"": TypeProto()}
    try:
        return shape_inference.infer_node_outputs(
            schema.native, node, types, settings, None, imports_of(opsets), IR_VERSION
        )
    except (ValueError, RuntimeError, LookupError, *NATIVE_ERRORS):
        return {}


def placeholder(
    draft: Draft, node: NodeProto, values: Mapping[str, Held], types: Mapping[str, TypeProto]
) -> list[Value]:
    """An operation that can be planned, but not computed."""
    outputs = [operand_for(types[name]) for name in node.output if name]
    if not outputs:
        return []
    operands = [value.natural for value in values.values() if isinstance(value, Tensor)]
    results = draft.add_several(UNKNOWN_OPERATION.name, operands, outputs=outputs)
    return _by_position(draft, node, results)


def operand_for(declared: TypeProto) -> Operand:
    """A type that nnhal lacks is only ever a placeholder's, for which any type will do."""
    operand_type = OPERAND_TYPES.get(declared.tensor_type.elem_type, OPERAND_TYPES[1])
    try:
        return Operand(operand_type, declared_shape(declared))
    except InvalidModel:
        return Operand(operand_type)


def _by_position(draft: Draft, node: NodeProto, results: Sequence[Operand]) -> list[Value]:
    remaining = iter(results)
    return [Tensor(draft, next(remaining)) if name else None for name in node.output]


def imports_of(opsets: Opsets) -> list[Any]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
