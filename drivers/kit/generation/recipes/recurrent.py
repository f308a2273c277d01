"""Recipes for recurrent layers."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from drivers.kit.generation.draw import Draw
from drivers.kit.generation.recipes import Arguments, recipe
from hal import Operand, OperandType
from hal.model import Array, Shape
from hal.operations import OutputRequest, Quantization

_INT32, _INT16 = OperandType.TENSOR_INT32, OperandType.TENSOR_QUANT16_SYMM

MakeWeights = Callable[[str, Shape], Operand]
"""Draws a cell's tensor of this kind (matrix, peephole, bias or norm) and shape."""


def _uniform(draw: Draw, shape: Shape, reach: float = 1) -> Operand:
    return draw.holding(draw.arrays.uniform(-reach, reach, shape))


def _matrix(draw: Draw, rows: int, columns: int) -> Operand:
    return _weights(draw, (rows, columns), 1.2 / math.sqrt(columns))


def _weights(draw: Draw, shape: Shape, reach: float = 1) -> Operand:
    return _as_weights(draw, draw.arrays.uniform(-reach, reach, shape))


def _as_weights(draw: Draw, values: Array) -> Operand:
    """In 8 bits, if a hard case asks for that."""
    is_narrow = draw.setting("weights", "")
    return draw.holding(values, OperandType.TENSOR_QUANT8_SYMM if is_narrow else None)


def _state(draw: Draw, batches: int, size: int, reach: float = 1) -> Operand:
    return draw.feed(_uniform(draw, (batches, size), reach))


def _width(draw: Draw) -> int:
    usual = draw.awkward_size(37) if draw.chance(0.3) else draw.between(4, 7)
    return draw.setting("units", usual)


def _input(draw: Draw, *, sequence: bool) -> tuple[Operand, int, Arguments]:
    """The main tensor, its batch size and, for a sequence, `time_major`."""
    draw.fragile = True
    batches, depth, steps = draw.pick(1, 2, 3), _width(draw), draw.pick(4, 2)
    batches, steps = draw.setting("batches", batches), draw.setting("steps", steps)
    leading, arguments = [batches], {}
    if sequence:
        arguments = {"time_major": draw.flag()}
        leading.insert(0 if arguments["time_major"] else 1, steps)
    if draw.setting("weights", ""):
        arguments["asymmetric_quantize_inputs"] = draw.flag()
    x = draw.main_holding(draw.arrays.uniform(-1, 1, (*leading, depth)))
    return x, batches, {"x": x} | arguments


def _rnn_layer(draw: Draw, batches: int, depth: int, prefix: str = "") -> Arguments:
    units = _width(draw)
    layer = {
        "weights": _matrix(draw, units, depth),
        "recurrent_weights": _matrix(draw, units, units),
        "bias": _uniform(draw, (units,)),
        "state": _state(draw, batches, units),
    }
    return {prefix + name: tensor for name, tensor in layer.items()}


def _activation(draw: Draw) -> str:
    return draw.pick("tanh", "relu", "none", "sigmoid", "tanh", "relu6")


