"""ONNX's operations on boxes."""

import math

import numpy as np

from drivers.cpu.indices import check_indices
from drivers.cpu.registry import kernel
from hal import Arithmetic, BadInput, Operation
from hal.interpreter import Run
from hal.model import Array

_MAX_SAMPLED = 1 << 26


@kernel("onnx.ROI_ALIGN")
def roi_align(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args

    def pooled(image: Array, box: Array) -> Array:
        starts, extents = box[1::-1], box[:1:-1] - box[1::-1]
        bins = (extents if args.half_pixel else np.maximum(extents, 1)) / np.float32(args.size)
        counts = np.full(2, args.samples) if args.samples else np.ceil(bins).clip(0)
        if not counts.prod(dtype=float) * math.prod(args.size) * image.shape[2] <= _MAX_SAMPLED:
            raise BadInput(f"the box {box.tolist()} is too large, or is not a number", where=op)
        if not counts.all():
            return np.zeros(1)
        (rows, by_row), (columns, by_column) = map(
            _taps, starts, bins, args.size, counts, image.shape
        )
        weights = np.multiply.outer(by_row, by_column)[..., np.newaxis]
        terms = image[rows][:, :, columns] * weights
        return np.asarray(terms.max((1, 3)) if args.largest else terms.sum((1, 3)) / counts.prod())

    def run(x: Array, boxes: Array, items: Array) -> Array:
        check_indices(op, items, len(x), "items")
        result = np.zeros(op.output.dims, np.float32)
        scaled = boxes.astype(np.float32) * args.scale - 0.5 * args.half_pixel
        for index, (item, box) in enumerate(zip(items, scaled, strict=True)):
            result[index] = pooled(x[item], box)
        return result

    return run


def _taps(start: float, size: float, bins: int, count: float, length: int) -> tuple[Array, Array]:
    """Along one axis, the pixels that each bin reads and their weights, as [bin, tap]."""
    within = (np.arange(count, dtype=np.float32) + 0.5) * size / np.float32(count)
    places = start + np.arange(bins, dtype=np.float32)[:, np.newaxis] * size + within
    is_inside = (places >= -1) & (places <= length)
    fraction, whole = np.modf(np.nan_to_num(places).clip(0, length - 1))
    pixels = np.hstack([whole, np.minimum(whole + 1, length - 1)]).astype(np.intp)
    return pixels, np.hstack([(1 - fraction) * is_inside, fraction * is_inside])


@kernel("onnx.NON_MAX_SUPPRESSION")
def non_max_suppression(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(boxes: Array, scores: Array, limit: Array, overlap: Array, least: Array) -> Array:
        rows = [
            (image, label, box)
            for image, label in np.ndindex(scores.shape[:2])
            for box in _kept(boxes[image], scores[image, label], limit.item(), overlap, least)
        ]
        return np.array(rows, np.int64).reshape(-1, 3)

    return run


def _kept(boxes: Array, scores: Array, limit: int, overlap: Array, least: Array) -> list[int]:
    left = np.flatnonzero(scores > least.item())
    left = left[np.argsort(-scores[left], kind="stable")]
    lows, highs = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (highs - lows).prod(1)
    kept: list[int] = []
    while left.size and len(kept) < limit:
        best, left = left[0], left[1:]
        kept.append(int(best))
        sides = np.minimum(highs[left], highs[best]) - np.maximum(lows[left], lows[best])
        shared = sides.clip(0).prod(1)
        left = left[~(shared / (areas[left] + areas[best] - shared) > overlap.item())]
    return kept
