"""From a `.tflite` file's contents to its bytes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import flatbuffers
import numpy as np
import tflite
from flatbuffers import flexbuffers

from hal.formats.tflite.contents import (
    FileBlocks,
    FileOperator,
    FileSignature,
    FileSubgraph,
    FileTensor,
)
from hal.formats.tflite.schema import (
    BLOCKWISE,
    ENUMERATED_OPTIONS,
    FILE_IDENTIFIER,
    SCHEMA_VERSION,
    TYPE_CODES,
    field_count,
    option_fields,
    option_table,
    slot_of,
)
from hal.formats.tflite.versions import version_of
from hal.model import Array

# Vector instructions need aligned weights, and XNNPACK reads this far past their end.
_ALIGNMENT = 16


def pack_tflite(subgraphs: Sequence[FileSubgraph], signature: FileSignature) -> bytes:
    return _Packer().file(subgraphs, signature)


class _Packer:
    def __init__(self) -> None:
        self._builder = flatbuffers.Builder()
        self._builder.Pad(_ALIGNMENT)
        self._buffers = [self._table("Buffer")]
        self._codes: dict[tuple[str, int], int] = {}
        self._positions: list[dict[FileTensor, int]] = []

    def file(self, subgraphs: Sequence[FileSubgraph], signature: FileSignature) -> bytes:
        graphs = self._list([self._subgraph(subgraph) for subgraph in subgraphs])
        model = self._table(
            "Model",
            Version=SCHEMA_VERSION,
            Subgraphs=graphs,
            OperatorCodes=self._list([self._operator_code(*code) for code in self._codes]),
            Buffers=self._list(self._buffers),
            SignatureDefs=self._list([self._signature(signature)]),
            Description=self._builder.CreateString("nnhal"),
        )
        self._builder.Finish(model, FILE_IDENTIFIER)
        return bytes(self._builder.Output())

    def _signature(self, signature: FileSignature) -> int:
        positions = self._positions[signature.subgraph]

        def entries(tensors: Mapping[str, FileTensor | None]) -> int:
            return self._list(
                [
                    self._table("TensorMap", Name=self._text(name), TensorIndex=positions[tensor])
                    for name, tensor in tensors.items()
                    if tensor
                ]
            )

        return self._table(
            "SignatureDef",
            Inputs=entries(signature.inputs),
            Outputs=entries(signature.outputs),
            SignatureKey=self._text(signature.name),
            SubgraphIndex=signature.subgraph,
        )

    def _subgraph(self, subgraph: FileSubgraph) -> int:
        positions: dict[FileTensor, int] = {}
        self._positions.append(positions)

        def indices(tensors: Iterable[FileTensor | None]) -> int:
            return self._ints(
                [positions.setdefault(t, len(positions)) if t else -1 for t in tensors]
            )

        inputs = indices(subgraph.inputs)
        operators = [
            self._table(
                "Operator",
                OpcodeIndex=self._codes.setdefault(
                    (operator.name, version_of(operator)), len(self._codes)
                ),
                Inputs=indices(operator.inputs),
                Outputs=indices(operator.outputs),
                Intermediates=indices(operator.intermediates),
                **self._options(operator),
            )
            for operator in subgraph.operators
        ]
        outputs = indices(subgraph.outputs)
        for blocks in [tensor.blocks for tensor in positions if tensor.blocks]:
            for tensor in filter(None, (blocks.scales, blocks.zero_points)):
                positions.setdefault(tensor, len(positions))
        return self._table(
            "SubGraph",
            Inputs=inputs,
            Outputs=outputs,
            Operators=self._list(operators),
            Tensors=self._list([self._tensor(tensor) for tensor in positions]),
        )

    def _tensor(self, tensor: FileTensor) -> int:
        fields = {}
        if tensor.signature:
            fields["ShapeSignature"] = self._ints(
                [-1 if s is None else s for s in tensor.signature]
            )
        if tensor.blocks:
            fields["Quantization"] = self._table(
                "QuantizationParameters", DetailsType=BLOCKWISE, Details=self._blocks(tensor.blocks)
            )
        elif tensor.scales:
            fields["Quantization"] = self._table(
                "QuantizationParameters",
                Scale=self._builder.CreateNumpyVector(np.array(tensor.scales, np.float32)),
                ZeroPoint=self._builder.CreateNumpyVector(np.array(tensor.zero_points, np.int64)),
                QuantizedDimension=tensor.channel_dim,
            )
        return self._table(
            "Tensor",
            Type=TYPE_CODES[tensor.type],
            Shape=self._ints(tensor.shape),
            Name=self._text(tensor.name),
            Buffer=0 if tensor.data is None else self._buffer(tensor.data),
            IsVariable=tensor.is_variable,
            **fields,
        )

    def _blocks(self, blocks: FileBlocks) -> int:
        """The `tflite` package has no code for this table."""
        builder, positions, table = self._builder, self._positions[-1], "BlockwiseQuantization"
        shape = self._ints(blocks.shape) if blocks.shape else 0
        zero_points = positions[blocks.zero_points] if blocks.zero_points else -1
        builder.StartObject(field_count(table))
        builder.PrependInt32Slot(slot_of(table, "scales"), positions[blocks.scales], 0)
        builder.PrependInt32Slot(slot_of(table, "zero_points"), zero_points, 0)
        builder.PrependInt32Slot(slot_of(table, "block_size"), blocks.size, 0)
        builder.PrependUOffsetTRelativeSlot(slot_of(table, "block_shape"), shape, 0)
        return int(builder.EndObject())

    def _buffer(self, data: Array) -> int:
        self._builder.Prep(_ALIGNMENT, data.size)
        self._buffers.append(self._table("Buffer", Data=self._builder.CreateNumpyVector(data)))
        return len(self._buffers) - 1

    def _operator_code(self, name: str, version: int) -> int:
        code = getattr(tflite.BuiltinOperator, name, tflite.BuiltinOperator.CUSTOM)
        is_custom = code == tflite.BuiltinOperator.CUSTOM
        return self._table(
            "OperatorCode",
            BuiltinCode=code,
            DeprecatedBuiltinCode=min(
                code, tflite.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
            ),
            CustomCode=self._builder.CreateString(name) if is_custom else 0,
            Version=version,
        )

    def _options(self, operator: FileOperator) -> dict[str, int]:
        if not hasattr(tflite.BuiltinOperator, operator.name):
            encoded = bytes(flexbuffers.Dumps(dict(operator.options)))
            return {"CustomOptions": self._builder.CreateByteVector(encoded)}
        table = option_table(operator.name)
        if table is None:
            return {}
        fields = {
            option_fields(table)[name]: self._option(name, value)
            for name, value in operator.options.items()
        }
        return {
            "BuiltinOptionsType": getattr(tflite.BuiltinOptions, table),
            "BuiltinOptions": self._table(table, **fields),
        }

    def _option(self, name: str, value: Any) -> Any:
        if name in ENUMERATED_OPTIONS:
            return getattr(ENUMERATED_OPTIONS[name], value)
        if isinstance(value, str):
            return self._builder.CreateString(value)
        return self._ints(value) if isinstance(value, tuple) else value

    def _table(self, table: str, /, **fields: Any) -> int:
        getattr(tflite, f"{table}Start")(self._builder)
        for name, value in fields.items():
            getattr(tflite, f"{table}Add{name}")(self._builder, value)
        return int(self._builder.EndObject())

    def _list(self, tables: Sequence[int]) -> int:
        self._builder.StartVector(4, len(tables), 4)
        for table in reversed(tables):
            self._builder.PrependUOffsetTRelative(table)
        return int(self._builder.EndVector())

    def _text(self, text: str) -> int:
        return int(self._builder.CreateString(text, errors="replace"))

    def _ints(self, values: Sequence[int]) -> int:
        return int(self._builder.CreateNumpyVector(np.array(values, np.int32)))
