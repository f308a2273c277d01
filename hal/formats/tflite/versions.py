"""The versions of builtins.

Each new type or option of a builtin gets a new version, so that a runtime or a delegate that is
older can decline it. The rules give the numbers that LiteRT's converter gives, except that it
overlooks 4-bit weights and 16-bit inputs in some layers, which here get the version that brought
them.
"""

from collections.abc import Callable
from typing import Any

from hal.formats.tflite.contents import FileOperator, FileTensor

# As in LiteRT 2.4. Every other builtin has only version 1.
_NEWEST = {
    2: """COS DEPTH_TO_SPACE DIV EXP FAKE_QUANT FLOOR_MOD L2_NORMALIZATION LEAKY_RELU LESS_EQUAL LOG
        LOG_SOFTMAX RANGE REDUCE_PROD SELECT_V2 SIGN SIN SPACE_TO_DEPTH SQRT SQUARED_DIFFERENCE
        SQUEEZE SUM WHERE""",
    3: """ARG_MAX ARG_MIN AVERAGE_POOL_2D BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN
        FLOOR_DIV GELU GREATER GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD REDUCE_MAX
        REDUCE_MIN RELU RELU6 RNN RSQRT SPARSE_TO_DENSE SPLIT_V TANH TILE TOPK_V2
        UNIDIRECTIONAL_SEQUENCE_RNN""",
    4: """BATCH_TO_SPACE_ND MAXIMUM MINIMUM NOT_EQUAL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
        REVERSE_V2 SELECT SOFTMAX SPACE_TO_BATCH_ND SVDF""",
    5: """ABS BATCH_MATMUL BROADCAST_TO EQUAL FILL LSTM PACK SPLIT SUB TRANSPOSE_CONV
        UNIDIRECTIONAL_SEQUENCE_LSTM""",
    6: "ADD DYNAMIC_UPDATE_SLICE EMBEDDING_LOOKUP GATHER_ND PAD PADV2 QUANTIZE UNPACK",
    7: "CONCATENATION DEPTHWISE_CONV_2D",
    8: "CONV_2D GATHER MUL SLICE STRIDED_SLICE",
    9: "TRANSPOSE",
    10: "CAST DEQUANTIZE",
    17: "FULLY_CONNECTED",
}
_NEWEST_BY_BUILTIN = {name: version for version, names in _NEWEST.items() for name in names.split()}

# The version that each type of the first input needs, unless a rule further down applies.
_BY_INPUT_TYPE: dict[str, dict[str, int]] = {
    "ABS": {"INT8": 2, "UINT8": 2, "INT16": 3, "INT32": 5},
    "ADD": {"INT8": 2, "INT64": 4, "FLOAT16": 6},
    "ARG_MAX ARG_MIN": {"INT8": 2, "BOOL": 3},
    """AVERAGE_POOL_2D BATCH_MATMUL GREATER GREATER_EQUAL LESS LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD
    REDUCE_MAX REDUCE_MIN RELU6 RSQRT TANH TOPK_V2""": {"INT8": 2, "INT16": 3},
    """BATCH_TO_SPACE_ND MAXIMUM MINIMUM RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
    SPACE_TO_BATCH_ND NOT_EQUAL""": {"INT8": 2, "INT16": 4},
    "CONCATENATION": {"INT8": 2, "INT16": 3, "UINT32": 4, "FLOAT16": 6},
    "COS SIN": {"FLOAT16": 2},
    """DEPTH_TO_SPACE L2_NORMALIZATION LESS_EQUAL LOG_SOFTMAX SELECT SPACE_TO_DEPTH SPLIT_V
    SQUARED_DIFFERENCE SUM""": {"INT8": 2},
    "DEQUANTIZE": {"INT8": 2, "INT16": 3, "FLOAT16": 3, "INT4": 6, "INT2": 7},
    "DYNAMIC_UPDATE_SLICE": {"FLOAT16": 3, "INT16": 4},
    "EQUAL": {"INT8": 2, "INT16": 5},
    "EXP FLOOR_MOD LOG REDUCE_PROD SQRT": {"INT8": 2, "INT16": 2},
    "FLOOR_DIV": {"FLOAT32": 2, "INT8": 3, "INT16": 3},
    "GATHER": {"INT8": 2, "BOOL": 3, "INT16": 4},
    "GATHER_ND": {"INT16": 3, "BOOL": 5},
    "GELU": {"INT8": 2, "UINT8": 2, "FLOAT16": 3},
    "LEAKY_RELU": {"INT16": 2},
    "MUL": {"INT8": 2, "INT16": 4, "INT64": 5, "UINT32": 7, "FLOAT16": 8},
    "PACK": {"INT8": 2, "INT16": 3, "UINT32": 4},
    "PAD PADV2": {"INT8": 2, "INT16": 3, "BOOL": 5},
    "RANGE": {"INT64": 2},
    "RELU": {"INT8": 2, "UINT8": 2, "INT16": 3},
    "REVERSE_V2": {"BOOL": 2, "INT8": 3},
    "SELECT_V2": {"UINT32": 2},
    "SIGN": {"INT32": 2},
    "SLICE": {"INT8": 2, "INT16": 4, "UINT32": 6, "FLOAT16": 8},
    "SOFTMAX": {"INT8": 2, "INT16": 3, "FLOAT16": 4},
    "STRIDED_SLICE": {"INT8": 2, "BOOL": 3, "UINT32": 7},
    "SUB": {"INT8": 2, "INT64": 4},
    "SVDF TILE": {"INT8": 3},
    "TRANSPOSE": {"INT8": 2, "BOOL": 3, "INT16": 5, "FLOAT16": 9},
    "UNPACK": {"INT8": 2, "UINT8": 2, "BOOL": 3, "INT16": 4, "FLOAT16": 5},
}
_TYPE_VERSIONS = {name: types for names, types in _BY_INPUT_TYPE.items() for name in names.split()}
_CAST_VERSIONS = {"UINT32": 2, "INT8": 3, "UINT16": 4, "FLOAT16": 5, "FLOAT64": 5, "BFLOAT16": 7}

