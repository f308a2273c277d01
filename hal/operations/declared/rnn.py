"""Plain recurrent layers, and SVDF."""

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import RECURRENT
from hal.operations.parameters import Weights
from hal.operations.recurrent_rules import (
    RecurrentActivation,
    backward_and_aux_sizes,
    batch_size,
    bidirectional_shapes,
    sequence_outputs,
    weight_types,
)
from hal.operations.requirements import check_tensor
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    FLOAT,
    FLOAT_SINCE_V1_0,
    INT8_WEIGHTS,
    NO_TYPES,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    V1_2,
    TypeSet,
)


@declare(OperationType.RNN, RECURRENT, since=FLOAT_SINCE_V1_0, wider=NO_TYPES)
def rnn(
    rules: Rules,
    x: Operand,
    weights: Weights,
    recurrent_weights: Weights,
    bias: Weights,
    state: Operand,
    activation: RecurrentActivation = RecurrentActivation.TANH,
    *,
    asymmetric_quantize_inputs: bool = False,
) -> list[Shape]:
    """One step of `activation(x @ weights.T + state @ recurrent_weights.T + bias)`.

    Gives the new state and the output, which are equal.
    """
    rules.output(x.type)
    rules.output(x.type)
    types = weight_types(rules, x, asymmetric_quantize_inputs)
    rules.rank(x, 2)
    batches, depth = x.dims
    units = _check_layer(rules, x, types, (weights, recurrent_weights, bias, state), batches, depth)
    return [(batches, units)] * 2


@declare(OperationType.UNIDIRECTIONAL_SEQUENCE_RNN, RECURRENT, since={FLOAT: V1_2}, wider=NO_TYPES)
def unidirectional_sequence_rnn(
    rules: Rules,
    x: Operand,
    weights: Weights,
    recurrent_weights: Weights,
    bias: Weights,
    state: Operand,
    activation: RecurrentActivation = RecurrentActivation.TANH,
    time_major: int = 0,
    *,
    asymmetric_quantize_inputs: bool = False,
) -> list[Shape]:
    """RNN over `x` of [batch, time, depth], or if `time_major` of [time, batch, depth].

    Gives the output of each step and, as an optional second output, the last state.
    """
    count = sequence_outputs(rules, x, sequences=1, states=1)
    types = weight_types(rules, x, asymmetric_quantize_inputs)
    rules.require((time_major == 0) | (time_major == 1), "`time_major` must be 0 or 1")
    batches = batch_size(rules, x, time_major)
    layer = (weights, recurrent_weights, bias, state)
    units = _check_layer(rules, x, types, layer, batches, x.dims[2])
    shapes: list[Shape] = [(*x.dims[:2], units), (batches, units)]
    return shapes[:count]


@declare(OperationType.BIDIRECTIONAL_SEQUENCE_RNN, RECURRENT, since={FLOAT: V1_2}, wider=NO_TYPES)
def bidirectional_sequence_rnn(
    rules: Rules,
    x: Operand,
    forward_weights: Weights,
    forward_recurrent_weights: Weights,
    forward_bias: Weights,
    forward_state: Operand,
    backward_weights: Weights,
    backward_recurrent_weights: Weights,
    backward_bias: Weights,
    backward_state: Operand,
    aux_x: Operand | None = None,
    forward_aux_weights: Weights | None = None,
    backward_aux_weights: Weights | None = None,
    activation: RecurrentActivation = RecurrentActivation.TANH,
    time_major: bool = False,
    merge_outputs: bool = False,
    *,
    asymmetric_quantize_inputs: bool = False,
) -> list[Shape]:
    """One RNN forwards over a sequence and another backwards.

    Both also read `aux_x` if it has weights; without them, the backward one reads it in place of
    `x`. Gives each one's outputs, joined if `merge_outputs`, and optionally the two last states.
    """
    count = sequence_outputs(rules, x, sequences=2 - merge_outputs, states=2)
    types = weight_types(rules, x, asymmetric_quantize_inputs)
    batches = batch_size(rules, x, time_major)
    aux_weights = (forward_aux_weights, backward_aux_weights)
    backward_depth, aux_depth = backward_and_aux_sizes(rules, x, aux_x, aux_weights)
    layer = (forward_weights, forward_recurrent_weights, forward_bias, forward_state)
    forward = _check_layer(rules, x, types, layer, batches, x.dims[2])
    layer = (backward_weights, backward_recurrent_weights, backward_bias, backward_state)
    backward = _check_layer(rules, x, types, layer, batches, backward_depth)
    check_tensor(rules, forward_aux_weights, types, (forward, aux_depth), optional=True)
    check_tensor(rules, backward_aux_weights, types, (backward, aux_depth), optional=True)
    sequences = bidirectional_shapes(x, forward, backward, merge_outputs)
    return [*sequences, (batches, forward), (batches, backward)][:count]


def _check_layer(
    rules: Rules,
    x: Operand,
    types: TypeSet,
    layer: tuple[Operand, Operand, Operand, Operand],
    batches: int,
    depth: int,
) -> int:
    """Check a layer's weights, recurrent weights, bias and state, and give its number of units."""
    weights, recurrent_weights, bias, state = layer
    rules.rank(weights, 2)
    units = weights.dims[0]
    check_tensor(rules, weights, types, (units, depth))
    check_tensor(rules, recurrent_weights, types, (units, units))
    check_tensor(rules, bias, x.type, (units,))
    check_tensor(rules, state, x.type, (batches, units))
    return units


@declare(OperationType.SVDF, RECURRENT, since=FLOAT_SINCE_V1_0, wider=QUANT8_SIGNED)
def svdf(
    rules: Rules,
    x: Operand,
    feature_weights: Weights,
    time_weights: Weights,
    bias: Weights | None,
    state: Operand,
    rank: int,
    activation: RecurrentActivation = RecurrentActivation.NONE,
    *,
    asymmetric_quantize_inputs: bool = False,
) -> list[Shape]:
    """One step of a filter over features and then over time, with `rank` filters to each unit.

    `state` holds each filter's recent features, oldest first, and a free place for the next.
    Gives the new state and the output. As in LiteRT, the 8-bit form ignores `activation`.
    """
    rules.output_like(state)
    rules.output(x.type)
    bias_type, state_types = x.type, frozenset({x.type})
    feature_types = time_types = weight_types(rules, x, asymmetric_quantize_inputs)
    if x.is_quantized:
        feature_types, bias_type = INT8_WEIGHTS, OperandType.TENSOR_INT32
        time_types = state_types = QUANT16_SYMM
    rules.rank(x, 2)
    rules.rank(time_weights, 2)
    (batches, depth), (filters, memory) = x.dims, time_weights.dims
    rules.positive(rank=rank)
    rules.require(filters % rank == 0, f"`rank` {rank} does not divide the {filters} filters")
    rules.require(memory > 0, "needs at least one column", time_weights)
    rules.type(time_weights, time_types)
    check_tensor(rules, feature_weights, feature_types, (filters, depth))
    check_tensor(rules, bias, bias_type, (filters // rank,), optional=True)
    check_tensor(rules, state, state_types, (batches, filters * memory))
    return [(batches, filters * memory), (batches, filters // rank)]
