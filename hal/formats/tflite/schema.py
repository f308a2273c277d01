"""The names that LiteRT's schema gives things, and how many fields each of its tables has.

The `tflite` package has the schema's generated code. What LiteRT has added since is stated here.
"""

import functools
import re
from types import SimpleNamespace

import tflite

FILE_IDENTIFIER = b"TFL3"
SCHEMA_VERSION = 3

# The fields that follow those which the package knows, in order.
_NEWER_FIELDS = {
    "Model": ("external_buffer_groups", "external_buffers"),
    "Tensor": ("external_buffer",),
    "FullyConnectedOptions": ("quant_spec",),
    "BlockwiseQuantization": ("scales", "zero_points", "block_size", "block_shape"),
    "ExternalBufferGroup": ("name",),
    "ExternalBuffer": ("id", "group", "offset", "length", "packing"),
    "StablehloCaseOptions": ("branch_subgraph_indices",),
}


def names_of(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if not name.startswith("_")}


BUILTIN_NAMES = names_of(tflite.BuiltinOperator) | {209: "STABLEHLO_CASE"}
BUILTIN_CODES = {name: code for code, name in BUILTIN_NAMES.items()}
TYPE_NAMES = names_of(tflite.TensorType) | {
    19: "INT2",
    20: "UINT4",
    21: "FLOAT8_E4M3FN",
    22: "FLOAT8_E5M2",
}
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}
BLOCKWISE = 2
OTHER_QUANTIZATIONS = {1: "CustomQuantization", 3: "MultiAxisQuantization"}
OPTION_UNIONS = {
    "BuiltinOptions": names_of(tflite.BuiltinOptions),
    "BuiltinOptions2": names_of(tflite.BuiltinOptions2) | {23: "StablehloCaseOptions"},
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


def field_count(table: str) -> int:
    """How many fields of a table are known. A file that has a later one is of a newer schema."""
    return _generated_field_count(table) + len(_NEWER_FIELDS.get(table, ()))


def slot_of(table: str, field: str) -> int:
    """The position in its table of a field that the package lacks."""
    return _generated_field_count(table) + _NEWER_FIELDS[table].index(field)


@functools.cache
def _generated_field_count(table: str) -> int:
    """Generated code says it only to the builder with which it starts such a table."""
    counts = [0]
    if start := getattr(tflite, f"{table}Start", None):
        start(SimpleNamespace(StartObject=counts.append))
    return counts[-1]
