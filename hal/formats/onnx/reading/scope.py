"""Going through the nodes of a graph or a function, and lowering each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    TensorProto,
    TypeProto,
    defs,
)

from hal.errors import InvalidModel
from hal.formats.onnx.drafting import Draft, OverLimit, Tensor, require
from hal.formats.onnx.lowerings import NEWEST_OPSET, Lowering, Node, Value, lowering_of
from hal.formats.onnx.lowerings.withdrawn import OUTSIDE_THE_STANDARD
from hal.formats.onnx.reading import definitions, stand_ins
from hal.formats.onnx.reading.deferring import Region
from hal.formats.onnx.reading.definitions import FunctionKey, Opsets, Schema
from hal.formats.onnx.reading.dynamic_layers import with_dynamic_layers
from hal.formats.onnx.reading.ordering import Damaged, needed_in_order
from hal.formats.onnx.reading.stand_ins import Held, Pending
from hal.formats.onnx.reading.stored import Storage
from hal.model import Source, limits
from hal.model.unknown import NotYetKnown

_MAX_UNROLLED_BY_ONE_LOOP = 2_000
_MAX_UNROLLED = 20_000
_OWN_OPSET = min(NEWEST_OPSET, defs.onnx_opset_version())
_UNREADABLE_TYPES = (TensorProto.STRING, TensorProto.COMPLEX64, TensorProto.COMPLEX128)
"""A constant of these is no damage, but the fault of the node that reads it."""


@dataclass
class Reading:
    """What all the scopes of one reading share."""

    storage: Storage
    functions: Mapping[FunctionKey, FunctionProto]
    guesses: bool
    """Whether a placeholder's unknown shape is taken to be that of its first input."""
    is_deferred: bool = False
    """Whether these are deferred nodes, and this is their execution."""
    draft: Draft = field(default_factory=Draft)
    faults: dict[str, str] = field(default_factory=dict)
    """The reason for each node that cannot be computed."""
    warnings: set[str] = field(default_factory=set)
    node_count: int = 0
    unrolled: int = 0


