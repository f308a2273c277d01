"""Long short-term memory, in integers. Gates enter their activation as Q3.12 and leave as Q0.15."""

import functools
import math
from collections.abc import Callable

import numpy as np

from drivers.cpu.elementwise import (
    Unary,
    fixed_rescaler,
    multiplier_and_shift,
    rescaler,
    truncating_divide,
)
from drivers.cpu.fixed_point import (
    multiply_by_quantized_multiplier,
    rounding_shift_right,
    saturating_shift_left,
)
from drivers.cpu.fixed_point_functions import inverse_sqrt_multiplier, logistic, multiply, tanh
from drivers.cpu.quantization import as_stored, centered, saturate, scale_of
from drivers.cpu.recurrence import Feed, Recurrence, States, feed_all, integer_product
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operand, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.declared.quantized_lstm import GATE_SCALE
from hal.operations.lstm_cell import GATE_NAMES, Cell, Gate

_ONE = (1 << 15) - 1
"""The nearest that Q0.15 comes to 1."""


@functools.cache
def _looked_up(function: Callable[[Array, int, int], Array], integer_bits: int = 3) -> Unary:
    """A 16-bit fixed-point function, looked up in a table of all its results."""
    table = function(np.arange(1 << 16).astype(np.int16), integer_bits, 16).astype(np.int32)
    # Negative arguments count from the end, which is where their results are.
    return lambda x: table[x]


def _as_int16(x: Array) -> Array:
    return np.asarray(np.minimum(np.maximum(x, -_ONE - 1), _ONE))