_NO_TENSOR = FileTensor("", ())


class _Use:
    """What the rules ask of an operator."""

    def __init__(self, operator: FileOperator) -> None:
        self.inputs = [tensor or _NO_TENSOR for tensor in operator.inputs]
        self.x, self.y, self.third, self.fourth, *_ = [*self.inputs, *[_NO_TENSOR] * 4]
        self.outputs = operator.outputs
        self.output = next(iter(operator.outputs), _NO_TENSOR)
        self.types = self.x.type, self.y.type
        self.rank = len(self.x.shape)
        self.option: Callable[[str], Any] = operator.options.get

    def broadcasts_over_rank_4(self) -> bool:
        return self.x.shape != self.y.shape and max(self.rank, len(self.y.shape)) > 4

    def is_hybrid(self, weights: FileTensor) -> bool:
        return (self.x.type, weights.type) == ("FLOAT32", "INT8")

    def hybrid_version(self, weights: FileTensor, plain: int, asymmetric: int) -> int:
        if not self.is_hybrid(weights):
            return 1
        return asymmetric if self.option("asymmetric_quantize_inputs") else plain

    def is_per_channel(self, axis: int) -> bool:
        return self.y.shape[axis : axis + 1] == (len(self.y.scales),)

    def states_bias_type(self) -> bool:
        return self.types == ("INT16", "INT8") and bool(self.option("quantized_bias_type"))


def _first(*cases: tuple[object, int]) -> int:
    return next((version for holds, version in cases if holds), 1)


def _has_block_shape(tensor: FileTensor) -> bool:
    return bool(tensor.blocks and tensor.blocks.shape)


def _fully_connected(use: _Use) -> int:
    return _first(
        (_has_block_shape(use.y), 17),
        (use.y.type == "INT2", 14),
        (use.types == ("INT16", "INT4"), 13),
        (use.is_hybrid(use.y) and use.is_per_channel(0), 12),
        (use.states_bias_type(), 11),
        (use.y.type == "INT4", 10),
        (use.x.type == "INT16", 7),
        (len(use.inputs) == 2, 6),
        (use.option("keep_num_dims"), 5),
        (use.types == ("INT8", "INT8"), 4),
        (True, use.hybrid_version(use.y, 3, 9)),
    )


def _conv_2d(use: _Use) -> int:
    return _first(
        (use.states_bias_type(), 8),
        (use.y.type == "INT4", 7),
        (use.rank == 4 and use.x.shape[3:] != use.y.shape[3:], 6),
        (use.x.type == "INT16", 4),
        (use.types == ("INT8", "INT8"), 3),
        (use.is_hybrid(use.y), 5 if use.is_per_channel(0) else 2),
    )


def _depthwise_conv_2d(use: _Use) -> int:
    return _first(
        (use.y.type == "INT4", 7),
        (use.x.type == "INT16", 5),
        (use.is_hybrid(use.y), 6 if use.is_per_channel(3) else 4),
        (use.types == ("INT8", "INT8"), 3),
        ({use.option("dilation_h_factor"), use.option("dilation_w_factor")} - {1, None}, 2),
    )


def _mul(use: _Use) -> int:
    if not (use.x.scales and use.y.scales and use.output.scales):
        return 7 if use.x.type == "INT16" else 1
    return 3 if use.x.scales[0] * use.y.scales[0] >= use.output.scales[0] else 1


