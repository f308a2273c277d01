"""How far two runs of a model agree at its outputs, in the terms that its users care about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from drivers.kit.tolerances import absolute_error
from drivers.kit.traces import Tensors
from hal.model import Model
from hal.operand import Array, Operand

MIN_OVERLAP = 0.5
"""The intersection over union from which two boxes of one class count as the same."""

# Which of a detector's outputs are its boxes, its classes and its count.
_DETECTORS = {"DETECTION_POSTPROCESSING": (1, 2, 3), "litert.DETECTION_POSTPROCESS": (0, 1, 3)}


@dataclass
class Share:
    agreed: int = 0
    total: int = 0


class Agreement:
    """Adds up, over executions, how a driver's tensors differ from the oracle's."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._detectors = [op for op in model.operations if op.type.name in _DETECTORS]
        detected = {output for op in self._detectors for output in op.outputs}
        self.max_errors = [0.0] * len(model.outputs)
        self.top_1 = {
            position: Share()
            for position, o in enumerate(model.outputs)
            if o not in detected and (o.is_quantized or o.dtype.kind == "f") and _holds_scores(o)
        }
        self.boxes = Share() if self._detectors else None

    def add(self, expected: Tensors, actual: Tensors) -> None:
        for position, operand in enumerate(self._model.outputs):
            ours, theirs = expected[operand.index], actual[operand.index]
            assert ours is not None and theirs is not None
            error = absolute_error(ours, theirs) if ours.shape == theirs.shape else np.array(np.inf)
            self.max_errors[position] = max(self.max_errors[position], float(error.max(initial=0)))
            if position in self.top_1 and ours.shape == theirs.shape:
                # The driver's choice is right if no class scores higher for the oracle.
                chosen = np.take_along_axis(ours, theirs.argmax(-1)[..., None], -1)[..., 0]
                self.top_1[position].agreed += int(np.sum(chosen == ours.max(-1)))
                self.top_1[position].total += chosen.size
        for op in self._detectors:
            parts = [op.outputs[position].index for position in _DETECTORS[op.type.name]]
            if self.boxes and all(index in actual for index in parts):
                found = (_detections([run[index] for index in parts]) for run in (expected, actual))
                for ours_in_image, theirs_in_image in zip(*found, strict=True):
                    self.boxes.agreed += _matches(ours_in_image, theirs_in_image)
                    self.boxes.total += max(len(ours_in_image), len(theirs_in_image))


def _holds_scores(operand: Operand) -> bool:
    """Whether it has one row of classes for each item of a batch."""
    shape = operand.nominal_shape
    return len(shape) >= 2 and shape[-1] > 1 and set(shape[1:-1]) <= {1}


def _detections(tensors: Sequence[Any]) -> list[list[tuple[int, Array]]]:
    boxes, classes, counts = tensors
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
