"""If, Loop and Scan, and the sequences and optionals that pass through them."""

from collections.abc import Sequence

import numpy as np
from onnx import GraphProto

from hal.formats.onnx.drafting import GraphDraft, Tensor, concatenate, gather, require, split
from hal.formats.onnx.lowerings.loops import Loop, Turn, stacked, subgraphs, tensors
from hal.formats.onnx.lowerings.movement import flipped
from hal.formats.onnx.lowerings.node import Node, Results, Value, lowering
from hal.operations import OutputRequest

_MAX_PARTS = 10_000
_TURNS_OF_AN_INNER_LOOP = 10


@lowering("If")
def if_(node: Node) -> Results:
    condition, branches = node.x, (node["then_branch"], node["else_branch"])
    for branch in branches:
        require(len(branch.output) == node.output_count, "a branch has other outputs than it has")
    if condition.is_known:
        return node.scope.run(branches[0 if condition.item() else 1], [])
    drafts = []
    for branch in branches:
        with node.draft.inside(GraphDraft()) as graph:
            given = tensors(node.scope.run(branch, [], may_be_skipped=True))
            outputs = [tensor.natural for tensor in given]
        drafts.append((graph, (), outputs))
    graphs, captured = subgraphs(node.draft, drafts)
    test, request = condition.reshaped([1]).natural, OutputRequest(count=node.output_count)
    results = node.draft.add_several("IF", test, *graphs, captured, outputs=request)
    return [Tensor(node.draft, result) for result in results]


@lowering("Loop")
def loop(node: Node) -> Results:
    # Runtimes heed the body's condition even where the node has none to begin with.
    count, condition = node.optional(0), node.optional(1) or node.constant(True)
    graph, states = node["body"], node.values()[2:]
    require(len(graph.output) > len(states), "its body has too few outputs")
    if count and count.is_known and count.item() <= 0 and len(graph.output) == len(states) + 1:
        return states

    def body(number: Tensor, goes_on: Tensor, current: Sequence[Value]) -> Turn:
        condition, *results = node.scope.run(graph, [number, goes_on, *current])
        return Turn(results[: len(states)], results[len(states) :], condition)

    is_counted = count and condition.is_known and condition.item() and _keeps_condition(node, graph)
    return Loop(node, body, _weight(graph), count, None if is_counted else condition).run(states)


def _keeps_condition(node: Node, body: GraphProto) -> bool:
    """Whether the body gives back the condition that it gets, as that of a `for` loop does."""
    name = body.output[0].name
    for inner in reversed(body.node):
        if inner.op_type == "Identity" and inner.output[:1] == [name]:
            name = inner.input[0]
    return name in (body.input[1].name, *filter(None, node.proto.input[1:2]))


def _weight(graph: GraphProto) -> int:
    """About how many nodes one turn of a body makes, with the loops inside it."""
    return len(graph.node) + sum(
        _weight(attribute.g) * (1 if node.op_type == "If" else _TURNS_OF_AN_INNER_LOOP)
        for node in graph.node
        for attribute in node.attribute
        if attribute.HasField("g")
    )


@lowering("Scan")
def scan(node: Node) -> Results:
    if node.version >= 9:
        return _scanned(node, node.inputs(), node.get("scan_input_directions"))
    # Opset 8 scans each item of a batch on its own.
    inputs = [node.input(position) for position in range(1, len(node.proto.input))]
    items = zip(*(_unstacked(x, 0) for x in inputs), strict=True)
    results = [_scanned(node, item, node.get("directions")) for item in items]
    return [stacked(parts) for parts in zip(*results, strict=True)]


