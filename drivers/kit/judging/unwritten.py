"""The parts of an output that its operation need not write, and that are therefore not judged."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hal import Model, Operation
from hal.model import Array


def with_zeros_where_unwritten(model: Model, outputs: Sequence[Array]) -> Sequence[Array]:
    """LiteRT's detector, unless it has `regular_nms`, leaves its unused rows as they were."""
    for op in model.operations:
        if op.type.name == "litert.DETECTION_POSTPROCESS" and not op.args.regular_nms:
            outputs = _without_unused_rows(op, model, outputs)
    return outputs


def _without_unused_rows(op: Operation, model: Model, outputs: Sequence[Array]) -> Sequence[Array]:
    given = dict(zip(model.outputs, outputs, strict=False))
    *tables, count = op.outputs
    if count not in given or given[count].size != 1:
        return outputs
    each = op.args.classes_per_detection
    box, choice = np.divmod(np.arange(op.args.max_detections * each), each)
    is_unused = (box >= given[count].item()) | (choice >= op.args.num_classes)
    cleared = list(outputs)
    for position, (operand, value) in enumerate(zip(model.outputs, outputs, strict=False)):
        if operand in tables and value.shape[1:2] == is_unused.shape:
            cleared[position] = value.copy()
            cleared[position][:, is_unused] = 0
    return cleared
