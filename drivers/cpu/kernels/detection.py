"""Detection post-processing, in NNAPI's form and in LiteRT's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from drivers.cpu.boxes import drop_unless, suppress
from drivers.cpu.quantization import dequantize
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array

Comparison = Callable[[Array, float], Array]


class _Detections(NamedTuple):
    """One image's results: for each box that was kept, its classes and their scores."""

    boxes: Array
    classes: Array
    scores: Array


@kernel(OperationType.DETECTION_POSTPROCESSING)
def detection_postprocessing(op: Operation, arithmetic: Arithmetic) -> Run:
    detect = _detector(op, good_enough=np.greater, apart=np.less)
    batches, rows = op.output.dims

    def run(scores: Array, deltas: Array) -> list[Array]:
        best_scores = np.zeros((batches, rows), np.float32)
        best_boxes = np.zeros((batches, rows, 4), np.float32)
        classes = np.zeros((batches, rows), np.int32)
        counts = np.zeros(batches, np.int32)
        for image in range(batches):
            found = detect(deltas[image], scores[image, :, 1:])
            count = counts[image] = found.scores.size
            best_scores[image, :count] = found.scores.ravel()
            best_boxes[image, :count] = found.boxes.repeat(found.scores.shape[1], axis=0)
            classes[image, :count] = found.classes.ravel() + op.args.background_in_labels
        return [best_scores, best_boxes, classes, counts]

    return run


@kernel("litert.DETECTION_POSTPROCESS")
def detection_postprocess(op: Operation, arithmetic: Arithmetic) -> Run:
    detect = _detector(op, good_enough=np.greater_equal, apart=np.less_equal)
    rows_per_box = 1 if op.args.regular_nms else op.args.classes_per_detection

    def run(deltas: Array, scores: Array) -> list[Array]:
        found = detect(deltas[0], scores[0, :, -op.args.num_classes :])
        count, classes_per_box = found.scores.shape
        # A box has all its rows even if there are too few classes to fill them.
        rows = rows_per_box * np.arange(count)[:, None] + np.arange(classes_per_box)
        outputs = [np.zeros(output.dims, np.float32) for output in op.outputs]
        outputs[0][0, rows] = found.boxes[:, None]
        outputs[1][0, rows] = found.classes
        outputs[2][0, rows] = found.scores
        outputs[3][0] = count
        return outputs

    return run


def _detector(
    op: Operation, *, good_enough: Comparison, apart: Comparison
) -> Callable[[Array, Array], _Detections]:
    """The work on one image. The forms differ on a score or an overlap equal to its threshold."""
    args = op.args
    decode = _decoder(op)

    def rescore(scores: Array, overlaps: Array) -> Array:
        return drop_unless(apart(overlaps, args.iou_threshold), scores)

    def detect(deltas: Array, stored_scores: Array) -> _Detections:
        boxes = decode(deltas)
        # Dequantising keeps the order, so the best can be found among the stored values.
        competing = stored_scores.T if args.regular_nms else stored_scores.max(axis=1)[None]
        scores = dequantize(competing, args.scores)
        kept = suppress(
            boxes,
            drop_unless(good_enough(scores, args.score_threshold), scores),
            rescore,
            args.max_detections,
            args.detections_per_class if args.regular_nms else None,
        )
        if args.regular_nms:
            return _Detections(boxes[kept.positions], kept.classes[:, None], kept.scores[:, None])
        scores = dequantize(stored_scores[kept.positions], args.scores)
        classes = np.argsort(-scores, axis=1, kind="stable")[:, : args.classes_per_detection]
        return _Detections(boxes[kept.positions], classes, np.take_along_axis(scores, classes, 1))

    return detect


def _decoder(op: Operation) -> Callable[[Array], Array]:
    """From (y, x, h, w) relative to each anchor to (ymin, xmin, ymax, xmax)."""
    args = op.args
    # One row for each coordinate, so that NumPy's loops run along the anchors.
    anchors = dequantize(args.anchors.data, args.anchors).T.astype(np.float64, order="C")
    anchor_centers, anchor_sizes = anchors[:2], anchors[2:]
    scales = np.array([[args.y_scale], [args.x_scale], [args.h_scale], [args.w_scale]])

    def decode(deltas: Array) -> Array:
        offsets = dequantize(deltas[:, :4].T.copy(), args.deltas) / scales
        centers = (offsets[:2] * anchor_sizes + anchor_centers).astype(np.float32)
        halves = (0.5 * np.exp(offsets[2:]) * anchor_sizes).astype(np.float32)
        return np.concatenate([centers - halves, centers + halves]).T

    return decode
