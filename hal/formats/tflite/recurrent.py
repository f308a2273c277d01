"""Recurrent builtins, which change their state in place where the HAL's operations return it."""

from typing import Any, NamedTuple

from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.step import Results, Step
from hal.operand import Operand

_QUANTIZED_LSTM = "litert.QUANTIZED_SEQUENCE_LSTM"
_GATE_SCALES = ("input_gate_scale", "forget_gate_scale", "cell_gate_scale", "output_gate_scale")


class Recurrence(NamedTuple):
    state_inputs: tuple[int, ...]
    """Which of the builtin's inputs are its state."""
    state_first: bool = False
    """Whether the HAL's operation returns the state before the result."""


RECURRENCES = {
    "RNN": Recurrence((4,), state_first=True),
    "SVDF": Recurrence((4,), state_first=True),
    "LSTM": Recurrence((18, 19), state_first=True),
    "UNIDIRECTIONAL_SEQUENCE_RNN": Recurrence((4,)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Recurrence((18, 19)),
    "BIDIRECTIONAL_SEQUENCE_RNN": Recurrence((4, 8)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Recurrence((35, 36, 37, 38)),
}


def lowered_recurrent(step: Step) -> dict[FileTensor, Operand]:
    """Add the operation, and give the new values of its outputs and of its state."""
    operator = step.operator
    recurrence = RECURRENCES[operator.name]
    # Some converters write an empty tensor for one that is omitted.
    step.inputs = [o if o is None or o.is_variable or o.size else None for o in step.inputs]
    states = [_next_value_of(step.input(position)) for position in recurrence.state_inputs]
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


def _next_value_of(state: Operand) -> Operand:
    return Operand(state.type, scale=state.scale, zero_point=state.zero_point, name=state.name)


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
        "hidden_zero_point": next(iter(hidden.zero_points), 0),
    }
