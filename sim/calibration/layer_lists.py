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
    may_fuse: bool
    """Whether a compiler could fuse it with the layer that it reads."""

    def layer(self) -> Layer:
        return validate_record(Layer, json.loads(self.body) | {"inputs": self.inputs})


_Operations = dict[tuple[object, ...], Sequence[Operation]]

_MAX_RUN = 8
_CLAMPS = ("RELU", "RELU1", "RELU6", "MINIMUM", "MAXIMUM")
_FOLLOWERS = frozenset({"ADD", "SUB", "MUL", "DIV", "LOGISTIC", *_CLAMPS})


@dataclass(frozen=True)
class ListedNetwork:
    """A network of a layer list. Its layers are checked when they are first used."""

    place: str
    name: str
    dtype: OperandType
    entries: Sequence[_Entry]
    known: _Operations
    """Layers that are alike share their operations, so that thousands of networks load quickly."""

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
        for run in self._runs():
            operations[run.start : run.stop] = self._linked(run, operations[run.start])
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
            self.known[key] = layer_model(entry.layer(), key[2], self.dtype).operations
        return self.known[key][0]

    def _runs(self) -> Iterator[range]:
        """Layers that could be fused: each reads only the run, and only the last is read beyond."""
        last_reader = {i: reader for reader, e in enumerate(self.entries) for i in e.inputs}
        start = 0
        while start < len(self.entries):
            stop = end = start + 1
            needed_until = last_reader.get(start, len(self.entries))
            while end < len(self.entries) and end - start < _MAX_RUN:
                entry = self.entries[end]
                if not entry.may_fuse or min(entry.inputs) < start:
                    break
                stop = end + 1 if needed_until <= end else stop
                needed_until = max(needed_until, last_reader.get(end, len(self.entries)))
                end += 1
            if stop > start + 1:
                yield range(start, stop)
            start = stop

    def _linked(self, run: range, first: Operation) -> Sequence[Operation]:
        """The run's operations with their links, which shared single ones do not have."""
        head, *rest = self.entries[run.start : run.stop]
        links = [(entry, tuple(index - run.start for index in entry.inputs)) for entry in rest]
        key = (first, *((entry.body, inputs) for entry, inputs in links))
        if key not in self.known:
            builder = ModelBuilder()
            fed = [add_input(builder, x.dims, self.dtype) for x in first.inputs if x.is_variable]
            results = [add_layer(builder, head.layer(), fed)]
            for entry, inputs in links:
                results.append(add_layer(builder, entry.layer(), [results[i] for i in inputs]))
            self.known[key] = builder.build(results[-1]).operations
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
    sources = tuple(inputs) if isinstance(inputs, list) else (None,)
    return _Entry(to_json(fields), sources, str(fields.get("type")).upper() in _FOLLOWERS)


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
