"""Recurrent builtins as HAL operations."""

from dataclasses import replace
from typing import Any

import numpy as np

from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.recurrent import GATE_SCALES, QUANTIZED_LSTM, RECURRENCES
from hal.formats.tflite.step import Results, Step
from hal.formats.tflite.tensors import blank_like, with_value
from hal.model import Array, Operand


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
        results = step.add(QUANTIZED_LSTM, _quantized_lstm_arguments(step), *outputs, *states)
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


def _quantized_lstm_arguments(step: Step) -> dict[str, Any]:
    """The file keeps the quantisation of the gates in tensors that hold nothing."""
    intermediates = step.operator.intermediates
    if len(intermediates) != len(GATE_SCALES) + 1 or not intermediates[-1].scales:
        raise InvalidModel("a quantised LSTM must have 16-bit gates, and five intermediates")
    *gates, hidden = intermediates
    scales = {n: gate.scales[0] for n, gate in zip(GATE_SCALES, gates, strict=True) if gate.scales}
    return {
        **step.arguments(QUANTIZED_LSTM),
        **scales,
        "hidden_scale": hidden.scales[0],
        "hidden_zero_point": hidden.zero_point,
    }
