"""Hard cases of recurrent layers, boxes and control flow, through their ordinary recipes."""

from drivers.kit.generation.hard.table import register
from drivers.kit.generation.hard.themes import AnyOf, Kind, Theme, both, strict_floats, twins

_STEPS = "RNN SVDF LSTM QUANTIZED_LSTM QUANTIZED_16BIT_LSTM"
_FLOAT_SEQUENCES = (
    "UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN UNIDIRECTIONAL_SEQUENCE_LSTM "
    "BIDIRECTIONAL_SEQUENCE_LSTM"
)
_SEQUENCES = f"{_FLOAT_SEQUENCES} litert.QUANTIZED_SEQUENCE_LSTM"

register(
    f"{_STEPS} {_SEQUENCES}",
    Theme(Kind.SIZES, units=AnyOf(64, 65, 127)),
    Theme(Kind.SIZES, batches=AnyOf(9, 17, 33)),
    Theme(Kind.LARGE, when=strict_floats, units=AnyOf(257, 320)),
)
register(_SEQUENCES, Theme(Kind.DEEP, when=strict_floats, steps=AnyOf(33, 70)))
register(
    f"RNN SVDF LSTM {_FLOAT_SEQUENCES}",
    *(Theme(Kind.WEIGHTS, when=both(twins, strict_floats), vital=True, weights="per-tensor"),) * 8,
)
register("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", Theme(Kind.VALUES, cell_reach=100))
register(
    "ROI_ALIGN ROI_POOLING HEATMAP_MAX_KEYPOINT",
    Theme(Kind.SIZES, channels=AnyOf(17, 64, 257)),
    Theme(Kind.SIZES, boxes=AnyOf(33, 100)),
)
register("ROI_ALIGN ROI_POOLING", Theme(Kind.LARGE, channels=1025, boxes=17))
register("AXIS_ALIGNED_BBOX_TRANSFORM", Theme(Kind.LARGE, boxes=300, classes=81))
register("IF WHILE", Theme(Kind.LARGE, length=40_003))
register("WHILE", Theme(Kind.DEEP, turns=130))
# Scores that all differ, and boxes on no threshold, are only to be had in small numbers.
register(
    "BOX_WITH_NMS_LIMIT GENERATE_PROPOSALS DETECTION_POSTPROCESSING litert.DETECTION_POSTPROCESS "
    "litert.NON_MAX_SUPPRESSION_V4 litert.NON_MAX_SUPPRESSION_V5"
)
# These have no size that could matter.
register("onnx.DEFERRED")
register("LSH_PROJECTION RANDOM_MULTINOMIAL RANK litert.RANK litert.SHAPE litert.BROADCAST_ARGS")
