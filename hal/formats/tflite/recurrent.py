"""Recurrent builtins, which change their state in place where the HAL's operations return it."""

from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.draft import Call
from hal.formats.tflite.step import Results, Step
from hal.formats.tflite.tensors import blank_like, with_value
from hal.graph import Graph, Operation
from hal.operand import Array, Operand

_QUANTIZED_LSTM = "litert.QUANTIZED_SEQUENCE_LSTM"
_BIDIRECTIONAL_INPUTS = 48
_GATE_SCALES = ("input_gate_scale", "forget_gate_scale", "cell_gate_scale", "output_gate_scale")


class Recurrence(NamedTuple):
    state_inputs: tuple[int, ...]
    """Which of the builtin's inputs are its state."""
    state_first: bool = False
    """Whether the HAL's operation returns the state before the result."""


class State(NamedTuple):
    parameter: str
    before: Operand
    after: Operand | None


RECURRENCES = {
    "RNN": Recurrence((4,), state_first=True),
    "SVDF": Recurrence((4,), state_first=True),
    "LSTM": Recurrence((18, 19), state_first=True),
    "UNIDIRECTIONAL_SEQUENCE_RNN": Recurrence((4,)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Recurrence((18, 19)),
    "BIDIRECTIONAL_SEQUENCE_RNN": Recurrence((4, 8)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Recurrence((35, 36, 37, 38)),
}
RECURRENT_OPERATIONS = frozenset({*RECURRENCES, _QUANTIZED_LSTM})


def lowered_recurrent(step: Step) -> dict[FileTensor, Operand]:
    """Add the operation, and give the new values of its outputs and of its state."""
    operator = step.operator
    if step.options.get("kernel_type") == "BASIC":
        return _basic_lstm(step)
    recurrence = RECURRENCES[operator.name]
    step.correct_old_hybrid_weights()
    # Some converters write an empty tensor for one that is omitted.
    step.inputs = [o if o is None or o.is_variable or o.size else None for o in step.inputs]
    states = [blank_like(o, name=o.name) for o in map(step.input, recurrence.state_inputs)]
    outputs = [step.output(position=position) for position in range(len(operator.outputs))]
    if step.x.is_quantized or not step.input(2).is_quantized:
        step.options["asymmetric_quantize_inputs"] = False

    results: Results
    if step.x.is_quantized and operator.name.endswith("LSTM") and len(states) == 2:
        results = step.add(_QUANTIZED_LSTM, _quantized_lstm_arguments(step), *outputs, *states)
    elif recurrence.state_first:
        scratch = [Operand(step.x.type)] if operator.name == "LSTM" else []
        given = step.add(step.form().operation, step.arguments(), *scratch, *states, *outputs)
        results = [given[-1], *given[len(scratch) : -1]]
    else:
        results = step.add(step.form().operation, step.arguments(), *outputs, *states)
    tensors = [*operator.outputs, *(operator.inputs[i] for i in recurrence.state_inputs)]
    return {tensor: value for tensor, value in zip(tensors, results, strict=True) if tensor}


def _basic_lstm(step: Step) -> dict[FileTensor, Operand]:
    """An early form, with one matrix whose rows are the input, cell, forget and output gates'."""
    x, output_state, weights, bias, cell_state = map(step.input, range(5))
    units = bias.size // 4
    if weights.value is None or bias.value is None or len(step.operator.outputs) < 2:
        raise InvalidModel("a basic LSTM needs constant weights, and outputs for its state")
    if not (weights.rank == 2 and len(weights.value) == bias.size == 4 * units > 0):
        raise InvalidModel("a basic LSTM needs a bias and a row of weights for each of four gates")

    def by_gate(like: Operand, values: Array) -> list[Operand]:
        return [with_value(like, np.split(values, 4)[gate]) for gate in (0, 2, 1, 3)]

    # LiteRT multiplies `x` by the first columns. So does QUANTIZED_16BIT_LSTM, but it takes those
    # from its recurrent weights.
    first, rest = np.hsplit(weights.value, [units if x.is_quantized else -units])
    if x.is_quantized:
        first, rest, bias = rest, first, replace(bias, scale=x.scale * weights.scale)
    arguments = {
        "x": x,
        "input_weights": by_gate(weights, first),
        "recurrent_weights": by_gate(weights, rest),
        "biases": by_gate(bias, bias.data.ravel()),
        "output_state": output_state,
        "cell_state": cell_state,
    }
    outputs = step.output(position=1), step.output(position=0)
    if x.is_quantized:
        cell, result = step.add("QUANTIZED_16BIT_LSTM", arguments, *outputs)
    else:
        omitted = dict.fromkeys(("peephole_weights", "projection_weights", "projection_bias"))
        *_, cell, result = step.add("LSTM", arguments | omitted, *[blank_like(x)] * 2, *outputs)
    inputs, (result_tensor, cell_tensor, *_) = step.operator.inputs, step.operator.outputs
    values = {result_tensor: result, cell_tensor: cell, inputs[1]: result, inputs[4]: cell}
    return {tensor: value for tensor, value in values.items() if tensor}


def states_of(op: Operation) -> list[State]:
    """The state that an operation carries, if it is recurrent."""
    name = op.base_type.name
    if name not in RECURRENT_OPERATIONS:
        return []
    before = {key: value for key, value in vars(op.args).items() if key.endswith("state")}
    if name in RECURRENCES and RECURRENCES[name].state_first:
        after = op.outputs[-1 - len(before) : -1]
    else:
        after = op.outputs[1 if getattr(op.args, "merge_outputs", True) else 2 :]
    return [State(name, before[name], output) for name, output in zip_longest(before, after)]


def why_state_is_unwritable(op: Operation, graph: Graph) -> str | None:
    """In a file nothing says that the state changes, so LiteRT could run its readers too soon."""
    if any(state.after and graph.consumers[state.after.index] for state in states_of(op)):
        return "in LiteRT, no other operation can read its new state"
    return None


def translate_recurrent(call: Call, states: Sequence[State], lasting: Container[Operand]) -> None:
    """Each state becomes a variable tensor. One that is not `lasting` is set at each execution."""
    draft = call.draft
    for name, before, after in states:
        variable = call.arguments[name] = after or blank_like(before, before.shape)
        draft.amend(variable, is_variable=True)
        if before not in lasting:
            if call.operation == "SVDF":
                raise InvalidModel("LiteRT orders this state differently, so it cannot be given")
            draft.add("CAST", [before], [variable])

    further = _quantized_lstm_options(call) if call.operation == _QUANTIZED_LSTM else {}
    builtin, inputs, options = call.spelling()
    if not all(operand.is_sized for operand in inputs[1:] if operand):
        raise InvalidModel("LiteRT needs to know the shapes of its weights and its state")
    if options.get("fused_activation_function") == "SIGMOID":
        raise InvalidModel("a file cannot name the SIGMOID activation")
    if any(inputs[_BIDIRECTIONAL_INPUTS:]):
        raise InvalidModel("LiteRT's bidirectional LSTM has no layer normalisation")
    results = [o for o in call.outputs if o not in {state.after for state in states}]
    if builtin == "LSTM":
        scratch = results.pop(0)
        draft.copy(with_value(scratch, np.zeros(scratch.nominal_shape, scratch.dtype)), scratch)
    draft.add(builtin, inputs[:_BIDIRECTIONAL_INPUTS], results, **options, **further)


def _quantized_lstm_options(call: Call) -> dict[str, Any]:
    take = call.arguments.pop
    gates = [FileTensor("INT16", (0,), scales=[take(n)], zero_points=[0]) for n in _GATE_SCALES]
    hidden = FileTensor(
        "INT8", (0,), scales=[take("hidden_scale")], zero_points=[take("hidden_zero_point")]
    )
    if call.x.rank != 3:
        raise InvalidModel("only a quantised LSTM over a sequence can be written")
    return {"intermediates": [*gates, hidden], "fused_activation_function": "TANH"}


def _quantized_lstm_arguments(step: Step) -> dict[str, Any]:
    """The file keeps the quantisation of the gates in tensors that hold nothing."""
    intermediates = step.operator.intermediates
    if len(intermediates) != len(_GATE_SCALES) + 1 or not intermediates[-1].scales:
        raise InvalidModel("a quantised LSTM must have 16-bit gates, and five intermediates")
    *gates, hidden = intermediates
    scales = {n: gate.scales[0] for n, gate in zip(_GATE_SCALES, gates, strict=True) if gate.scales}
    return {
        **step.arguments(_QUANTIZED_LSTM),
        **scales,
        "hidden_scale": hidden.scales[0],
        "hidden_zero_point": hidden.zero_point,
    }
