"""Recognising attention, from its softmax back to one product and on to the other."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from hal.fusions.wiring import Fusion, Wiring, name_of, number, scaling
from hal.model import Operand, Operation, PartialShape

_MAX_STEPS = 8
"""Between the first product and the softmax."""
_SELECTIONS = ("SELECT", "litert.SELECT_V2")


class _Scores(NamedTuple):
    """What has been done to the first product so far."""

    parts: tuple[Operation, ...]
    scale: float = 1.0
    masks: tuple[Operand, ...] = ()
    condition: Operand | None = None
    fill: float = 0.0
    fill_where: bool = True
    broadcasts: tuple[tuple[Operand, PartialShape], ...] = ()
    """The masks and the condition, each with the shape that the scores had when they met it."""


def attention(wiring: Wiring, softmax: Operation) -> Iterator[Fusion | None]:
    scores = _scores(wiring, softmax.inputs[0], _MAX_STEPS)
    if scores is None or softmax.args.axis not in (-1, (softmax.output.rank or 0) - 1):
        return
    # The formula has no factor for the masks.
    if scores.broadcasts and softmax.args.beta != 1:
        return
    first = scores.parts[0]
    shares, guard = _without_nan(wiring, softmax.output)
    parts = [*scores.parts, softmax, *guard]
    muted, broadcasts = None, scores.broadcasts
    if muting := _muting(wiring, shares):
        parts.append(muting)
        condition, shares = muting.inputs[0], muting.output
        if condition.value is None or condition.value.any():
            muted, broadcasts = condition, (*broadcasts, (condition, shares.shape))
    readers = wiring.readers[shares]
    if len(readers) == 1 and _keeps_rows(readers[0]):
        parts.append(readers[0])
        shares = readers[0].output
    if any(name_of(op) == "RESHAPE" for op in parts) and shares.shape != first.output.shape:
        return
    views = [first.output.shape, *(shape for _, shape in broadcasts)]
    views = [view for view in views if all(_lines_up(*each, view) for each in broadcasts)]
    for second in wiring.readers[shares]:
        if views and _is_product(second) and second.inputs[0] is shares is not second.inputs[1]:
            yield wiring.fusion(
                "nnhal.ATTENTION",
                [*parts, second],
                query=first.args.x,
                key=first.args.y,
                value=second.args.y,
                masks=scores.masks,
                condition=scores.condition,
                muted=muted,
                scale=scores.scale * softmax.args.beta,
                key_transposed=not first.args.adj_y,
                value_transposed=second.args.adj_y,
                scores_shape=None if views[0] == first.output.shape else views[0],
                fill=scores.fill,
                fill_where=scores.fill_where,
                nan_to_zero=bool(guard),
            )


def _scores(wiring: Wiring, tensor: Operand, steps: int) -> _Scores | None:
    op = wiring.writer.get(tensor)
    if op is None or not steps:
        return None
    if _is_product(op):
        return _Scores((op,))
    for source in dict.fromkeys(o for o in op.inputs if o.is_variable and o.type is tensor.type):
        may_lead_on = name_of(op) in ("ADD", "MUL", "DIV", "RESHAPE", *_SELECTIONS)
        before = _scores(wiring, source, steps - 1) if may_lead_on else None
        if before and (after := _after(op, source, before)):
            return after._replace(parts=(*before.parts, op))
    return None


def _after(op: Operation, source: Operand, scores: _Scores) -> _Scores | None:
    """The scores once `op` has had them, if that is in order: scale, condition, and then masks."""
    if name_of(op) == "RESHAPE":
        return scores if _keeps_rows(op) else None
    if source.shape is None or op.output.shape is None or not source.accepts_shape(op.output.shape):
        return None
    if scaled := scaling(op):
        return None if scores.broadcasts else scores._replace(scale=scores.scale * scaled[1])
    if name_of(op) == "ADD":
        mask = op.inputs[op.inputs[0] is source]
        broadcasts = (*scores.broadcasts, (mask, source.shape))
        added = scores._replace(masks=(*scores.masks, mask), broadcasts=broadcasts)
        return None if mask is source else added
    if not _is_selection(op) or scores.broadcasts:
        return None
    condition, if_true, if_false = op.inputs
    fill = number(if_true if source is if_false else if_false)
    if fill is None:
        return None
    broadcasts = ((condition, source.shape),)
    return scores._replace(
        condition=condition, fill=fill, fill_where=source is if_false, broadcasts=broadcasts
    )


def _without_nan(wiring: Wiring, shares: Operand) -> tuple[Operand, tuple[Operation, ...]]:
    """PyTorch gives a query that may see no key shares of zero, where the softmax gives NaN."""
    for test, choice in itertools.permutations(wiring.readers[shares][:2], 2):
        if name_of(test) != "NOT_EQUAL" or test.inputs != (shares, shares):
            continue
        if _is_selection(choice) and choice.output.shape == shares.shape:
            condition, if_true, _ = choice.inputs
            if condition is test.output and number(if_true) == 0:
                return choice.output, (test, choice)
    return shares, ()


def _muting(wiring: Wiring, shares: Operand) -> Operation | None:
    """ONNX's Attention does the same by a condition, which it makes from the mask."""
    for op in wiring.readers[shares]:
        if _is_selection(op) and op.output.shape == shares.shape and number(op.inputs[1]) == 0:
            return op
    return None


def _is_product(op: Operation) -> bool:
    if name_of(op) != "BATCH_MATMUL" or op.args.adj_x:
        return False
    return op.inputs[0].type is op.inputs[1].type is op.output.type


def _is_selection(op: Operation) -> bool:
    """A SELECT's condition of lower rank does not broadcast, but chooses along the first axis."""
    if name_of(op) == "SELECT":
        return op.inputs[0].rank == op.output.rank
    return name_of(op) in _SELECTIONS


def _keeps_rows(op: Operation) -> bool:
    x = op.inputs[0]
    if name_of(op) != "RESHAPE" or not (x.is_sized and op.output.is_sized):
        return False
    return x.dims[-1:] == op.output.dims[-1:]


def _lines_up(mask: Operand, met: PartialShape, view: PartialShape) -> bool:
    """Whether the mask covers the same scores in the shape `view` as in the one that it met."""
    if met == view:
        return True
    if not (mask.shape and met and view) or len(mask.shape) > len(view):
        return False
    varying = len(list(itertools.dropwhile(lambda size: size == 1, mask.shape)))
    return met[len(met) - varying :] == view[len(view) - varying :]
