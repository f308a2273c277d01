"""Recurrent layers in floats: ONNX's LSTM where that has the cell, and otherwise a Scan."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hal.enums import FusedActivation
from hal.formats.onnx.writing.call import Call, activated, translates
from hal.formats.onnx.writing.dynamic_range import dynamic_range_product
from hal.formats.onnx.writing.values import (
    Body,
    Port,
    Value,
    concat,
    constant,
    node,
    nodes,
    reduced,
)
from hal.model import Operand
from hal.operations.lstm_cell import Cell, Gate

_LAYER_NORM_EPSILON = 1e-8
_SWAPPED = (1, 0, 2)


class _Layer(NamedTuple):
    step: Callable[[Sequence[Value], Sequence[Value]], list[Value]]
    """The next states, from one time's inputs and the last states. The first is also the output."""
    plain_cell: Cell | None = None
    """Set if ONNX's LSTM computes the same."""


def _activation(call: Call, x: Value) -> Value:
    name = call.args.activation.name
    if name in FusedActivation.__members__:
        return activated(x, FusedActivation[name])
    return node(name.title(), x)


def _product(call: Call, x: Value, weights: Operand) -> Value:
    if not weights.is_quantized:
        return node("MatMul", x, call.real(weights, (1, 0)).cast(np.float32))
    asymmetric = call.args.asymmetric_quantize_inputs
    return dynamic_range_product(call, x, weights, (1, 0), asymmetric=asymmetric)


def _sum(call: Call, gate: Gate, inputs: Sequence[Value], output: Value) -> Value:
    total = _product(call, inputs[0], gate.input_weights)
    if gate.aux_weights:
        total += _product(call, inputs[1], gate.aux_weights)
    return total + _product(call, output, gate.recurrent_weights)


def _clipped(x: Value, bound: float) -> Value:
    return x.clip(-bound, bound) if bound > 0 else x


def _lstm_layer(call: Call, cell: Cell) -> _Layer:
    args = call.args

    def step(inputs: Sequence[Value], states: Sequence[Value]) -> list[Value]:
        def before_activation(gate: Gate, memory: Value) -> Value:
            total = _sum(call, gate, inputs, states[0])
            if gate.peephole_weights:
                total += call.precise(gate.peephole_weights) * memory
            if gate.layer_norm_weights:
                gain = call.precise(gate.layer_norm_weights)
                total = node("LayerNormalization", total, gain, epsilon=_LAYER_NORM_EPSILON)
            return total + call.precise(gate.bias) if gate.bias else total

        input_gate, forget_gate, cell_gate, output_gate = cell.gates
        memory = states[1]
        forget = node("Sigmoid", before_activation(forget_gate, memory))
        admit = 1 - forget
        if not cell.is_coupled:
            admit = node("Sigmoid", before_activation(input_gate, memory))
        candidate = _activation(call, before_activation(cell_gate, memory))
        memory = _clipped(forget * memory + admit * candidate, args.cell_clip)
        output = node("Sigmoid", before_activation(output_gate, memory)) * _activation(call, memory)
        if cell.projection_weights:
            output = _product(call, output, cell.projection_weights)
            if cell.projection_bias:
                output += call.precise(cell.projection_bias)
            output = _clipped(output, args.projection_clip)
        return [output, memory]

    gate = cell.gates[1]
    extras = (
        cell.projection_weights,
        gate.peephole_weights,
        gate.layer_norm_weights,
        gate.aux_weights,
    )
    is_plain = not (any(extras) or cell.is_coupled or gate.input_weights.is_quantized)
    is_usual = args.activation.name == "TANH" and not args.cell_clip
    return _Layer(step, cell if is_plain and is_usual else None)


def _rnn_layer(call: Call, prefix: str = "") -> _Layer:
    weights, recurrent_weights, bias, aux_weights = (
        getattr(call.args, prefix + part, None)
        for part in ("weights", "recurrent_weights", "bias", "aux_weights")
    )
    gate = Gate(weights, recurrent_weights, None, bias, None, aux_weights)
    return _Layer(
        lambda inputs, states: [
            _activation(call, _sum(call, gate, inputs, states[0]) + call.precise(gate.bias))
        ]
    )


def _over_time(
    call: Call,
    layer: _Layer,
    sequences: Sequence[Operand],
    states: Sequence[Operand],
    *,
    backward: bool = False,
) -> list[Value]:
    """The output at each time, followed by the last states."""
    call.require(sequences[0].size > 0, "ONNX's recurrent operators take no empty sequence")
    order = (0, 1, 2) if call.args.time_major else _SWAPPED
    inputs = [call.precise(sequence).transpose(order) for sequence in sequences]
    initial = [call.precise(state) for state in states]
    if layer.plain_cell:
        outputs, *last = _plain_lstm(call, layer.plain_cell, inputs[0], initial, backward)
        return [outputs.transpose(order), *last]
    before, now = ([Value(each.dtype) for each in values] for values in (initial, inputs))
    after = layer.step(now, before)
    # The body reads the weights of the graph around it.
    weights = [call.stored(o) for o in call.op.inputs if o.is_variable and o.is_tensor]
    *last, outputs = nodes(
        "Scan",
        [*initial, *inputs],
        [np.float32] * (len(after) + 1),
        body=Body([*map(Port, [*before, *now])], [*map(Port, [*after, after[0]])], weights),
        num_scan_inputs=len(inputs),
        scan_input_directions=[int(backward)] * len(inputs),
        scan_output_directions=[int(backward)],
    )
    return [outputs.transpose(order), *last]


