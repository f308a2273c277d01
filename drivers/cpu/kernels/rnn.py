"""Plain recurrent layers, and SVDF."""

import numpy as np

from drivers.cpu.elementwise import Unary, rescaler
from drivers.cpu.quantization import as_stored, centered, scale_of
from drivers.cpu.recurrence import (
    ACTIVATIONS,
    Recurrence,
    States,
    both_ways,
    float_feed,
    float_product,
    integer_product,
    real_values,
)
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operand, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array


@kernel(OperationType.RNN)
def rnn(op: Operation, arithmetic: Arithmetic) -> Run:
    layer = _layer(op, op.args.weights, op.args.recurrent_weights, op.args.bias)
    return lambda x, state: [*layer.once(x, [state])] * 2


@kernel(OperationType.UNIDIRECTIONAL_SEQUENCE_RNN)
def unidirectional_sequence_rnn(op: Operation, arithmetic: Arithmetic) -> Run:
    layer = _layer(op, op.args.weights, op.args.recurrent_weights, op.args.bias)
    return lambda x, state: layer.over(x, [state], op.args.time_major)[: len(op.outputs)]


@kernel(OperationType.BIDIRECTIONAL_SEQUENCE_RNN)
def bidirectional_sequence_rnn(op: Operation, arithmetic: Arithmetic) -> Run:
    parts = ("weights", "recurrent_weights", "bias", "aux_weights")
    forward, backward = (
        _layer(op, *(getattr(op.args, f"{direction}_{part}") for part in parts))
        for direction in ("forward", "backward")
    )
    has_weights = op.args.forward_aux_weights is not None

    def run(
        x: Array, forward_state: Array, backward_state: Array, aux_x: Array | None
    ) -> list[Array]:
        states = ([forward_state], [backward_state])
        return both_ways(op, (forward, backward), states, x, aux_x, aux_has_weights=has_weights)

    return run


def _layer(
    op: Operation,
    weights: Operand,
    recurrent_weights: Operand,
    bias: Operand,
    aux_weights: Operand | None = None,
) -> Recurrence:
    feed = float_feed(op, weights, bias, aux_weights)
    from_state = float_product(op, recurrent_weights)
    activation = ACTIVATIONS[op.args.activation]

    def step(fed: Array, states: States) -> States:
        return [activation(fed + from_state(states[0]))]

    return Recurrence(feed, step)


@kernel(OperationType.SVDF)
def svdf(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    filters, memory = args.time_weights.dims
    batches, units = op.outputs[1].dims
    stages = _quantized_svdf if args.x.is_quantized else _float_svdf
    extract_features, time_weights, finish = stages(op)

    def run(x: Array, state: Array) -> list[Array]:
        past = state.reshape(batches, filters, memory)[:, :, :-1]
        newest = extract_features(x)[:, :, None]
        features = np.concatenate([past, newest], axis=2)
        sums = (features * time_weights).reshape(batches, units, args.rank * memory).sum(axis=2)
        shifted = np.concatenate([features[:, :, 1:], np.zeros_like(newest)], axis=2)
        return [shifted.reshape(state.shape), finish(sums)]

    return run


def _float_svdf(op: Operation) -> tuple[Unary, Array, Unary]:
    args = op.args
    activation, bias = ACTIVATIONS[args.activation], real_values(args.bias)
    return (
        float_product(op, args.feature_weights),
        real_values(args.time_weights),
        lambda sums: activation(sums + bias),
    )


def _quantized_svdf(op: Operation) -> tuple[Unary, Array, Unary]:
    args = op.args
    x, state, output = args.x, args.state, op.outputs[1]
    product = integer_product(args.feature_weights)
    to_state = rescaler(scale_of(x) * args.feature_weights.scale / state.scale)
    to_output = rescaler(scale_of(state) * args.time_weights.scale / output.scale)
    bias = 0 if args.bias is None else args.bias.data
    return (
        lambda stored: as_stored(to_state(product(centered(stored, x))), state),
        centered(args.time_weights.data, args.time_weights),
        lambda sums: as_stored(to_output(sums + bias), output),
    )
