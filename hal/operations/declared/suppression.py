"""TensorFlow's non-maximum suppression: one class of boxes that are already decoded."""

from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE
from hal.operations.movement import OneInt
from hal.operations.requirements import require_not_negative, require_one_element
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import FLOAT32, INT32


@declare("litert.NON_MAX_SUPPRESSION_V4", ELEMENTWISE, since=FLOAT32)
def non_max_suppression_v4(
    rules: Rules,
    boxes: Operand,
    scores: Operand,
    max_detections: OneInt,
    iou_threshold: Operand,
    score_threshold: Operand,
) -> list[Shape]:
    """Keep the best boxes, each given by two opposite corners, that do not overlap.

    Gives their indices, padded with zeros to `max_detections`, and their number. A score must
    exceed `score_threshold`, and an overlap of `iou_threshold` or more suppresses. Equal scores
    come in the order in which LiteRT's binary heap gives them.
    """
    rules.output(INT32)
    rules.output(INT32)
    _check_operands(rules, boxes, scores, max_detections, iou_threshold, score_threshold)
    return [(max_detections,), ()]


@declare("litert.NON_MAX_SUPPRESSION_V5", ELEMENTWISE, since=FLOAT32)
def non_max_suppression_v5(
    rules: Rules,
    boxes: Operand,
    scores: Operand,
    max_detections: OneInt,
    iou_threshold: Operand,
    score_threshold: Operand,
    sigma: Operand,
) -> list[Shape]:
    """As V4, with the scores of the boxes between the two outputs.

    If `sigma` is positive, each lesser overlap multiplies a score by `exp(-iou**2 / (2 * sigma))`.
    """
    for types in (INT32, FLOAT32, INT32):
        rules.output(types)
    _check_operands(rules, boxes, scores, max_detections, iou_threshold, score_threshold, sigma)
    return [(max_detections,), (max_detections,), ()]


def _check_operands(
    rules: Rules, boxes: Operand, scores: Operand, max_detections: int, *numbers: Operand
) -> None:
    for number in numbers:
        rules.type(number, FLOAT32)
        require_one_element(rules, number)
    require_not_negative(rules, max_detections=max_detections)
    rules.type(scores, FLOAT32)
    rules.rank(scores, 1)
    rules.shape(boxes, (*scores.dims, 4))
