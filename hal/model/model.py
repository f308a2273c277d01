"""Models: a main graph, and how it is to be computed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import NamedTuple

from hal.enums import Arithmetic, FeatureLevel, OperandLifeTime
from hal.errors import BadInput, InvalidModel
from hal.model.graph import Graph, Node, Operation
from hal.model.operand import Array, Operand, format_shape
from hal.names import parse_enum


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable, validated model.

    `state` holds the initial values of its variable tensors. They are the last inputs of `main`,
    and their next values are its last outputs. The runtime carries them from one execution to the
    next, so drivers only ever see models without state.
    """

    main: Graph
    _: KW_ONLY
    relaxed: bool = False
    """Whether a device may compute float32 operands in float16."""
    arithmetic: Arithmetic = Arithmetic.NNAPI
    state: tuple[Array, ...] = ()
    name: str = ""
    signature: str = ""
    """The name by which applications call it, if its file gives one."""

    def __post_init__(self) -> None:
        vars(self)["arithmetic"] = parse_enum(Arithmetic, self.arithmetic)
        if len(self.state) > min(len(self.main.inputs), len(self.main.outputs) - 1):
            raise InvalidModel("each state needs an input and an output of its own")
        before = self.main.inputs[len(self.inputs) :]
        after = self.main.outputs[len(self.outputs) :]
        for position, (value, *operands) in enumerate(zip(self.state, before, after, strict=True)):
            for operand in operands:
                if value.dtype != operand.dtype or not operand.accepts_shape(value.shape):
                    raise InvalidModel(f"state {position} does not fit its operand, {operand}")

    @property
    def operations(self) -> tuple[Operation, ...]:
        return self.main.operations

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.main.operands

    @property
    def inputs(self) -> tuple[Operand, ...]:
        return self.main.inputs[: len(self.main.inputs) - len(self.state)]

    @property
    def outputs(self) -> tuple[Operand, ...]:
        return self.main.outputs[: len(self.main.outputs) - len(self.state)]

    @cached_property
    def level(self) -> FeatureLevel:
        """The lowest feature level that can run the whole model."""
        graphs = (self.main, *self.main.referenced)
        level = max(op.level for graph in graphs for op in graph.operations)
        return max(level, FeatureLevel.FEATURE_LEVEL_2) if self.relaxed else level

    @cached_property
    def missing_files(self) -> tuple[str, ...]:
        """The absent files that hold weights. Without them it can be planned, but not executed."""
        graphs = (self.main, *self.main.referenced)
        names = [operand.missing_file for graph in graphs for operand in graph.operands]
        return tuple(dict.fromkeys(filter(None, names)))

    def require_weights(self) -> None:
        """Internal: refuse a model whose weights are absent."""
        if not self.missing_files:
            return
        first, *others = self.missing_files
        more = f" and {len(others)} more" if others else ""
        why = "nnhal does not read" if first.endswith(".safetensors") else "cannot be found"
        raise InvalidModel(
            f"its weights are absent: they are in {first}{more}, which {why}",
            where=self.name or None,
            hint="a model without its weights can still be planned, predicted and simulated",
        )

    def with_input_shapes(
        self, shapes: Sequence[Sequence[int | None] | None] | None = None
    ) -> Model:
        """The model with its inputs' unknown sizes filled in, and the other shapes inferred.

        Without `shapes`, each unknown size, such as a dynamic batch, is 1. A model from an ONNX
        file loses the operations that only computed shapes, so the others get new indices.
        """
        if shapes is None:
            shapes = [None if o.shape is None else o.nominal_shape for o in self.inputs]
        if len(shapes) != len(self.inputs):
            raise BadInput(f"there are {len(shapes)} shapes for {len(self.inputs)} inputs")
        if all(s is None or o.shape == tuple(s) for o, s in zip(self.inputs, shapes, strict=True)):
            return self
        operands = list(self.operands)
        for position, (operand, shape) in enumerate(zip(self.inputs, shapes, strict=True)):
            if shape is None:
                continue
            if not operand.accepts_shape(shape):
                raise BadInput(
                    f"input {position} has shape {format_shape(shape)}, "
                    f"but the model takes {format_shape(operand.shape)}"
                )
            operands[operand.index] = replace(operand, shape=tuple(shape))
        if self.main.resized:
            sized = tuple(operands[operand.index].shape for operand in self.inputs)
            return replace(self, main=self.main.resized(sized))
        return replace(self, main=self.main.with_operands(operands))

    def boundary(self, operations: Iterable[int]) -> tuple[list[Operand], list[Operand]]:
        """Internal: the tensors that flow into and out of a set of operations."""
        inside = set(operations)
        graph = self.main
        reads: dict[Operand, None] = {}
        writes: list[Operand] = []
        for op in (self.operations[index] for index in sorted(inside)):
            for operand in op.inputs:
                if operand.is_variable and graph.producers.get(operand.index) not in inside:
                    reads[operand] = None
            writes += [
                operand
                for operand in op.outputs
                if operand.lifetime is OperandLifeTime.SUBGRAPH_OUTPUT
                or not inside.issuperset(graph.consumers[operand.index])
            ]
        # A graph must have an output, even when nothing reads what it computes.
        return list(reads), writes or list(self.operations[max(inside)].outputs)

    def extract(self, operations: Iterable[int]) -> Fragment:
        """Internal: some operations as a model of their own, without state."""
        chosen = sorted(operations)
        reads, writes = self.boundary(chosen)
        positions: dict[Operand, int] = {}

        def renumber(operands: Iterable[Operand]) -> list[int]:
            return [positions.setdefault(operand, len(positions)) for operand in operands]

        nodes = [
            Node(op.type, renumber(op.inputs), renumber(op.outputs), op.source, op.origin)
            for op in (self.operations[index] for index in chosen)
        ]
        inputs, outputs = renumber(reads), renumber(writes)
        operands = [
            o.evolved(lifetime=OperandLifeTime.TEMPORARY_VARIABLE) if o.is_variable else o
            for o in positions
        ]
        graph = Graph(operands, nodes, inputs, outputs, allow_internal=True)
        return Fragment(replace(self, main=graph, state=()), tuple(reads), tuple(writes))

    def __repr__(self) -> str:
        return (
            f"<Model {self.name!r}: {len(self.operations)} operations, "
            f"{list(self.inputs)} -> {list(self.outputs)}>"
        )


class Fragment(NamedTuple):
    """A part of a model, with the whole model's operands for the part's inputs and outputs."""

    model: Model
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