def _plain_lstm(
    call: Call, cell: Cell, x: Value, states: Sequence[Value], backward: bool
) -> list[Value]:
    input_gate, forget_gate, cell_gate, output_gate = cell.gates
    gates = input_gate, output_gate, forget_gate, cell_gate
    units = int(forget_gate.input_weights.dims[0])

    def joined(parts: Sequence[Value]) -> Value:
        arrays = [part.data for part in parts if part.data is not None]
        if len(arrays) == len(parts):
            return constant(np.concatenate(arrays)[np.newaxis])
        return concat(parts, 0).unsqueeze(0)

    weights = joined([call.precise(gate.input_weights) for gate in gates])
    recurrent = joined([call.precise(gate.recurrent_weights) for gate in gates])
    no_second_bias = constant(np.zeros(4 * units, np.float32))
    biases = joined([*(call.precise(gate.bias) for gate in gates), no_second_bias])
    outputs, *last = nodes(
        "LSTM",
        [x, weights, recurrent, biases, None, *(state.unsqueeze(0) for state in states)],
        [np.float32] * 3,
        hidden_size=units,
        direction="reverse" if backward else "forward",
    )
    return [outputs.squeeze(1), *(state.squeeze(0) for state in last)]


@translates("LSTM")
def lstm(call: Call) -> list[Value]:
    args = call.args
    states = [call.precise(args.output_state), call.precise(args.cell_state)]
    output, memory = _lstm_layer(call, Cell.of_arguments(args)).step([call.precise(args.x)], states)
    scratch = constant(np.zeros([int(size) for size in call.output.dims], np.float32))
    return [scratch, output, memory, output]


@translates("RNN")
def rnn(call: Call) -> list[Value]:
    return _rnn_layer(call).step([call.precise(call.args.x)], [call.precise(call.args.state)]) * 2


@translates("UNIDIRECTIONAL_SEQUENCE_LSTM")
def unidirectional_sequence_lstm(call: Call) -> list[Value]:
    args = call.args
    layer = _lstm_layer(call, Cell.of_arguments(args))
    return _over_time(call, layer, [args.x], [args.output_state, args.cell_state])


@translates("UNIDIRECTIONAL_SEQUENCE_RNN")
def unidirectional_sequence_rnn(call: Call) -> list[Value]:
    return _over_time(call, _rnn_layer(call), [call.args.x], [call.args.state])


@translates("BIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional(call: Call) -> list[Value]:
    args = vars(call.args)
    x, aux_x = args["x"], args["aux_x"]
    results = []
    for prefix in ("forward_", "backward_"):
        if call.name.endswith("RNN"):
            layer, states = _rnn_layer(call, prefix), [args[f"{prefix}state"]]
        else:
            parts = (args[prefix + p] for p in ("weights", "layer_norm_weights", "aux_weights"))
            layer = _lstm_layer(call, Cell.of_direction(*parts))
            states = [args[f"{prefix}output_state"], args[f"{prefix}cell_state"]]
        backward = prefix == "backward_"
        sequences = [aux_x if backward and aux_x else x]
        if args["forward_aux_weights"]:
            sequences = [x, aux_x]
        results.append(_over_time(call, layer, sequences, states, backward=backward))
    (forth, *forward_states), (back, *backward_states) = results
    outputs = [concat([forth, back], -1)] if args["merge_outputs"] else [forth, back]
    return [*outputs, *forward_states, *backward_states]


@translates("SVDF")
def svdf(call: Call) -> list[Value]:
    args = call.args
    call.require(not args.x.is_quantized, "ONNX has no recurrent operators on integers")
    filters, memory = args.time_weights.dims
    past = call.precise(args.state).reshape([-1, filters, memory]).slice(2, 0, memory - 1)
    newest = _product(call, call.precise(args.x), args.feature_weights).unsqueeze(2)
    features = concat([past, newest], 2)
    terms = features * call.precise(args.time_weights)
    by_unit = terms.reshape([-1, filters // args.rank, args.rank * memory])
    sums = reduced("ReduceSum", by_unit, [2], keep=False)
    shifted = node("Pad", features.slice(2, 1, memory), np.array([0, 0, 0, 0, 0, 1]))
    output = _activation(call, sums + call.precise(args.bias) if args.bias else sums)
    return [shifted.reshape([-1, filters * memory]), output]
