"""The table of LiteRT's builtins and the HAL operations that say the same."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping

import tflite

from hal.formats.tflite.forms import Form
from hal.operations import TWIN_VENDOR, declarations

DETECTION_POSTPROCESS = "TFLite_Detection_PostProcess"

# Builtins whose NNAPI operation has the same name, inputs and options.
_ALIKE = """
    ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CAST CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV ELU
    EMBEDDING_LOOKUP EQUAL EXP FLOOR GREATER GREATER_EQUAL HARD_SWISH HASHTABLE_LOOKUP L2_POOL_2D
    LESS LESS_EQUAL LOCAL_RESPONSE_NORMALIZATION LOG LOG_SOFTMAX LOGICAL_AND LOGICAL_NOT LOGICAL_OR
    LOGISTIC MAX_POOL_2D MAXIMUM MEAN MINIMUM MIRROR_PAD MUL NEG NOT_EQUAL PACK PAD POW PRELU
    QUANTIZE REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD RELU RELU6 RESHAPE RNN RSQRT
    SELECT SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SQRT SUB SVDF TANH TILE TRANSPOSE
    UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_LSTM
"""

_NO_ACTIVATION = {"fused_activation_function": "NONE"}
_FULL_LSTM = {"kernel_type": "FULL"}
_DENSE_RECURRENCE = {"diagonal_recurrent_tensors": False}
_VOLUME_OPTIONS = {
    "stride": ("stride_d", "stride_h", "stride_w"),
    "dilation": ("dilation_d_factor", "dilation_h_factor", "dilation_w_factor"),
}
_SEQUENCE_OPTIONS = {"axis": "seq_dim", "batch_axis": "batch_dim"}
_DETECTION_OPTIONS = {
    "max_detections": "max_detections",
    "classes_per_detection": "max_classes_per_detection",
    "detections_per_class": "detections_per_class",
    "num_classes": "num_classes",
    "score_threshold": "nms_score_threshold",
    "iou_threshold": "nms_iou_threshold",
    "y_scale": "y_scale",
    "x_scale": "x_scale",
    "h_scale": "h_scale",
    "w_scale": "w_scale",
    "regular_nms": "use_regular_nms",
}

_FORMS = [
    *(Form(n, f"litert.UNSHIFTED_{n}", only={"pot_scale_int16": False}) for n in ("ADD", "SUB")),
    *(Form(name, name) for name in _ALIKE.split()),
    Form("ARG_MAX", "ARGMAX", "x axis"),
    Form("ARG_MIN", "ARGMIN", "x axis"),
    Form("BATCH_TO_SPACE_ND", "BATCH_TO_SPACE_ND"),
    Form("CONCATENATION", "CONCATENATION", only=_NO_ACTIVATION),
    Form("CONV_2D", "GROUPED_CONV_2D"),
    Form("CONV_3D", "litert.CONV_3D", renamed=_VOLUME_OPTIONS),
    Form("CONV_3D_TRANSPOSE", "litert.CONV_3D_TRANSPOSE", renamed=_VOLUME_OPTIONS),
    Form("DEPTHWISE_CONV_2D", "DEPTHWISE_CONV_2D", renamed={"multiplier": "depth_multiplier"}),
    Form("EXPAND_DIMS", "EXPAND_DIMS", "x axis"),
    Form("FAKE_QUANT", "litert.FAKE_QUANT", only={"narrow_range": False}),
    Form("FILL", "FILL", "shape value"),
    Form("FULLY_CONNECTED", "FULLY_CONNECTED", only={"weights_format": "DEFAULT"}),
    Form("GATHER", "GATHER", only={"batch_dims": 0}),
    Form("L2_NORMALIZATION", "L2_NORMALIZATION", only=_NO_ACTIVATION),
    Form("LSH_PROJECTION", "LSH_PROJECTION", renamed={"projection": "type"}),
    Form("LSTM", "LSTM", only=_FULL_LSTM),
    Form("LSTM", "litert.QUANTIZED_SEQUENCE_LSTM", only=_FULL_LSTM),
    Form("PADV2", "PAD_V2", "x paddings value"),
    Form("RELU_N1_TO_1", "RELU1"),
    Form("RESIZE_BILINEAR", "RESIZE_BILINEAR", "x size"),
    Form("RESIZE_NEAREST_NEIGHBOR", "RESIZE_NEAREST_NEIGHBOR", "x size"),
    Form("REVERSE_SEQUENCE", "litert.REVERSE_SEQUENCE", renamed=_SEQUENCE_OPTIONS),
    Form("REVERSE_V2", "REVERSE"),
    Form("SPLIT", "SPLIT", "axis x"),
    Form("SQUEEZE", "SQUEEZE", "x", renamed={"axes": "squeeze_dims"}),
    Form(
        "STRIDED_SLICE",
        "STRIDED_SLICE",
        only={"ellipsis_mask": 0, "new_axis_mask": 0, "offset": False},
    ),
    Form("SUM", "REDUCE_SUM"),
    Form("TRANSPOSE_CONV", "TRANSPOSE_CONV_2D"),
    Form("UNIDIRECTIONAL_SEQUENCE_LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", only=_DENSE_RECURRENCE),
    Form("UNIDIRECTIONAL_SEQUENCE_LSTM", "litert.QUANTIZED_SEQUENCE_LSTM", only=_DENSE_RECURRENCE),
    Form("UNPACK", "litert.UNPACK", renamed={"num_splits": "num"}),
    Form(DETECTION_POSTPROCESS, "litert.DETECTION_POSTPROCESS", renamed=_DETECTION_OPTIONS),
]


def forms_of_builtin(builtin: str) -> list[Form]:
    """The operations that may stand for a builtin, NNAPI's first."""
    return _by_builtin().get(builtin, [])


@functools.cache
def form_of_operation(operation: str) -> Form | None:
    """The builtin that stands for an operation. Where two do, the later one is more general."""
    forms = [form for forms in _by_builtin().values() for form in forms]
    return next((form for form in reversed(forms) if form.operation == operation), None)


@functools.cache
def _by_builtin() -> Mapping[str, list[Form]]:
    table = defaultdict(list)
    for form in (*_FORMS, *_extension_forms()):
        table[form.builtin].append(form)
    return dict(table)


def _extension_forms() -> Iterator[Form]:
    """An extension `litert.NAME` has the inputs and options of the builtin NAME."""
    listed = {form.operation for form in _FORMS}
    for declaration in declarations():
        vendor, _, name = declaration.name.partition(".")
        mirrors_builtin = vendor == TWIN_VENDOR and hasattr(tflite.BuiltinOperator, name)
        if mirrors_builtin and not declaration.twin_of and declaration.name not in listed:
            yield Form(name, declaration.name)
