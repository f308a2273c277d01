"""Detection post-processing, around ONNX's NonMaxSuppression."""

from typing import NamedTuple

import numpy as np

from hal.formats.onnx.writing.call import Call, translates
from hal.formats.onnx.writing.values import Value, concat, constant, ints, node, nodes, reduced


class _Detections(NamedTuple):
    """One image's results, with a row for each box that was kept and a column for each class."""

    boxes: Value
    classes: Value
    scores: Value
    columns: int


@translates("litert.DETECTION_POSTPROCESS")
def detection_postprocess(call: Call) -> list[Value]:
    args = call.args
    found = _detected(call, 0, args.num_classes, _below(args.score_threshold), args.iou_threshold)
    # A box has all its rows even if there are too few classes to fill them.
    spare = 0 if args.regular_nms else args.classes_per_detection - found.columns
    columns = [_rows(call, part, spare) for part in found[:3]]
    boxes, classes, scores = (column.unsqueeze(0) for column in columns)
    return [boxes, classes.squeeze(-1), scores.squeeze(-1), node("Shape", found.boxes, end=1)]


@translates("DETECTION_POSTPROCESSING")
def detection_postprocessing(call: Call) -> list[Value]:
    args = call.args
    call.require(args.iou_threshold > 0, "ONNX cannot suppress boxes that do not overlap")
    images = []
    batches, _, columns = ints(args.scores.dims).tolist()
    for image in range(batches):
        found = _detected(
            call, image, columns - 1, args.score_threshold, _below(args.iou_threshold)
        )
        parts = found.scores, found.boxes, found.classes + int(args.background_in_labels)
        scores, boxes, classes = (_rows(call, part).unsqueeze(0) for part in parts)
        count = node("Size", found.scores).unsqueeze(0)
        images.append([scores.squeeze(-1), boxes, classes.squeeze(-1), count])
    return [concat(parts, 0) for parts in zip(*images, strict=True)]


def _below(threshold: float) -> float:
    """What ONNX must be told to exceed, for reaching `threshold` to be enough."""
    return float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))


def _rows(call: Call, part: Value, spare_columns: int = 0) -> Value:
    """From [box, class, numbers] to the output's rows, of which the unused ones hold zeros."""
    if spare_columns:
        part = node("Pad", part, ints([0, 0, 0, 0, spare_columns, 0]))
    rows, count = node("Flatten", part, axis=2), int(call.output.dims[1])
    return node("Pad", rows, ints([0, 0, count, 0])).slice(0, 0, count)


def _detected(
    call: Call, image: int, classes: int, score_threshold: float, iou_threshold: float
) -> _Detections:
    args, index = call.args, constant(image, np.int64)
    boxes = _decoded(call, node("Gather", call.precise(args.deltas), index))
    last = int(args.scores.dims[2])
    scores = node("Gather", call.precise(args.scores), index).slice(1, last - classes, last)
    competing = scores if args.regular_nms else reduced("ReduceMax", scores, [1])
    kept = node(
        "NonMaxSuppression",
        boxes.unsqueeze(0),
        competing.transpose((1, 0)).unsqueeze(0),
        ints([args.detections_per_class if args.regular_nms else args.max_detections]),
        np.array([min(iou_threshold, 1)], np.float32),
        np.array([score_threshold], np.float32),
    )
    if args.regular_nms:
        columns = 1
        found = node("GatherND", scores, node("Gather", kept, ints([2, 1]), axis=1))
        count = node("Min", node("Shape", found), ints([args.max_detections]))
        best, order = nodes("TopK", [found, count], [np.float32, np.int64])
        kept = node("Gather", kept, order)
        labels, best = kept.slice(1, 1, 2), best.unsqueeze(1)
    else:
        columns = min(args.classes_per_detection, classes)
        # Sorted before any are picked, as TopK may be given no empty tensor.
        ranked = nodes("TopK", [scores, constant(ints([columns]))], [np.float32, np.int64])
        best, labels = (node("GatherND", each, kept.slice(1, 2, 3)) for each in ranked)
    chosen = node("Tile", node("Gather", boxes, kept.slice(1, 2, 3)), ints([1, columns, 1]))
    return _Detections(chosen, labels.unsqueeze(-1), best.unsqueeze(-1), columns)


def _decoded(call: Call, deltas: Value) -> Value:
    """From (y, x, h, w) relative to each anchor to (ymin, xmin, ymax, xmax)."""
    args = call.args
    anchors = call.real(args.anchors).cast(np.float64)
    scales = np.array([args.y_scale, args.x_scale, args.h_scale, args.w_scale])
    offsets, sizes = deltas.slice(1, 0, 4).cast(np.float64) / scales, anchors.slice(1, 2, 4)
    centers = (offsets.slice(1, 0, 2) * sizes + anchors.slice(1, 0, 2)).cast(np.float32)
    halves = (node("Exp", offsets.slice(1, 2, 4)) * 0.5 * sizes).cast(np.float32)
    return concat([centers - halves, centers + halves], 1)
