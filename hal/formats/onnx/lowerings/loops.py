"""Repeating a step: unrolled where that is short and certain, and otherwise as a WHILE."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hal.formats.onnx.drafting import (
    Draft,
    GraphDraft,
    Tensor,
    concatenate,
    elementwise,
    finished,
    require,
)
from hal.formats.onnx.lowerings.node import Node, Value
from hal.model import Graph, Operand, PartialShape
from hal.model.unknown import NotYetKnown
from hal.operations import OutputRequest

_TURNS_AT_ONCE = 128
_MAX_STRETCHES = 256


class Turn(NamedTuple):
    """What one turn of a loop gives."""

    states: Sequence[Value]
    collected: Sequence[Value] = ()
    """Tensors that are stacked, over all the turns, on a new first axis."""
    goes_on: Value = None
    """Whether another turn follows, if the loop has a condition."""


Body = Callable[[Tensor, Tensor, Sequence[Value]], Turn]
"""Takes the number of the turn, the condition and the states."""


@dataclass(frozen=True)
class Loop:
    node: Node
    body: Body
    nodes_a_turn: int
    count: Tensor | None
    condition: Tensor | None = None

    def run(self, states: Sequence[Value]) -> list[Value]:
        """The last states, and then the stacks."""
        if results := self._unrolled(states, is_needed=False):
            return results
        try:
            is_counted = self.condition is None and self.count is not None and self.count.is_known
            count = self.count.item() if self.count and is_counted else 0
            if 1 < count / _TURNS_AT_ONCE <= _MAX_STRETCHES:
                return self._in_stretches(count, states)
            return self._as_while(tensors(states))
        except NotYetKnown:
            if results := self._unrolled(states, is_needed=True):
                return results
            raise

    def _in_stretches(self, count: int, states: Sequence[Value]) -> list[Value]:
        """One WHILE over a long sequence could reach the time limit that is for endless loops."""
        kept, stacks = len(states), []
        for first in range(0, count, _TURNS_AT_ONCE):
            length = self.node.constant(min(count - first, _TURNS_AT_ONCE))

            def body(number: Tensor, on: Tensor, now: Sequence[Value], first: int = first) -> Turn:
                return self.body(number + first, on, now)

            results = Loop(self.node, body, self.nodes_a_turn, length)._as_while(tensors(states))
            states = results[:kept]
            stacks.append(tensors(results[kept:]))
        return [*states, *(concatenate(parts, 0) for parts in zip(*stacks, strict=True))]

    def _unrolled(self, states: Sequence[Value], *, is_needed: bool) -> list[Value] | None:
        node, condition = self.node, self.condition or self.node.constant(True)
        if self.count is None or not self.count.is_known or not condition.is_known:
            return None
        count = self.count.item()
        if count <= 0 or not condition.item():
            return None
        if not node.scope.may_unroll(count * (self.nodes_a_turn + 1), is_needed=is_needed):
            return None
        turns = []
        for number in range(count):
            turn = self.body(node.constant(number, np.int64), condition, states)
            turns.append(tensors(turn.collected))
            states = turn.states
            if self.condition is not None:
                (condition,) = tensors([turn.goes_on])
                if not condition.is_known:
                    return None
                if not condition.item():
                    break
        return [*states, *map(stacked, zip(*turns, strict=True))]

    def _as_while(self, states: Sequence[Tensor]) -> list[Value]:
        node, draft = self.node, self.node.draft
        condition = (self.condition or node.constant(True)).reshaped(())
        start = [t.natural for t in (node.constant(0, np.int64), condition, *states)]
        shapes = [operand.shape for operand in start]
        while True:
            with draft.inside(GraphDraft()) as body:
                inputs = [
                    body.add_input(o.evolved(shape=s)) for o, s in zip(start, shapes, strict=True)
                ]
                outputs, collected, is_certain = self._draft_turn(inputs)
            common = [_common(s, output.shape) for s, output in zip(shapes, outputs, strict=True)]
            if common == shapes:
                break
            shapes = common
        with draft.inside(body):
            for part in collected:
                start.append(part.like(np.zeros((0, *_sizes_or_zeros(part)))).operand)
                # With no rank the join is deferred, and can then leave out the empty start.
                shape = (None, *part.dims) if part.is_sized else None
                inputs.append(body.add_input(Operand(part.operand.type, shape)))
                stack, top = Tensor(draft, inputs[-1]), node.op("Unsqueeze", part, [0])
                outputs.append(node.op("Concat", stack, top, axis=0).natural)
        with draft.inside(GraphDraft()) as test:
            tested = [test.add_input(operand) for operand in inputs]
            goes_on = self._draft_test(*(Tensor(draft, operand) for operand in tested[:2]))
        graphs, captured = subgraphs(draft, [(test, tested, [goes_on]), (body, inputs, outputs)])
        request = OutputRequest(count=len(start))
        results = draft.add_several("WHILE", *graphs, [*start, *captured], outputs=request)
        ends = [Tensor(draft, result) for result in results[2:]]
        if is_certain and self.count is not None and self.count.is_known:
            turns = max(self.count.item(), 0)
            for position, part in enumerate(collected, start=len(states)):
                if part.is_sized:
                    ends[position] = ends[position].reshaped((turns, *part.dims))
        return list(ends)

    def _draft_turn(self, inputs: Sequence[Operand]) -> tuple[list[Operand], list[Tensor], bool]:
        """The next values of `inputs`, what is collected, and whether only the count ends it."""
        number, condition, *states = (Tensor(self.node.draft, operand) for operand in inputs)
        # A turn is only taken while the condition holds.
        turn = self.body(number, self.node.constant(True), states)
        is_certain = self.condition is None
        if self.condition is not None:
            condition = tensors([turn.goes_on])[0].reshaped(())
            is_certain = all(c.is_known and c.item() for c in (self.condition, condition))
        outputs = [t.natural for t in (number + 1, condition, *tensors(turn.states))]
        return outputs, tensors(turn.collected), is_certain

    def _draft_test(self, number: Tensor, condition: Tensor) -> Operand:
        if self.count is not None:
            condition = elementwise("LOGICAL_AND", number < self.count.reshaped(()), condition)
        return condition.reshaped([1]).natural


def _sizes_or_zeros(x: Tensor) -> list[int]:
    return [] if x.operand.shape is None else [size or 0 for size in x.shape]


def tensors(values: Iterable[Value]) -> list[Tensor]:
    """Sequences exist only while the file is read, so control flow on them must be settled then."""
    listed = list(values)
    if not all(isinstance(value, Tensor) for value in listed):
        raise NotYetKnown
    return [value for value in listed if isinstance(value, Tensor)]


def stacked(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    require(parts, "there is nothing to stack")
    return concatenate([part.unsqueezed(axis) for part in parts], axis)


def subgraphs(
    draft: Draft, drafts: Sequence[tuple[GraphDraft, Sequence[Operand], Sequence[Operand]]]
) -> tuple[list[Graph], list[Operand]]:
    """Finish graphs with these inputs and outputs. All then also take what any reads outside."""
    for graph, _, outputs in drafts:
        for output in outputs:
            graph.own(output)
    captured = list(dict.fromkeys(operand for graph, _, _ in drafts for operand in graph.captured))
    graphs = []
    for graph, inputs, outputs in drafts:
        with draft.inside(graph):
            graphs.append(finished(draft, [*inputs, *map(graph.own, captured)], outputs))
    return graphs, captured


def _common(one: PartialShape, other: PartialShape) -> PartialShape:
    if one is None or other is None or len(one) != len(other):
        return None
    return tuple(a if a == b else None for a, b in zip(one, other, strict=True))
