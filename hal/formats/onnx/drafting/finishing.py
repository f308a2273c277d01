"""Turning a draft into a graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from hal.enums import OperandLifeTime
from hal.formats.onnx.drafting.draft import Draft, GraphDraft, Step, blank
from hal.formats.onnx.drafting.fusion import PASSES, Rule
from hal.formats.onnx.drafting.qdq import (
    fold_other_weights,
    fuse_quantization,
    keep_weights_quantized,
)
from hal.model import Graph, Node, Operand


def finished(
    draft: Draft,
    inputs: Sequence[Operand],
    outputs: Sequence[Operand],
    output_names: Sequence[str] = (),
) -> Graph:
    """The graph that is being drafted, with only the steps that `outputs` need, fused."""
    graph = draft.graph
    outputs = [graph.own(output) for output in outputs]
    for rules in PASSES:
        _prune(graph, outputs)
        _apply(draft, rules)
        if rules is PASSES[0]:
            _prune(graph, outputs)
            # A subgraph's inputs and outputs must keep the types that its caller has.
            inputs, outputs = fuse_quantization(draft, inputs, outputs, is_main=bool(output_names))
            for settle in (keep_weights_quantized, fold_other_weights):
                _prune(graph, outputs)
                outputs = settle(draft, outputs)
    _drop_idle_reshapes(graph, outputs)
    results: list[Operand] = []
    for output in outputs:
        is_free = output in graph.producers and output not in results
        results.append(output if is_free else _copy(draft, output))
    _prune(graph, results)
    names = draft.names | dict(zip(results, output_names, strict=False))

    positions: dict[Operand, int] = {}

    def numbered(operands: Iterable[Operand]) -> list[int]:
        return [positions.setdefault(operand, len(positions)) for operand in operands]

    input_indices = numbered(inputs)
    nodes = [
        Node(step.declaration.type, numbered(step.inputs), numbered(step.outputs), step.source)
        for step in graph.steps
    ]
    operands = [o.evolved(name=names[o]) if o in names else o for o in positions]
    return Graph(operands, nodes, input_indices, numbered(results))


def _prune(graph: GraphDraft, outputs: Sequence[Operand]) -> None:
    """Keep the steps that the outputs need, and count each operand's readers."""
    graph.uses = uses = Counter(outputs)
    needed = []
    for step in reversed(graph.steps):
        if any(output in uses for output in step.outputs):
            needed.append(step)
            uses.update(step.inputs)
    graph.steps = needed[::-1]


def _apply(draft: Draft, rules: Sequence[Rule]) -> None:
    graph = draft.graph
    steps, graph.steps = graph.steps, []
    for step in steps:
        for rule in rules:
            draft.source, added = step.source, len(graph.steps)
            replacement = rule(draft, step)
            if replacement is None:
                continue
            replacement.outputs = step.outputs
            for new in (*graph.steps[added:], replacement):
                graph.uses.update(new.inputs)
            _release(graph, step)
            graph.producers.update(dict.fromkeys(step.outputs, replacement))
            step = replacement
        graph.steps.append(step)


def _release(graph: GraphDraft, step: Step) -> None:
    """Count a step's inputs as read once less, and so on for the steps that then have no reader."""
    released = [step]
    while released:
        for operand in released.pop().inputs:
            graph.uses[operand] -= 1
            producer = graph.producers.get(operand)
            if producer and not any(graph.uses[output] for output in producer.outputs):
                released.append(producer)


def _drop_idle_reshapes(graph: GraphDraft, outputs: Sequence[Operand]) -> None:
    """Merged reshapes may end where they began."""
    same: dict[Operand, Operand] = {}
    for step in graph.steps:
        step.inputs = [same.get(operand, operand) for operand in step.inputs]
        is_idle = step.name == "RESHAPE" and step.inputs[0].shape == step.output.shape
        if is_idle and step.output.is_sized and step.output not in outputs:
            same[step.output] = step.inputs[0]


def _copy(draft: Draft, operand: Operand) -> Operand:
    """Each output needs an operand of its own that an operation writes."""
    draft.source = None
    copy = blank(operand, lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
    if operand.is_sized and operand.size:
        step = draft.checked("RESHAPE", {"x": operand, "shape": operand.dims}, [copy])
    else:
        step = draft.checked("CAST", {"x": operand}, [copy])
    draft.append(step)
    return step.output
