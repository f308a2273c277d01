"""What recurrent kernels share: activations, matrix products, and stepping through time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from drivers.cpu.elementwise import Unary
from drivers.cpu.hybrid import quantize_dynamically
from drivers.cpu.quantization import centered, dequantize, scale_of
from hal import Operand, Operation
from hal.model import Array
from hal.operations.recurrent_rules import RecurrentActivation

States = Sequence[Array]
"""What one step hands to the next. The first is also the step's output."""

Feed = Callable[[Array, Any], Array]
"""What an input, and an auxiliary input or None, contribute to a step whatever the state."""


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


ACTIVATIONS: dict[RecurrentActivation, Unary] = {
    RecurrentActivation.NONE: lambda x: x,
    RecurrentActivation.RELU: lambda x: np.maximum(x, 0),
    RecurrentActivation.RELU1: lambda x: np.clip(x, -1, 1),
    RecurrentActivation.RELU6: lambda x: np.clip(x, 0, 6),
    RecurrentActivation.TANH: np.tanh,
    RecurrentActivation.SIGMOID: sigmoid,
}


def real_values(weights: Operand | None) -> Array:
    """Weights as float32. Omitted ones are zero."""
    return np.zeros((), np.float32) if weights is None else dequantize(weights.data, weights)


def float_product(op: Operation, weights: Operand) -> Unary:
    """`x @ weights.T`. For 8-bit weights each row of `x` is quantised first, as in LiteRT."""
    if not weights.is_quantized:
        matrix = real_values(weights).T
        return lambda x: x @ matrix
    multiply = integer_product(weights)

    def product(x: Array) -> Array:
        steps, scale = quantize_dynamically(x, (-1,), asymmetric=op.args.asymmetric_quantize_inputs)
        return np.asarray(multiply(steps).astype(np.float32) * (scale * scale_of(weights)))

    return product


def integer_product(weights: Operand) -> Unary:
    """`steps @ weights.T`, exactly. NumPy multiplies float64 matrices far faster than integers."""
    matrix = centered(weights.data, weights).T.astype(np.float64)
    return lambda steps: (steps @ matrix).astype(np.int64)


def float_feed(
    op: Operation, weights: Operand, bias: Operand | None, aux_weights: Operand | None
) -> Feed:
    offset, from_x = real_values(bias), float_product(op, weights)
    if aux_weights is None:
        return lambda x, aux_x: offset + from_x(x)
    from_aux = float_product(op, aux_weights)
    return lambda x, aux_x: offset + from_x(x) + from_aux(aux_x)


def feed_all(feeds: Sequence[Feed]) -> Feed:
    """Several gates' contributions, along a new axis before the last."""
    return lambda x, aux_x: np.stack([feed(x, aux_x) for feed in feeds], axis=-2)


class Recurrence(NamedTuple):
    """A recurrent layer, in two parts so that the first can be done for all times at once."""

    feed: Feed
    step: Callable[[Array, States], States]
    """The next states, from one time's contribution and the last states."""

    def once(self, x: Array, states: States) -> States:
        return self.step(self.feed(x, None), states)

    def over(
        self,
        x: Array,
        states: States,
        time_major: bool,
        aux_x: Array | None = None,
        *,
        backward: bool = False,
    ) -> list[Array]:
        """The output at each time, followed by the last states."""
        fed = self.feed(x, aux_x)
        outputs = np.empty((*x.shape[:2], states[0].shape[1]), states[0].dtype)
        if not outputs.size:
            return [outputs, *states]
        times = range(x.shape[0 if time_major else 1])
        for time in reversed(times) if backward else times:
            now = time if time_major else np.s_[:, time]
            states = self.step(fed[now], states)
            outputs[now] = states[0]
        return [outputs, *states]


def both_ways(
    op: Operation,
    layers: tuple[Recurrence, Recurrence],
    states: tuple[States, States],
    x: Array,
    aux_x: Array | None,
    *,
    aux_has_weights: bool,
) -> list[Array]:
    """The outputs of a bidirectional operation, from its forward and backward layer."""
    backward_x = x
    if aux_x is not None and not aux_has_weights:
        backward_x, aux_x = aux_x, None
    time_major = op.args.time_major
    forward = layers[0].over(x, states[0], time_major, aux_x)
    backward = layers[1].over(backward_x, states[1], time_major, aux_x, backward=True)
    sequences = [forward[0], backward[0]]
    if op.args.merge_outputs:
        sequences = [np.concatenate(sequences, axis=-1)]
    return [*sequences, *forward[1:], *backward[1:]][: len(op.outputs)]