@kernel(OperationType.QUANTIZED_16BIT_LSTM)
def quantized_16bit_lstm(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    # Android multiplies [x, last output] by [recurrent weights, input weights], in that order.
    pairs = zip(args.recurrent_weights, args.input_weights, strict=True)
    joined = np.block([[weights.data for weights in pair] for pair in pairs])
    product = integer_product(args.input_weights[0].evolved(value=joined, shape=joined.shape))
    bias = np.concatenate([gate_bias.data for gate_bias in args.biases])
    rescale = rescaler(args.biases[0].scale / GATE_SCALE)
    logistic16, tanh16 = _looked_up(logistic), _looked_up(tanh)

    def run(x: Array, memory: Array, output: Array) -> list[Array]:
        steps = centered(np.concatenate([x, output], axis=1), args.x)
        admit, forget, candidate, reveal = np.hsplit(_as_int16(rescale(product(steps) + bias)), 4)
        # The cell state is Q4.11.
        added = rounding_shift_right(multiply(logistic16(admit), tanh16(candidate), 16), 4)
        memory = _as_int16(added + multiply(logistic16(forget), memory, 16))
        hidden = multiply(logistic16(reveal), tanh16(saturating_shift_left(memory, 1, 16)), 16)
        return [memory.astype(np.int16), as_stored(rounding_shift_right(hidden, 8), op.outputs[1])]

    return run


@kernel(OperationType.QUANTIZED_LSTM)
def quantized_lstm(op: Operation, arithmetic: Arithmetic) -> Run:
    layer = _layer(op)

    def run(x: Array, *states: Array) -> list[Array]:
        output, cell_state = layer.once(x, states)
        return [output, cell_state, output]

    return run


@kernel("litert.QUANTIZED_SEQUENCE_LSTM")
def quantized_sequence_lstm(op: Operation, arithmetic: Arithmetic) -> Run:
    layer = _layer(op)

    def run(x: Array, *states: Array) -> list[Array]:
        if x.ndim == 3:
            return layer.over(x, states, op.args.time_major)
        output, cell_state = layer.once(x, states)
        return [output, output, cell_state]

    return run


def _layer(op: Operation) -> Recurrence:
    args = op.args
    cell = Cell.of_arguments(args)
    exponent = round(math.log2(args.cell_state.scale))
    scaled_gates = [
        (gate, getattr(args, f"{name}_gate_scale") if gate.layer_norm_weights else GATE_SCALE)
        for name, gate in zip(GATE_NAMES, cell.gates, strict=True)
        if gate.input_weights
    ]
    *input_gate, forget_gate, cell_gate, output_gate = (
        _gate(args.output_state, exponent, *scaled) for scaled in scaled_gates
    )
    logistic16, tanh16 = _looked_up(logistic), _looked_up(tanh)
    cell_tanh = _cell_tanh(15 + exponent)
    clip, project = _clipper(args.cell_clip, args.cell_state), _projection(op, cell)

    def step(fed: Array, states: States) -> States:
        output, memory = centered(states[0], args.output_state), states[1]
        forget = logistic16(forget_gate(fed[:, -3], output, memory))
        admit = (
            logistic16(input_gate[0](fed[:, 0], output, memory)) if input_gate else _ONE - forget
        )
        candidate = tanh16(cell_gate(fed[:, -2], output, memory))
        added = rounding_shift_right(admit * candidate, 30 + exponent)
        memory = clip(_as_int16(rounding_shift_right(forget * memory, 15) + added))
        reveal = logistic16(output_gate(fed[:, -1], output, memory))
        return project(reveal * cell_tanh(memory)), memory.astype(np.int16)

    return Recurrence(feed_all([_feed(args.x, *scaled) for scaled in scaled_gates]), step)


def _cell_tanh(integer_bits: int) -> Unary:
    """Converters give a small cell state more than 15 fractional bits, which tanh cannot use."""
    if integer_bits >= 0:
        return _looked_up(tanh, integer_bits)
    return lambda memory: _looked_up(tanh, 0)(rounding_shift_right(memory, -integer_bits))


def _feed(x: Operand, gate: Gate, scale: float) -> Feed:
    product = integer_product(gate.input_weights)
    rescale = rescaler(scale_of(gate.input_weights) * x.scale / scale)
    # With layer normalisation, the bias is added after it.
    bias = 0 if gate.layer_norm_weights else gate.bias.data
    return lambda stored, _: _as_int16(rescale(product(centered(stored, x)) + bias))


def _gate(
    output_state: Operand, cell_exponent: int, gate: Gate, scale: float
) -> Callable[[Array, Array, Array], Array]:
    """A gate before its activation, from the input's share, the last output and the cell state."""
    product = integer_product(gate.recurrent_weights)
    rescale = rescaler(scale_of(gate.recurrent_weights) * output_state.scale / scale)
    peep = gate.peephole_weights and _peephole(gate.peephole_weights, cell_exponent, scale)
    normalize = gate.layer_norm_weights and _layer_norm(gate.layer_norm_weights, gate.bias)

    def compute(fed: Array, output: Array, memory: Array) -> Array:
        total = _as_int16(fed + rescale(product(output)))
        if peep:
            total = _as_int16(total + peep(memory))
        return _as_int16(normalize(total)) if normalize else total

    return compute


def _peephole(weights: Operand, cell_exponent: int, scale: float) -> Unary:
    steps = centered(weights.data, weights)
    rescale = rescaler(np.float32(2.0**cell_exponent * weights.scale / scale))
    return lambda memory: rescale(steps * memory)


def _layer_norm(weights: Operand, bias: Operand) -> Unary:
    """Normalisation with 10 extra bits of precision, then weights and bias, giving Q3.12."""
    multiplier, shift = multiplier_and_shift(weights.scale)
    rescale = fixed_rescaler(multiplier, shift + 12)
    variance_if_none = int(np.clip(10000 * scale_of(weights), 1, 2**30))
    units = weights.size

    def normalize(x: Array) -> Array:
        mean = truncating_divide(x.sum(axis=1, keepdims=True) << 10, units)
        mean_square = (x * x).sum(axis=1, keepdims=True) * ((1 << 20) // units)
        variance = (mean_square - mean * mean) >> 20
        inverse = inverse_sqrt_multiplier(np.where(variance < 1, variance_if_none, variance))
        normal = multiply_by_quantized_multiplier((x << 10) - mean, *inverse)
        return rescale(rounding_shift_right(normal * weights.data + bias.data, 10))

    return normalize


def _projection(op: Operation, cell: Cell) -> Unary:
    """The stored output, from the Q0.30 hidden state."""
    args, weights = op.args, cell.projection_weights
    zero_point = args.hidden_zero_point
    to_hidden = rescaler(np.float32(2.0**-30 / args.hidden_scale))
    if weights is None:
        return lambda hidden: saturate(to_hidden(hidden) + zero_point, args.output_state)

    product = integer_product(weights)
    bias = 0 if cell.projection_bias is None else cell.projection_bias.data
    rescale = rescaler(scale_of(weights) * args.hidden_scale / args.output_state.scale)
    clip = _clipper(args.projection_clip, args.output_state)

    def project(hidden: Array) -> Array:
        # On this path both Android and LiteRT store the hidden state less its zero point.
        steps = np.clip(to_hidden(hidden), zero_point - 128, zero_point + 127)
        return clip(as_stored(rescale(product(steps) + bias), args.output_state))

    return project


def _clipper(bound: float, state: Operand) -> Unary:
    """Clipping of a state's stored values. A bound of less than one step is none."""
    steps = int(np.minimum(np.float32(bound) / state.scale, np.iinfo(state.dtype).max))
    return lambda stored: np.clip(stored, -steps, steps) if steps else stored
