"""Long short-term memory, in floats."""

from hal.enums import OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import RECURRENT
from hal.operations.lstm_cell import (
    Cell,
    CellTypes,
    Direction,
    Peepholes,
    PerGate,
    check_cell,
)
from hal.operations.parameters import Weights
from hal.operations.recurrent_rules import (
    RecurrentActivation,
    backward_and_aux_sizes,
    batch_size,
    bidirectional_shapes,
    sequence_outputs,
    weight_types,
)
from hal.operations.requirements import may_be_omitted, require_not_negative
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    FLOAT,
    FLOAT_SINCE_V1_0,
    NO_TYPES,
    V1_2,
)


@declare(OperationType.LSTM, RECURRENT, since=FLOAT_SINCE_V1_0, wider=NO_TYPES)
def lstm(
    rules: Rules,
    x: Operand,
    input_weights: PerGate,
    recurrent_weights: PerGate,
    peephole_weights: Peepholes,
    biases: PerGate,
    projection_weights: Weights | None,
    projection_bias: Weights | None,
    output_state: Operand,
    cell_state: Operand,
    activation: RecurrentActivation = RecurrentActivation.TANH,
    cell_clip: float = 0.0,
    projection_clip: float = 0.0,
    *,
    layer_norm_weights: PerGate = None,
    asymmetric_quantize_inputs: bool = False,
) -> list[Shape]:
    """One step of an LSTM. Gives a scratch tensor, the output state, the cell state and the output.

    Without the input gate's tensors, one minus the forget gate serves for it. Peepholes, the
    projection and layer normalisation are optional, and a clip of 0 is none. What the scratch
    tensor holds is unspecified.
    """
    for _ in range(4):
        rules.output(x.type)
    types = _types(rules, x, asymmetric_quantize_inputs)
    require_not_negative(rules, cell_clip=cell_clip, projection_clip=projection_clip)
    rules.rank(x, 2)
    batches, depth = x.dims
    gates = (input_weights, recurrent_weights, peephole_weights, biases)
    cell = Cell.of(*gates, projection_weights, projection_bias, layer_norm_weights)
    outputs, units = check_cell(rules, cell, types, (output_state, cell_state), batches, depth)
    gate_count = UNKNOWN if may_be_omitted(cell.gates[0].input_weights) else len(cell.active_gates)
    return [(batches, size) for size in (gate_count * units, outputs, units, outputs)]


@declare(OperationType.UNIDIRECTIONAL_SEQUENCE_LSTM, RECURRENT, since={FLOAT: V1_2}, wider=NO_TYPES)
def unidirectional_sequence_lstm(
    rules: Rules,
    x: Operand,
    input_weights: PerGate,
    recurrent_weights: PerGate,
    peephole_weights: Peepholes,
    biases: PerGate,
    projection_weights: Weights | None,
    projection_bias: Weights | None,
    output_state: Operand,
    cell_state: Operand,
    activation: RecurrentActivation = RecurrentActivation.TANH,
    cell_clip: float = 0.0,
    projection_clip: float = 0.0,
    time_major: bool = False,
    layer_norm_weights: PerGate = None,
    *,
    asymmetric_quantize_inputs: bool = False,
) -> list[Shape]:
    """LSTM over `x` of [batch, time, depth], or if `time_major` of [time, batch, depth].

    Gives the output of each step and, optionally, the last output state and cell state.
    """
    count = sequence_outputs(rules, x, sequences=1, states=2)
    types = _types(rules, x, asymmetric_quantize_inputs)
    require_not_negative(rules, cell_clip=cell_clip, projection_clip=projection_clip)
    batches = batch_size(rules, x, time_major)
    gates = (input_weights, recurrent_weights, peephole_weights, biases)
    cell = Cell.of(*gates, projection_weights, projection_bias, layer_norm_weights)
    outputs, units = check_cell(rules, cell, types, (output_state, cell_state), batches, x.dims[2])
    shapes: list[Shape] = [(*x.dims[:2], outputs), (batches, outputs), (batches, units)]
    return shapes[:count]


@declare(OperationType.BIDIRECTIONAL_SEQUENCE_LSTM, RECURRENT, since={FLOAT: V1_2}, wider=NO_TYPES)
def bidirectional_sequence_lstm(
    rules: Rules,
    x: Operand,
    forward_weights: Direction,
    backward_weights: Direction,
    forward_output_state: Operand,
    forward_cell_state: Operand,
    backward_output_state: Operand,
    backward_cell_state: Operand,
    aux_x: Operand | None = None,
    forward_aux_weights: PerGate = None,
    backward_aux_weights: PerGate = None,
    activation: RecurrentActivation = RecurrentActivation.TANH,
    cell_clip: float = 0.0,
    projection_clip: float = 0.0,
    merge_outputs: bool = False,
    time_major: bool = False,
    forward_layer_norm_weights: PerGate = None,
    backward_layer_norm_weights: PerGate = None,
    *,
    asymmetric_quantize_inputs: bool = False,
) -> list[Shape]:
    """One LSTM forwards over a sequence and another backwards.

    `aux_x` is as in BIDIRECTIONAL_SEQUENCE_RNN. Gives each one's outputs, joined if
    `merge_outputs`, and optionally the four last states, in the order of the inputs.
    """
    count = sequence_outputs(rules, x, sequences=2 - merge_outputs, states=4)
    types = _types(rules, x, asymmetric_quantize_inputs)
    require_not_negative(rules, cell_clip=cell_clip, projection_clip=projection_clip)
    batches = batch_size(rules, x, time_major)
    forward = Cell.of_direction(forward_weights, forward_layer_norm_weights, forward_aux_weights)
    backward = Cell.of_direction(
        backward_weights, backward_layer_norm_weights, backward_aux_weights
    )
    aux_weights = (forward.gates[1].aux_weights, backward.gates[1].aux_weights)
    backward_depth, aux_depth = backward_and_aux_sizes(rules, x, aux_x, aux_weights)

    states = (forward_output_state, forward_cell_state)
    forward_sizes = check_cell(rules, forward, types, states, batches, x.dims[2], aux_depth)
    states = (backward_output_state, backward_cell_state)
    backward_sizes = check_cell(rules, backward, types, states, batches, backward_depth, aux_depth)
    shapes = bidirectional_shapes(x, forward_sizes[0], backward_sizes[0], merge_outputs)
    shapes += [(batches, size) for size in (*forward_sizes, *backward_sizes)]
    return shapes[:count]


def _types(rules: Rules, x: Operand, asymmetric_quantize_inputs: bool) -> CellTypes:
    weights = weight_types(rules, x, asymmetric_quantize_inputs)
    return CellTypes(weights, weights, x.type, x.type, x.type, x.type)
