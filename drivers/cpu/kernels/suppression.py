"""TensorFlow's non-maximum suppression.

Dequantised scores often tie, and LiteRT's answer then depends on the moves of its heap. So this
follows LiteRT's steps, where the other detectors use `boxes.suppress`.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from drivers.cpu.boxes import intersection_over_union
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation
from hal.interpreter import Run
from hal.model import Array


@dataclass(order=True)
class _Candidate:
    negated_score: float
    index: int = field(compare=False)
    rivals_met: int = field(default=0, compare=False)


@kernel("litert.NON_MAX_SUPPRESSION_V4", "litert.NON_MAX_SUPPRESSION_V5")
def non_max_suppression(op: Operation, arithmetic: Arithmetic) -> Run:
    most = op.args.max_detections

    def run(corners: Array, scores: Array, *settings: Array) -> list[Array]:
        boxes = np.sort(corners.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
        indices, kept_scores = np.zeros(most, np.int32), np.zeros(most, np.float32)
        found = _best_first(boxes, scores, *(setting.item() for setting in settings))
        kept = list(islice(found, most))
        for position, (index, score) in enumerate(kept):
            indices[position], kept_scores[position] = index, score
        count = np.array(len(kept), np.int32)
        return [indices, count] if len(op.outputs) == 2 else [indices, kept_scores, count]

    return run


def _best_first(
    boxes: Array, scores: Array, iou_threshold: float, score_threshold: float, sigma: float = 0
) -> Iterator[tuple[int, float]]:
    """The index and final score of each box that is kept."""
    heap: list[_Candidate] = []
    for index in np.flatnonzero(scores > score_threshold).tolist():
        heapq.heappush(heap, _Candidate(-float(scores[index]), index))
    kept: list[int] = []
    candidates = len(heap)
    decay = -0.5 / sigma if sigma > 0 else 0
    while heap and len(kept) < candidates:
        best = heapq.heappop(heap)
        overlaps = intersection_over_union(boxes[best.index], boxes[kept[best.rivals_met :]])
        if (overlaps >= iou_threshold).any():
            continue
        shares = np.exp(decay * overlaps * overlaps)[::-1]
        score = float(shares.prod(initial=-best.negated_score))
        # Even a box that is kept goes back, to be suppressed by itself.
        if score > score_threshold:
            heapq.heappush(heap, _Candidate(-score, best.index, len(kept)))
        if score == -best.negated_score:
            kept.append(best.index)
            yield best.index, score
