"""Graphs of operations. A graph is validated when it is made and never changes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from hal.enums import FeatureLevel, OperandLifeTime
from hal.errors import HalError, InvalidModel
from hal.model import limits
from hal.model.operand import Operand, PartialShape
from hal.model.packing import Packed, packed, unpacked
from hal.operations import (
    AnyOperationType,
    Arguments,
    Declaration,
    OperationKind,
    check_operation,
    declaration_of,
)


class Source(NamedTuple):
    """Where an imported operation stands in its file, and what the file calls it."""

    position: int
    name: str


class Node(NamedTuple):
    """An operation before validation, with its operands as indices."""

    type: AnyOperationType
    inputs: Sequence[int]
    outputs: Sequence[int]
    source: Source | None = None
    origin: int | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Operation:
    """A validated operation. `inputs` is NNAPI's operand list; `args` has the same by name."""

    declaration: Declaration
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    args: Arguments
    spans: Mapping[str, slice]
    """Internal: which of `inputs` spell each argument."""
    level: FeatureLevel
    """The lowest feature level that has this form of the operation."""
    complete: bool
    """False if some of its rules can only be checked at execution."""
    index: int
    origin: int
    """Its index in the whole model, when this graph is a part of one."""
    source: Source | None

    @property
    def type(self) -> AnyOperationType:
        return self.declaration.type

    @property
    def base_type(self) -> AnyOperationType:
        """For a `litert.` twin, the NNAPI operation that it widens; otherwise `type`."""
        return (self.declaration.twin_of or self.declaration).type

    @property
    def kind(self) -> OperationKind:
        return self.declaration.kind

    @property
    def output(self) -> Operand:
        """The first output, which for most operations is the only one."""
        return self.outputs[0]

    def with_inputs(self, inputs: Sequence[Operand]) -> Operation:
        """Internal: the operation checked again, now that more is known of its inputs."""
        try:
            checked = check_operation(self.declaration, inputs, self.outputs)
        except HalError as error:
            error.inside(self)
            raise
        return replace(self, inputs=tuple(inputs), **checked._asdict())

    def __repr__(self) -> str:
        return describe_operation(self.origin, self.type, self.source)


def describe_operation(index: int, type: AnyOperationType, source: Source | None) -> str:
    if source is None or source == (index, type.name):
        return f"operation {index} ({type.name})"
    return f"operation {index} ({type.name}; {source.name} at {source.position} in the file)"


