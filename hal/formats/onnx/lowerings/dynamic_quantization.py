"""Products of integers, and the layers that quantise a float input at each execution."""

import math
from collections.abc import Callable

import numpy as np

from hal.formats.onnx.drafting import (
    Tensor,
    broadcast_to,
    concatenate,
    elementwise,
    gather,
    matmul,
    require,
    split,
)
from hal.formats.onnx.drafting.algebra import fully_connected
from hal.formats.onnx.drafting.weights import in_blocks, in_bytes
from hal.formats.onnx.lowerings.convolution import convolved
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.quantization import MICROSOFT, Scaling, as_weights
from hal.formats.onnx.lowerings.windows import Window

OWN_DOMAIN = "nnhal"
"""Of the nodes that the reader makes out of several in the file."""

_EXACT_IN_FLOAT32 = 1 << 24
_BYTE = 255
_INT8 = np.dtype(np.int8)

Product = Callable[[Tensor, Tensor], Tensor]


def _centred(x: Tensor, zero_point: Tensor | None, axis: int) -> Tensor:
    require(x.dtype in (np.int8, np.uint8), f"it takes bytes, not {x.dtype}")
    steps = x.cast(np.float32)
    if zero_point is None:
        return steps
    return steps - Scaling(zero_point, axis=axis).for_each_element(zero_point, x)


