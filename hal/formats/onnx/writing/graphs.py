"""Translating a graph's operations in turn, and the IF and WHILE that hold further graphs."""

from collections.abc import Sequence

import numpy as np

from hal.enums import Arithmetic
from hal.errors import InvalidModel
from hal.formats.onnx.writing.call import TRANSLATIONS, Call, Tensors, translates
from hal.formats.onnx.writing.values import Body, Port, Value, constant, nodes
from hal.io.files import errors_inside
from hal.model import UNKNOWN, Graph, Operation
from hal.model.unknown import NotYetKnown
from hal.operations import Role


def translated(graph: Graph, inputs: Sequence[Value], arithmetic: Arithmetic) -> list[Value]:
    """The graph's outputs, as expressions of `inputs`."""
    tensors = Tensors(arithmetic)
    for operand, value in zip(graph.inputs, inputs, strict=True):
        tensors.put(operand, value)
    for op in graph.operations:
        with errors_inside(op):
            _translate(op, tensors)
    return [tensors.get(operand) for operand in graph.outputs]


def _translate(op: Operation, tensors: Tensors) -> None:
    if op.type.name == "onnx.DEFERRED":
        raise _needs_sizes()
    if op.base_type.name not in TRANSLATIONS:
        raise InvalidModel("ONNX has no operators that compute it exactly")
    translate, computed = TRANSLATIONS[op.base_type.name]
    for parameter in op.declaration.signature.parameters:
        is_attribute = parameter.codec.role is Role.ATTRIBUTE and parameter.name not in computed
        if is_attribute and getattr(op.args, parameter.name) is UNKNOWN:
            raise InvalidModel(f"ONNX needs `{parameter.name}` to be a constant")
    call = Call(op, tensors)
    if all(output.is_sized and output.size == 0 for output in op.outputs):
        call.give([constant(np.empty(output.dims, output.dtype)) for output in op.outputs])
        return
    try:
        call.give(translate(call))
    except NotYetKnown:
        raise _needs_sizes() from None


def _needs_sizes() -> InvalidModel:
    return InvalidModel(
        "it can be written only once its sizes and weights are known",
        hint="`model.with_input_shapes()` fixes the sizes of the inputs",
    )


@translates("IF")
def if_(call: Call) -> list[Value]:
    operands = [call.stored(operand) for operand in call.args.operands]

    def branch(graph: Graph) -> Body:
        results = translated(graph, operands, call.tensors.arithmetic)
        return Body([], [Port(result) for result in results], operands)

    return nodes(
        "If",
        [call.stored(call.args.condition)],
        [output.dtype for output in call.op.outputs],
        then_branch=branch(call.args.then_graph),
        else_branch=branch(call.args.else_graph),
    )


@translates("WHILE")
def while_(call: Call) -> list[Value]:
    """A Loop tests its condition after each turn, so it is also computed before the first."""
    args, arithmetic = call.args, call.tensors.arithmetic
    operands = [call.stored(operand) for operand in args.operands]
    count = len(args.body_graph.outputs)
    initial, fixed = operands[:count], operands[count:]

    def holds(carried: Sequence[Value]) -> Value:
        return translated(args.condition_graph, [*carried, *fixed], arithmetic)[0].reshape([])

    before = [Value(value.dtype) for value in initial]
    after = translated(args.body_graph, [*before, *fixed], arithmetic)
    counters = [Port(Value(np.dtype(dtype)), ()) for dtype in (np.int64, np.bool_)]
    body = Body([*counters, *map(Port, before)], [Port(holds(after), ()), *map(Port, after)], fixed)
    return nodes("Loop", [None, holds(initial), *initial], [v.dtype for v in initial], body=body)