class Graph:
    """Operands and the operations on them, in execution order: a model's own, or a subgraph."""

    resized: Callable[[tuple[PartialShape, ...]], Graph] | None = None
    """Internal: reads the graph's file again for other input shapes, and folds what they settle."""

    def __init__(
        self,
        operands: Sequence[Operand],
        nodes: Sequence[Node],
        inputs: Sequence[int],
        outputs: Sequence[int],
        *,
        allow_internal: bool = False,
    ) -> None:
        _check_counts(len(operands), len(nodes), len(outputs))
        table = [operand.evolved(index=index) for index, operand in enumerate(operands)]
        _blaming("inputs", _mark_boundary, table, inputs, OperandLifeTime.SUBGRAPH_INPUT)
        _blaming("outputs", _mark_boundary, table, outputs, OperandLifeTime.SUBGRAPH_OUTPUT)

        written = set(inputs)
        operations = []
        for index, node in enumerate(nodes):
            origin = index if node.origin is None else node.origin
            try:
                operations.append(_validated(node, index, origin, table, written, allow_internal))
            except HalError as error:
                error.inside(describe_operation(origin, node.type, node.source))
                error.part = ("operations", index)
                raise
        _blaming("outputs", _check_written, outputs, written)

        self._operands = tuple(table)
        self._operations = tuple(operations)
        self._inputs = tuple(table[index] for index in inputs)
        self._outputs = tuple(table[index] for index in outputs)
        self._depth: int = 1 + max((graph._depth for graph in self._subgraphs()), default=0)
        if self._depth > limits.MAX_SUBGRAPH_DEPTH:
            raise InvalidModel(f"subgraphs nest deeper than {limits.MAX_SUBGRAPH_DEPTH} levels")

    @classmethod
    def chained(cls, pieces: Sequence[Graph], input_name: str, output_name: str) -> Graph:
        """Internal: graphs of one input and one output, end to end, each with its own constants.

        The caller sees to it that the ends match. Nothing is validated again, which is what makes
        a piece cheap to repeat.
        """
        flowing = pieces[0].inputs[0].evolved(index=0, name=input_name)
        table, operations = [flowing], list[Operation]()
        for number, piece in enumerate(pieces, 1):
            (start,), (end,) = piece.inputs, piece.outputs
            inner = {"lifetime": OperandLifeTime.TEMPORARY_VARIABLE}
            ending = inner if number < len(pieces) else {"name": output_name}
            copies = {start: flowing}
            for operand in (each for each in piece.operands if each is not start):
                changes = ending if operand is end else {}
                table.append(operand.evolved(index=len(table), **changes))
                copies[operand] = table[-1]
            operations += [
                _moved(op, copies, len(operations) + op.index) for op in piece.operations
            ]
            flowing = copies[end]
        _check_counts(len(table), len(operations), 1)
        graph = cls.__new__(cls)
        graph._operands, graph._operations = tuple(table), tuple(operations)
        graph._inputs, graph._outputs = (table[0],), (flowing,)
        graph._depth = max(piece._depth for piece in pieces)
        return graph

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self._operands

    @property
    def operations(self) -> tuple[Operation, ...]:
        return self._operations

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self._outputs

    @cached_property
    def producers(self) -> Mapping[int, int]:
        """The index of the operation that writes each operand, by operand index."""
        return {operand.index: op.index for op in self.operations for operand in op.outputs}

    @cached_property
    def consumers(self) -> Mapping[int, Sequence[int]]:
        """The indices of the operations that read each variable operand, by operand index."""
        readers: dict[int, list[int]] = {o.index: [] for o in self.operands if o.is_variable}
        for op in self.operations:
            for index in {operand.index for operand in op.inputs if operand.is_variable}:
                readers[index].append(op.index)
        return readers

    @cached_property
    def referenced(self) -> tuple[Graph, ...]:
        """Every graph that this one reaches through IF and WHILE, once each, innermost first."""
        found: dict[Graph, None] = {}
        for graph in self._subgraphs():
            found |= dict.fromkeys([*graph.referenced, graph])
        return tuple(found)

    def _subgraphs(self) -> Iterator[Graph]:
        return (operand.subgraph for operand in self.operands if operand.subgraph is not None)

    def nodes(self) -> list[Node]:
        """Internal: the operations as the constructor takes them."""
        return [
            Node(op.type, indices_of(op.inputs), indices_of(op.outputs), op.source, op.origin)
            for op in self.operations
        ]

    def with_operands(self, operands: Sequence[Operand]) -> Graph:
        """Internal: the same operations on other operands, validated again."""
        inputs, outputs = indices_of(self.inputs), indices_of(self.outputs)
        return Graph(operands, self.nodes(), inputs, outputs, allow_internal=True)

    def __reduce__(self) -> tuple[object, ...]:
        # Declarations hold functions; a child process rebuilds them from its own table.
        operands, nodes = list(map(packed, self.operands)), list(map(tuple, self.nodes()))
        return _rebuilt, (operands, nodes, indices_of(self.inputs), indices_of(self.outputs))


def with_inner_operations(op: Operation) -> list[Operation]:
    """The operation and, if it is an IF or a WHILE, all those of its subgraphs."""
    operations = [op]
    for operand in op.inputs:
        if operand.subgraph:
            for graph in (operand.subgraph, *operand.subgraph.referenced):
                operations += graph.operations
    return operations


def indices_of(operands: Sequence[Operand]) -> list[int]:
    return [operand.index for operand in operands]


def _moved(op: Operation, copies: Mapping[Operand, Operand], index: int) -> Operation:
    def moved(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(moved, value))
        return copies[value] if isinstance(value, Operand) else value

    copy = object.__new__(Operation)
    vars(copy).update(
        vars(op),
        inputs=tuple(map(copies.__getitem__, op.inputs)),
        outputs=tuple(map(copies.__getitem__, op.outputs)),
        args=Arguments(**{name: moved(value) for name, value in vars(op.args).items()}),
        index=index,
        origin=index,
    )
    return copy


