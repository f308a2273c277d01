"""The operations that stand for a node which cannot be lowered now, or at all."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import (
    FunctionProto,
    NodeProto,
    TypeProto,
    helper,
    numpy_helper,
    shape_inference,
)

from hal.errors import InvalidModel
from hal.formats.onnx.drafting import Draft, Tensor, constant_operand, require
from hal.formats.onnx.element_types import OPERAND_TYPES, element_type_of
from hal.formats.onnx.lowerings import Value
from hal.formats.onnx.reading.definitions import NATIVE_ERRORS, Opsets, Schema, subgraphs_of
from hal.model import Operand, PartialShape
from hal.operations import UNKNOWN_OPERATION

DEFERRED = "onnx.DEFERRED"
_MAX_SETTING_SIZE = 64
_IR_VERSION = 10
_KEEP_RANK = ("Pool", "ConvTranspose", "Resize", "Upsample", "Slice", "Pad", "Tile", "TopK")


def type_of(value: Value) -> TypeProto:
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


def inferred_types(
    node: NodeProto, schema: Schema | None, values: Mapping[str, Value], opsets: Opsets
) -> dict[str, TypeProto]:
    """The types and shapes of the node's outputs, as far as ONNX can tell them."""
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
            schema.native, node, types, settings, None, _imports(opsets), _IR_VERSION
        )
    except (ValueError, RuntimeError, LookupError, *NATIVE_ERRORS):
        return {}


def defer(
    draft: Draft,
    node: NodeProto,
    values: Mapping[str, Value],
    types: Mapping[str, TypeProto],
    opsets: Opsets,
    functions: Iterable[FunctionProto],
) -> list[Value]:
    """Keep the node as it is, to be lowered when its inputs are at hand."""
    tensors = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    written = [name for name in node.output if name]
    unknown = "it needs sizes or values that are not yet known; `--dim` or `--shape` may give them"
    require(len(tensors) == len(values), unknown)
    require(not any(tensor.narrow_type for tensor in tensors.values()), unknown)
    require(all(types[name].tensor_type.elem_type in OPERAND_TYPES for name in written), unknown)
    graph = helper.make_graph(
        [node],
        "deferred",
        [helper.make_value_info(name, TypeProto()) for name in tensors],
        [helper.make_value_info(name, TypeProto()) for name in written],
    )
    called = list(functions) if any(subgraphs_of(node)) else []
    model = helper.make_model(
        graph, opset_imports=_imports(opsets), functions=called, ir_version=_IR_VERSION
    )
    definition = constant_operand(np.frombuffer(model.SerializeToString(), np.uint8))
    operands = [tensor.natural for tensor in tensors.values()]
    outputs = [_not_empty(_operand_for(types[name])) for name in written]
    if node.op_type.endswith(_KEEP_RANK) and tensors[node.input[0]].operand.shape is not None:
        # ONNX infers no rank for some of their forms, and for others the wrong sizes.
        outputs = [o.evolved(shape=(None,) * tensors[node.input[0]].rank) for o in outputs]
    results = draft.add_several(DEFERRED, definition, operands, outputs=outputs)
    return _by_position(draft, node, results)


def placeholder(
    draft: Draft, node: NodeProto, values: Mapping[str, Value], types: Mapping[str, TypeProto]
) -> list[Value]:
    """An operation that can be planned, but not computed."""
    outputs = [_operand_for(types[name]) for name in node.output if name]
    if not outputs:
        return []
    operands = [value.natural for value in values.values() if isinstance(value, Tensor)]
    results = draft.add_several(UNKNOWN_OPERATION.name, operands, outputs=outputs)
    return _by_position(draft, node, results)


def _operand_for(declared: TypeProto) -> Operand:
    """A type that nnhal lacks is only ever a placeholder's, for which any type will do."""
    operand_type = OPERAND_TYPES.get(declared.tensor_type.elem_type, OPERAND_TYPES[1])
    try:
        return Operand(operand_type, declared_shape(declared))
    except InvalidModel:
        return Operand(operand_type)


def _not_empty(operand: Operand) -> Operand:
    """ONNX infers a size of 0 for some nodes that are wrong, and an empty result is never run."""
    return operand.evolved(shape=operand.shape and tuple(size or None for size in operand.shape))


def _by_position(draft: Draft, node: NodeProto, results: Sequence[Operand]) -> list[Value]:
    remaining = iter(results)
    return [Tensor(draft, next(remaining)) if name else None for name in node.output]


def _imports(opsets: Opsets) -> list[Any]:
    return [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