def _scanned(node: Node, inputs: Sequence[Tensor], backwards: list[int] | None) -> list[Tensor]:
    graph, scanned = node["body"], node["num_scan_inputs"]
    require(0 < scanned <= len(inputs), f"`num_scan_inputs` cannot be {scanned}")
    kept = len(inputs) - scanned
    axes = node.get("scan_input_axes") or [0] * scanned
    sequences = [
        flipped(x.moved(axis, 0), 0) if is_backward else x.moved(axis, 0)
        for x, axis, is_backward in zip(
            inputs[kept:], axes, backwards or [0] * scanned, strict=True
        )
    ]
    lengths = {x.length(0) for x in sequences}
    require(len(lengths) == 1, "the inputs that it scans differ in length")

    def body(number: Tensor, _: Tensor, states: Sequence[Value]) -> Turn:
        results = node.scope.run(graph, [*states, *(gather(x, number, 0) for x in sequences)])
        return Turn(results[:kept], results[kept:])

    count = node.constant(lengths.pop(), np.int64)
    results = tensors(Loop(node, body, _weight(graph) + scanned, count).run(inputs[:kept]))
    stacks, zeros = results[kept:], [0] * (len(results) - kept)
    settings = (node.get(f"scan_output_{name}") or zeros for name in ("axes", "directions"))
    return results[:kept] + [
        (flipped(stack, 0) if is_backward else stack).moved(0, axis)
        for stack, axis, is_backward in zip(stacks, *settings, strict=True)
    ]


def _unstacked(x: Tensor, axis: int) -> list[Tensor]:
    return [part.squeezed(axis) for part in split(x, axis, _parts(x.length(x.axis(axis)), 1))]


def _parts(total: int, each: int) -> list[int]:
    require(each > 0, f"it cannot cut {total} by {each}")
    require(total // each <= _MAX_PARTS, f"its parts are over the limit of {_MAX_PARTS:,}")
    return [min(each, total - start) for start in range(0, total, each)]


def _sequence(node: Node) -> tuple[Tensor, ...]:
    value = node.value(0)
    require(isinstance(value, tuple), "its first input must be a sequence")
    return value if isinstance(value, tuple) else ()


def _position(node: Node, position: int, default: int, highest: int) -> int:
    given, length = node.optional(position), len(_sequence(node))
    index = default if given is None else int(given.item())
    require(-length <= index <= highest, f"a sequence of {length} has no position {index}")
    return index + length if index < 0 else index


@lowering("SequenceConstruct", "SequenceEmpty")
def sequence_construct(node: Node) -> Results:
    node.ignore("dtype")
    return [tuple(node.inputs())]


@lowering("SplitToSequence")
def split_to_sequence(node: Node) -> Results:
    x, sizes, axis, keeps_axis = node.x, node.optional(1), node["axis"], node["keepdims"]
    if sizes is not None and sizes.rank:
        return [tuple(split(x, axis, sizes.ints()))]
    if sizes is None and not keeps_axis:
        return [tuple(_unstacked(x, axis))]
    return [tuple(split(x, axis, _parts(x.length(x.axis(axis)), sizes.item() if sizes else 1)))]


@lowering("ConcatFromSequence")
def concat_from_sequence(node: Node) -> Tensor:
    return (stacked if node["new_axis"] else concatenate)(_sequence(node), node["axis"])


@lowering("SequenceAt")
def sequence_at(node: Node) -> Tensor:
    parts = _sequence(node)
    return parts[_position(node, 1, 0, len(parts) - 1)]


@lowering("SequenceInsert")
def sequence_insert(node: Node) -> Results:
    parts = _sequence(node)
    index = _position(node, 2, len(parts), len(parts))
    return [(*parts[:index], node.input(1), *parts[index:])]


@lowering("SequenceErase")
def sequence_erase(node: Node) -> Results:
    parts = _sequence(node)
    index = _position(node, 1, -1, len(parts) - 1)
    return [(*parts[:index], *parts[index + 1 :])]


@lowering("SequenceLength")
def sequence_length(node: Node) -> Tensor:
    return node.constant(len(_sequence(node)), np.int64)


@lowering("Optional", "OptionalGetElement")
def optional(node: Node) -> Results:
    node.ignore("type")
    require(node.op_type == "Optional" or node.value(0) is not None, "its optional is empty")
    return [node.value(0)]


@lowering("OptionalHasElement")
def optional_has_element(node: Node) -> Tensor:
    return node.constant(node.value(0) is not None)