def _rebuilt(
    operands: Sequence[Packed], nodes: Sequence[Any], inputs: list[int], outputs: list[int]
) -> Graph:
    table, steps = list(map(unpacked, operands)), list(map(Node._make, nodes))
    return Graph(table, steps, inputs, outputs, allow_internal=True)


def _blaming(part: str, check: Callable[..., None], *arguments: object) -> None:
    try:
        check(*arguments)
    except HalError as error:
        error.part = (part,)
        raise


def _check_written(outputs: Sequence[int], written: set[int]) -> None:
    for index in outputs:
        if index not in written:
            raise InvalidModel(
                f"no operation writes the output operand {index}",
                hint="each of the graph's outputs is an output of an operation",
            )


def _check_counts(operands: int, operations: int, outputs: int) -> None:
    if operands > limits.MAX_OPERANDS:
        raise InvalidModel(f"{operands:,} operands are over the limit of {limits.MAX_OPERANDS:,}")
    if operations > limits.MAX_OPERATIONS:
        raise InvalidModel(
            f"{operations:,} operations are over the limit of {limits.MAX_OPERATIONS:,}"
        )
    if not operations or not outputs:
        raise InvalidModel("a graph needs at least one operation and one output")


def _operand_at(table: Sequence[Operand], index: int) -> Operand:
    if not 0 <= index < len(table):
        raise InvalidModel(
            f"there is no operand {index}; the graph has {len(table)}",
            hint="operands are numbered from 0, in the order in which they are listed",
        )
    return table[index]


def _mark_boundary(table: list[Operand], indices: Sequence[int], lifetime: OperandLifeTime) -> None:
    side = "inputs" if lifetime is OperandLifeTime.SUBGRAPH_INPUT else "outputs"
    listed = set(indices)
    if len(listed) != len(indices):
        raise InvalidModel(f"the graph's {side} list an operand twice")
    for index in indices:
        operand = _operand_at(table, index)
        if operand.lifetime not in (lifetime, OperandLifeTime.TEMPORARY_VARIABLE):
            raise InvalidModel(
                f"operand {index} is among the graph's {side}, "
                f"but its lifetime is {operand.lifetime.name}"
            )
        table[index] = operand.evolved(lifetime=lifetime)
    for operand in table:
        if operand.lifetime is lifetime and operand.index not in listed:
            raise InvalidModel(
                f"operand {operand.index} has lifetime {lifetime.name}, "
                f"but is not among the graph's {side}"
            )


def _validated(
    node: Node,
    index: int,
    origin: int,
    table: list[Operand],
    written: set[int],
    allow_internal: bool,
) -> Operation:
    """Check one operation, and record its outputs in `table` and `written`."""
    declaration = declaration_of(node.type)
    if declaration.kind is OperationKind.INTERNAL and not allow_internal:
        raise InvalidModel("only the runtime can insert this operation; a model cannot contain it")
    inputs = tuple([_operand_at(table, position) for position in node.inputs])
    outputs = [_operand_at(table, position) for position in node.outputs]
    if not outputs:
        raise InvalidModel("an operation needs at least one output")
    for operand in inputs:
        if operand.is_variable and operand.index not in written:
            raise InvalidModel(
                f"reads operand {operand.index} before anything writes it",
                hint="give it a value or list it among the graph's inputs; if an operation writes "
                "it, note that operations are listed in execution order, and cannot form a cycle",
            )
    for operand in outputs:
        if not operand.is_variable or operand.index in written:
            raise InvalidModel(
                f"writes operand {operand.index}, which already has a value",
                hint="give each output an operand of its own",
            )
        written.add(operand.index)

    checked = check_operation(declaration, inputs, outputs)
    for operand in checked.outputs:
        table[operand.index] = operand
    args, spans, results, level, complete = checked
    return Operation(
        declaration, inputs, results, args, spans, level, complete, index, origin, node.source
    )
