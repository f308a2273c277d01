"""Layer-list files: one network a line, as JSON, gzipped or not."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, Field
from pydantic_core import to_json

from hal import BadInput, HalError, Model, ModelBuilder, OperandType, Operation, Work
from hal.io.files import StrPath, errors_inside, read_text
from hal.io.json_files import parse_json
from hal.io.records import Record, named, validate_record
from hal.model import Shape, limits
from sim.calibration.layers import Layer, add_input, add_layer

MAX_LAYER_LIST_BYTES = 1 << 28
"""Counted after the file is decompressed."""


class _Network(Record):
    # Published lists carry notes of their own, such as an operation count.
    model_config = ConfigDict(extra="ignore")

    name: str
    dtype: Annotated[OperandType, named(OperandType)]
    layers: Annotated[list[dict[str, Any]], Field(min_length=1, max_length=limits.MAX_OPERATIONS)]


class _Entry(NamedTuple):
    """A layer as it was written, not yet checked."""

    body: bytes
    """The JSON of all but `inputs`, which layers that are alike have in common."""
    inputs: tuple[Any, ...]

    def layer(self) -> Layer:
        return validate_record(Layer, json.loads(self.body) | {"inputs": self.inputs})


_Operations = dict[tuple[OperandType, bytes, tuple[Shape, ...]], Operation]


@dataclass(frozen=True)
class ListedNetwork:
    """A network of a layer list. Its layers are checked when they are first used."""

    place: str
    name: str
    dtype: OperandType
    entries: Sequence[_Entry]
    known: _Operations
    """Layers that are alike share one operation, so that thousands of networks load quickly."""

    @cached_property
    def work(self) -> Work:
        """What `Work.of(self.model())` would cost the same as."""
        operations: list[Operation] = []
        shapes: dict[int, Shape] = {}
        for index, entry in enumerate(self.entries):
            try:
                if not shapes:
                    shapes[-1] = entry._replace(inputs=(-1,)).layer().input_shape
                operations.append(self._operation(entry, shapes))
            except HalError as error:
                error.inside(f"{self.place}: layers[{index}]")
                raise
            shapes[index] = operations[-1].output.nominal_shape
        return Work(operations, operations[0].inputs[:1], operations[-1].outputs)

    def model(self) -> Model:
        builder = ModelBuilder(self.name)
        results = {-1: add_input(builder, self.work.inputs[0].nominal_shape, self.dtype)}
        for index, entry in enumerate(self.entries):
            results[index] = add_layer(builder, entry.layer(), [results[i] for i in entry.inputs])
        return builder.build(results[len(self.entries) - 1])

    def _operation(self, entry: _Entry, shapes: Mapping[int, Shape]) -> Operation:
        try:
            key = (self.dtype, entry.body, tuple([shapes[index] for index in entry.inputs]))
        except (KeyError, TypeError):
            message = "`inputs` should list earlier layers, or -1 for the network's input"
            raise BadInput(message, hint='count layers from 0, as in `"inputs": [0]`') from None
        if key not in self.known:
            self.known[key] = layer_model(entry.layer(), key[2], self.dtype).operations[0]
        return self.known[key]


def layer_model(layer: Layer, input_shapes: Sequence[Shape], dtype: OperandType) -> Model:
    """A model of one layer."""
    builder = ModelBuilder(layer.type)
    inputs = [add_input(builder, shape, dtype) for shape in input_shapes]
    return builder.build(add_layer(builder, layer, inputs))


def read_layer_list(path: StrPath) -> dict[str, ListedNetwork]:
    networks: dict[str, ListedNetwork] = {}
    known: _Operations = {}
    for number, line in _lines(path):
        place = f"{path}:{number}"
        record = _parse(line, place)
        if record.name in networks:
            hint = f"the first is at {networks[record.name].place}"
            raise BadInput(f"a second network is named `{record.name}`", where=place, hint=hint)
        try:
            entries = [_entry(fields) for fields in record.layers]
        except ValueError:
            raise BadInput("a layer holds text or nesting that is not valid", where=place) from None
        networks[record.name] = ListedNetwork(place, record.name, record.dtype, entries, known)
    if not networks:
        raise BadInput("the file lists no networks", where=path)
    return networks


def _entry(fields: dict[str, Any]) -> _Entry:
    inputs = fields.pop("inputs", None)
    return _Entry(to_json(fields), tuple(inputs) if isinstance(inputs, list) else (None,))


def _parse(line: str, place: str) -> _Network:
    try:
        document = parse_json(line)
    except BadInput as error:
        hint = error.hint or "a layer list has one whole network on each line"
        raise BadInput(error.message, where=place, hint=hint) from None
    with errors_inside(place):
        return validate_record(_Network, document)


def _lines(path: StrPath) -> Iterator[tuple[int, str]]:
    lines = enumerate(io.StringIO(read_text(path, MAX_LAYER_LIST_BYTES), newline=None), start=1)
    return ((number, line) for number, line in lines if line.strip())
