"""From expressions to ONNX's protocol buffers."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from hal.errors import InvalidModel
from hal.formats.onnx.writing.values import Body, Node, Port, Value
from hal.model import MAX_MODEL_FILE_BYTES, Array

OPSET = 21
"""The first with 16-bit and 4-bit quantisation."""
_IR_VERSION = 10
_SMALL_BYTES = 1024
_PAGE_BYTES = 4096
_ROOM_FOR_NODES_BYTES = 64 << 20


class DataFile(NamedTuple):
    """Where the weights go that do not fit the model's own file."""

    name: str
    stream: BinaryIO


def needs_data_file(body: Body) -> bool:
    constants = {value for value in _values_within(body) if value.data is not None}
    total = sum(value.data.nbytes for value in constants if value.data is not None)
    return total > MAX_MODEL_FILE_BYTES - _ROOM_FOR_NODES_BYTES


def packed(body: Body, name: str, data_file: DataFile | None = None) -> ModelProto:
    if data_file is None and needs_data_file(body):
        raise InvalidModel(f"its weights are over the limit of {MAX_MODEL_FILE_BYTES:,} bytes")
    opsets = [helper.make_opsetid("", OPSET)]
    model = ModelProto(ir_version=_IR_VERSION, opset_import=opsets, producer_name="nnhal")
    _Packer(model.graph, data_file).fill(model.graph, body, ChainMap())
    model.graph.name = name or "model"
    return model


class _Packer:
    def __init__(self, main: GraphProto, data_file: DataFile | None) -> None:
        self._main = main
        self._data_file = data_file
        self._taken: dict[str, int] = {}
        self._constants: dict[object, str] = {}

    def fill(self, graph: GraphProto, body: Body, names: ChainMap[Value, str]) -> None:
        graph.name = self._fresh("body")
        for port in body.inputs:
            names[port.value] = self._fresh(port.name or "carried")
            graph.input.append(_described(names[port.value], port))
        needed = _nodes_behind([port.value for port in body.outputs], names)
        copies = []
        for port in body.outputs:
            name = self._fresh(port.name or "result")
            graph.output.append(_described(name, port))
            if port.value.producer is None or port.value in names:
                copies.append((port.value, name))
            else:
                names[port.value] = name
        for node in needed:
            self._add_node(graph, node, names)
        for value, name in copies:
            graph.node.append(helper.make_node("Identity", [self._read(value, names)], [name]))

    def _add_node(self, graph: GraphProto, node: Node, names: ChainMap[Value, str]) -> None:
        inputs = [self._read(value, names) if value else "" for value in node.inputs]
        while inputs and not inputs[-1]:
            inputs.pop()
        attributes = {key: self._attribute(each, names) for key, each in node.attributes.items()}
        name = self._fresh(node.type)
        for value in node.outputs:
            if value not in names:
                names[value] = self._fresh(value.name or f"{name}_output")
        outputs = [names[value] for value in node.outputs]
        graph.node.append(helper.make_node(node.type, inputs, outputs, name, **attributes))

    def _attribute(self, given: Any, names: ChainMap[Value, str]) -> Any:
        if isinstance(given, Body):
            graph = GraphProto()
            self.fill(graph, given, names.new_child())
            return graph
        return numpy_helper.from_array(given) if isinstance(given, np.ndarray) else given

    def _read(self, value: Value, names: ChainMap[Value, str]) -> str:
        data = value.data
        if data is None:
            return names[value]
        is_small = data.nbytes <= _SMALL_BYTES
        key = (data.dtype, data.shape, data.tobytes()) if is_small else value
        if key not in self._constants:
            self._constants[key] = self._fresh(value.name or "constant")
            self._add_initializer(self._constants[key], data, None if is_small else self._data_file)
        return self._constants[key]

    def _add_initializer(self, name: str, data: Array, data_file: DataFile | None) -> None:
        if data_file is None:
            self._main.initializer.append(numpy_helper.from_array(data, name))
            return
        stream = data_file.stream
        # Aligned, so that a reader can map it.
        stream.write(bytes(-stream.tell() % _PAGE_BYTES))
        offset = stream.tell()
        length = stream.write(numpy_helper.from_array(data).raw_data)
        place = {"location": data_file.name, "offset": offset, "length": length}
        tensor = self._main.initializer.add(
            name=name,
            dims=data.shape,
            data_type=helper.np_dtype_to_tensor_dtype(data.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        for key, entry in place.items():
            tensor.external_data.add(key=key, value=str(entry))

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._taken[wanted] += 1
            name = f"{wanted}_{self._taken[wanted]}"
        self._taken[name] = 0
        return name


def _described(name: str, port: Port) -> ValueInfoProto:
    element = helper.np_dtype_to_tensor_dtype(port.value.dtype)
    return helper.make_tensor_value_info(name, element, port.shape)


def _bodies_of(node: Node) -> list[Body]:
    return [each for each in node.attributes.values() if isinstance(each, Body)]


def _nodes_behind(results: Sequence[Value], known: ChainMap[Value, str]) -> list[Node]:
    """The nodes that compute `results` from the `known` values, in execution order."""
    found: set[Node] = set()
    pending = list(results)
    while pending:
        value = pending.pop()
        node = value.producer
        if node is not None and node not in found and value not in known:
            found.add(node)
            pending += filter(None, node.inputs)
            pending += [each for body in _bodies_of(node) for each in body.captured]
    return sorted(found, key=lambda node: node.serial)


def _values_within(body: Body) -> Iterator[Value]:
    outside = ChainMap(dict.fromkeys(body.captured, ""))
    for node in _nodes_behind([port.value for port in body.outputs], outside):
        yield from filter(None, node.inputs)
        for inner in _bodies_of(node):
            yield from _values_within(inner)
