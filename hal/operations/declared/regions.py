"""Reading feature maps inside regions of interest."""

from hal.enums import Layout, OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.box_rules import (
    FeatureStride,
    HeightFirst,
    check_batch_indices,
    check_coordinates,
    check_feature_stride,
    coordinate_type,
    output_coordinates,
)
from hal.operations.costs import INTERPOLATING, REDUCING
from hal.operations.parameters import Factors, HeightWidth
from hal.operations.requirements import require_at_least
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import V1_2, float_and_quant8_since
from hal.operations.windows import UNKNOWN_SIZE, Image, checked_image

_UNIT_STRIDE = Factors(1.0, 1.0)
_ENOUGH_SAMPLES = HeightWidth(0, 0)


@declare(OperationType.ROI_ALIGN, INTERPOLATING, since=float_and_quant8_since(V1_2))
def roi_align(
    rules: Rules,
    x: Operand,
    boxes: Operand,
    batch_indices: Operand,
    size: HeightFirst,
    stride: FeatureStride = _UNIT_STRIDE,
    samples: HeightFirst = _ENOUGH_SAMPLES,
    layout: Layout = Layout.NHWC,
) -> Shape:
    """Scale each box (x1, y1, x2, y2) of `x` to `size`, by averaging bilinear samples.

    `stride` is the size of an element of `x` in the boxes' units. `samples` counts those in each
    bin; 0 takes enough for them to be at most one element apart.
    """
    rules.output(x.type)
    if samples is not UNKNOWN:
        require_at_least(rules, "samples", samples, 0)
    return _regions_shape(rules, x, boxes, batch_indices, size, stride, layout)


@declare(OperationType.ROI_POOLING, INTERPOLATING, since=float_and_quant8_since(V1_2))
def roi_pooling(
    rules: Rules,
    x: Operand,
    boxes: Operand,
    batch_indices: Operand,
    size: HeightFirst,
    stride: FeatureStride = _UNIT_STRIDE,
    layout: Layout = Layout.NHWC,
) -> Shape:
    """Scale each box (x1, y1, x2, y2) of `x` to `size`, by taking the maximum of each bin.

    `stride` is the size of an element of `x` in the boxes' units.
    """
    rules.output_like(x)
    return _regions_shape(rules, x, boxes, batch_indices, size, stride, layout)


@declare(OperationType.HEATMAP_MAX_KEYPOINT, REDUCING, since=float_and_quant8_since(V1_2))
def heatmap_max_keypoint(
    rules: Rules, heatmaps: Operand, boxes: Operand, layout: Layout = Layout.NHWC
) -> list[Shape]:
    """The score and the (x, y) of each heat map's peak, refined by fitting a quadratic to it.

    Each box (x1, y1, x2, y2) has one square heat map for each key point.
    """
    rules.output(heatmaps.type)
    output_coordinates(rules, heatmaps)
    check_coordinates(rules, boxes, coordinate_type(heatmaps))
    count, height, width, keypoints = checked_image(rules, heatmaps, layout)
    rules.require(
        (height == width) & (height >= 2),
        f"must be square and at least 2 by 2, not {height} by {width}",
        heatmaps,
    )
    rules.shape(boxes, (count, 4))
    return [(count, keypoints), (count, keypoints, 2)]


def _regions_shape(
    rules: Rules,
    x: Operand,
    boxes: Operand,
    batch_indices: Operand,
    size: HeightWidth,
    stride: Factors,
    layout: Layout,
) -> Shape:
    size = UNKNOWN_SIZE if size is UNKNOWN else size
    require_at_least(rules, "size", size, 1)
    check_feature_stride(rules, stride)
    check_coordinates(rules, boxes, coordinate_type(x))
    rules.shape(boxes, (UNKNOWN, 4))
    check_batch_indices(rules, batch_indices, boxes)
    channels = checked_image(rules, x, layout).channels
    return Image(boxes.dims[0], *size, channels).shape(layout)
