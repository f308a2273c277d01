"""Bounding boxes, as arrays whose last axis is two coordinates of each of two opposite corners."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hal import BadInput, Operation
from hal.model import Array

DROPPED = np.float32(-np.inf)
"""The score of a box that is out of the running."""

Rescore = Callable[[Array, Array], Array]
"""New scores for boxes, from their scores and their overlaps with a box that was just kept."""


class Selection(NamedTuple):
    """The boxes that were kept, best first."""

    classes: Array
    positions: Array
    scores: Array


def drop_unless(keep: Array, scores: Array) -> Array:
    return np.where(keep, scores, DROPPED)


def suppress(
    boxes: Array,
    scores: Array,
    rescore: Rescore,
    limit: int | None,
    limit_per_class: int | None = None,
) -> Selection:
    """Greedy non-maximum suppression within each class. Ties go to the lower class, then position.

    `scores` is [classes, boxes]; `boxes` has a box for each, or broadcasts so. As scores only fall,
    taking the best of all classes each time gives the best `limit` without finishing any class.
    """
    scores = np.array(scores, np.float32, order="C")
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    best = scores.max(axis=1, initial=DROPPED)
    counts = [0] * len(scores)
    classes: list[int] = []
    positions, kept_scores = [], []
    while len(classes) != limit:
        chosen = int(best.argmax())
        if not best[chosen] > DROPPED:
            break
        rivals = scores[chosen]
        position = rivals.argmax()
        classes.append(chosen)
        positions.append(position)
        kept_scores.append(rivals[position])
        counts[chosen] += 1

        rivals[position] = DROPPED
        overlaps = intersection_over_union(boxes[chosen, position], boxes[chosen])
        rivals[:] = drop_unless(rivals > DROPPED, rescore(rivals, overlaps))
        best[chosen] = DROPPED if counts[chosen] == limit_per_class else rivals.max()
    return Selection(
        np.array(classes, np.int32), np.array(positions, np.intp), np.array(kept_scores, np.float32)
    )


def intersection_over_union(box: Array, others: Array) -> Array:
    """How much `box` overlaps each of `others`. An empty box overlaps nothing."""
    left, top, right, bottom = others.T
    width = np.maximum(np.minimum(right, box[2]) - np.maximum(left, box[0]), 0)
    height = np.maximum(np.minimum(bottom, box[3]) - np.maximum(top, box[1]), 0)
    intersection = width * height
    area = (box[2] - box[0]) * (box[3] - box[1])
    union = area + (right - left) * (bottom - top) - intersection
    return np.where(union > 0, intersection / union, 0)


def check_corners(op: Operation, name: str, boxes: Array) -> None:
    ordered = (boxes[..., :2] <= boxes[..., 2:]).all(axis=-1)
    if not ordered.all():
        box = boxes[~ordered][0].tolist()
        raise BadInput(f"`{name}` holds {box}, but needs x1 <= x2 and y1 <= y2", where=op)
