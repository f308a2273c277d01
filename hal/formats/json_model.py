"""The JSON model format."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from hal import limits
from hal.enums import Arithmetic, OperandLifeTime, OperandType
from hal.errors import InvalidModel
from hal.files import errors_inside
from hal.formats.documents import Record, named, validate_record
from hal.graph import Graph, Node, Source, indices_of
from hal.model import Model
from hal.operand import DTYPES, SHAPED_TYPES, Array, Operand, cast_exactly
from hal.operations.table import declaration_of

_NON_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


Values = Annotated[list[Any], BeforeValidator(_as_list)]


class OperandRecord(Record):
    type: Annotated[OperandType, named(OperandType)]
    lifetime: Annotated[OperandLifeTime, named(OperandLifeTime)] = (
        OperandLifeTime.TEMPORARY_VARIABLE
    )
    shape: list[Annotated[int, Field(ge=0)]] | None = Field(
        None, description="0 is an unknown size, [] is rank 0, and no shape is an unknown rank"
    )
    scale: float = 0
    zero_point: int = 0
    channel_scales: list[float] = Field(default_factory=list)
    channel_dim: int = 0
    value: Values | None = Field(None, description="a constant's raw elements, row-major")
    subgraph: int | None = Field(None, description="an index into `referenced`")
    name: str = ""


class SourceRecord(Record):
    index: int
    name: str


class OperationRecord(Record):
    type: str | int
    inputs: list[int] = Field(default_factory=list)
    outputs: list[int] = Field(default_factory=list)
    source: SourceRecord | None = None


class GraphRecord(Record):
    operands: list[OperandRecord]
    operations: list[OperationRecord]
    inputs: list[int] = Field(default_factory=list)
    outputs: list[int] = Field(default_factory=list)


class ModelRecord(Record):
    """An nnhal model."""

    format: Literal[1] = 1
    name: str = ""
    relaxed: bool = False
    arithmetic: Annotated[Arithmetic, named(Arithmetic)] = Arithmetic.NNAPI
    main: GraphRecord
    referenced: list[GraphRecord] = Field(default_factory=list)
    state: list[Values] = Field(
        default_factory=list, description="initial values of the last inputs of `main`"
    )


def model_from_json(document: object, name: str = "") -> Model:
    """The model that a parsed JSON document, or its `ModelRecord`, describes."""
    record = validate_record(ModelRecord, document)
    main = _GraphReader(record.referenced).read(record.main, place=None)
    state_inputs = main.inputs[max(len(main.inputs) - len(record.state), 0) :]
    if len(state_inputs) != len(record.state):
        raise InvalidModel("`state` has more entries than the model has inputs")
    with errors_inside("state"):
        state = tuple(
            Operand(o.type, o.shape, scale=o.scale, value=decode_values(values, o.dtype)).data
            for o, values in zip(state_inputs, record.state, strict=True)
        )
    return Model(
        main,
        relaxed=record.relaxed,
        arithmetic=record.arithmetic,
        state=state,
        name=record.name or name,
    )


def model_to_json(model: Model) -> dict[str, Any]:
    """A document that reads back as a model that computes the same bits."""
    positions = {graph: position for position, graph in enumerate(model.main.referenced)}
    document = {
        "format": 1,
        "name": model.name,
        "relaxed": model.relaxed,
        "arithmetic": model.arithmetic.value,
        "main": _graph_to_json(model.main, positions),
        "referenced": [_graph_to_json(graph, positions) for graph in positions],
        "state": [encode_values(value) for value in model.state],
    }
    return {key: value for key, value in document.items() if value}


def model_to_text(model: Model) -> str:
    return json.dumps(model_to_json(model), separators=(",", ":")) + "\n"


def decode_values(values: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    """A flat array from JSON numbers and the words for non-finite ones."""
    kinds = set(map(type, values))
    if str in kinds:
        values = [_NON_FINITE.get(v.lower()) if isinstance(v, str) else v for v in values]
        kinds = set(map(type, values))
    if not kinds <= {int, float, bool}:
        raise InvalidModel('values must be a flat list of numbers, "inf", "-inf" or "nan"')
    return cast_exactly(values, dtype)


def encode_values(array: Array) -> list[Any]:
    values: list[Any] = array.ravel().tolist()
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        return [value if math.isfinite(value) else str(value) for value in values]
    return values


class _GraphReader:
    """Reads referenced graphs on demand, so that they can stand in any order."""

    def __init__(self, referenced: Sequence[GraphRecord]) -> None:
        self._records = referenced
        self._finished: dict[int, Graph] = {}
        self._open: set[int] = set()

    def read(self, record: GraphRecord, place: str | None) -> Graph:
        try:
            operands = [self._operand(index, o) for index, o in enumerate(record.operands)]
            nodes = [_node(index, op) for index, op in enumerate(record.operations)]
            return Graph(operands, nodes, record.inputs, record.outputs)
        except InvalidModel as error:
            if place:
                error.inside(place)
            raise

    def _subgraph(self, index: int) -> Graph:
        if not 0 <= index < len(self._records):
            raise InvalidModel(f"there is no referenced graph {index}")
        if index in self._open:
            raise InvalidModel(f"referenced graph {index} refers to itself")
        if len(self._open) > limits.MAX_SUBGRAPH_DEPTH:
            raise InvalidModel(f"subgraphs nest deeper than {limits.MAX_SUBGRAPH_DEPTH} levels")
        if index not in self._finished:
            self._open.add(index)
            self._finished[index] = self.read(self._records[index], f"referenced graph {index}")
            self._open.remove(index)
        return self._finished[index]

    def _operand(self, index: int, record: OperandRecord) -> Operand:
        try:
            operand = Operand(
                record.type,
                _shape(record),
                scale=record.scale,
                zero_point=record.zero_point,
                channel_scales=tuple(record.channel_scales),
                channel_dim=record.channel_dim,
                value=_value(record),
                subgraph=(
                    self._subgraph(record.subgraph or 0)
                    if record.type is OperandType.SUBGRAPH
                    else None
                ),
                lifetime=record.lifetime,
                name=record.name,
            )
        except InvalidModel as error:
            error.inside(f"operand {index}")
            raise
        return operand


def _shape(record: OperandRecord) -> tuple[int | None, ...] | None:
    if record.shape is None:
        return None
    if record.value == []:
        return tuple(record.shape)
    return tuple(size or None for size in record.shape)


def _value(record: OperandRecord) -> Array | None:
    if record.value is None:
        return None
    return decode_values(record.value, DTYPES[record.type])


def _node(index: int, record: OperationRecord) -> Node:
    with errors_inside(f"operation {index}"):
        operation_type = declaration_of(record.type).type
    source = Source(record.source.index, record.source.name) if record.source else None
    return Node(operation_type, record.inputs, record.outputs, source)


def _graph_to_json(graph: Graph, positions: Mapping[Graph, int]) -> dict[str, Any]:
    operations = []
    for node in graph.nodes():
        entry: dict[str, Any] = {
            "type": node.type.name,
            "inputs": node.inputs,
            "outputs": node.outputs,
        }
        if node.source:
            entry["source"] = {"index": node.source.position, "name": node.source.name}
        operations.append(entry)
    return {
        "operands": [_operand_to_json(operand, positions) for operand in graph.operands],
        "operations": operations,
        "inputs": indices_of(graph.inputs),
        "outputs": indices_of(graph.outputs),
    }


def _operand_to_json(operand: Operand, positions: Mapping[Graph, int]) -> dict[str, Any]:
    entry: dict[str, Any] = {"type": operand.type.name, "lifetime": operand.lifetime.name}
    if operand.shape is not None and operand.type in SHAPED_TYPES:
        entry["shape"] = [size or 0 for size in operand.shape]
    for key in ("scale", "zero_point", "channel_dim", "name"):
        if getattr(operand, key):
            entry[key] = getattr(operand, key)
    if operand.channel_scales:
        entry["channel_scales"] = list(operand.channel_scales)
    if operand.value is not None:
        entry["value"] = encode_values(operand.value)
    if operand.subgraph is not None:
        entry["subgraph"] = positions[operand.subgraph]
    return entry
