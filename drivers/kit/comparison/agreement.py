"""How far two runs of a model agree at its outputs, in the terms that its users care about."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from drivers.kit.cases import Tensors, absolute_error, is_rounded
from hal import Model, Operand
from hal.model import Array

MIN_OVERLAP = 0.5
"""The intersection over union from which two boxes of one class count as the same."""

# Which of a detector's outputs are its boxes, its classes and its count.
_DETECTORS = {"DETECTION_POSTPROCESSING": (1, 2, 3), "litert.DETECTION_POSTPROCESS": (0, 1, 3)}


@dataclass
class Share:
    """On how many items a driver and the reference driver agreed."""

    agreed: int = 0
    """The items on which they did."""
    total: int = 0
    """All the items, of all executions."""


@dataclass
class OutputAgreement:
    """How one output of a whole model differs from the reference driver's."""

    max_error: float = 0
    """The largest error of any element, in stored units."""
    top_1: Share | None = None
    """The rows with the same best class, if the output looks like a classifier's scores."""


class Agreement:
    """Adds up, over executions, how a driver's tensors differ from the oracle's."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._detectors = [op for op in model.operations if op.type.name in _DETECTORS]
        detected = {output for op in self._detectors for output in op.outputs}
        self.outputs = [
            OutputAgreement(top_1=Share() if o not in detected and _holds_scores(o) else None)
            for o in model.outputs
        ]
        self.boxes = Share() if self._detectors else None

    def add(self, expected: Tensors, actual: Tensors) -> None:
        for operand, agreement in zip(self._model.outputs, self.outputs, strict=True):
            _add_output(agreement, expected[operand.index], actual[operand.index])
        for op in self._detectors:
            parts = [op.outputs[position].index for position in _DETECTORS[op.type.name]]
            if self.boxes and all(index in actual for index in parts):
                ours = _detections(*(expected[index] for index in parts))
                theirs = _detections(*(actual[index] for index in parts))
                for ours_in_image, theirs_in_image in zip(ours, theirs, strict=True):
                    self.boxes.agreed += _matches(ours_in_image, theirs_in_image)
                    self.boxes.total += max(len(ours_in_image), len(theirs_in_image))


def _add_output(agreement: OutputAgreement, expected: Array, actual: Array) -> None:
    if expected.shape != actual.shape:
        agreement.max_error = np.inf
        return
    is_judged = ~np.isnan(expected)
    error = float(absolute_error(expected, actual).max(initial=0, where=is_judged))
    agreement.max_error = max(agreement.max_error, error)
    if agreement.top_1:
        # The driver's choice is right if no class scores higher for the oracle.
        chosen = np.take_along_axis(expected, actual.argmax(-1)[..., None], -1)[..., 0]
        agreement.top_1.agreed += int(np.sum(chosen == expected.max(-1)))
        agreement.top_1.total += int(is_judged.all(-1).sum())


def _holds_scores(operand: Operand) -> bool:
    """Whether it has one row of classes for each item of a batch."""
    shape = operand.nominal_shape
    return is_rounded(operand) and len(shape) >= 2 and shape[-1] > 1 and set(shape[1:-1]) <= {1}


def _detections(boxes: Array, classes: Array, counts: Array) -> list[list[tuple[int, Array]]]:
    """For each image, the class and the corners of each box."""
    return [
        list(zip(labels.tolist(), corners, strict=True))[: int(np.nan_to_num(count))]
        for corners, labels, count in zip(boxes.astype(np.float64), classes, counts, strict=True)
    ]


def _matches(ours: list[tuple[int, Array]], theirs: list[tuple[int, Array]]) -> int:
    """Pair each box with the best of those that are left."""
    left = list(theirs)
    for label, box in ours:
        overlaps = [_overlap(box, other) if kind == label else 0 for kind, other in left]
        if max(overlaps, default=0) >= MIN_OVERLAP:
            del left[int(np.argmax(overlaps))]
    return len(theirs) - len(left)


def _overlap(one: Array, other: Array) -> float:
    sides = np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])
    common = np.prod(np.maximum(sides, 0))
    union = np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - common
    return float(common / union) if union > 0 else float(np.array_equal(one, other))
