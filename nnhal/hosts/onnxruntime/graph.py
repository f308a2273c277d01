"""A graph that ONNX Runtime has loaded, in the form that the reader of `.onnx` files lowers."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from ctypes import byref, c_bool, c_char_p, c_int, c_int64, c_size_t
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from hal.formats.onnx.element_types import OPERAND_TYPES, type_name
from nnhal.hosts.onnxruntime import abi

_IR_VERSION = 10
_ATTRIBUTE_TYPES = {
    abi.INTS: AttributeProto.INTS,
    abi.FLOATS: AttributeProto.FLOATS,
    abi.STRINGS: AttributeProto.STRINGS,
}


@dataclass(frozen=True, eq=False)
class Node:
    address: int
    proto: NodeProto
    reads: tuple[str, ...]
    """The values that it reads, or that its subgraphs do, other than constants."""
    writes: tuple[str, ...]
    provider: str
    """Another provider that has taken it."""
    unread: str
    """Why no device can take it."""


class Graph:
    """An `OrtGraph`, which lasts only for the call that gave it."""

    def __init__(self, api: abi.Api, address: int) -> None:
        self._api = api
        self._values: dict[str, ValueInfoProto] = {}
        self._constants: dict[str, int] = {}
        self._opsets = self._read_opsets(address)
        self.nodes = [self._node(node) for node in api.listed("Graph_GetNodes", address)]
        """In an order of execution."""
        self.outputs = {self._value(value) for value in api.listed("Graph_GetOutputs", address)}
        self.writers = {name: node for node in self.nodes for name in node.writes}
        self._readers = defaultdict(list)
        for node in self.nodes:
            for name in node.reads:
                self._readers[name].append(node)

    def before(self, node: Node) -> list[Node]:
        return [self.writers[name] for name in node.reads if name in self.writers]

    def after(self, node: Node) -> list[Node]:
        return [reader for name in node.writes for reader in self._readers[name]]

    def part(self, nodes: Sequence[Node]) -> ModelProto:
        """A model of these nodes alone."""
        model = ModelProto(ir_version=_IR_VERSION, opset_import=self._opsets)
        graph, inside = model.graph, set(nodes)
        graph.node.extend(node.proto for node in nodes)
        for name in dict.fromkeys(name for node in nodes for name in node.proto.input if name):
            if name in self._constants:
                value = self._api.get("ValueInfo_GetInitializerValue", self._constants[name])
                self._fill(graph.initializer.add(name=name), value)
            elif self.writers.get(name) not in inside:
                graph.input.append(self._values[name])
        for name in (name for node in nodes for name in node.writes):
            leaves = name in self.outputs or not inside.issuperset(self._readers[name])
            (graph.output if leaves else graph.value_info).append(self._values[name])
        return model

    def _read_opsets(self, address: int) -> list[Any]:
        count = self._api.get("Graph_GetNumOperatorSets", address)
        domains, versions = (c_char_p * count)(), (c_int64 * count)()
        self._api.call("Graph_GetOperatorSets", address, domains, versions, count)
        return [helper.make_opsetid(d.decode(), v) for d, v in zip(domains, versions, strict=True)]

    def _node(self, address: int) -> Node:
        api = self._api
        inputs, outputs, captured = (
            [self._value(value) for value in api.listed(f"Node_Get{kind}", address)]
            for kind in ("Inputs", "Outputs", "ImplicitInputs")
        )
        proto = NodeProto(
            op_type=api.text("Node_GetOperatorType", address),
            domain=api.text("Node_GetDomain", address),
            name=api.text("Node_GetName", address),
            input=inputs,
            output=outputs,
        )
        reads = tuple(name for name in (*inputs, *captured) if name and name not in self._constants)
        writes = tuple(filter(None, outputs))
        unread = self._why_unread(address, [*reads, *writes])
        for attribute in () if unread else api.listed("Node_GetAttributes", address):
            if (read := self._attribute(attribute)) is None:
                unread = "the provider cannot read one of its attributes"
            else:
                proto.attribute.append(read)
        return Node(address, proto, reads, writes, api.text("Node_GetEpName", address), unread)

    def _why_unread(self, node: int, names: Sequence[str]) -> str:
        if self._api.get("Node_GetNumSubgraphs", node):
            return "control flow stays with ONNX Runtime"
        for name in names:
            element_type = self._values[name].type.tensor_type.elem_type
            if not element_type:
                return "the provider passes only tensors"
            if element_type not in OPERAND_TYPES:
                return f"the provider passes no {type_name(element_type)} tensors"
        return ""

    def _value(self, address: int) -> str:
        """Note a value's type, and give its name. An omitted one has none."""
        api = self._api
        name = api.text("GetValueInfoName", address) if address else ""
        if name and name not in self._values:
            self._values[name] = self._described(name, api.get("GetValueInfoTypeInfo", address))
            if api.get("ValueInfo_IsConstantInitializer", address, kind=c_bool):
                self._constants[name] = address
        return name

    def _described(self, name: str, type_info: int) -> ValueInfoProto:
        api = self._api
        if api.get("GetOnnxTypeFromTypeInfo", type_info, kind=c_int) != abi.TENSOR_VALUE:
            return ValueInfoProto(name=name)
        info = api.get("CastTypeInfoToTensorInfo", type_info)
        sizes = zip(api.sizes(info), api.size_names(info), strict=True)
        shape = [size if size >= 0 else symbol or None for size, symbol in sizes]
        element_type = api.get("GetTensorElementType", info, kind=c_int)
        return helper.make_tensor_value_info(
            name, element_type, shape if api.has_shape(info) else None
        )

    def _attribute(self, address: int) -> AttributeProto | None:
        api = self._api
        name, kind = api.text("OpAttr_GetName", address), api.get("OpAttr_GetType", address)
        if kind == abi.TENSOR:
            attribute = AttributeProto(name=name, type=AttributeProto.TENSOR)
            with api.owned("Value", "OpAttr_GetTensorAttributeAsOrtValue", address) as value:
                self._fill(attribute.t, value)
            return attribute
        if not abi.INT <= kind <= abi.STRINGS:
            return None
        stored = self._attribute_bytes(address, kind)
        if kind == abi.STRING:
            return helper.make_attribute(name, stored.removesuffix(b"\0"))
        if kind == abi.STRINGS:
            items = stored.split(b"\0")[:-1]
        else:
            items = np.frombuffer(stored, np.int64 if kind <= abi.INTS else np.float32).tolist()
        if kind in _ATTRIBUTE_TYPES:
            return helper.make_attribute(name, items, attr_type=_ATTRIBUTE_TYPES[kind])
        return helper.make_attribute(name, items[0])

    def _attribute_bytes(self, address: int, kind: int) -> bytes:
        """A call with no room fails, and tells how much is needed."""
        api, size = self._api, c_size_t()
        if status := api.raw("ReadOpAttr", address, kind, 0, 0, byref(size)):
            api.raw("ReleaseStatus", status)
        buffer = ctypes.create_string_buffer(size.value)
        if size.value:
            api.call("ReadOpAttr", address, kind, buffer, size.value, byref(size))
        return buffer.raw

    def _fill(self, tensor: TensorProto, value: int) -> None:
        """Strings are left without data, as the reader refuses them by their type."""
        tensor.data_type, shape = self._api.form(value)
        tensor.dims.extend(shape)
        if tensor.data_type != TensorProto.STRING:
            size = self._api.get("GetTensorSizeInBytes", value)
            tensor.raw_data = ctypes.string_at(self._api.get("GetTensorData", value), size)
