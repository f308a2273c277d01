"""A node's options, from the structures of LiteRT's public `builtin_op_data.h`."""

import ctypes
import functools
from collections.abc import Mapping
from typing import Any

from hal.formats.tflite.options import Unread, default_options
from hal.formats.tflite.schema import option_table
from nnhal.hosts.litert.abi import TYPE_NAMES, room_at

_ACTIVATION = "fused_activation_function"
_ASYMMETRIC = "asymmetric_quantize_inputs?"
_WINDOW = "padding stride_w stride_h"
_DILATION = "dilation_w_factor dilation_h_factor"
_LSTM = f"{_ACTIVATION} cell_clip. proj_clip."

# For each of the schema's tables, the structure's fields in order, under the schema's names.
# `name?` is a bool, `name.` a float, `name*` up to eight ints and their count, and others an int.
LAYOUTS = {
    "Add": f"{_ACTIVATION} pot_scale_int16?",
    "ArgMax": "output_type",
    "ArgMin": "output_type",
    "BatchMatMul": f"adj_x? adj_y? {_ASYMMETRIC}",
    "BidirectionalSequenceLSTM": f"{_LSTM} merge_outputs? time_major? {_ASYMMETRIC}",
    "BidirectionalSequenceRNN": f"time_major? {_ACTIVATION} merge_outputs? {_ASYMMETRIC}",
    "Cast": "",
    "Concatenation": f"axis {_ACTIVATION}",
    "Conv2D": f"{_WINDOW} {_ACTIVATION} {_DILATION} quantized_bias_type",
    "Conv3D": f"{_WINDOW} stride_d {_DILATION} dilation_d_factor {_ACTIVATION}",
    "Cumsum": "exclusive? reverse?",
    "DepthToSpace": "block_size",
    "DepthwiseConv2D": f"{_WINDOW} depth_multiplier {_ACTIVATION} {_DILATION}",
    "Div": _ACTIVATION,
    "FakeQuant": "min. max. num_bits narrow_range?",
    "FullyConnected": (
        f"{_ACTIVATION} weights_format keep_num_dims? {_ASYMMETRIC} quantized_bias_type"
    ),
    "Gather": "axis batch_dims",
    "Gelu": "approximate?",
    "L2Norm": _ACTIVATION,
    "LSHProjection": "type",
    "LSTM": f"{_LSTM} kernel_type {_ASYMMETRIC}",
    "LeakyRelu": "alpha.",
    "LocalResponseNormalization": "radius bias. alpha. beta.",
    "MirrorPad": "mode",
    "Mul": _ACTIVATION,
    "OneHot": "axis",
    "Pack": "values_count axis",
    "Pool2D": f"{_WINDOW} filter_width filter_height {_ACTIVATION}",
    "RNN": f"{_ACTIVATION} {_ASYMMETRIC}",
    "Reducer": "keep_dims?",
    "Reshape": "new_shape*",
    "ResizeBilinear": "align_corners? half_pixel_centers?",
    "ResizeNearestNeighbor": "align_corners? half_pixel_centers?",
    "ReverseSequence": "seq_dim batch_dim",
    "SVDF": f"rank {_ACTIVATION} {_ASYMMETRIC}",
    "SequenceRNN": f"time_major? {_ACTIVATION} {_ASYMMETRIC}",
    "Shape": "out_type",
    "Softmax": "beta.",
    "SpaceToDepth": "block_size",
    "SparseToDense": "validate_indices?",
    "Split": "num_splits",
    "SplitV": "num_splits",
    "Squeeze": "squeeze_dims*",
    "StridedSlice": "begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offset?",
    "Sub": f"{_ACTIVATION} pot_scale_int16?",
    "TransposeConv": f"{_WINDOW} {_ACTIVATION} quantized_bias_type",
    "UnidirectionalSequenceLSTM": f"{_LSTM} time_major? {_ASYMMETRIC} diagonal_recurrent_tensors?",
    "Unique": "idx_out_type",
    "Unpack": "num axis",
}

_ENUMERATIONS: Mapping[str, Mapping[int, str]] = {
    "padding": {1: "SAME", 2: "VALID"},
    "mode": {1: "REFLECT", 2: "SYMMETRIC"},
    _ACTIVATION: dict(enumerate(("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"))),
    "type": {1: "SPARSE", 2: "DENSE"},
    "kernel_type": {0: "FULL", 1: "BASIC"},
    "weights_format": {0: "DEFAULT", 1: "SHUFFLED4x16INT8"},
    # Where the file states no type, the structure has none and the schema has its first.
    **dict.fromkeys(
        ("output_type", "out_type", "idx_out_type", "quantized_bias_type"),
        TYPE_NAMES | {0: "FLOAT32"},
    ),
}


class _Ints(ctypes.Structure):
    _fields_ = (("items", ctypes.c_int * 8), ("count", ctypes.c_int))


_FIELD_TYPES = {"?": ctypes.c_bool, ".": ctypes.c_float, "*": _Ints}
_defaults = functools.cache(default_options)


def options_at(builtin: str, address: int | None) -> dict[str, Any]:
    """As the reader of files gives them."""
    options = dict(_defaults(builtin))
    if not options or not address:
        return options
    table = (option_table(builtin) or "").removesuffix("Options")
    if table not in LAYOUTS:
        raise Unread("the delegate cannot read its options")
    if table == "FullyConnected" and _has_quant_spec(address):
        raise Unread("its option `quant_spec` is not supported")
    stored = structure_of(table).from_address(address)
    for name, *_ in stored._fields_:
        value = getattr(stored, name)
        if name in _ENUMERATIONS:
            if value not in _ENUMERATIONS[name]:
                raise Unread(f"the delegate does not know the value {value} of `{name}`")
            value = _ENUMERATIONS[name][value]
        options[name] = tuple(value.items[: value.count]) if isinstance(value, _Ints) else value
    return options


def _has_quant_spec(address: int) -> bool:
    """Newer releases end the structure with a pointer and a size. Only its length tells which."""
    known = ctypes.sizeof(structure_of("FullyConnected"))
    is_longer = room_at(address) >= known + 2 * ctypes.sizeof(ctypes.c_void_p)
    return is_longer and bool(ctypes.c_void_p.from_address(address + known))


@functools.cache
def structure_of(table: str) -> type[ctypes.Structure]:
    fields = [
        (field.rstrip("?.*"), _FIELD_TYPES.get(field[-1], ctypes.c_int))
        for field in LAYOUTS[table].split()
    ]
    return type(table, (ctypes.Structure,), {"_fields_": fields})
