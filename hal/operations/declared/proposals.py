"""Proposing, refining and choosing boxes, as two-stage detectors do."""

from enum import IntEnum

from hal.enums import Layout, OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.box_rules import (
    FeatureStride,
    check_batch_indices,
    check_coordinates,
    check_feature_stride,
    coordinate_type,
    output_coordinates,
)
from hal.operations.costs import ELEMENTWISE, SORTING
from hal.operations.parameters import Weights
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import V1_2, float_and_quant8_since
from hal.operations.windows import Image, checked_image


class NmsKernel(IntEnum):
    """How overlapping a better box lowers a box's score."""

    HARD = 0
    LINEAR = 1
    GAUSSIAN = 2


@declare(
    OperationType.AXIS_ALIGNED_BBOX_TRANSFORM,
    ELEMENTWISE,
    since=float_and_quant8_since(V1_2),
    typed_by="deltas",
)
def axis_aligned_bbox_transform(
    rules: Rules, boxes: Operand, deltas: Operand, batch_indices: Operand, image_sizes: Operand
) -> Shape:
    """Move and scale each box (x1, y1, x2, y2) by each class's `deltas` (dx, dy, dw, dh).

    The results are clipped to the (height, width) of the box's image.
    """
    output_coordinates(rules, deltas)
    check_coordinates(rules, boxes, coordinate_type(deltas))
    check_coordinates(rules, image_sizes, coordinate_type(deltas))
    rules.rank(deltas, 2)
    check_batch_indices(rules, batch_indices, boxes)
    count, columns = deltas.dims
    rules.require((columns > 0) & (columns % 4 == 0), "needs 4 columns for each class", deltas)
    rules.shape(boxes, (count, 4))
    rules.shape(image_sizes, (UNKNOWN, 2))
    return (count, columns)


@declare(OperationType.BOX_WITH_NMS_LIMIT, SORTING, since=float_and_quant8_since(V1_2))
def box_with_nms_limit(
    rules: Rules,
    scores: Operand,
    boxes: Operand,
    batch_indices: Operand,
    score_threshold: float,
    max_detections: int,
    nms_kernel: NmsKernel,
    iou_threshold: float,
    sigma: float,
    nms_score_threshold: float,
) -> list[Shape]:
    """Keep each image's best boxes, by hard or soft non-maximum suppression within each class.

    Gives scores, boxes, classes and batch indices, ordered by image, class and falling score.
    Class 0 is the background. A negative `max_detections` is no limit. Equal scores go to the lower
    class and then the earlier box.
    """
    rules.output_like(scores)
    output_coordinates(rules, scores)
    rules.output(OperandType.TENSOR_INT32)
    rules.output(OperandType.TENSOR_INT32)
    check_coordinates(rules, boxes, coordinate_type(scores))
    rules.require(
        (nms_kernel != NmsKernel.GAUSSIAN) | (sigma > 0), f"`sigma` must be positive, not {sigma:g}"
    )
    rules.rank(scores, 2)
    check_batch_indices(rules, batch_indices, scores)
    count, classes = scores.dims
    rules.require(classes >= 2, "needs a column for the background and one for a class", scores)
    rules.shape(boxes, (count, 4 * classes))
    return [(UNKNOWN,), (UNKNOWN, 4), (UNKNOWN,), (UNKNOWN,)]


@declare(OperationType.GENERATE_PROPOSALS, SORTING, since=float_and_quant8_since(V1_2))
def generate_proposals(
    rules: Rules,
    scores: Operand,
    deltas: Operand,
    anchors: Weights,
    image_sizes: Operand,
    stride: FeatureStride,
    max_before_nms: int,
    max_after_nms: int,
    iou_threshold: float,
    min_size: float,
    layout: Layout = Layout.NHWC,
) -> list[Shape]:
    """Lay `anchors` on each position, move them by `deltas`, and keep the best that do not overlap.

    Positions are `stride` apart. Gives scores, boxes and batch indices, ordered by image and
    falling score. A limit that is not positive is no limit. Equal scores go to the earlier
    position.
    """
    rules.output_like(scores)
    output_coordinates(rules, scores)
    rules.output(OperandType.TENSOR_INT32)
    rules.type(deltas, scores.type)
    anchor_type = OperandType.TENSOR_QUANT16_SYMM if scores.is_quantized else scores.type
    check_coordinates(rules, anchors, anchor_type)
    check_coordinates(rules, image_sizes, coordinate_type(scores))
    check_feature_stride(rules, stride)
    batches, height, width, anchor_count = checked_image(rules, scores, layout)
    rules.shape(deltas, Image(batches, height, width, 4 * anchor_count).shape(layout))
    rules.shape(anchors, (anchor_count, 4))
    rules.shape(image_sizes, (batches, 2))
    return [(UNKNOWN,), (UNKNOWN, 4), (UNKNOWN,)]
