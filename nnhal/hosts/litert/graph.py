"""A graph that LiteRT has loaded, in the form that the reader of `.tflite` files lowers."""

import ctypes
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hal import HalError, Model
from hal.formats.tflite.contents import FileOperator, FileSubgraph, FileTensor, SparseAxis, Sparsity
from hal.formats.tflite.options import CUSTOM_OPTIONS_READ, Unread, custom_options_in
from hal.formats.tflite.reader import model_from_subgraph
from hal.formats.tflite.rewrites import is_known
from hal.formats.tflite.schema import BUILTIN_NAMES
from hal.formats.tflite.versions import newest_version
from hal.model import PartialShape, Shape
from nnhal.hosts.buffers import bytes_at
from nnhal.hosts.litert import abi
from nnhal.hosts.litert.options import options_at

# Their subgraphs' inputs and outputs, and their variables, are hidden from a delegate.
_LITERTS_OWN = """
    IF WHILE CALL_ONCE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE STABLEHLO_COMPOSITE STABLEHLO_CASE
"""
_PASSABLE_TYPES = "FLOAT16 FLOAT32 FLOAT64 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"


@dataclass(frozen=True, eq=False)
class Node:
    """One of LiteRT's nodes, with its tensors as indices."""

    index: int
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    unread: str = ""
    """Why no device can take it."""