class GraphScope:
    """The names of one graph or function. A subgraph also sees those of its `parent`."""

    def __init__(
        self,
        reading: Reading,
        opsets: Opsets,
        *,
        parent: GraphScope | None = None,
        depth: int = 0,
        place: str | None = "",
    ) -> None:
        """`place` follows a node's name in messages. With None, faults are the caller's."""
        if depth > limits.MAX_SUBGRAPH_DEPTH:
            raise OverLimit(f"subgraphs nest deeper than {limits.MAX_SUBGRAPH_DEPTH} levels")
        self.draft = reading.draft
        self.values: dict[str, Held] = {}
        self._reading = reading
        self._opsets = opsets
        self._parent = parent
        self._depth = depth
        self._place = place
        self._may_be_skipped: bool = parent is not None and parent._may_be_skipped
        self._nodes: Sequence[NodeProto] = ()
        self._output_names: Sequence[str] = ()
        self._stored: dict[str, Any] = {}
        self._declared: dict[str, TypeProto] = {}

    def read(self, graph: GraphProto) -> list[Value]:
        """Lower a graph whose inputs are in `values`, and give its outputs."""
        self._stored = {stored.name: stored for stored in graph.initializer}
        self._stored |= {sparse.values.name: sparse for sparse in graph.sparse_initializer}
        self._declared = {entry.name: entry.type for entry in (*graph.value_info, *graph.output)}
        nodes = with_dynamic_layers(graph.node, {s.name: len(s.dims) for s in graph.initializer})
        return self._read_nodes(nodes, [output.name for output in graph.output])

    def run(
        self, graph: GraphProto, inputs: Sequence[Value], *, may_be_skipped: bool = False
    ) -> list[Value]:
        require(len(graph.input) == len(inputs), f"its subgraph must take {len(inputs)} inputs")
        inner = self._inner(self._opsets, parent=self, is_the_files=True)
        inner._may_be_skipped |= may_be_skipped
        inner.values.update(zip((entry.name for entry in graph.input), inputs, strict=True))
        return inner.read(graph)

    def apply(self, proto: NodeProto, inputs: Sequence[Value]) -> list[Value]:
        inner = self._inner({**self._opsets, "": _OWN_OPSET}, is_the_files=False)
        inner.values.update(zip(proto.input, inputs, strict=True))
        return inner._read_nodes([proto], proto.output)

    def tensor(self, stored: Any) -> Tensor:
        operand, narrow_type = self._reading.storage.operand(stored)
        return Tensor(self.draft, operand, narrow_type=narrow_type)

    def may_unroll(self, nodes: int, *, is_needed: bool) -> bool:
        room = (limits.MAX_OPERATIONS if is_needed else _MAX_UNROLLED) - self._reading.unrolled
        if nodes > (room if is_needed else min(room, _MAX_UNROLLED_BY_ONE_LOOP)):
            return False
        self._reading.unrolled += nodes
        return True

    def warn(self, message: str) -> None:
        self._reading.warnings.add(message)

    def producer(self, name: str) -> NodeProto | None:
        return self._producers.get(name)

    def consumers(self, name: str) -> Sequence[NodeProto | None]:
        return self._consumers.get(name, ())

    @cached_property
    def _producers(self) -> Mapping[str, NodeProto]:
        return {name: node for node in self._nodes for name in node.output if name}

    @cached_property
    def _consumers(self) -> Mapping[str, Sequence[NodeProto | None]]:
        readers: dict[str, list[NodeProto | None]] = defaultdict(list)
        for node in self._nodes:
            for name in definitions.names_read(node):
                readers[name].append(node)
        for name in self._output_names:
            readers[name].append(None)
        return readers

    def _inner(
        self, opsets: Opsets, *, is_the_files: bool, parent: GraphScope | None = None
    ) -> GraphScope:
        source, place = self.draft.source, None
        if is_the_files and self._place is not None and source:
            place = f" inside {source.name}"
        return GraphScope(self._reading, opsets, parent=parent, depth=self._depth + 1, place=place)

    def _lookup(self, name: str) -> Value:
        value = self._held(name)
        if isinstance(value, Pending):
            raise NotYetKnown
        return value

    def _held(self, name: str) -> Held:
        if name not in self.values:
            if name not in self._stored:
                if self._parent is None:
                    raise Damaged(f"nothing writes `{name}`")
                return self._parent._held(name)
            self.values[name] = self._initializer(name)
        return self.values[name]

    def _initializer(self, name: str) -> Tensor:
        stored = self._stored[name]
        if getattr(stored, "data_type", None) in _UNREADABLE_TYPES:
            return self.tensor(stored)
        try:
            tensor = self.tensor(stored)
        except InvalidModel as error:
            raise Damaged(error.message, where=f"tensor `{name}`", hint=error.hint) from None
        self.draft.names[tensor.operand] = name
        if tensor.is_known and not self._depth:
            self.draft.stored_bytes += tensor.operand.nbytes
        return tensor

    def _read_nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Value]:
        self._nodes, self._output_names = nodes, outputs
        caller = self.draft.source
        try:
            for position in needed_in_order(nodes, outputs, {*self.values, *self._stored}):
                node = nodes[position]
                self._reading.node_count += 1
                if self._reading.node_count > limits.MAX_OPERATIONS:
                    raise OverLimit(f"the model has over {limits.MAX_OPERATIONS:,} nodes")
                if self._place is not None:
                    label = f"{node.op_type} `{node.name}`" if node.name else node.op_type
                    at = caller.position if caller and self._depth else position
                    self.draft.source = Source(at, label + self._place)
                self._keep(node, self._results(node))
        finally:
            self.draft.source = caller
        return [self._lookup(name) if name else None for name in outputs]

    def _keep(self, node: NodeProto, results: Sequence[Held]) -> None:
        for name, value in zip(node.output, results, strict=False):
            if name:
                self.values[name] = value
            if name and self._place is not None and isinstance(value, Tensor):
                self.draft.names.setdefault(value.operand, name)

    def _results(self, node: NodeProto) -> Sequence[Held]:
        """The node's outputs. One that cannot be computed becomes a placeholder."""
        source = self.draft.source
        try:
            try:
                return self._lowered(node)
            except NotYetKnown:
                self.draft.source = source
                return self._deferred(node)
        except OverLimit:
            raise
        except Damaged as error:
            if self._place is not None and source and not error.where:
                error.inside(f"{source.name} at {source.position} in the file")
            raise
        except InvalidModel as error:
            if self._place is None or source is None:
                raise
            reason = error.message
        self.draft.source = source
        self._reading.faults[f"{source.name} at {source.position}"] = reason
        return self._placeholder(node)

    def _lowered(self, node: NodeProto) -> list[Value]:
        domain = definitions.domain_of(node)
        function = self._reading.functions.get(definitions.function_key(node))
        schema, found = self._schema(node), lowering_of(domain, node.op_type)
        if schema:
            definitions.check_node(node, schema)
        is_current = bool(domain) or (schema is not None and schema.version <= NEWEST_OPSET)
        is_current |= node.op_type in OUTSIDE_THE_STANDARD
        if not (
            function or (found and is_current) or (schema and definitions.has_function(schema))
        ):
            raise InvalidModel(_why_unknown(node, schema, self._opsets))
        inputs = [self._lookup(name) if name else None for name in node.input]
        if function is not None:
            return self._call(node, function, inputs, {}, is_the_files=True)
        if found and is_current:
            return self._by_lowering(node, found, schema, inputs)
        assert schema is not None
        types = [stand_ins.type_of(value) for value in inputs]
        function = definitions.standard_function(node, schema, self._opsets[domain], types)
        return self._call(node, function, inputs, schema.defaults, is_the_files=False)

    def _schema(self, node: NodeProto) -> Schema | None:
        domain = definitions.domain_of(node)
        opset = self._opsets.get(domain, 0)
        # ONNX Runtime wrote it in the standard domain before opset 17 had it.
        if node.op_type == "LayerNormalization":
            opset = max(opset, 17)
        return definitions.schema_of(domain, node.op_type, opset)

    def _by_lowering(
        self, proto: NodeProto, found: Lowering, schema: Schema | None, inputs: Sequence[Value]
    ) -> list[Value]:
        version = schema.version if schema else self._opsets.get(proto.domain, 1)
        node = Node(self, proto, inputs, version, schema.defaults if schema else {})
        if not found.takes_narrow:
            node.check_no_narrow_type()
        try:
            results = found.lower(node)
        except (OverLimit, Damaged):
            raise
        except InvalidModel:
            if self._may_be_skipped:
                raise NotYetKnown from None
            raise
        except (ValueError, TypeError, IndexError, ArithmeticError) as error:
            raise InvalidModel(
                f"its inputs and attributes do not fit together ({error})"
            ) from error
        node.check_all_read()
        outputs: list[Value] = results if isinstance(results, list) else [results]
        for position in range(len(outputs), node.output_count):
            require(not node.wants(position), f"output {position} is not supported")
        return outputs

    def _call(
        self,
        node: NodeProto,
        function: FunctionProto,
        inputs: Sequence[Value],
        defaults: Mapping[str, AttributeProto],
        *,
        is_the_files: bool,
    ) -> list[Value]:
        """Lower a function's nodes in the place of the one that calls it."""
        require(len(inputs) <= len(function.input), f"it cannot have {len(inputs)} inputs")
        require(len(node.output) <= len(function.output), "it has too many outputs")
        attributes = {**defaults, **{a.name: a for a in function.attribute_proto}}
        for attribute in node.attribute:
            is_known = attribute.name in attributes or attribute.name in function.attribute
            require(is_known or not is_the_files, f"it has no attribute `{attribute.name}`")
            attributes[attribute.name] = attribute
        opsets = {**self._opsets, **definitions.opsets_of(function.opset_import)}
        inner = self._inner(opsets, is_the_files=is_the_files)
        inner.values.update(dict.fromkeys(function.input))
        inner.values.update(zip(function.input, inputs, strict=False))
        wanted = [
            own if name else "" for own, name in zip(function.output, node.output, strict=False)
        ]
        self.draft.count_bytes(sum(a.ByteSize() for a in (function, *attributes.values())))
        return inner._read_nodes([definitions.bound(n, attributes) for n in function.node], wanted)

    def _deferred(self, node: NodeProto) -> list[Held]:
        values = {name: self._typed(name) for name in definitions.names_read(node)}
        types = stand_ins.output_types(
            node, self._schema(node), values, self._opsets, self._declared
        )
        results: dict[str, Held] = {name: Pending(each) for name, each in types.items()}
        if tensors := {name: each for name, each in types.items() if each.HasField("tensor_type")}:
            region = Region.ending_in(node, self._held, self._producers)
            is_at_hand = all(tensor.is_known for tensor in region.tensors.values())
            require(
                not (self._reading.is_deferred and not self._depth and is_at_hand),
                "it needs sizes or values that only its own execution gives",
            )
            functions = self._reading.functions.values()
            results |= region.deferred(self.draft, tensors, self._opsets, functions)
        return [results.get(name) for name in node.output]

    def _typed(self, name: str) -> Held:
        """Only the node that makes an empty sequence tells the type of its elements."""
        value, maker = self._held(name), self.producer(name)
        if value != () or maker is None:
            return value
        types = stand_ins.output_types(maker, self._schema(maker), {}, self._opsets, self._declared)
        return Pending(types[name])

    def _placeholder(self, node: NodeProto) -> list[Held]:
        values = {}
        for name in definitions.names_read(node):
            try:
                values[name] = self._held(name)
            except Damaged:
                raise
            except InvalidModel:
                continue
        schema, guess = self._schema(node), self._reading.guesses
        types = stand_ins.output_types(
            node, schema, values, self._opsets, self._declared, guess=guess
        )
        return [*stand_ins.placeholder(self.draft, node, values, types)]


def _why_unknown(node: NodeProto, schema: Schema | None, opsets: Opsets) -> str:
    domain = definitions.domain_of(node)
    if schema is not None:
        return "it is not implemented"
    if domain:
        return f"nnhal does not know this operation of `{domain}`"
    return f"opset {opsets.get('', 0)} has no such operation"