@recipe("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(draw: Draw) -> Arguments:
    sequence = "SEQUENCE" in draw.declaration.name
    x, batches, arguments = _input(draw, sequence=sequence)
    if sequence:
        draw.outputs = OutputRequest(count=draw.unless_plain(1, 1, 2))
    return arguments | _rnn_layer(draw, batches, x.dims[-1]) | {"activation": _activation(draw)}


def _two_directions(draw: Draw, states: int) -> tuple[Operand, int, str | None, Arguments]:
    """The main tensor, its batch size, how an auxiliary input is linked, and shared arguments."""
    x, batches, arguments = _input(draw, sequence=True)
    linking, merge = draw.unless_plain(None, None, "weighted", "parallel"), draw.flag()
    if linking:
        aux_x = _uniform(draw, x.dims)
        arguments["aux_x"] = draw.feed(aux_x) if linking == "weighted" else aux_x
    results = 1 if merge else 2
    draw.outputs = OutputRequest(count=results + draw.unless_plain(0, 0, states))
    return x, batches, linking, arguments | {"merge_outputs": merge}


@recipe("BIDIRECTIONAL_SEQUENCE_RNN", cases=9)
def bidirectional_rnn(draw: Draw) -> Arguments:
    x, batches, linking, arguments = _two_directions(draw, states=2)
    for prefix in ("forward_", "backward_"):
        arguments |= _rnn_layer(draw, batches, x.dims[2], prefix)
        if linking == "weighted":
            arguments[prefix + "aux_weights"] = _matrix(draw, *arguments[prefix + "weights"].dims)
    return arguments | {"activation": _activation(draw)}


@recipe("SVDF")
def svdf(draw: Draw) -> Arguments:
    x, batches, arguments = _input(draw, sequence=False)
    rank, units, memory = draw.pick(1, 2, 3), _width(draw), draw.between(2, 5)
    filters, depth = rank * units, x.dims[1]
    features = draw.arrays.uniform(-1, 1, (filters, depth)) / math.sqrt(depth)
    times = draw.arrays.uniform(-1, 1, (filters, memory))
    state = draw.arrays.uniform(-1, 1, (batches, filters * memory))
    arguments["rank"] = rank
    if not draw.quantized:
        return arguments | {
            "feature_weights": _as_weights(draw, features),
            "time_weights": _as_weights(draw, times),
            "bias": draw.pick(_uniform(draw, (units,)), None),
            "state": draw.feed(draw.holding(state)),
            "activation": draw.pick("none", "relu"),
        }
    stored_state = draw.feed(draw.holding(state, _INT16, (2**-12, 0)))
    draw.outputs = [Operand(_INT16, scale=2**-12), Operand(draw.type, scale=1 / 32, zero_point=3)]
    return arguments | {
        "feature_weights": draw.holding(features, quantization=(1 / 256, 0)),
        "time_weights": draw.holding(times, _INT16, (2**-10, 0)),
        "bias": None,
        "state": stored_state,
    }


def _cell(draw: Draw, depth: int, make: MakeWeights, *, normalized: bool) -> Arguments:
    """An LSTM's weights, with a choice of its optional parts."""
    units, coupled, peeps, projects = _width(draw), draw.flag(), draw.flag(), draw.flag()
    outputs = _width(draw) if projects else units

    def per_gate(kind: str, shape: Shape, gates: int = 4) -> list[Operand | None]:
        return [None if coupled and gate == 0 else make(kind, shape) for gate in range(gates)]

    return {
        "input_weights": per_gate("matrix", (units, depth)),
        "recurrent_weights": per_gate("matrix", (units, outputs)),
        "peephole_weights": per_gate("peephole", (units,), 3) if peeps else [None] * 3,
        "biases": per_gate("bias", (units,)),
        "projection_weights": make("matrix", (outputs, units)) if projects else None,
        "projection_bias": make("bias", (outputs,)) if projects and draw.chance(0.6) else None,
    } | ({"layer_norm_weights": per_gate("norm", (units,))} if normalized else {})


def _float_cell(draw: Draw, batches: int, depth: int, normalized: bool) -> Arguments:
    def make(kind: str, shape: Shape) -> Operand:
        if kind == "matrix":
            return _matrix(draw, *shape)
        return (_weights if kind == "peephole" else _uniform)(draw, shape)

    cell = _cell(draw, depth, make, normalized=normalized)
    units, outputs = cell["recurrent_weights"][3].dims
    return cell | {
        "output_state": _state(draw, batches, outputs),
        "cell_state": _state(draw, batches, units, draw.setting("cell_reach", 1)),
    }


def _clips(draw: Draw) -> Arguments:
    return {"cell_clip": draw.pick(0.0, 0.5), "projection_clip": draw.pick(0.0, 0.25)}


@recipe("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", cases=12)
def lstm(draw: Draw) -> Arguments:
    sequence = "SEQUENCE" in draw.declaration.name
    x, batches, arguments = _input(draw, sequence=sequence)
    if sequence:
        draw.outputs = OutputRequest(count=draw.unless_plain(1, 1, 3))
    arguments["activation"] = draw.unless_plain("tanh", "tanh", "relu", "sigmoid")
    normalized = draw.unless_plain(False, False, True)
    return arguments | _float_cell(draw, batches, x.dims[-1], normalized) | _clips(draw)


@recipe("BIDIRECTIONAL_SEQUENCE_LSTM", cases=9)
def bidirectional_lstm(draw: Draw) -> Arguments:
    x, batches, linking, arguments = _two_directions(draw, states=4)
    normalized = draw.unless_plain(False, False, True)
    for prefix in ("forward_", "backward_"):
        cell = _float_cell(draw, batches, x.dims[2], normalized)
        if linking == "weighted":
            cell["aux_weights"] = [w and _matrix(draw, *w.dims) for w in cell["input_weights"]]
        groups = ("input_weights", "recurrent_weights", "peephole_weights", "biases")
        weights = [tensor for name in groups for tensor in cell.pop(name)]
        cell["weights"] = [*weights, cell.pop("projection_weights"), cell.pop("projection_bias")]
        arguments |= {prefix + name: value for name, value in cell.items()}
    return arguments | _clips(draw)


def _quantized_state(
    draw: Draw, shape: Shape, type: OperandType, quantization: Quantization
) -> Operand:
    return draw.feed(draw.holding(draw.arrays.uniform(-1, 1, shape), type, quantization))


@recipe("QUANTIZED_16BIT_LSTM")
def quantized_16bit_lstm(draw: Draw) -> Arguments:
    batches, depth, units = draw.setting("batches", draw.pick(1, 2, 3)), _width(draw), _width(draw)
    unit_range, weight_range = (1 / 128, 128), (1 / 256, draw.between(110, 140))

    def weights(columns: int) -> list[Operand]:
        values = draw.arrays.uniform(-0.4, 0.4, (4, units, columns))
        return [draw.holding(matrix, quantization=weight_range) for matrix in values]

    biases = draw.arrays.integers(-20_000, 20_000, (4, units))
    return {
        "x": draw.main_holding(draw.arrays.uniform(-1, 1, (batches, depth)), unit_range),
        "input_weights": weights(depth),
        "recurrent_weights": weights(units),
        "biases": [Operand(_INT32, value=bias, scale=weight_range[0] / 128) for bias in biases],
        "cell_state": _quantized_state(draw, (batches, units), _INT16, (2**-11, 0)),
        "output_state": _quantized_state(draw, (batches, units), draw.type, unit_range),
    }


@recipe("QUANTIZED_LSTM", "litert.QUANTIZED_SEQUENCE_LSTM", cases=12)
def quantized_lstm(draw: Draw) -> Arguments:
    x, batches, arguments = _input(draw, sequence=draw.wide)

    def make(kind: str, shape: Shape) -> Operand:
        if kind == "bias":
            return Operand(_INT32, value=draw.arrays.integers(-4000, 4000, shape))
        if kind == "matrix":
            values = draw.arrays.uniform(-1.2, 1.2, shape) / np.sqrt(shape[1])
            return draw.holding(values, OperandType.TENSOR_QUANT8_SYMM)
        return draw.holding(draw.arrays.uniform(-1, 1, shape), _INT16)

    cell = _cell(draw, x.dims[-1], make, normalized=draw.flag())
    units, outputs = cell["recurrent_weights"][3].dims
    hidden = (1 / 128, draw.between(-9, 9))
    arguments |= {
        "output_state": _quantized_state(draw, (batches, outputs), draw.type, hidden),
        "cell_state": _quantized_state(draw, (batches, units), _INT16, (2**-11, 0)),
        "hidden_zero_point": hidden[1],
    }
    return arguments | cell | _clips(draw)
