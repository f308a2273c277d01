"""IF and WHILE."""

from collections.abc import Sequence
from typing import Annotated

from hal.enums import OperandType, OperationType
from hal.model.graph import Graph
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import VIEW
from hal.operations.parameters import OperandListCodec, SubgraphCodec
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import ANY_TENSOR, BOOL8, NO_TYPES, PER_CHANNEL, V1_3

Subgraph = Annotated[Graph, SubgraphCodec()]
Operands = Annotated[
    tuple[Operand, ...], OperandListCodec(frozenset(OperandType) - {OperandType.SUBGRAPH})
]


@declare(OperationType.IF, VIEW, since={BOOL8: V1_3}, wider=NO_TYPES)
def if_(
    rules: Rules,
    condition: Operand,
    then_graph: Subgraph,
    else_graph: Subgraph,
    operands: Operands = (),
) -> list[Shape | None]:
    """Run one of two subgraphs on `operands`, as the one-element `condition` says."""
    outputs = [rules.output_like(output) for output in then_graph.outputs]
    _check_condition(rules, condition, "`condition`")
    for name, branch in (("then_graph", then_graph), ("else_graph", else_graph)):
        _check_agree(rules, branch.inputs, operands, f"the inputs of `{name}`")
        _check_agree(rules, branch.outputs, outputs, f"the outputs of `{name}`")
    return [
        _shape_of_either(*pair) for pair in zip(then_graph.outputs, else_graph.outputs, strict=True)
    ]


@declare(OperationType.WHILE, VIEW, since={ANY_TENSOR - PER_CHANNEL: V1_3}, wider=NO_TYPES)
def while_(
    rules: Rules, condition_graph: Subgraph, body_graph: Subgraph, operands: Operands
) -> list[Shape | None]:
    """Run `body_graph` on `operands` for as long as `condition_graph` holds for them.

    The body's outputs replace the leading operands, and the first of those are the results.
    """
    carried = len(body_graph.outputs)
    count = rules.output_count or carried
    rules.require(
        count <= carried <= len(operands),
        f"`body_graph` has {carried} outputs, but needs from {count} to {len(operands)}",
    )
    outputs = [rules.output_like(operand) for operand in operands[:count]]
    rules.require(len(condition_graph.outputs) == 1, "`condition_graph` must have one output")
    _check_condition(rules, condition_graph.outputs[0], "the output of `condition_graph`")
    _check_agree(rules, condition_graph.inputs, operands, "the inputs of `condition_graph`")
    _check_agree(rules, body_graph.inputs, operands, "the inputs of `body_graph`")
    _check_agree(rules, body_graph.outputs, body_graph.inputs[:carried], "the body's outputs")
    _check_agree(rules, body_graph.outputs[:count], outputs, "the outputs of `body_graph`")
    return [_shape_of_either(operands[i], body_graph.outputs[i]) for i in range(count)]


def _check_condition(rules: Rules, condition: Operand, name: str) -> None:
    message = f"{name} must be TENSOR_BOOL8 [1], not {condition}"
    rules.require(condition.type in BOOL8 and condition.size == 1, message)
    rules.nnapi(condition.accepts_shape((1,)), message)


def _check_agree(
    rules: Rules, inner: Sequence[Operand], outer: Sequence[Operand], what: str
) -> None:
    rules.require(len(inner) == len(outer), f"{what} number {len(inner)}, not {len(outer)}")
    for position, (ours, theirs) in enumerate(zip(inner, outer, strict=True)):
        rules.require(
            (ours.type, ours.scale, ours.zero_point)
            == (theirs.type, theirs.scale, theirs.zero_point)
            and (theirs.shape is None or ours.accepts_shape(theirs.shape)),
            f"{what} have {ours} at {position}, where {theirs} is needed",
        )


def _shape_of_either(one: Operand, other: Operand) -> Shape | None:
    """What is known of a result that may be either operand."""
    if one.shape is None or other.shape is None or one.rank != other.rank:
        return None
    pairs = zip(one.shape, other.shape, strict=True)
    return tuple(size if size is not None and size == rival else UNKNOWN for size, rival in pairs)