def _exact_sums(product: Product, x: Tensor, weights: Tensor, axes: tuple[int, ...]) -> Tensor:
    """A product of whole numbers, summed over `axes` of the weights, as int32.

    It is computed in float32. Where that could round, `x` is taken a few bits at a time.
    """
    reach = _BYTE * math.prod(weights.length(axis) for axis in axes)
    if weights.is_known:
        reach = int(np.abs(weights.array).sum(axes, np.float64).max(initial=0))
    base = _EXACT_IN_FLOAT32 // max(reach, 1)
    require(base >= 2, "its sums are too long to compute exactly")
    base, largest, unit = 1 << (base.bit_length() - 1), _BYTE, 1
    total = None
    while largest > base:
        higher = elementwise("FLOOR", x * (1 / base))
        part = product(x - higher * base, weights).cast(np.int32) * unit
        total = part if total is None else total + part
        x, largest, unit = higher, -(-largest // base), unit * base
    last = product(x, weights).cast(np.int32)
    return last if total is None else total + last * unit


def _integer_matmul(x: Tensor, y: Tensor, of_x: Tensor | None, of_y: Tensor | None) -> Tensor:
    summed = (max(y.rank - 2, 0),)
    return _exact_sums(matmul, _centred(x, of_x, -2), _centred(y, of_y, -1), summed)


def _convolution(node: Node, x: Tensor, weights: Tensor) -> Product:
    window = Window.of(node, x, weights.dims[2:])
    pads, groups = window.pads(node, x), node.get("group", 1)
    return lambda image, filters: convolved(image, filters, None, window, pads, groups)


def _integer_conv(
    node: Node, x: Tensor, weights: Tensor, of_x: Tensor | None, of_weights: Tensor | None
) -> Tensor:
    centred = _centred(x, of_x, 1), _centred(weights, of_weights, 0)
    return _exact_sums(_convolution(node, x, weights), *centred, tuple(range(1, weights.rank)))


@lowering("MatMulInteger")
def matmul_integer(node: Node) -> Tensor:
    return _integer_matmul(node.x, node.input(1), node.optional(2), node.optional(3))


@lowering("ConvInteger")
def conv_integer(node: Node) -> Tensor:
    return _integer_conv(node, node.x, node.input(1), node.optional(2), node.optional(3))


@lowering("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(node: Node) -> Tensor:
    scale, bias = node.input(2), node.optional(6)
    sums = _integer_matmul(node.x, node.input(1), node.optional(4), node.optional(5))
    result = (sums.cast(np.float32) * (scale * node.input(3)).cast(np.float32)).cast(scale.dtype)
    return result + bias if bias else result


def _dynamic_layer(node: Node, stored: Tensor, scaling: Scaling) -> Callable[[Tensor], Tensor]:
    """`x @ weights`, with `x` quantised by its own range. ONNX's arithmetic mode says how."""
    weights = as_weights(stored, scaling) if stored.rank == 2 else None
    if weights is not None:
        operand = weights.operand
        is_plain = operand.blocks is None
        operand = in_bytes(operand, _INT8) if is_plain else in_blocks(operand, weight_only=False)
        weights = weights.holding(operand)

    def layer(x: Tensor) -> Tensor:
        if weights is not None and x.rank > 1:
            return fully_connected(x, weights, asymmetric_quantize_inputs=True)
        steps, scale, zero_point = node.ops("DynamicQuantizeLinear", 3, x)
        sums = _integer_matmul(steps, stored, zero_point, scaling.zero_point)
        return sums.cast(np.float32) * (scale * scaling.scale)

    return layer


@lowering("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(node: Node) -> Tensor:
    result = _dynamic_layer(node, node.input(1), Scaling.at(node, 2, axis=-1))(node.x)
    return result + bias if (bias := node.optional(4)) else result


@lowering("DynamicQuantizeConv", domain=OWN_DOMAIN)
def dynamic_quantize_conv(node: Node) -> Tensor:
    """Its scale is whatever the file multiplies the sums by, beside the input's own scale."""
    x, stored, scaling = node.x, node.input(1), Scaling.at(node, 2, axis=0)
    is_plain = x.rank <= 4 and scaling.scale.size == 1 and scaling.scale.rank <= x.rank
    weights = as_weights(stored, scaling) if is_plain else None
    if weights is None or weights.operand.blocks:
        steps, scale, zero_point = node.ops("DynamicQuantizeLinear", 3, x)
        sums = _integer_conv(node, steps, stored, zero_point, scaling.zero_point)
        return sums.cast(np.float32) * (scale * scaling.scale)
    return _convolution(node, x, stored)(x, weights.holding(in_bytes(weights.operand, _INT8)))


@lowering("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_quantize_lstm(node: Node) -> list[Tensor]:
    """The state has a range of its own at each step, so the steps are spelt out."""
    require(not node.get("input_forget", 0), "`input_forget` is not supported")
    direction = node.choice("direction", "forward", "reverse", "bidirectional")
    backwards = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    usual = ["sigmoid", "tanh", "tanh"] * len(backwards)
    chosen = [name.lower() for name in node.get("activations") or usual]
    require(chosen == usual, "only the usual activations are supported")
    results = [_lstm_direction(node, *each) for each in enumerate(backwards)]
    axes = (1, 0, 0)
    return [
        concatenate([result[i].unsqueezed(axis) for result in results], axis)
        for i, axis in enumerate(axes)
    ]


def _lstm_direction(node: Node, index: int, is_backward: bool) -> list[Tensor]:
    def own(position: int) -> Tensor:
        return gather(node.input(position), node.constant(index), 0)

    x, units = node.x, node["hidden_size"]
    steps, batch, _ = x.dims
    fed = _dynamic_layer(node, own(1), Scaling(own(8), own(9), axis=-1))(x)
    if node.optional(3):
        fed += elementwise("ADD", *split(own(3), 0, [4 * units] * 2))
    zeros = broadcast_to(x.like(0), (batch, units))
    output, memory = (own(position) if node.optional(position) else zeros for position in (5, 6))
    recurrent = _dynamic_layer(node, own(2), Scaling(own(10), own(11), axis=-1))
    outputs = {}
    for step in reversed(range(steps)) if is_backward else range(steps):
        sums = gather(fed, node.constant(step), 0) + recurrent(output)
        gates, candidate = split(sums, 1, [3 * units, units])
        admit, reveal, forget = split(elementwise("LOGISTIC", gates), 1, [units] * 3)
        memory = forget * memory + admit * elementwise("TANH", candidate)
        output = reveal * elementwise("TANH", memory)
        outputs[step] = output.unsqueezed(0)
    return [concatenate([outputs[step] for step in range(steps)], 0), output, memory]
