"""Proposing, refining and choosing boxes."""

import numpy as np

from drivers.cpu.boxes import Rescore, check_corners, drop_unless, suppress
from drivers.cpu.images import channels_last
from drivers.cpu.indices import check_indices
from drivers.cpu.quantization import dequantize, quantize
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.declared.proposals import NmsKernel
from hal.operations.windows import Image


@kernel(OperationType.AXIS_ALIGNED_BBOX_TRANSFORM)
def axis_aligned_bbox_transform(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    count, columns = args.deltas.dims

    def run(boxes: Array, deltas: Array, batch_indices: Array, image_sizes: Array) -> Array:
        boxes = dequantize(boxes, args.boxes)
        check_corners(op, "boxes", boxes)
        check_indices(op, batch_indices, len(image_sizes), "batch_indices")
        moved = _moved(
            boxes[:, None],
            dequantize(deltas, args.deltas).reshape(count, columns // 4, 4),
            dequantize(image_sizes, args.image_sizes)[batch_indices, None],
        )
        return quantize(moved.reshape(count, columns), op.output)

    return run


@kernel(OperationType.BOX_WITH_NMS_LIMIT)
def box_with_nms_limit(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    count, class_count = args.scores.dims
    limit = None if args.max_detections < 0 else args.max_detections
    rescore = _soft_rescore(op)

    def choose(rows: Array, scores: Array, boxes: Array) -> tuple[Array, Array, Array]:
        """The rows, classes and new scores of what is kept from one image's rows."""
        kept = suppress(boxes[rows, 1:].swapaxes(0, 1), scores[rows, 1:].T, rescore, limit)
        order = np.argsort(kept.classes, kind="stable")
        return rows[kept.positions[order]], kept.classes[order] + 1, kept.scores[order]

    def run(stored_scores: Array, stored_boxes: Array, batch_indices: Array) -> list[Array]:
        stored_boxes = stored_boxes.reshape(count, class_count, 4)
        boxes = dequantize(stored_boxes, args.boxes)
        scores = dequantize(stored_scores, args.scores)
        scores = drop_unless(scores > args.score_threshold, scores)
        check_corners(op, "boxes", boxes[scores > args.score_threshold])
        images = np.split(np.arange(count), np.flatnonzero(np.diff(batch_indices)) + 1)
        chosen = [choose(rows, scores, boxes) for rows in images]
        rows, classes, scores = map(np.concatenate, zip(*chosen, strict=True))
        kept_boxes = stored_boxes[rows, classes]
        return [quantize(scores, op.output), kept_boxes, classes, batch_indices[rows]]

    return run


def _soft_rescore(op: Operation) -> Rescore:
    args = op.args

    def rescore(scores: Array, overlaps: Array) -> Array:
        if args.nms_kernel == NmsKernel.GAUSSIAN:
            scores = scores * np.exp(-overlaps * overlaps / args.sigma)
        else:
            share = 1 - overlaps if args.nms_kernel == NmsKernel.LINEAR else 0
            scores = np.where(overlaps < args.iou_threshold, scores, scores * share)
        return drop_unless(scores >= args.nms_score_threshold, scores)

    return rescore


@kernel(OperationType.GENERATE_PROPOSALS)
def generate_proposals(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    anchors = _anchors_at_each_position(op)
    max_before, max_after = (
        limit if limit > 0 else None for limit in (args.max_before_nms, args.max_after_nms)
    )

    def rescore(scores: Array, overlaps: Array) -> Array:
        return drop_unless(overlaps < args.iou_threshold, scores)

    def propose(scores: Array, deltas: Array, image_size: Array) -> tuple[Array, Array]:
        best = np.argsort(-scores, kind="stable")[:max_before]
        boxes = _moved(anchors[best], deltas[best], image_size)
        large = (boxes[:, 2:] - boxes[:, :2] > args.min_size).all(axis=1)
        kept = suppress(boxes, drop_unless(large, scores[best])[None], rescore, max_after)
        return kept.scores, boxes[kept.positions]

    def run(scores: Array, deltas: Array, image_sizes: Array) -> list[Array]:
        scores = channels_last(dequantize(scores, args.scores), args.layout)
        deltas = channels_last(dequantize(deltas, args.deltas), args.layout)
        kept_scores, kept_boxes = [np.zeros(0, np.float32)], [np.zeros((0, 4), np.float32)]
        batch_indices: list[int] = []
        for image, size in enumerate(dequantize(image_sizes, args.image_sizes)):
            best, boxes = propose(scores[image].ravel(), deltas[image].reshape(-1, 4), size)
            kept_scores.append(best)
            kept_boxes.append(boxes)
            batch_indices += [image] * len(best)
        return [
            quantize(np.concatenate(kept_scores), op.outputs[0]),
            quantize(np.concatenate(kept_boxes), op.outputs[1]),
            np.array(batch_indices, np.int32),
        ]

    return run


def _anchors_at_each_position(op: Operation) -> Array:
    args = op.args
    anchors = dequantize(args.anchors.data, args.anchors)
    check_corners(op, "anchors", anchors)
    image = Image.of(args.scores.dims, args.layout)
    rows, columns = np.indices((image.height, image.width), np.float32)
    shifts = np.stack([columns * args.stride.width, rows * args.stride.height] * 2, axis=-1)
    return np.reshape(shifts[:, :, None] + anchors, (-1, 4))


def _moved(boxes: Array, deltas: Array, image_sizes: Array) -> Array:
    """Boxes moved by (dx, dy) of their size, grown by exp (dw, dh), and clipped to their image."""
    sizes = boxes[..., 2:] - boxes[..., :2]
    centers = (boxes[..., :2] + boxes[..., 2:]) / 2 + deltas[..., :2] * sizes
    halves = np.exp(deltas[..., 2:]) * sizes / 2
    corners = np.concatenate([centers - halves, centers + halves], axis=-1)
    return np.asarray(np.clip(corners, 0, image_sizes[..., [1, 0, 1, 0]]))
