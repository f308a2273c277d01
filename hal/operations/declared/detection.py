"""Turning a single-shot detector's raw predictions into a fixed number of detections."""

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import SORTING
from hal.operations.parameters import Float32, Weights
from hal.operations.requirements import require_not_negative
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import FLOAT, FLOAT32, QUANT8, QUANT8_SIGNED, V1_2

_FLOAT32_OR_QUANT8 = FLOAT32 | QUANT8 | QUANT8_SIGNED


@declare(OperationType.DETECTION_POSTPROCESSING, SORTING, since={FLOAT: V1_2})
def detection_postprocessing(
    rules: Rules,
    scores: Operand,
    deltas: Operand,
    anchors: Weights,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    regular_nms: bool,
    max_detections: int,
    classes_per_detection: int,
    detections_per_class: int,
    score_threshold: float,
    iou_threshold: float,
    background_in_labels: bool = False,
) -> list[Shape]:
    """Move `anchors` by `deltas` (dy, dx, dh, dw), and keep the best boxes that do not overlap.

    Gives scores, boxes, classes and the number of rows in use. Column 0 of `scores` is the
    background. A score must exceed `score_threshold`, and an overlap of `iou_threshold` or more
    suppresses. Ties are broken as in `litert.DETECTION_POSTPROCESS`.
    """
    for output_type in (scores.type,) * 2 + (OperandType.TENSOR_INT32,) * 2:
        rules.output(output_type)
    rules.type(deltas, scores.type)
    rules.type(anchors, scores.type)
    rules.positive(y_scale=y_scale, x_scale=x_scale, h_scale=h_scale, w_scale=w_scale)
    rules.positive(max_detections=max_detections)
    require_not_negative(rules, score_threshold=score_threshold, iou_threshold=iou_threshold)
    batches, columns = _check_predictions(rules, deltas, scores, anchors)
    rules.require(columns >= 2, "needs a column for the background and one for a class", scores)
    if regular_nms:
        rules.positive(detections_per_class=detections_per_class)
        rows = max_detections
    else:
        rules.positive(classes_per_detection=classes_per_detection)
        rows = max_detections * classes_per_detection
    return [(batches, rows), (batches, rows, 4), (batches, rows), (batches,)]


@declare("litert.DETECTION_POSTPROCESS", SORTING, since=_FLOAT32_OR_QUANT8)
def detection_postprocess(
    rules: Rules,
    deltas: Operand,
    scores: Operand,
    anchors: Weights,
    max_detections: int,
    classes_per_detection: int,
    detections_per_class: int,
    num_classes: int,
    score_threshold: Float32,
    iou_threshold: Float32,
    y_scale: Float32,
    x_scale: Float32,
    h_scale: Float32,
    w_scale: Float32,
    regular_nms: bool = False,
) -> list[Shape]:
    """Move `anchors` by `deltas`, and keep the best boxes that do not overlap, as LiteRT does.

    Gives boxes (ymin, xmin, ymax, xmax), classes, scores and the number of boxes kept, all as
    float32, with zeros in unused rows. `scores` may have a first column for the background. A score
    must reach `score_threshold`, and an overlap above `iou_threshold` suppresses.

    With `regular_nms` each class is suppressed apart and keeps up to `detections_per_class` boxes.
    Otherwise boxes compete by their best score, and each survivor has `classes_per_detection` rows.
    LiteRT then leaves the unused rows unwritten, and so may a driver.

    Equal scores go to the lower class and then the lower anchor; where boxes compete by their best
    score, to the lower anchor.
    """
    for _ in range(4):
        rules.output(FLOAT32)
    rules.type(scores, _FLOAT32_OR_QUANT8)
    rules.type(anchors, _FLOAT32_OR_QUANT8)
    rules.positive(y_scale=y_scale, x_scale=x_scale, h_scale=h_scale, w_scale=w_scale)
    rules.positive(
        max_detections=max_detections,
        classes_per_detection=classes_per_detection,
        num_classes=num_classes,
    )
    rules.require(
        (iou_threshold > 0) & (iou_threshold <= 1),
        f"`iou_threshold` must be above 0 and at most 1, not {iou_threshold:g}",
    )
    batches, columns = _check_predictions(rules, deltas, scores, anchors)
    rules.require(batches == 1, f"must have a batch of 1, not {batches}", scores)
    rules.require(
        (columns == num_classes) | (columns == num_classes + 1),
        f"has {columns} columns, but `num_classes` allows {num_classes} or {num_classes + 1}",
        scores,
    )
    if regular_nms:
        rules.positive(detections_per_class=detections_per_class)
    rows = max_detections * classes_per_detection
    return [(1, rows, 4), (1, rows), (1, rows), (1,)]


def _check_predictions(
    rules: Rules, deltas: Operand, scores: Operand, anchors: Operand
) -> tuple[int, int]:
    """The batch size, and the number of scores that each anchor has."""
    rules.rank(scores, 3)
    rules.rank(deltas, 3)
    batches, anchor_count, columns = scores.dims
    # Values past the first four, such as key points, are ignored.
    values_per_box = deltas.dims[2]
    rules.require(values_per_box >= 4, "needs at least 4 values for each anchor", deltas)
    rules.shape(deltas, (batches, anchor_count, values_per_box))
    rules.shape(anchors, (anchor_count, 4))
    return batches, columns
