"""From the bytes of a `.tflite` file, which may be damaged, to its contents."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from hal.errors import InvalidModel
from hal.formats.tflite.contents import (
    BUILTIN_NAMES,
    ENUMERATED_OPTIONS,
    FILE_IDENTIFIER,
    SCHEMA_VERSION,
    TYPE_NAMES,
    FileOperator,
    FileSubgraph,
    FileTensor,
    SparseAxis,
    Sparsity,
    names_of,
    option_fields,
    option_table,
)
from hal.model import Array, limits

T = TypeVar("T")

# What the FlatBuffers library raises when an offset or a length leads nowhere.
_DAMAGE = (struct.error, LookupError, TypeError, ValueError, OverflowError, AssertionError)

# Many offsets can point at one list, so a small file could otherwise unfold into a huge one.
_MAX_BYTES_READ_PER_FILE_BYTE = 16

# Other custom operations keep their options in formats of their own.
_CUSTOM_OPTIONS_READ = frozenset({"TFLite_Detection_PostProcess"})
_MAX_CUSTOM_OPTIONS_BYTES = 4096

# Where an OperatorCode's table of fields has `builtin_code`.
_WIDE_CODE_SLOT = 10

_INDEX_VECTORS = {
    tflite.SparseIndexVector.Int32Vector: tflite.Int32Vector,
    tflite.SparseIndexVector.Uint16Vector: tflite.Uint16Vector,
    tflite.SparseIndexVector.Uint8Vector: tflite.Uint8Vector,
}


def parse_tflite(contents: bytes) -> list[FileSubgraph]:
    """The file's subgraphs, of which the first is the main one."""
    if contents[4:8] != FILE_IDENTIFIER:
        in_lfs = contents.startswith(b"version https://git-lfs")
        raise InvalidModel(
            "this is not a TensorFlow Lite model" if contents else "the file is empty",
            hint="it is a Git LFS pointer; run `git lfs pull`" if in_lfs else None,
        )
    try:
        return _Parser(contents).subgraphs()
    except _DAMAGE as error:
        raise _damaged("it refers to data that it does not hold") from error


def default_options(builtin: str) -> dict[str, Any]:
    """The options of a builtin for which the file states none."""
    table = option_table(builtin)
    if table is None:
        return {}
    builder = flatbuffers.Builder()
    builder.StartObject(0)
    builder.Finish(builder.EndObject())
    empty = getattr(tflite, table).GetRootAs(builder.Output())
    return _Parser(bytes(builder.Output())).options_in(empty)


def _damaged(problem: str) -> InvalidModel:
    return InvalidModel(f"the file is truncated or corrupt: {problem}")


