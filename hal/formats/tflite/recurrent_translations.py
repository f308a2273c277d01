"""Recurrent operations as builtins."""

from collections.abc import Container, Sequence
from typing import Any

import numpy as np

from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileTensor
from hal.formats.tflite.draft import Call
from hal.formats.tflite.recurrent import GATE_SCALES, QUANTIZED_LSTM, State
from hal.formats.tflite.tensors import blank_like, with_value
from hal.model import Operand

_BIDIRECTIONAL_INPUTS = 48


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

    further = _quantized_lstm_options(call) if call.operation == QUANTIZED_LSTM else {}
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
    gates = [FileTensor("INT16", (0,), scales=[take(n)], zero_points=[0]) for n in GATE_SCALES]
    hidden = FileTensor(
        "INT8", (0,), scales=[take("hidden_scale")], zero_points=[take("hidden_zero_point")]
    )
    if call.x.rank != 3:
        raise InvalidModel("only a quantised LSTM over a sequence can be written")
    return {"intermediates": [*gates, hidden], "fused_activation_function": "TANH"}
