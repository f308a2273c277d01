"""Long short-term memory, in integers."""

from hal.enums import OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import RECURRENT
from hal.operations.lstm_cell import (
    GATE_NAMES,
    Cell,
    CellTypes,
    Peepholes,
    PerGate,
    check_cell,
    check_cell_types,
)
from hal.operations.parameters import Float32, Weights
from hal.operations.requirements import may_be_omitted, require_not_negative, whole_exponent
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    INT8_WEIGHTS,
    INT32,
    NO_TYPES,
    QUANT8,
    QUANT8_SIGNED,
    QUANT8_SYMM,
    QUANT16_SYMM,
    V1_2,
    V1_3,
)
from hal.operations.weighted import check_bias_scale

GATE_SCALE = 2.0**-12
"""The scale of what a gate's activation function is applied to."""

_UINT8_TYPES = CellTypes(QUANT8, NO_TYPES, INT32, NO_TYPES, QUANT8, QUANT16_SYMM)
_INT8_TYPES = CellTypes(QUANT8_SYMM, QUANT16_SYMM, INT32, QUANT16_SYMM, QUANT8_SIGNED, QUANT16_SYMM)


@declare(OperationType.QUANTIZED_16BIT_LSTM, RECURRENT, since={QUANT8: V1_2})
def quantized_16bit_lstm(
    rules: Rules,
    x: Operand,
    input_weights: PerGate,
    recurrent_weights: PerGate,
    biases: PerGate,
    cell_state: Operand,
    output_state: Operand,
) -> list[Shape]:
    """One step of a plain LSTM with fixed scales. Gives the cell state and the output.

    `x` and the output span [-1, 1), the cell state spans [-16, 16), and all the weights share one
    scale and zero point. As on Android, each gate multiplies the joined `x` and `output_state` by
    its recurrent weights joined to its input weights, in that order.
    """
    rules.output_like(cell_state)
    rules.output_like(output_state)
    cell = Cell.of(input_weights, recurrent_weights, None, biases)
    states = (output_state, cell_state)
    check_cell_types(rules, cell, _UINT8_TYPES, states)
    rules.rank(x, 2)
    batches, depth = x.dims
    rules.require(not cell.is_coupled, "the input gate's `input_weights` cannot be omitted")
    _, units = check_cell(rules, cell, _UINT8_TYPES, states, batches, depth)

    for operand in (x, output_state):
        rules.quantization(operand, 1 / 128, 128)
    rules.require(whole_exponent(cell_state.scale) == -11, "must have scale 2**-11", cell_state)
    first = cell.gates[0].input_weights
    for gate in cell.gates:
        for weights in filter(None, (gate.input_weights, gate.recurrent_weights)):
            rules.quantization(weights, first.scale, first.zero_point)
        if gate.bias is not None:
            check_bias_scale(rules, x, first, gate.bias)
    return [(batches, units)] * 2


@declare(OperationType.QUANTIZED_LSTM, RECURRENT, since={QUANT8_SIGNED: V1_3})
def quantized_lstm(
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
    layer_norm_weights: PerGate = None,
    cell_clip: Float32 = 0.0,
    projection_clip: Float32 = 0.0,
    input_gate_scale: Float32 = GATE_SCALE,
    forget_gate_scale: Float32 = GATE_SCALE,
    cell_gate_scale: Float32 = GATE_SCALE,
    output_gate_scale: Float32 = GATE_SCALE,
    hidden_zero_point: int = 0,
    hidden_scale: Float32 = 1 / 128,
) -> list[Shape]:
    """One step of LSTM in 8 bits. Gives the output state, the 16-bit cell state and the output.

    The gate scales are those of what enters layer normalisation. The hidden scale and zero point
    are those of what enters the projection, or of the output if there is none.
    """
    for state in (output_state, cell_state, output_state):
        rules.output_like(state)
    gates = (input_weights, recurrent_weights, peephole_weights, biases)
    cell = Cell.of(*gates, projection_weights, projection_bias, layer_norm_weights)
    states = (output_state, cell_state)
    check_cell_types(rules, cell, _INT8_TYPES, states)
    rules.rank(x, 2)
    batches, depth = x.dims
    outputs, units = check_cell(rules, cell, _INT8_TYPES, states, batches, depth)
    require_not_negative(rules, cell_clip=cell_clip, projection_clip=projection_clip)
    gate_scales = (input_gate_scale, forget_gate_scale, cell_gate_scale, output_gate_scale)
    _check_scales(rules, cell, cell_state, gate_scales, hidden_zero_point, hidden_scale)
    return [(batches, outputs), (batches, units), (batches, outputs)]


@declare("litert.QUANTIZED_SEQUENCE_LSTM", RECURRENT, since=QUANT8_SIGNED)
def quantized_sequence_lstm(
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
    layer_norm_weights: PerGate = None,
    cell_clip: Float32 = 0.0,
    projection_clip: Float32 = 0.0,
    input_gate_scale: Float32 = GATE_SCALE,
    forget_gate_scale: Float32 = GATE_SCALE,
    cell_gate_scale: Float32 = GATE_SCALE,
    output_gate_scale: Float32 = GATE_SCALE,
    hidden_zero_point: int = 0,
    hidden_scale: Float32 = 1 / 128,
    time_major: bool = False,
) -> list[Shape]:
    """QUANTIZED_LSTM over a sequence, or over one step if `x` has rank 2: LiteRT's 8-bit LSTMs.

    Gives the output of each step, the last output state and the last cell state.
    """
    rules.output(x.type, default=(output_state.scale, output_state.zero_point))
    rules.output_like(output_state)
    rules.output_like(cell_state)
    rules.rank(x, 2, 3)
    *leading, depth = x.dims
    batches = leading[-1] if time_major else leading[0]
    gates = (input_weights, recurrent_weights, peephole_weights, biases)
    cell = Cell.of(*gates, projection_weights, projection_bias, layer_norm_weights)
    types = _INT8_TYPES._replace(matrix=INT8_WEIGHTS)
    outputs, units = check_cell(rules, cell, types, (output_state, cell_state), batches, depth)
    require_not_negative(rules, cell_clip=cell_clip, projection_clip=projection_clip)
    gate_scales = (input_gate_scale, forget_gate_scale, cell_gate_scale, output_gate_scale)
    _check_scales(rules, cell, cell_state, gate_scales, hidden_zero_point, hidden_scale)
    return [(*leading, outputs), (batches, outputs), (batches, units)]


def _check_scales(
    rules: Rules,
    cell: Cell,
    cell_state: Operand,
    gate_scales: tuple[float, ...],
    hidden_zero_point: int,
    hidden_scale: float,
) -> None:
    rules.require(
        whole_exponent(cell_state.scale) in range(-30, -8),
        "must have a power of two from 2**-30 to 2**-9 as its scale",
        cell_state,
    )
    rules.require(
        (hidden_zero_point >= -128) & (hidden_zero_point <= 127),
        f"`hidden_zero_point` must be from -128 to 127, not {hidden_zero_point}",
    )
    rules.positive(hidden_scale=hidden_scale)
    for name, gate, scale in zip(GATE_NAMES, cell.gates, gate_scales, strict=True):
        if gate.layer_norm_weights is not None and not may_be_omitted(gate.layer_norm_weights):
            rules.positive(**{f"{name}_gate_scale": scale})