class Graph:
    """A `TfLiteContext`. LiteRT may move its tensors, so none is kept."""

    def __init__(self, address: int) -> None:
        self.address = address
        self.context = abi.Context.from_address(address)

    def tensor(self, index: int) -> abi.Tensor:
        tensor: abi.Tensor = self.context.tensors[index]
        return tensor

    def shape(self, index: int) -> Shape:
        return abi.items(self.tensor(index).dims)

    def signature(self, index: int) -> PartialShape:
        sizes = abi.items(self.tensor(index).dims_signature)
        return tuple(None if size < 0 else size for size in sizes) or None

    def is_constant(self, index: int) -> bool:
        return bool(self.tensor(index).allocation_type == abi.READ_ONLY)

    def call(self, method: str, *arguments: object) -> None:
        if getattr(self.context, method)(self.address, *arguments) != abi.OK:
            raise HalError(f"LiteRT's {method} failed")

    def nodes(self) -> list[Node]:
        """In the order of execution. LiteRT tells them only while it applies a delegate."""
        self.call("GetExecutionPlan", plan := ctypes.c_void_p())
        return [self._node(index) for index in abi.items(plan.value)]

    def inputs_of(self, nodes: Sequence[Node]) -> list[int]:
        """The tensors that the nodes read from outside, other than constants."""
        inside = {abi.OMITTED_TENSOR, *(index for node in nodes for index in node.outputs)}
        read = dict.fromkeys(index for node in nodes for index in node.inputs)
        return [index for index in read if index not in inside and not self.is_constant(index)]

    def lowered(
        self,
        nodes: Sequence[Node],
        outputs: Iterable[int],
        shapes: Mapping[int, PartialShape],
    ) -> tuple[Model, dict[int, str]]:
        """As `model_from_subgraph`. `shapes` replace what LiteRT has; None leaves one open."""
        used = {i for node in nodes for i in (*node.inputs, *node.outputs, *node.intermediates)}
        tensors = {index: self._described(index) for index in used - {abi.OMITTED_TENSOR}}
        for index in tensors.keys() & shapes.keys():
            shape = shapes[index]
            nominal = tuple(1 if size is None else size for size in shape or ())
            tensors[index] = replace(tensors[index], shape=nominal, signature=shape or None)
        operators = [
            FileOperator(
                node.name,
                [tensors.get(index) for index in node.inputs],
                [tensors[index] for index in node.outputs],
                node.options,
                [tensors[index] for index in node.intermediates],
            )
            for node in nodes
        ]
        inputs = [tensors[index] for index in self.inputs_of(nodes)]
        subgraph = FileSubgraph(operators, inputs, [tensors[index] for index in outputs])
        stored_bytes = sum(t.data.size for t in tensors.values() if t.data is not None)
        model, reasons = model_from_subgraph(subgraph, stored_bytes)
        return replace(model, relaxed=self.context.allow_fp32_relax_to_fp16), reasons

    def label(self, index: int) -> str:
        """The name of a tensor's operand. The index keeps those with one name apart."""
        return f"{(self.tensor(index).name or b'').decode(errors='replace')}#{index}"

    def _node(self, index: int) -> Node:
        places = ctypes.c_void_p(), ctypes.c_void_p()
        self.call("GetNodeAndRegistration", index, *places)
        held = abi.Node.from_address(places[0].value or 0)
        kind = abi.Registration.from_address(places[1].value or 0)
        name = BUILTIN_NAMES.get(kind.builtin_code, f"builtin {kind.builtin_code}")
        if kind.builtin_code == abi.CUSTOM_CODE:
            name = (kind.custom_name or b"").decode(errors="replace")
        inputs, outputs = abi.items(held.inputs), abi.items(held.outputs)
        node = Node(index, name, inputs, outputs, abi.items(held.intermediates))
        try:
            if kind.builtin_code == abi.DELEGATE_CODE:
                raise Unread("another delegate has it")
            if name in _LITERTS_OWN.split():
                raise Unread("control flow and variables stay with LiteRT")
            self._check_tensors(node)
            options = _options(name, held, kind)
        except Unread as unread:
            return replace(node, unread=str(unread))
        return replace(node, options=options)

    def _check_tensors(self, node: Node) -> None:
        if abi.OMITTED_TENSOR in node.outputs or not node.outputs:
            raise Unread("it omits an output")
        for index in {*node.inputs, *node.outputs} - {abi.OMITTED_TENSOR}:
            tensor = self.tensor(index)
            kind = abi.TYPE_NAMES.get(tensor.type, f"type {tensor.type}")
            if kind not in _PASSABLE_TYPES.split() and not self.is_constant(index):
                raise Unread(f"the delegate passes no {kind} tensors")
            if tensor.quantization.type > abi.AFFINE_QUANTIZATION:
                raise Unread("the delegate cannot read quantisation in blocks")

    def _described(self, index: int) -> FileTensor:
        """A variable is an input and an output like any other, so that LiteRT keeps its value."""
        tensor = self.tensor(index)
        fields: dict[str, Any] = {}
        if tensor.quantization.type == abi.AFFINE_QUANTIZATION and tensor.quantization.params:
            affine = abi.AffineQuantization.from_address(tensor.quantization.params)
            fields["scales"] = abi.floats(affine.scale)
            fields["zero_points"] = abi.items(affine.zero_point)
            fields["channel_dim"] = affine.quantized_dimension
        if self.is_constant(index) and tensor.bytes:
            fields["data"] = bytes_at(tensor.data, tensor.bytes)
        return FileTensor(
            abi.TYPE_NAMES.get(tensor.type, f"type {tensor.type}"),
            self.shape(index),
            name=self.label(index),
            signature=self.signature(index),
            sparsity=_sparsity(tensor.sparsity.contents) if tensor.sparsity else None,
            **fields,
        )


def _options(name: str, node: abi.Node, kind: abi.Registration) -> dict[str, Any]:
    if kind.builtin_code == abi.CUSTOM_CODE:
        if name not in CUSTOM_OPTIONS_READ:
            raise Unread("nnhal cannot compute it")
        size = node.custom_initial_data_size
        return custom_options_in(ctypes.string_at(node.custom_initial_data, size))
    if not is_known(name):
        raise Unread("nnhal cannot compute it")
    if kind.version > newest_version(name):
        raise Unread(f"its version is {kind.version}, and nnhal knows {newest_version(name)}")
    return options_at(name, node.builtin_data)


def _sparsity(stored: abi.Sparsity) -> Sparsity:
    axes = []
    for axis in stored.dim_metadata[: stored.dim_metadata_size]:
        lists = (axis.array_segments, axis.array_indices) if axis.format == abi.SPARSE_CSR else ()
        axes.append(SparseAxis(axis.dense_size, *(np.array(abi.items(a), np.int64) for a in lists)))
    return Sparsity(abi.items(stored.traversal_order), abi.items(stored.block_map), axes)
