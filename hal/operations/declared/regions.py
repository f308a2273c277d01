"""Reading feature maps inside regions of interest."""

from hal.enums import Layout, OperationType
from hal.operand import Operand, Shape
from hal.operations.box_rules import (
    check_batch_indices,
    check_coordinates,
    coordinate_type,
    output_coordinates,
)
from hal.operations.rules import Rules
from hal.operations.table import operation
from hal.operations.type_sets import V1_2, float_and_quant8_since
from hal.operations.windows import Image, checked_image
from hal.unknown import UNKNOWN


@operation(OperationType.ROI_ALIGN, since=float_and_quant8_since(V1_2))
def roi_align(
    rules: Rules,
    x: Operand,
    boxes: Operand,
    batch_indices: Operand,
    height: int,
    width: int,
    height_stride: float = 1.0,
    width_stride: float = 1.0,
    height_samples: int = 0,
    width_samples: int = 0,
    layout: Layout = Layout.NHWC,
) -> Shape:
    """Scale each box (x1, y1, x2, y2) of `x` to one size, by averaging bilinear samples.

    The strides are the size of an element of `x` in the boxes' units. A sample count of 0 takes
    enough samples in each bin to be at most one element apart.
    """
    rules.output(x.type)
    rules.positive(height_stride=height_stride, width_stride=width_stride)
    rules.require(height_samples >= 0, "`height_samples` cannot be negative")
    rules.require(width_samples >= 0, "`width_samples` cannot be negative")
    return _regions_shape(rules, x, boxes, batch_indices, (height, width), layout)


@operation(OperationType.ROI_POOLING, since=float_and_quant8_since(V1_2))
def roi_pooling(
    rules: Rules,
    x: Operand,
    boxes: Operand,
    batch_indices: Operand,
    height: int,
    width: int,
    height_stride: float = 1.0,
    width_stride: float = 1.0,
    layout: Layout = Layout.NHWC,
) -> Shape:
    """Scale each box (x1, y1, x2, y2) of `x` to one size, by taking the maximum of each bin.

    The strides are the size of an element of `x` in the boxes' units.
    """
    rules.output_like(x)
    rules.positive(height_stride=height_stride, width_stride=width_stride)
    return _regions_shape(rules, x, boxes, batch_indices, (height, width), layout)


@operation(OperationType.HEATMAP_MAX_KEYPOINT, since=float_and_quant8_since(V1_2))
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
    size: tuple[int, int],
    layout: Layout,
) -> Shape:
    rules.positive(height=size[0], width=size[1])
    check_coordinates(rules, boxes, coordinate_type(x))
    rules.shape(boxes, (UNKNOWN, 4))
    check_batch_indices(rules, batch_indices, boxes)
    channels = checked_image(rules, x, layout).channels
    return Image(boxes.dims[0], *size, channels).shape(layout)
