"""What a `.tflite` file holds, as plain data, and the names that its schema gives things."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import tflite

from hal.model import Array, PartialShape, Shape

FILE_IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3


@dataclass(frozen=True)
class SparseAxis:
    """One level of a sparse tensor's storage. Without `segments` it is dense."""

    size: int
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True)
class Sparsity:
    traversal_order: Sequence[int]
    block_map: Sequence[int]
    axes: Sequence[SparseAxis]


@dataclass(frozen=True, eq=False)
class FileTensor:
    type: str
    shape: Shape
    _: KW_ONLY
    name: str = ""
    signature: PartialShape = None
    """The shape with None for each size that can change, if the file gives it."""
    scales: Sequence[float] = ()
    zero_points: Sequence[int] = ()
    channel_dim: int = 0
    data: Array | None = None
    """A constant's bytes."""
    sparsity: Sparsity | None = None
    is_variable: bool = False
    has_other_quantization: bool = False
    """Whether it is quantised by blocks, or in a vendor's own way."""

    @property
    def zero_point(self) -> int:
        return next(iter(self.zero_points), 0)


@dataclass(frozen=True, eq=False)
class FileOperator:
    """`options` has the schema's fields in snake case, and enumerations' values by name."""

    name: str
    inputs: Sequence[FileTensor | None]
    outputs: Sequence[FileTensor]
    options: Mapping[str, Any] = field(default_factory=dict)
    intermediates: Sequence[FileTensor] = ()


@dataclass(frozen=True, eq=False)
class FileSubgraph:
    operators: Sequence[FileOperator]
    inputs: Sequence[FileTensor]
    outputs: Sequence[FileTensor]


def names_of(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if not name.startswith("_")}


BUILTIN_NAMES = names_of(tflite.BuiltinOperator)
# The `tflite` package is older than the last four.
TYPE_NAMES = names_of(tflite.TensorType) | {
    19: "INT2",
    20: "UINT4",
    21: "FLOAT8_E4M3FN",
    22: "FLOAT8_E5M2",
}
ENUMERATED_OPTIONS = {
    "padding": tflite.Padding,
    "fused_activation_function": tflite.ActivationFunctionType,
    "mode": tflite.MirrorPadMode,
    "type": tflite.LSHProjectionType,
    "kernel_type": tflite.LSTMKernelType,
    "weights_format": tflite.FullyConnectedOptionsWeightsFormat,
    "output_type": tflite.TensorType,
    "out_type": tflite.TensorType,
    "idx_out_type": tflite.TensorType,
    "quantized_bias_type": tflite.TensorType,
}

# Most builtins keep their options in the table that has their name.
_SHARED_OPTION_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D_TRANSPOSE",
}


@functools.cache
def option_table(builtin: str) -> str | None:
    """The name of the schema's table for a builtin's options."""
    shared = (table for table, users in _SHARED_OPTION_TABLES.items() if builtin in users.split())
    wanted = f"{next(shared, builtin)}Options".replace("_", "").lower()
    tables = [*vars(tflite.BuiltinOptions), *vars(tflite.BuiltinOptions2)]
    return next((table for table in tables if table.lower() == wanted), None)


@functools.cache
def option_fields(table: str) -> dict[str, str]:
    """The schema's name for each field of an options table, by its name in snake case."""
    plumbing = re.compile(r"_|GetRootAs|Init$|.*(HasIdentifier|AsNumpy|Length|IsNone)$")
    return {
        re.sub(r"(?<!^)(?=[A-Z])", "_", name).lower(): name
        for name in vars(getattr(tflite, table))
        if not plumbing.match(name)
    }
