"""Long short-term memory, in floats."""

from collections.abc import Callable

import numpy as np

from drivers.cpu.elementwise import Unary
from drivers.cpu.recurrence import (
    ACTIVATIONS,
    Recurrence,
    States,
    both_ways,
    feed_all,
    float_feed,
    float_product,
    real_values,
    sigmoid,
)
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.lstm_cell import Cell, Gate

_LAYER_NORM_EPSILON = 1e-8


@kernel(OperationType.LSTM)
def lstm(op: Operation, arithmetic: Arithmetic) -> Run:
    layer = _layer(op, Cell.of_arguments(op.args))

    def run(x: Array, *states: Array) -> list[Array]:
        output, cell_state = layer.once(x, states)
        return [np.zeros(op.output.dims, np.float32), output, cell_state, output]

    return run


@kernel(OperationType.UNIDIRECTIONAL_SEQUENCE_LSTM)
def unidirectional_sequence_lstm(op: Operation, arithmetic: Arithmetic) -> Run:
    layer = _layer(op, Cell.of_arguments(op.args))
    return lambda x, *states: layer.over(x, states, op.args.time_major)[: len(op.outputs)]


@kernel(OperationType.BIDIRECTIONAL_SEQUENCE_LSTM)
def bidirectional_sequence_lstm(op: Operation, arithmetic: Arithmetic) -> Run:
    parts = ("weights", "layer_norm_weights", "aux_weights")
    forward, backward = (
        _layer(op, Cell.of_direction(*(getattr(op.args, f"{direction}_{part}") for part in parts)))
        for direction in ("forward", "backward")
    )
    has_weights = op.args.forward_aux_weights is not None

    def run(x: Array, *rest: Array) -> list[Array]:
        states, aux_x = (rest[0:2], rest[2:4]), rest[4]
        return both_ways(op, (forward, backward), states, x, aux_x, aux_has_weights=has_weights)

    return run


def _layer(op: Operation, cell: Cell) -> Recurrence:
    activation = ACTIVATIONS[op.args.activation]
    # With layer normalisation, the bias is added after it.
    feeds = [
        float_feed(op, g.input_weights, None if g.layer_norm_weights else g.bias, g.aux_weights)
        for g in cell.active_gates
    ]
    *input_gate, forget_gate, cell_gate, output_gate = (_gate(op, g) for g in cell.active_gates)
    project = _projection(op, cell)

    def step(fed: Array, states: States) -> States:
        output, memory = states
        forget = sigmoid(forget_gate(fed[:, -3], output, memory))
        admit = sigmoid(input_gate[0](fed[:, 0], output, memory)) if input_gate else 1 - forget
        candidate = activation(cell_gate(fed[:, -2], output, memory))
        memory = _clipped(forget * memory + admit * candidate, op.args.cell_clip)
        reveal = sigmoid(output_gate(fed[:, -1], output, memory))
        return project(reveal * activation(memory)), memory

    return Recurrence(feed_all(feeds), step)


def _gate(op: Operation, gate: Gate) -> Callable[[Array, Array, Array], Array]:
    """A gate before its activation, from the inputs' share, the last output and the cell state."""
    from_output = float_product(op, gate.recurrent_weights)
    peephole, gain, bias = map(
        real_values, (gate.peephole_weights, gate.layer_norm_weights, gate.bias)
    )

    def compute(fed: Array, output: Array, memory: Array) -> Array:
        total: Array = fed + from_output(output)
        if gate.peephole_weights:
            total += peephole * memory
        if gate.layer_norm_weights:
            total -= total.mean(axis=1, keepdims=True)
            variance = np.square(total).mean(axis=1, keepdims=True)
            total = total / np.sqrt(variance + _LAYER_NORM_EPSILON) * gain + bias
        return total

    return compute


def _projection(op: Operation, cell: Cell) -> Unary:
    if cell.projection_weights is None:
        return lambda hidden: hidden
    product, bias = float_product(op, cell.projection_weights), real_values(cell.projection_bias)
    return lambda hidden: _clipped(bias + product(hidden), op.args.projection_clip)


def _clipped(x: Array, bound: float) -> Array:
    return np.clip(x, -bound, bound) if bound > 0 else x
