"""Reading an ONNX file as a model."""

from __future__ import annotations

import functools
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import zip_longest
from pathlib import Path
from typing import cast

from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, ValueInfoProto, defs

from hal.enums import Arithmetic
from hal.errors import HalWarning, InvalidModel
from hal.formats.onnx import RELAXED_KEY
from hal.formats.onnx.drafting import Tensor, constant_operand, finished, require
from hal.formats.onnx.element_types import dtype_of, operand_type_of, type_name
from hal.formats.onnx.lowerings import Value
from hal.formats.onnx.reading import definitions
from hal.formats.onnx.reading.scope import GraphScope, Reading
from hal.formats.onnx.reading.stand_ins import declared_shape
from hal.formats.onnx.reading.stored import Storage
from hal.io.files import StrPath, errors_inside, read_bytes
from hal.model import Array, Dims, Graph, Model, Operand, PartialShape, Shapes, format_shape
from hal.model.sizes import chosen_shapes
from hal.model.unknown import NotYetKnown

MAX_FILE_BYTES = (1 << 31) - 1
"""The most that protobuf can hold. Larger models keep their weights in external data."""
_SIZINGS_KEPT = 4
_NO_TENSOR = "is a sequence or an optional, but nnhal gives only tensors"


def read_onnx(
    path: StrPath,
    *,
    allow_unknown: bool = False,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
) -> Model:
    """The model in a file, with its external data in the file's folder."""
    contents = read_bytes(path, MAX_FILE_BYTES)
    with errors_inside(path):
        file = _File(_parsed(contents), Path(path).stem, Storage(Path(path).absolute()))
        del contents
        return file.model(allow_unknown, dims, shapes)


def model_from_onnx(
    source: bytes | ModelProto,
    name: str = "",
    *,
    folder: Path | None = None,
    allow_unknown: bool = False,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
) -> Model:
    """The model for a `ModelProto` or its bytes. `folder` holds its external data.

    With `allow_unknown`, what cannot be computed becomes a placeholder.
    """
    proto = _parsed(source) if isinstance(source, bytes) else source
    file = _File(proto, name, Storage(folder and folder / "model.onnx"))
    return file.model(allow_unknown, dims, shapes)


def deferred_model(definition: bytes, inputs: Sequence[Array]) -> Model:
    """The model without inputs that computes a deferred node for these arrays."""
    file = _File(_parsed(definition), "", Storage(None))
    return Model(file.graph_for_constants(inputs), arithmetic=Arithmetic.ONNX)


def _parsed(contents: bytes) -> ModelProto:
    try:
        return cast(ModelProto, ModelProto.FromString(contents))
    except DecodeError:
        is_pointer = contents.startswith(b"version https://git-lfs")
        hint = "it is a Git LFS pointer, which `git lfs pull` replaces" if is_pointer else None
        raise InvalidModel(
            "it is not an ONNX file, or is damaged or cut short", hint=hint
        ) from None