def _is_unshifted(use: _Use) -> bool:
    return use.x.type == "INT16" and use.option("pot_scale_int16") is False


def _is_plain_int16(use: _Use) -> bool:
    return use.x.type == "INT16" and not use.x.scales


_RULES: dict[str, Callable[[_Use], int]] = {
    "ABS": lambda use: _first((_is_plain_int16(use), 4)),
    "ADD": lambda use: _first((_is_plain_int16(use), 5), (_is_unshifted(use), 3)),
    "BATCH_MATMUL": lambda use: use.hybrid_version(use.y, 1, 4),
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND": lambda use: _first((use.rank != 4, 3)),
    "BROADCAST_TO": lambda use: 3 if use.x.type in ("INT8", "INT16") else 2,
    "CAST": lambda use: max(_CAST_VERSIONS.get(t.type, 1) for t in (use.x, use.output)),
    "CONV_2D": _conv_2d,
    "DEPTHWISE_CONV_2D": _depthwise_conv_2d,
    "DEQUANTIZE": lambda use: _first((_has_block_shape(use.x), 10), (len(use.x.scales) > 1, 5)),
    "DIV": lambda use: _first((use.broadcasts_over_rank_4(), 2)),
    "DYNAMIC_UPDATE_SLICE": lambda use: _first((use.third.type == "INT64", 2)),
    "EMBEDDING_LOOKUP": lambda use: _first(
        (_has_block_shape(use.y), 6),
        (use.y.type == "INT2", 5),
        (use.y.type == "INT4" or len(use.y.scales) > 1, 4),
    ),
    "FILL": lambda use: {"BOOL": 2, "INT8": 3, "INT16": 3, "FLOAT16": 4}.get(use.y.type, 1),
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": lambda use: _first((use.y.type == "INT16", 6), (use.option("batch_dims"), 5)),
    "GATHER_ND": lambda use: _first((use.y.type == "INT16", 4)),
    "LSTM": lambda use: use.hybrid_version(use.third, 3, 4),
    "MAXIMUM MINIMUM": lambda use: _first((use.broadcasts_over_rank_4(), 3)),
    "MUL": _mul,
    "PAD PADV2": lambda use: _first((use.rank > 4, 4)),
    "QUANTIZE": lambda use: _first(
        (len(use.output.scales) > 1, 3), (use.output.type == "INT16", 2)
    ),
    "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": lambda use: _first(
        (use.option("half_pixel_centers"), 3)
    ),
    "RESIZE_NEAREST_NEIGHBOR": lambda use: _first((use.option("align_corners"), 3)),
    """RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN""": lambda use: (
        use.hybrid_version(use.y, 2, 3)
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM": lambda use: use.hybrid_version(
        use.third, 2, 3
    ),
    "SELECT": lambda use: _first((any(len(t.shape) == 5 for t in use.inputs), 3)),
    "SLICE": lambda use: _first((use.rank > 4, 5)),
    "SPARSE_TO_DENSE": lambda use: {"INT64": 2, "INT8": 3, "UINT8": 3}.get(use.third.type, 1),
    "SPLIT": lambda use: {"INT8": 2, "INT32": 3, "INT16": 4}.get(use.y.type, 1),
    "STRIDED_SLICE": lambda use: _first(
        (use.option("offset"), 8),
        (use.option("ellipsis_mask") or use.option("new_axis_mask"), 6),
        (use.rank > 4, 4),
    ),
    "SUB": lambda use: _first((_is_unshifted(use), 5), (use.broadcasts_over_rank_4(), 3)),
    "SVDF": lambda use: use.hybrid_version(use.y, 2, 4),
    "TOPK_V2": lambda use: _first((any(t.type == "INT16" for t in (use.y, *use.outputs)), 3)),
    "TRANSPOSE": lambda use: _first((use.rank > 6, 8), (use.rank > 5, 6), (use.rank > 4, 4)),
    "TRANSPOSE_CONV": lambda use: _first(
        (use.option("fused_activation_function") not in ("NONE", None), 4),
        (use.fourth.type, 3),
        (use.y.type == "INT8", 2),
    ),
    "WHERE": lambda use: 1 if use.x.type == "BOOL" else 2,
}


def newest_version(builtin: str) -> int:
    return _NEWEST_BY_BUILTIN.get(builtin, 1)


def version_of(operator: FileOperator) -> int:
    """The first version of its builtin that can compute an operator."""
    use = _Use(operator)
    by_type = _TYPE_VERSIONS.get(operator.name, {}).get(use.x.type, 1)
    by_rule = (rule(use) for names, rule in _RULES.items() if operator.name in names.split())
    return max((by_type, *by_rule))
