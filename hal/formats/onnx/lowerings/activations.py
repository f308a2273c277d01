"""Activation functions. Those that are not here are lowered by the functions that define them."""

import numpy as np

from hal.formats.onnx.drafting import Tensor, along, elementwise, require, select
from hal.formats.onnx.lowerings.node import Node, Results, lowering

_CLAMPS = {(0, np.inf): "RELU", (0, 6): "RELU6", (-1, 1): "RELU1"}
_DEVICE_FLOATS = (np.float32, np.float16)


@lowering("Relu")
def relu(node: Node) -> Tensor:
    return clamped(node.x, node.x.like(0), None)


@lowering("Clip")
def clip(node: Node) -> Tensor:
    x = node.x
    if node.version < 11:
        return clamped(x, x.like(node["min"]), x.like(node["max"]))
    return clamped(x, node.optional(1), node.optional(2))


def clamped(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    """Where `low` is above `high`, every element becomes `high`."""
    if x.dtype in _DEVICE_FLOATS and all(bound is None or bound.is_known for bound in (low, high)):
        bounds = (low.item() if low else -np.inf, high.item() if high else np.inf)
        if bounds in _CLAMPS:
            return elementwise(_CLAMPS[bounds], x)
    for name, bound in (("MAXIMUM", low), ("MINIMUM", high)):
        if bound is not None:
            x = elementwise(name, x, bound.reshaped(()))
    return x


@lowering("LeakyRelu")
def leaky_relu(node: Node) -> Tensor:
    return _leaky(node.x, node.x.like(node["alpha"]))


@lowering("PRelu")
def prelu(node: Node) -> Tensor:
    return _leaky(*node.inputs())


def _leaky(x: Tensor, slope: Tensor) -> Tensor:
    """NNAPI has PRELU and no LEAKY_RELU, so more devices take the first."""
    if x.dtype in _DEVICE_FLOATS:
        return elementwise("PRELU", x, slope)
    return select(x < 0, x * slope, x)


@lowering("Elu")
def elu(node: Node) -> Tensor:
    return elementwise("ELU", node.x, alpha=node["alpha"])


@lowering("Selu")
def selu(node: Node) -> Tensor:
    return elementwise("ELU", node.x, alpha=node["alpha"]) * float(node["gamma"])


@lowering("HardSigmoid")
def hard_sigmoid(node: Node) -> Tensor:
    x, alpha, beta = node.x, node["alpha"], node["beta"]
    # All but the last product then go into the layer before.
    sloped = x if abs(alpha - 1 / 6) < 1e-7 else x * (6 * alpha)
    return clamped(sloped + 6 * beta, x.like(0), x.like(6)) * (1 / 6)


@lowering("HardSwish")
def hard_swish(node: Node) -> Tensor:
    return elementwise("HARD_SWISH", node.x)


@lowering("Swish")
def swish(node: Node) -> Tensor:
    x, alpha = node.x, node["alpha"]
    return x * elementwise("LOGISTIC", x if alpha == 1 else x * alpha)


@lowering("Gelu")
def gelu(node: Node) -> Tensor:
    approximate = node.choice("approximate", "none", "tanh") == "tanh"
    return elementwise("litert.GELU", node.x, approximate=approximate)


@lowering("Softplus")
def softplus(node: Node) -> Tensor:
    """In a form that does not overflow."""
    x = node.x
    tail = elementwise("onnx.LOG1P", elementwise("EXP", -elementwise("ABS", x)))
    return clamped(x, x.like(0), None) + tail


@lowering("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node) -> Tensor:
    x = node.x
    axis = x.axis(node["axis"])
    if node.version >= 13 or all(size == 1 for size in x.shape[axis + 1 :]):
        return _softmax(node, x, axis)
    # Earlier opsets take all the axes from `axis` on as one.
    return _softmax(node, x.reshaped((*x.dims[:axis], -1)), axis).reshaped(x.dims)


def _softmax(node: Node, x: Tensor, axis: int) -> Tensor:
    if node.op_type == "Hardmax":
        positions = np.arange(x.length(axis)).reshape(-1, *[1] * (x.rank - 1 - axis))
        return node.op("Equal", node.op("ArgMax", x, axis=axis), positions).cast(x.dtype)
    return along("SOFTMAX" if node.op_type == "Softmax" else "LOG_SOFTMAX", x, axis)


@lowering("Dropout")
def dropout(node: Node) -> Results:
    node.ignore("ratio", "seed")
    x, ratio, training = node.x, node.optional(1), node.optional(2)
    if training is not None and training.item():
        require(ratio is not None and ratio.item() == 0, "in training, its result is random")
    if not node.wants(1):
        return x
    mask = node.op("Expand", True, node.op("Shape", x))
    return [x, mask if node.version >= 10 else mask.cast(x.dtype)]
