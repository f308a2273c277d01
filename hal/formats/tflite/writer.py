"""Writing a model as a `.tflite` file."""

from typing import NamedTuple

import numpy as np

from hal.enums import OperationType
from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileSubgraph, FileTensor
from hal.formats.tflite.draft import Call, Draft, call_of
from hal.formats.tflite.mismatches import mismatch_of
from hal.formats.tflite.packing import pack_tflite
from hal.formats.tflite.recurrent import states_of, why_state_is_unwritable
from hal.formats.tflite.recurrent_translations import translate_recurrent
from hal.formats.tflite.signatures import signature_of
from hal.formats.tflite.tensors import with_value
from hal.formats.tflite.translations import translate
from hal.io.files import errors_inside
from hal.model import Array, Graph, Model, Operand


class _Variable(NamedTuple):
    """A part of a model's state."""

    before: Operand
    after: Operand
    initial: Array


def model_to_tflite(model: Model) -> bytes:
    """The file for a model. An operation that no builtins compute exactly is refused.

    A file does not say how to round: that is up to the kernels that run it.
    """
    graphs = [model.main, *model.main.referenced]
    positions = {graph: position for position, graph in enumerate(graphs)}
    befores = model.main.inputs[len(model.inputs) :]
    afters = model.main.outputs[len(model.outputs) :]
    variables = list(map(_Variable, befores, afters, model.state))
    lasting = {v.before for v in variables if _is_variable_tensor(model.main, v)}
    resources = [variable for variable in variables if variable.before not in lasting]

    main = Draft()
    if resources:
        main.add("CALL_ONCE", [], [], init_subgraph_index=len(graphs))
    for resource in resources:
        main.add("READ_VARIABLE", [_handle(main, resource)], [resource.before])
    _add_operations(main, model.main, positions, lasting)
    for resource in resources:
        main.add("ASSIGN_VARIABLE", [_handle(main, resource), resource.after], [])

    subgraphs = [main.finished(model.inputs, model.outputs)]
    subgraphs += [_subgraph(graph, positions) for graph in model.main.referenced]
    if resources:
        subgraphs.append(_initializer(resources))
    return pack_tflite(subgraphs, signature_of(model, subgraphs[0]))


def _subgraph(graph: Graph, positions: dict[Graph, int]) -> FileSubgraph:
    draft = Draft()
    _add_operations(draft, graph, positions, lasting=set())
    return draft.finished(graph.inputs, graph.outputs)


def _initializer(resources: list[_Variable]) -> FileSubgraph:
    draft = Draft()
    for resource in resources:
        value = with_value(resource.before, resource.initial)
        draft.add("ASSIGN_VARIABLE", [_handle(draft, resource), value], [])
    return draft.finished([], [])


def _is_variable_tensor(graph: Graph, variable: _Variable) -> bool:
    """Whether the state is a recurrent operation's own, and starts as LiteRT starts those."""
    before, after, initial = variable
    op = graph.operations[graph.producers[after.index]]
    if not any((state.before, state.after) == (before, after) for state in states_of(op)):
        if any(state.after is after for state in states_of(op)):
            raise InvalidModel("in LiteRT, its new state can only replace its old one", where=op)
        return False
    if graph.consumers[before.index] != [op.index] or np.any(initial != before.zero_point):
        raise InvalidModel("in LiteRT, its state must start at zero and be its own", where=op)
    return True


def _handle(draft: Draft, resource: _Variable) -> FileTensor:
    handle = FileTensor("RESOURCE", (), name=f"state {resource.before.index}")
    draft.add("VAR_HANDLE", [], [handle], container="", shared_name=handle.name)
    return handle


def _add_operations(
    draft: Draft, graph: Graph, positions: dict[Graph, int], lasting: set[Operand]
) -> None:
    for op in graph.operations:
        with errors_inside(op):
            call = call_of(draft, op)
            if call.operation in (OperationType.IF.name, OperationType.WHILE.name):
                _add_control_flow(call, positions)
            elif reason := mismatch_of(call) or why_state_is_unwritable(op, graph):
                raise InvalidModel(reason)
            elif states := states_of(op):
                translate_recurrent(call, states, lasting)
            else:
                translate(call)


def _add_control_flow(call: Call, positions: dict[Graph, int]) -> None:
    arguments, operands = call.arguments, list(call.arguments["operands"])
    if call.operation == OperationType.IF.name:
        call.draft.add(
            "IF",
            [arguments["condition"], *operands],
            call.outputs,
            then_subgraph_index=positions[arguments["then_graph"]],
            else_subgraph_index=positions[arguments["else_graph"]],
        )
        return
    if not len(call.outputs) == len(arguments["body_graph"].outputs) == len(operands):
        raise InvalidModel("LiteRT's loops must update and return every one of their operands")
    call.draft.add(
        "WHILE",
        operands,
        call.outputs,
        cond_subgraph_index=positions[arguments["condition_graph"]],
        body_subgraph_index=positions[arguments["body_graph"]],
    )
