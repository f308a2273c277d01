"""From the bytes of a `.tflite` file, which may be damaged, to its contents."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import tflite

from hal.errors import InvalidModel
from hal.formats.tflite.contents import (
    FileBlocks,
    FileContents,
    FileOperator,
    FileSignature,
    FileSubgraph,
    FileTensor,
    SparseAxis,
    Sparsity,
)
from hal.formats.tflite.options import Unread, newer, options_of
from hal.formats.tflite.schema import (
    BLOCKWISE,
    BUILTIN_CODES,
    BUILTIN_NAMES,
    FILE_IDENTIFIER,
    OTHER_QUANTIZATIONS,
    SCHEMA_VERSION,
    TYPE_NAMES,
)
from hal.formats.tflite.tables import DAMAGE, RawTable, Tables, at, damaged, viewed_as
from hal.formats.tflite.versions import newest_version
from hal.formats.weight_files import WeightFiles
from hal.io.files import errors_inside
from hal.model import Array, limits

# Where an OperatorCode's table of fields has `builtin_code`.
_WIDE_CODE_SLOT = 10

# With this, LiteRT for Microcontrollers keeps indices into tables in place of the weights.
_COMPRESSION_METADATA = b"COMPRESSION_METADATA"

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}
_PLAIN_PACKINGS = ("", "unpacked")


class _ExternalBuffer(NamedTuple):
    file: str
    offset: int
    length: int
    packing: str


def parse_tflite(contents: bytes, path: Path | None = None) -> FileContents:
    """What the file at `path` holds. Weights in other files are looked for beside it."""
    if contents[4:8] != FILE_IDENTIFIER:
        in_lfs = contents.startswith(b"version https://git-lfs")
        raise InvalidModel(
            "this is not a TensorFlow Lite model" if contents else "the file is empty",
            hint="it is a Git LFS pointer; run `git lfs pull`" if in_lfs else None,
        )
    try:
        return _Parser(contents, path).contents()
    except DAMAGE as error:
        raise damaged("it refers to data that it does not hold") from error


class _Parser:
    def __init__(self, contents: bytes, path: Path | None) -> None:
        self._contents = contents
        self._tables = Tables(len(contents))
        self._weight_files = WeightFiles(path)
        self._unread: dict[str, None] = {}
        self._buffers: list[Array | None] = []
        self._external: dict[int, _ExternalBuffer] = {}
        self._tensors: list[Sequence[FileTensor]] = []
        self._tensor_count = self._operator_count = 0

    def contents(self) -> FileContents:
        model = self._checked(tflite.Model.GetRootAs(self._contents))
        if model.Version() != SCHEMA_VERSION:
            raise InvalidModel(f"the schema version is {model.Version()}, not {SCHEMA_VERSION}")
        if any(entry.Name() == _COMPRESSION_METADATA for entry in self._each(model, "Metadata")):
            raise InvalidModel(
                "its weights are compressed for microcontrollers (`COMPRESSION_METADATA`)",
                hint="pass the model as it was before it was compressed",
            )
        self._buffers = [self._buffer(buffer) for buffer in self._each(model, "Buffers")]
        self._external = self._external_buffers(self._raw(model))
        codes = [self._operator_code(code) for code in self._tables.each(model, "OperatorCodes")]
        subgraphs = [self._subgraph(table, codes) for table in self._each(model, "Subgraphs")]
        if not subgraphs:
            raise InvalidModel("the file has no graph")
        signatures = [self._signature(table) for table in self._each(model, "SignatureDefs")]
        byte_count = len(self._contents) + self._weight_files.byte_count
        return FileContents(subgraphs, signatures, list(self._unread), byte_count)

    def _subgraph(self, subgraph: Any, codes: Sequence[FileOperator]) -> FileSubgraph:
        self._tensor_count += subgraph.TensorsLength()
        self._operator_count += subgraph.OperatorsLength()
        for count, limit, what in (
            (self._tensor_count, limits.MAX_OPERANDS, "tensors"),
            (self._operator_count, limits.MAX_OPERATIONS, "operations"),
        ):
            if count > limit:
                raise InvalidModel(f"{count:,} {what} are over the limit of {limit:,}")
        tables = self._each(subgraph, "Tensors")
        plain = [self._tensor(table) for table in tables]
        tensors = [self._with_blocks(*pair, plain) for pair in zip(plain, tables, strict=True)]
        self._tensors.append(tensors)

        def listed(table: Any, field: str) -> list[FileTensor]:
            return [at(tensors, index, "tensor") for index in self._tables.numbers(table, field)]

        operators = []
        for table in self._tables.each(subgraph, "Operators"):
            code = at(codes, table.OpcodeIndex(), "operator code")
            inputs = [
                None if index == -1 else at(tensors, index, "tensor")
                for index in self._tables.numbers(table, "Inputs")
            ]
            outputs, intermediates = listed(table, "Outputs"), listed(table, "Intermediates")
            options, unread = self._options(code, table)
            operators.append(
                FileOperator(code.name, inputs, outputs, options, intermediates, unread)
            )
        return FileSubgraph(operators, listed(subgraph, "Inputs"), listed(subgraph, "Outputs"))

    def _options(self, code: FileOperator, operator: Any) -> tuple[dict[str, Any], str]:
        """An operator's options, and what is not understood of it."""
        if field := self._raw(operator).unknown_field():
            return {}, newer(field)
        try:
            return options_of(code.name, operator, self._tables), code.unread
        except Unread as unread:
            return {}, str(unread)

    def _operator_code(self, code: Any) -> FileOperator:
        """What all the operators with this code share."""
        # Old files have only the one-byte code, and some new ones only the wide one, which the
        # package's accessor hides when it is small.
        wide = code._tab.GetSlot(_WIDE_CODE_SLOT, 0, flatbuffers.number_types.Int32Flags)
        number = max(wide, code.DeprecatedBuiltinCode())
        name, unread = BUILTIN_NAMES.get(number, f"builtin {number}"), ""
        if number == tflite.BuiltinOperator.CUSTOM:
            name = self._tables.text(code.CustomCode())
            name = f"custom {name}" if name in BUILTIN_CODES else name
        elif number in BUILTIN_NAMES and code.Version() > newest_version(name):
            unread = f"its version is {code.Version()}, and nnhal knows {newest_version(name)}"
        field = self._raw(code).unknown_field()
        return FileOperator(name, (), (), unread=newer(field) if field else unread)

    def _signature(self, signature: Any) -> FileSignature:
        tensors = at(self._tensors, signature.SubgraphIndex(), "subgraph")

        def by_name(field: str) -> dict[str, FileTensor | None]:
            entries = self._each(signature, field)
            indices = {self._tables.text(entry.Name()): entry.TensorIndex() for entry in entries}
            return {name: tensors[i] if i < len(tensors) else None for name, i in indices.items()}

        name = self._tables.text(signature.SignatureKey())
        return FileSignature(name, signature.SubgraphIndex(), by_name("Inputs"), by_name("Outputs"))

    def _buffer(self, buffer: Any) -> Array | None:
        if buffer.DataLength():
            data: Array = buffer.DataAsNumpy()
            return data
        # Large files keep their weights after the FlatBuffer. Offsets 0 and 1 are placeholders.
        if buffer.Offset() > 1 and buffer.Size():
            return np.frombuffer(self._contents, np.uint8, buffer.Size(), buffer.Offset())
        return None

    def _external_buffers(self, model: RawTable) -> dict[int, _ExternalBuffer]:
        files, buffers = [], {}
        for group in model.each("external_buffer_groups", "ExternalBufferGroup"):
            self._note_unknown_field(group)
            files.append(group.text("name"))
        for buffer in model.each("external_buffers", "ExternalBuffer"):
            self._note_unknown_field(buffer)
            buffers[buffer.number("id", "<I")] = _ExternalBuffer(
                at(files, buffer.number("group", "<I"), "group of external buffers"),
                buffer.number("offset", "<Q"),
                buffer.number("length", "<Q"),
                buffer.text("packing"),
            )
        return buffers

    def _tensor(self, tensor: Any) -> FileTensor:
        numbers, name = self._tables.numbers, self._tables.text(tensor.Name())
        signature = [None if size < 0 else size for size in numbers(tensor, "ShapeSignature")]
        fields = self._storage(tensor, name)
        if quantization := tensor.Quantization():
            self._checked(quantization)
            fields |= {
                "scales": numbers(quantization, "Scale"),
                "zero_points": numbers(quantization, "ZeroPoint"),
                "channel_dim": quantization.QuantizedDimension(),
            }
            if kind := quantization.DetailsType():
                other = OTHER_QUANTIZATIONS.get(kind, f"quantisation of kind {kind}")
                fields["other_quantization"] = other
        return FileTensor(
            TYPE_NAMES.get(tensor.Type(), f"type {tensor.Type()}"),
            numbers(tensor, "Shape"),
            name=name,
            signature=tuple(signature) or None,
            sparsity=self._sparsity(tensor.Sparsity()),
            is_variable=tensor.IsVariable(),
            **fields,
        )

    def _storage(self, tensor: Any, name: str) -> dict[str, Any]:
        """The fields that say where a constant's bytes are."""
        data = at(self._buffers, tensor.Buffer(), "buffer") if tensor.Buffer() else None
        key = self._raw(tensor).number("external_buffer", "<I")
        if not key:
            return {"data": data}
        if key not in self._external or data is not None:
            raise damaged(f"tensor `{name}` cannot have external buffer {key}")
        file, offset, length, packing = self._external[key]
        with errors_inside(f"tensor `{name}`"):
            if packing not in _PLAIN_PACKINGS:
                raise InvalidModel(f"the `packing` of its weights, `{packing}`, is not supported")
            data = self._weight_files.data(file, offset, length)
        return {"missing_file": file} if data is None else {"data": data}

    def _with_blocks(
        self, tensor: FileTensor, table: Any, tensors: Sequence[FileTensor]
    ) -> FileTensor:
        """The scales of blocks are other tensors, so they are looked up when all are parsed."""
        if not tensor.other_quantization or table.Quantization().DetailsType() != BLOCKWISE:
            return tensor
        if (union := table.Quantization().Details()) is None:
            raise damaged(f"tensor `{tensor.name}` is quantised in blocks, but does not say how")
        details = RawTable("BlockwiseQuantization", union, self._tables)
        self._note_unknown_field(details)
        zero_points = details.number("zero_points", "<i")
        blocks = FileBlocks(
            at(tensors, details.number("scales", "<i"), "tensor"),
            None if zero_points == -1 else at(tensors, zero_points, "tensor"),
            details.number("block_size", "<i"),
            self._tables.listed(details.vector("block_shape", np.int32)),
        )
        return replace(tensor, blocks=blocks, other_quantization="", scales=(), zero_points=())

    def _sparsity(self, sparsity: Any) -> Sparsity | None:
        if sparsity is None:
            return None
        axes = []
        for axis in self._each(self._checked(sparsity), "DimMetadata"):
            if axis.Format() == tflite.DimensionType.DENSE:
                axes.append(SparseAxis(axis.DenseSize()))
                continue
            if axis.Format() != tflite.DimensionType.SPARSE_CSR:
                raise InvalidModel(newer(f"the value {axis.Format()} of a sparse axis's `format`"))
            segments = self._sparse_indices(axis.ArraySegmentsType(), axis.ArraySegments())
            indices = self._sparse_indices(axis.ArrayIndicesType(), axis.ArrayIndices())
            axes.append(SparseAxis(axis.DenseSize(), segments, indices))
        order = self._tables.numbers(sparsity, "TraversalOrder")
        return Sparsity(order, self._tables.numbers(sparsity, "BlockMap"), axes)

    def _sparse_indices(self, kind: int, union: Any) -> Array:
        if union is None:
            raise damaged("a sparse tensor has no indices")
        if kind not in _INDEX_VECTORS:
            raise InvalidModel(newer(f"table {kind} of SparseIndexVector"))
        vector = self._checked(viewed_as(_INDEX_VECTORS[kind], union))
        return np.array(self._tables.numbers(vector, "Values"), np.int64)

    def _each(self, table: Any, field: str) -> list[Any]:
        return [self._checked(item) for item in self._tables.each(table, field)]

    def _checked(self, table: Any) -> Any:
        self._note_unknown_field(self._raw(table))
        return table

    def _note_unknown_field(self, table: RawTable) -> None:
        if field := table.unknown_field():
            self._unread[newer(field)] = None

    def _raw(self, table: Any) -> RawTable:
        return RawTable(type(table).__name__, table._tab, self._tables)
