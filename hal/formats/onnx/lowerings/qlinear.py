"""The QOperator form. Each node dequantises, computes in floats, and quantises."""

import numpy as np

from hal.formats.onnx.drafting import Tensor, concatenate, elementwise, matmul, require, select
from hal.formats.onnx.lowerings.convolution import convolved
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.quantization import MICROSOFT, Scaling, dequantized, quantized_like
from hal.formats.onnx.lowerings.windows import Window

_POOL_ATTRIBUTES = ("auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads", "strides")


def _real(node: Node, position: int, axis: int = 1) -> Tensor:
    """An input, by the scale and the zero point that follow it."""
    return dequantized(node.input(position), Scaling.at(node, position + 1, axis))


def _result(node: Node, real: Tensor, position: int) -> Tensor:
    return quantized_like(real, Scaling.at(node, position), node.x)


def _bias(node: Node, position: int) -> Tensor | None:
    """It is counted in the product of the scales of the first two tensors."""
    bias = node.optional(position)
    if bias is None:
        return None
    return bias.cast(np.float32) * (node.input(1).cast(np.float32) * node.input(4).cast(np.float32))


@lowering("QLinearConv")
@lowering("QLinearConv", domain=MICROSOFT)
def conv(node: Node) -> Tensor:
    x, weights = _channels_first(node, _real(node, 0)), _real(node, 3, axis=0)
    window = Window.of(node, x, weights.dims[2:])
    result = convolved(
        x, weights, _bias(node, 8), window, window.pads(node, x), node.get("group", 1)
    )
    return _result(node, _as_in_the_file(node, result), 6)


@lowering("QLinearMatMul")
def matrix_product(node: Node) -> Tensor:
    return _result(node, matmul(_real(node, 0, axis=-2), _real(node, 3, axis=-1)), 6)


@lowering("QGemm", domain=MICROSOFT)
def general_product(node: Node) -> Tensor:
    x, is_transposed = _real(node, 0), node.get("transB", 0)
    weights = _real(node, 3, axis=0 if is_transposed else 1)
    result = node.op(
        "Gemm", x, weights, _bias(node, 6), transA=node.get("transA", 0), transB=is_transposed
    )
    if (alpha := node.get("alpha", 1.0)) != 1:
        result *= alpha
    return _result(node, result, 7) if node.optional(7) else result


@lowering("QLinearAdd", "QLinearMul", domain=MICROSOFT)
def binary(node: Node) -> Tensor:
    name = node.op_type.removeprefix("QLinear").upper()
    return _result(node, elementwise(name, _real(node, 0), _real(node, 3)), 6)


@lowering("QLinearSigmoid", domain=MICROSOFT)
def sigmoid(node: Node) -> Tensor:
    return _result(node, elementwise("LOGISTIC", _real(node, 0)), 3)


@lowering("QLinearLeakyRelu", domain=MICROSOFT)
def leaky_relu(node: Node) -> Tensor:
    return _result(node, node.op("LeakyRelu", _real(node, 0), alpha=node.get("alpha", 0.01)), 3)


@lowering("QLinearSoftmax", domain=MICROSOFT)
def softmax(node: Node) -> Tensor:
    x = _real(node, 0)
    axis = x.axis(node.get("axis", -1))
    if node["opset"] >= 13 or axis == x.rank - 1:
        return _result(node, node.op("Softmax", x, axis=axis), 3)
    rows = x.reshaped((*x.dims[:axis], -1))
    return _result(node, node.op("Softmax", rows, axis=-1).reshaped(x.dims), 3)


@lowering("QLinearAveragePool", "QLinearGlobalAveragePool", domain=MICROSOFT)
def average_pool(node: Node) -> Tensor:
    settings = {name: value for name in _POOL_ATTRIBUTES if (value := node.get(name))}
    x = _channels_first(node, _real(node, 0))
    result = node.op(node.op_type.removeprefix("QLinear"), x, **settings)
    return _result(node, _as_in_the_file(node, result), 3)


@lowering("QLinearConcat", domain=MICROSOFT)
def concat(node: Node) -> Tensor:
    count = len(node.values())
    require(count > 2 and count % 3 == 2, f"it cannot have {count} inputs")
    joined = concatenate([_real(node, first) for first in range(2, count, 3)], node["axis"])
    return quantized_like(joined, Scaling.at(node, 0), node.input(2))


@lowering("QLinearWhere", domain=MICROSOFT)
def where(node: Node) -> Tensor:
    chosen = select(node.x, _real(node, 1), _real(node, 4))
    return quantized_like(chosen, Scaling.at(node, 7), node.input(1))


def _channels_first(node: Node, x: Tensor) -> Tensor:
    return x.moved(-1, 1) if node.get("channels_last", 0) else x


def _as_in_the_file(node: Node, result: Tensor) -> Tensor:
    return result.moved(1, -1) if node.get("channels_last", 0) else result
