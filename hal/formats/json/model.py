"""The JSON model format."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hal.enums import OperandType
from hal.errors import InvalidModel
from hal.formats.json.records import GraphRecord, ModelRecord, OperandRecord, OperationRecord
from hal.io.records import KeyPath, Locator, shown, validate_record
from hal.model import (
    DTYPES,
    SHAPED_TYPES,
    Array,
    Blocks,
    Graph,
    Model,
    Node,
    Operand,
    Source,
    block_counts,
    cast_exactly,
    indices_of,
    limits,
)
from hal.operations import declaration_of

_NON_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def model_from_json(document: object, name: str = "", locate: Locator | None = None) -> Model:
    """The model that a parsed JSON document describes. `locate` is asked only about a mistake."""
    return _Reader(validate_record(ModelRecord, document, locate), locate).model(name)


def model_to_json(model: Model) -> dict[str, Any]:
    """A document that reads back as a model that computes the same bits."""
    positions = {graph: position for position, graph in enumerate(model.main.referenced)}
    document = {
        "format": 1,
        "name": model.name,
        "signature": model.signature,
        "relaxed": model.relaxed,
        "arithmetic": model.arithmetic.value,
        "main": _graph_to_json(model.main, positions),
        "referenced": [_graph_to_json(graph, positions) for graph in positions],
        "state": [encode_values(value) for value in model.state],
    }
    return {key: value for key, value in document.items() if value}


def model_to_text(model: Model) -> str:
    """The document with each operand and each operation on a line of its own."""
    return _laid_out(model_to_json(model)) + "\n"


def decode_values(values: Sequence[Any], dtype: np.dtype[Any]) -> Array:
    """A flat array from JSON numbers and the words for non-finite ones."""
    kinds = set(map(type, values))
    if list in kinds:
        raise InvalidModel(
            "values must be a flat list", hint="flatten them, as `array.ravel().tolist()` does"
        )
    if not kinds <= {int, float, bool}:
        values = [_number(value, position) for position, value in enumerate(values)]
    return cast_exactly(values, dtype)


def encode_values(array: Array) -> list[Any]:
    values: list[Any] = array.ravel().tolist()
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        return [value if math.isfinite(value) else str(value) for value in values]
    return values


def _number(value: object, position: int) -> float:
    if isinstance(value, int | float):
        return value
    if isinstance(value, str) and value.lower() in _NON_FINITE:
        return _NON_FINITE[value.lower()]
    raise InvalidModel(
        f"value {position} should be a number, not {shown(value)}",
        hint='numbers have no quotes; the only words are "inf", "-inf" and "nan"',
    )


class _Reader:
    """Reads referenced graphs on demand, so that they can stand in any order."""

    def __init__(self, record: ModelRecord, locate: Locator | None) -> None:
        self._record = record
        self._locate = locate
        self._finished: dict[int, Graph] = {}
        self._open: set[int] = set()

    def model(self, default_name: str) -> Model:
        record = self._record
        main = self._graph(record.main, ("main",))
        try:
            return Model(
                main,
                relaxed=record.relaxed,
                arithmetic=record.arithmetic,
                state=_state(record.state, main),
                name=record.name or default_name,
                signature=record.signature,
            )
        except InvalidModel as error:
            self._blame(error, ("state",), "state")
            raise

    def _graph(self, record: GraphRecord, path: KeyPath) -> Graph:
        operands = [self._operand(o, path, index) for index, o in enumerate(record.operands)]
        nodes = [self._node(op, path, index) for index, op in enumerate(record.operations)]
        try:
            return Graph(operands, nodes, record.inputs, record.outputs)
        except InvalidModel as error:
            self._blame(error, (*path, *error.part))
            raise

    def _operand(self, record: OperandRecord, graph_path: KeyPath, index: int) -> Operand:
        path = (*graph_path, "operands", index)
        subgraph = None
        if record.type is OperandType.SUBGRAPH or record.subgraph:
            subgraph = self._subgraph(record.subgraph or 0, named_at=path)
        try:
            return Operand(
                record.type,
                _shape(record),
                scale=record.scale,
                zero_point=record.zero_point,
                channel_scales=tuple(record.channel_scales),
                channel_dim=record.channel_dim,
                blocks=_blocks(record),
                bits=record.bits,
                value=_value(record),
                subgraph=subgraph,
                lifetime=record.lifetime,
                name=record.name,
                alias=record.alias,
            )
        except InvalidModel as error:
            self._blame(error, path, f"operand {index}")
            raise

    def _node(self, record: OperationRecord, graph_path: KeyPath, index: int) -> Node:
        try:
            operation_type = declaration_of(record.type).type
        except InvalidModel as error:
            self._blame(error, (*graph_path, "operations", index, "type"), f"operation {index}")
            raise
        source = Source(record.source.index, record.source.name) if record.source else None
        return Node(operation_type, record.inputs, record.outputs, source)

    def _subgraph(self, index: int, named_at: KeyPath) -> Graph:
        try:
            self._check_reference(index)
        except InvalidModel as error:
            self._blame(error, (*named_at, "subgraph"), f"operand {named_at[-1]}")
            raise
        if index not in self._finished:
            self._open.add(index)
            record = self._record.referenced[index]
            self._finished[index] = self._graph(record, ("referenced", index))
            self._open.remove(index)
        return self._finished[index]

    def _check_reference(self, index: int) -> None:
        count = len(self._record.referenced)
        if not 0 <= index < count:
            raise InvalidModel(
                f"there is no referenced graph {index}; the model has {count}",
                hint="`subgraph` is a position in `referenced`, counted from 0",
            )
        if index in self._open:
            raise InvalidModel(f"referenced graph {index} refers to itself")
        if len(self._open) > limits.MAX_SUBGRAPH_DEPTH:
            raise InvalidModel(f"subgraphs nest deeper than {limits.MAX_SUBGRAPH_DEPTH} levels")

    def _blame(self, error: InvalidModel, path: KeyPath, label: str | None = None) -> None:
        """Name the line and the graph of `path` in the error."""
        graph = f"referenced graph {path[1]}" if path[0] == "referenced" else None
        line = self._locate(path) if self._locate else None
        for place in filter(None, (label, graph, line)):
            error.inside(place)


def _state(entries: Sequence[Sequence[Any]], main: Graph) -> tuple[Array, ...]:
    if len(entries) > len(main.inputs):
        raise InvalidModel(f"it has {len(entries)} entries, but `main` has fewer inputs")
    operands = main.inputs[len(main.inputs) - len(entries) :]
    return tuple(
        Operand(o.type, o.shape, scale=o.scale, value=decode_values(values, o.dtype)).data
        for o, values in zip(operands, entries, strict=True)
    )


def _shape(record: OperandRecord) -> tuple[int | None, ...] | None:
    if record.shape is None:
        return None
    if record.value == []:
        return tuple(record.shape)
    return tuple(size or None for size in record.shape)


def _blocks(record: OperandRecord) -> Blocks | None:
    if record.blocks is None:
        return None
    block = tuple(record.blocks.shape)
    counts = block_counts(block, tuple(record.shape or ()))

    def arranged(numbers: list[float]) -> Array:
        if len(numbers) != math.prod(counts):
            raise InvalidModel(
                f"there are {math.prod(counts)} blocks, but {len(numbers)} numbers for them"
            )
        return np.reshape(numbers, counts)

    zero_points = record.blocks.zero_points
    offsets = None if zero_points is None else arranged(zero_points)
    return Blocks(
        block, arranged(record.blocks.scales), offsets, weight_only=record.blocks.weight_only
    )


def _value(record: OperandRecord) -> Array | None:
    if record.value is None:
        return None
    return decode_values(record.value, DTYPES[record.type])


def _laid_out(value: object, indent: str = "") -> str:
    """Like `json.dumps` with an indent, which would give every weight a line."""
    inner = indent + "  "
    if isinstance(value, dict) and "type" not in value:
        lines = [f'{inner}"{key}": {_laid_out(item, inner)}' for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        lines = [inner + _laid_out(item, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value, separators=(",", ":"))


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
    for key in ("scale", "zero_point", "channel_dim", "bits", "name", "alias"):
        if getattr(operand, key):
            entry[key] = getattr(operand, key)
    if operand.channel_scales:
        entry["channel_scales"] = list(operand.channel_scales)
    if blocks := operand.blocks:
        entry["blocks"] = {"shape": list(blocks.shape), "scales": encode_values(blocks.scales)}
        if blocks.zero_points is not None:
            entry["blocks"]["zero_points"] = encode_values(blocks.zero_points)
        if blocks.weight_only:
            entry["blocks"]["weight_only"] = True
    if operand.value is not None:
        entry["value"] = encode_values(operand.value)
    if operand.subgraph is not None:
        entry["subgraph"] = positions[operand.subgraph]
    return entry