class _File:
    """A file, which can be read again for other sizes."""

    def __init__(self, proto: ModelProto, name: str, storage: Storage) -> None:
        require(proto.graph.output, "it is not an ONNX file, or its graph has no outputs")
        self._graph = proto.graph
        self._name = name
        self._is_relaxed = any(entry.key == RELAXED_KEY for entry in proto.metadata_props)
        self._opsets = definitions.opsets_of(proto.opset_import)
        self._functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
        self._storage = storage
        self._warned: set[str] = set()
        require(self._opsets, "it names no opset, and may be cut short")
        if self._opsets.get("", 0) > defs.onnx_opset_version():
            raise InvalidModel(
                f"it needs opset {self._opsets['']}, but the `onnx` package here ends at "
                f"{defs.onnx_opset_version()}",
                hint="upgrade it: `pip install -U onnx`",
            )
        definitions.check_expansion(self._graph, self._functions)

    def model(self, allow_unknown: bool, dims: Dims | None, shapes: Shapes | None) -> Model:
        inputs = self._inputs()
        graph = self._sized(inputs, allow_unknown, tuple(chosen_shapes(inputs, dims, shapes)))
        return Model(graph, relaxed=self._is_relaxed, arithmetic=Arithmetic.ONNX, name=self._name)

    def _inputs(self) -> list[Operand]:
        """The inputs as the file declares them. One that has an initializer is a constant."""
        dense = {tensor.name: tensor for tensor in self._graph.initializer}
        for entry in self._graph.input:
            if entry.name in dense:
                _check_default(entry, dense[entry.name])
        stored = {*dense, *(sparse.values.name for sparse in self._graph.sparse_initializer)}
        inputs = [_input(entry) for entry in self._graph.input if entry.name not in stored]
        require(len({o.name for o in inputs}) == len(inputs), "two of its inputs have one name")
        return inputs

    def _sized(
        self, inputs: Sequence[Operand], allow_unknown: bool, shapes: tuple[PartialShape, ...]
    ) -> Graph:
        reading = Reading(self._storage, self._functions, guesses=allow_unknown)
        scope, draft = GraphScope(reading, self._opsets), reading.draft
        operands = []
        for declared, shape in zip(inputs, shapes, strict=True):
            with errors_inside(f"input `{declared.name}`"):
                operand = draft.graph.add_input(Operand(declared.type, shape))
            vars(operand).update(name=declared.name, size_names=declared.size_names)
            draft.names[operand] = declared.name
            scope.values[declared.name] = Tensor(draft, operand)
            operands.append(operand)
        chosen = [
            f"`{o.name}` as {format_shape(s)}"
            for o, s in zip(inputs, shapes, strict=True)
            if o.shape != s
        ]
        with errors_inside(f"with {', '.join(chosen)}") if chosen else nullcontext():
            graph = self._finished(reading, scope, operands, allow_unknown)
        for message in sorted(reading.warnings - self._warned):
            warnings.warn(f"{self._name or 'the model'}: {message}", HalWarning, stacklevel=2)
        self._warned |= reading.warnings
        if not all(operand.is_sized for operand in operands):
            resize = functools.partial(self._sized, inputs, allow_unknown)
            graph.resized = functools.lru_cache(_SIZINGS_KEPT)(resize)
        return graph

    def graph_for_constants(self, arrays: Sequence[Array]) -> Graph:
        reading = Reading(self._storage, self._functions, guesses=False, is_deferred=True)
        scope = GraphScope(reading, self._opsets)
        require(len(arrays) == len(self._graph.input), "its definition has other inputs")
        for entry, array in zip(self._graph.input, arrays, strict=True):
            scope.values[entry.name] = Tensor(reading.draft, constant_operand(array.view()))
        return self._finished(reading, scope, [], allow_unknown=False)

    def _finished(
        self, reading: Reading, scope: GraphScope, inputs: Sequence[Operand], allow_unknown: bool
    ) -> Graph:
        try:
            values = scope.read(self._graph)
        except NotYetKnown:
            raise InvalidModel(f"an output {_NO_TENSOR}") from None
        if reading.faults:
            _report(reading, allow_unknown)
        outputs = []
        for entry, value in zip(self._graph.output, values, strict=True):
            with errors_inside(f"output `{entry.name}`"):
                outputs.append(_output(entry, value, reading))
        names = [entry.name for entry in self._graph.output]
        return finished(reading.draft, inputs, outputs, names)


def _report(reading: Reading, allow_unknown: bool) -> None:
    """Name every node that cannot be computed, with those that have one reason together."""
    nodes = defaultdict(list)
    for node, reason in reading.faults.items():
        nodes[reason].append(node)
    listed = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in nodes.items())
    if reading.is_deferred:
        # The operation that is executing names the node.
        raise InvalidModel("; ".join(nodes))
    if not allow_unknown:
        raise InvalidModel(
            f"nnhal cannot compute these nodes: {listed}",
            hint="`nnhal plan` and `nnhal simulate` still work, and guess what they cost",
        )
    reading.warnings.add(
        f"nnhal cannot compute {listed}. Where nothing gives the shape of such a node's output, "
        "it is taken to be that of its first input"
    )


def _input(entry: ValueInfoProto) -> Operand:
    with errors_inside(f"input `{entry.name}`"):
        kind = (entry.type.WhichOneof("value") or "missing type").replace("_", " ")
        require(kind == "tensor type", f"it has a {kind}, but nnhal takes only tensors")
        declared = entry.type.tensor_type
        definitions.require_text(entry.name, *(size.dim_param for size in declared.shape.dim))
        return Operand(
            operand_type_of(dtype_of(declared.elem_type)),
            declared_shape(entry.type),
            name=entry.name,
            size_names=tuple(size.dim_param or None for size in declared.shape.dim),
        )


def _check_default(entry: ValueInfoProto, stored: TensorProto) -> None:
    """Where an input and its initializer disagree, either may be the damaged one."""
    element_type, shape = entry.type.tensor_type.elem_type, declared_shape(entry.type)
    with errors_inside(f"input `{entry.name}`"):
        require(
            element_type in (0, stored.data_type),
            f"it is declared as {type_name(element_type)}, "
            f"but its initializer is {type_name(stored.data_type)}",
        )
        sizes = list(zip_longest(shape or (), stored.dims, fillvalue=-1))
        require(
            shape is None or all(declared in (None, size) for declared, size in sizes),
            f"it is declared as {format_shape(shape)}, "
            f"but its initializer is {format_shape(tuple(stored.dims))}",
        )


def _output(entry: ValueInfoProto, value: Value, reading: Reading) -> Operand:
    if not isinstance(value, Tensor):
        raise InvalidModel(f"it {_NO_TENSOR}")
    declared = entry.type.tensor_type.elem_type
    if not reading.faults:
        dtype_of(value.narrow_type or declared or 1)
        fits = not declared or dtype_of(declared) == value.dtype
        require(fits, f"it is declared as {type_name(declared)}, but is {value.dtype}")
    producer = reading.draft.graph.producers.get(value.operand)
    reading.draft.source = producer.source if producer else None
    return value.natural
