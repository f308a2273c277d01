"""RNN, GRU and LSTM. The usual forms are NNAPI's sequence operations, and the others loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hal.formats.onnx.drafting import Tensor, broadcast_to, gather, matmul, require, select, split
from hal.formats.onnx.lowerings.activations import clamped
from hal.formats.onnx.lowerings.loops import Loop, Turn, stacked, tensors
from hal.formats.onnx.lowerings.movement import flipped
from hal.formats.onnx.lowerings.node import Node, Value, lowering
from hal.operations import OutputRequest

Activation = Callable[[Tensor], Tensor]

_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_PARAMETERS = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), ()),
    **dict.fromkeys(("LeakyRelu", "ThresholdedRelu", "Elu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
}
_NODES_A_STEP = 20


@dataclass(frozen=True)
class _Layer:
    """One direction. `x` is [time, batch, depth], in the order in which it is read."""

    node: Node
    x: Tensor
    weights: Tensor
    recurrent_weights: Tensor
    biases: Sequence[Tensor]
    """That of the input and that of the state."""
    peepholes: Sequence[Tensor]
    states: Sequence[Tensor]

    def gates(self, x: Tensor, axis: int = -1) -> list[Tensor]:
        count = _GATES[self.node.op_type]
        return split(x, axis, [x.length(axis) // count] * count)


@lowering("RNN", "GRU", "LSTM")
def recurrent(node: Node) -> list[Tensor]:
    direction = node.choice("direction", "forward", "reverse", "bidirectional")
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    batch_first = node.get("layout", 0)
    x = node.x.moved(0, 1) if batch_first else node.x
    require(node.input(1).length(0) == len(backwards), "its weights are for other directions")
    activations, is_usual = _activations(node, len(backwards))
    is_read = _mask(node, x)
    is_nnapi = is_usual and is_read is None and x.dtype in (np.float32, np.float16) and x.size > 0
    results = []
    for index, is_backward in enumerate(backwards):

        def in_order(sequence: Tensor, is_backward: bool = is_backward) -> Tensor:
            return flipped(sequence, 0) if is_backward else sequence

        layer = _layer(node, in_order(x), index, batch_first)
        if is_nnapi and node.op_type != "GRU":
            sequence, *states = _by_nnapi(layer)
        else:
            *states, sequence = _by_loop(layer, activations[index], is_read and in_order(is_read))
        if is_read is not None:
            # ONNX Runtime ends an item of no steps with zeros, and not with its first state.
            has_steps = gather(is_read, node.constant(0), 0)
            states = [select(has_steps, state, state.like(0)) for state in states]
        results.append([in_order(sequence), *states])
    sequences, *ends = zip(*results, strict=True)
    if batch_first:
        return [stacked(sequences, 1).moved(2, 0), *(stacked(each, 1) for each in ends)]
    return [stacked(sequences, 1), *map(stacked, ends)]


def _mask(node: Node, x: Tensor) -> Tensor | None:
    """Whether each step of each item counts, unless all do."""
    lengths = node.optional(4)
    if lengths is None or (lengths.is_known and (lengths.array == x.length(0)).all()):
        return None
    steps = node.op("Range", 0, x.length(0), 1).cast(lengths.dtype)
    return steps.unsqueezed(1, 2) < lengths.unsqueezed(1)


def _layer(node: Node, x: Tensor, direction: int, batch_first: bool) -> _Layer:
    def own(position: int, *shape: int, axis: int = 0) -> Tensor:
        given = node.optional(position)
        if given is None:
            return broadcast_to(x.like(0), shape)
        return gather(given, node.constant(direction), axis)

    units, is_lstm = node.input(2).length(-1), node.op_type == "LSTM"
    rows = _GATES[node.op_type] * units
    require(node.get("hidden_size", units) == units, "`hidden_size` is not that of its weights")
    require(node.input(1).length(1) == node.input(2).length(1) == rows, "its weights do not fit")
    biases = split(own(3, 2 * rows), 0, [rows] * 2)
    peepholes = split(own(7), 0, [units] * 3) if node.optional(7) else []
    states = [own(i, x.length(1), units, axis=int(batch_first)) for i in (5, 6)[: 1 + is_lstm]]
    return _Layer(node, x, own(1), own(2), biases, peepholes, states)


def _activations(node: Node, directions: int) -> tuple[list[list[Activation]], bool]:
    """Those of each direction, and whether the layer has no unusual option."""
    usual, clip = _USUAL[node.op_type], node.get("clip")
    require(clip is None or clip > 0, f"`clip` must be positive, not {clip}")
    names = [name.lower() for name in node.get("activations") or usual * directions]
    count = len(usual) * directions
    require(len(names) >= count, f"it needs {count} activations")
    given = {key: list(node.get(f"activation_{key}") or ()) for key in ("alpha", "beta")}
    functions: list[Activation] = []
    for name in names[:count]:
        op_type = next((known for known in _PARAMETERS if known.lower() == name), "")
        require(op_type, f"the activation `{name}` is not supported")
        settings = {key: given[key].pop(0) for key in _PARAMETERS[op_type] if given[key]}
        functions.append(functools.partial(node.op, op_type, **settings))
    by_direction = [functions[start : start + len(usual)] for start in range(0, count, len(usual))]
    is_usual = names[:count] == usual * directions and clip is None
    return by_direction, is_usual and not node.get("input_forget", 0)


def _by_nnapi(layer: _Layer) -> list[Tensor]:
    """The sequence, and then the last states."""
    draft, x, bias = layer.node.draft, layer.x.natural, layer.biases[0] + layer.biases[1]
    parts = (layer.weights, layer.recurrent_weights, bias)
    states, request = (
        [state.natural for state in layer.states],
        OutputRequest(count=len(layer.states) + 1),
    )
    if layer.node.op_type == "RNN":
        arguments = (x, *(part.natural for part in parts), *states)
        results = draft.add_several(
            "UNIDIRECTIONAL_SEQUENCE_RNN", *arguments, time_major=1, outputs=request
        )
    else:
        # ONNX has the gates in the order input, output, forget, cell.
        by_gate = (layer.gates(part, 0) for part in parts)
        weights, recurrent, biases = ([gates[i].natural for i in (0, 2, 3, 1)] for gates in by_gate)
        peepholes = [layer.peepholes[i].natural for i in (0, 2, 1)] if layer.peepholes else None
        results = draft.add_several(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            *(x, weights, recurrent, peepholes, biases, None, None, *states),
            time_major=True,
            outputs=request,
        )
    return [Tensor(draft, result) for result in results]


def _by_loop(
    layer: _Layer, activations: Sequence[Activation], is_read: Tensor | None
) -> list[Tensor]:
    """The last states, and then the sequence."""
    node, clip = layer.node, layer.node.get("clip")
    projected = matmul(layer.x, layer.weights.moved(0, 1)) + layer.biases[0]

    def clipped(activation: Activation) -> Activation:
        return lambda x: activation(clamped(x, x.like(-clip), x.like(clip)))

    # The clip is on the gates, and not on an LSTM's cell state.
    gated = [
        *(activations[:2] if clip is None else map(clipped, activations[:2])),
        *activations[2:],
    ]

    def body(number: Tensor, _: Tensor, current: Sequence[Value]) -> Turn:
        before = tensors(current)
        after = _CELLS[node.op_type](layer, gated, gather(projected, number, 0), *before)
        if is_read is None:
            return Turn(after, after[:1])
        counts = gather(is_read, number, 0)
        kept = [select(counts, new, old) for new, old in zip(after, before, strict=True)]
        return Turn(kept, [select(counts, after[0], after[0].like(0))])

    count = node.constant(layer.x.length(0), np.int64)
    return tensors(Loop(node, body, _NODES_A_STEP, count).run(layer.states))


def _from_state(layer: _Layer, state: Tensor) -> Tensor:
    return matmul(state, layer.recurrent_weights.moved(0, 1)) + layer.biases[1]


def _rnn(
    layer: _Layer, activations: Sequence[Activation], x: Tensor, state: Tensor
) -> list[Tensor]:
    return [activations[0](x + _from_state(layer, state))]


def _gru(
    layer: _Layer, activations: Sequence[Activation], x: Tensor, state: Tensor
) -> list[Tensor]:
    gate, squash = activations
    ours, theirs = layer.gates(x), layer.gates(_from_state(layer, state))
    update, reset = gate(ours[0] + theirs[0]), gate(ours[1] + theirs[1])
    if layer.node["linear_before_reset"]:
        remembered = reset * theirs[2]
    else:
        weights, bias = layer.gates(layer.recurrent_weights, 0)[2], layer.gates(layer.biases[1])[2]
        remembered = matmul(reset * state, weights.moved(0, 1)) + bias
    return [(1 - update) * squash(ours[2] + remembered) + update * state]


def _lstm(
    layer: _Layer, activations: Sequence[Activation], x: Tensor, state: Tensor, cell: Tensor
) -> list[Tensor]:
    gate, squash, squash_cell = activations
    sums = layer.gates(x + _from_state(layer, state))

    def opening(index: int, seen: Tensor) -> Tensor:
        return gate(sums[index] + layer.peepholes[index] * seen if layer.peepholes else sums[index])

    taken = opening(0, cell)
    kept = 1 - taken if layer.node["input_forget"] else opening(2, cell)
    new_cell = kept * cell + taken * squash(sums[3])
    return [opening(1, new_cell) * squash_cell(new_cell), new_cell]


_CELLS: dict[str, Callable[..., list[Tensor]]] = {"RNN": _rnn, "GRU": _gru, "LSTM": _lstm}