def _at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise _damaged(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


def _viewed_as(table_class: Callable[[], Any], union: Any) -> Any:
    table = table_class()
    table.Init(union.Bytes, union.Pos)
    return table


class _Parser:
    def __init__(self, contents: bytes) -> None:
        self._contents = contents
        self._bytes_left = len(contents) * _MAX_BYTES_READ_PER_FILE_BYTE
        self._tensor_count = self._operator_count = 0

    def subgraphs(self) -> list[FileSubgraph]:
        model = tflite.Model.GetRootAs(self._contents)
        if model.Version() != SCHEMA_VERSION:
            raise InvalidModel(f"the schema version is {model.Version()}, not {SCHEMA_VERSION}")
        buffers = [self._buffer(buffer) for buffer in self._tables(model, "Buffers")]
        names = [self._operator_name(code) for code in self._tables(model, "OperatorCodes")]
        subgraphs = [self._subgraph(s, buffers, names) for s in self._tables(model, "Subgraphs")]
        if not subgraphs:
            raise InvalidModel("the file has no graph")
        return subgraphs

    def options_in(self, table: Any) -> dict[str, Any]:
        options = {}
        for name, accessor in option_fields(type(table).__name__).items():
            value: Any
            if hasattr(table, f"{accessor}AsNumpy"):
                value = self._numbers(table, accessor)
            else:
                value = getattr(table, accessor)()
            if isinstance(value, bytes):
                value = self._text(value)
            elif name in ENUMERATED_OPTIONS:
                value = names_of(ENUMERATED_OPTIONS[name]).get(value, f"number {value}")
            options[name] = value
        return options

    def _subgraph(
        self, subgraph: Any, buffers: Sequence[Array | None], names: Sequence[str]
    ) -> FileSubgraph:
        self._tensor_count += subgraph.TensorsLength()
        self._operator_count += subgraph.OperatorsLength()
        for count, limit, what in (
            (self._tensor_count, limits.MAX_OPERANDS, "tensors"),
            (self._operator_count, limits.MAX_OPERATIONS, "operations"),
        ):
            if count > limit:
                raise InvalidModel(f"{count:,} {what} are over the limit of {limit:,}")
        tensors = [self._tensor(tensor, buffers) for tensor in self._tables(subgraph, "Tensors")]

        def listed(table: Any, field: str) -> list[FileTensor]:
            return [_at(tensors, index, "tensor") for index in self._numbers(table, field)]

        operators = []
        for operator in self._tables(subgraph, "Operators"):
            name = _at(names, operator.OpcodeIndex(), "operator code")
            inputs = [
                None if index == -1 else _at(tensors, index, "tensor")
                for index in self._numbers(operator, "Inputs")
            ]
            outputs, intermediates = listed(operator, "Outputs"), listed(operator, "Intermediates")
            options = self._options(name, operator)
            operators.append(FileOperator(name, inputs, outputs, options, intermediates))
        return FileSubgraph(operators, listed(subgraph, "Inputs"), listed(subgraph, "Outputs"))

    def _buffer(self, buffer: Any) -> Array | None:
        # Large files keep their weights after the FlatBuffer. Offsets 0 and 1 are placeholders.
        if buffer.Offset() > 1 and buffer.Size():
            return np.frombuffer(self._contents, np.uint8, buffer.Size(), buffer.Offset())
        return buffer.DataAsNumpy() if buffer.DataLength() else None

    def _operator_name(self, code: Any) -> str:
        # Old files have only the one-byte code, and some new ones only the wide one, which the
        # package's accessor hides when it is small.
        wide = code._tab.GetSlot(_WIDE_CODE_SLOT, 0, flatbuffers.number_types.Int32Flags)
        number = max(wide, code.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            name = self._text(code.CustomCode())
            return f"custom {name}" if hasattr(tflite.BuiltinOperator, name) else name
        return BUILTIN_NAMES.get(number, f"builtin {number}")

    def _tensor(self, tensor: Any, buffers: Sequence[Array | None]) -> FileTensor:
        signature = [None if size < 0 else size for size in self._numbers(tensor, "ShapeSignature")]
        quantization = tensor.Quantization()
        fields = {}
        if quantization is not None:
            fields = {
                "scales": self._numbers(quantization, "Scale"),
                "zero_points": self._numbers(quantization, "ZeroPoint"),
                "channel_dim": quantization.QuantizedDimension(),
                "has_other_quantization": bool(quantization.DetailsType()),
            }
        return FileTensor(
            TYPE_NAMES.get(tensor.Type(), f"type {tensor.Type()}"),
            self._numbers(tensor, "Shape"),
            name=self._text(tensor.Name()),
            signature=tuple(signature) or None,
            data=_at(buffers, tensor.Buffer(), "buffer") if tensor.Buffer() else None,
            sparsity=self._sparsity(tensor.Sparsity()),
            is_variable=tensor.IsVariable(),
            **fields,
        )

    def _sparsity(self, sparsity: Any) -> Sparsity | None:
        if sparsity is None:
            return None
        axes = []
        for axis in self._tables(sparsity, "DimMetadata"):
            if axis.Format() == tflite.DimensionType.DENSE:
                axes.append(SparseAxis(axis.DenseSize()))
                continue
            segments = self._sparse_indices(axis.ArraySegmentsType(), axis.ArraySegments())
            indices = self._sparse_indices(axis.ArrayIndicesType(), axis.ArrayIndices())
            axes.append(SparseAxis(axis.DenseSize(), segments, indices))
        order = self._numbers(sparsity, "TraversalOrder")
        return Sparsity(order, self._numbers(sparsity, "BlockMap"), axes)

    def _sparse_indices(self, kind: int, union: Any) -> Array:
        if union is None:
            raise _damaged("a sparse tensor has no indices")
        return np.array(self._numbers(_viewed_as(_INDEX_VECTORS[kind], union), "Values"), np.int64)

    def _options(self, name: str, operator: Any) -> dict[str, Any]:
        if name in _CUSTOM_OPTIONS_READ:
            return self._custom_options(bytes(self._numbers(operator, "CustomOptions")))
        table = option_table(name) if hasattr(tflite.BuiltinOperator, name) else None
        if table is None:
            return {}
        for slot in ("BuiltinOptions", "BuiltinOptions2"):
            stated = names_of(getattr(tflite, slot)).get(getattr(operator, f"{slot}Type")())
            union = getattr(operator, slot)() if stated == table else None
            if union is not None:
                return self.options_in(_viewed_as(getattr(tflite, table), union))
        return default_options(name)

    def _custom_options(self, encoded: bytes) -> dict[str, Any]:
        if len(encoded) > _MAX_CUSTOM_OPTIONS_BYTES:
            raise _damaged("a custom operation's options are too long")
        options = flexbuffers.GetRoot(encoded).AsMap
        keys = options.Keys
        pairs = [
            (keys[i].AsKey, flexbuffers.Vector.__getitem__(options, i)) for i in range(len(keys))
        ]
        # Only numbers are wanted, and a nested value could contain itself.
        return {key: ref.Value for key, ref in pairs if ref.IsNumeric or ref.IsBool}

    def _tables(self, table: Any, field: str) -> Iterator[Any]:
        count = getattr(table, f"{field}Length")()
        if count > limits.MAX_OPERANDS:
            raise _damaged(f"one of its lists claims {count:,} entries")
        self._spend(4 * count)
        return map(getattr(table, field), range(count))

    def _numbers(self, table: Any, field: str) -> tuple[Any, ...]:
        if getattr(table, f"{field}IsNone")():
            return ()
        numbers = getattr(table, f"{field}AsNumpy")()
        self._spend(numbers.nbytes)
        return tuple(numbers.tolist())

    def _text(self, encoded: bytes | None) -> str:
        self._spend(len(encoded or b""))
        return (encoded or b"").decode(errors="replace")

    def _spend(self, byte_count: int) -> None:
        self._bytes_left -= byte_count
        if self._bytes_left < 0:
            raise _damaged("its lists are longer than the file")
