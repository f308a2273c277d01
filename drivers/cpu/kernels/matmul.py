"""Matrix products."""

import numpy as np

from drivers.cpu.hybrid import quantize_dynamically
from drivers.cpu.layers import Layer, output_scale, weighted_layer, without_zero_point
from drivers.cpu.quantization import activation_range, scale_of
from drivers.cpu.registry import kernel
from drivers.cpu.requantize import Requantization, Rounding
from hal import Arithmetic, FusedActivation, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array


@kernel(OperationType.FULLY_CONNECTED)
def fully_connected(op: Operation, arithmetic: Arithmetic) -> Run:
    weights, shape = op.args.weights, op.output.dims
    _, depth = weights.dims

    def sum_products(layer: Layer) -> Run:
        store = layer.store(1)

        def run(rows: Array) -> Array:
            sums = layer.load(rows) @ layer.weights.T
            result = sums if sums.dtype == layer.dtype else np.empty(sums.shape, layer.dtype)
            store(sums, result)
            return result

        return run

    asymmetric = op.args.asymmetric_quantize_inputs
    run = weighted_layer(op, arithmetic, weights, sum_products, asymmetric=asymmetric)
    return lambda x: run(x.reshape(-1, depth)).reshape(shape)


@kernel(OperationType.BATCH_MATMUL)
def batch_matmul(op: Operation, arithmetic: Arithmetic) -> Run:
    multiply = _multiplication(op, arithmetic)
    adj_x, adj_y = op.args.adj_x, op.args.adj_y
    return lambda x, y: multiply(x.mT if adj_x else x, y.mT if adj_y else y)


def _multiplication(op: Operation, arithmetic: Arithmetic) -> Run:
    left, right, output = op.args.x, op.args.y, op.output
    # LiteRT's 32-bit product of 8-bit matrices is of their stored values, zero points and all.
    if not right.is_quantized or output.dtype == np.int32:
        dtype = np.float32 if output.dtype == np.float16 else output.dtype
        return lambda x, y: np.matmul(x, y, dtype=dtype)

    def sum_products(x: Array, y: Array) -> Array:
        exact = np.dtype(np.float64)
        x = without_zero_point(x, left.zero_point, exact)
        sums: Array = x @ without_zero_point(y, right.zero_point, exact)
        return sums

    column_scales = scale_of(right).ravel()

    def hybrid(x: Array, y: Array) -> Array:
        asymmetric = op.args.asymmetric_quantize_inputs
        steps, scale = quantize_dynamically(x, (-1,), asymmetric=asymmetric)
        return np.asarray(sum_products(steps, y).astype(np.float32) * (scale * column_scales))

    if not left.is_quantized:
        return hybrid

    requantize = Requantization(
        _rounding(op, arithmetic),
        np.zeros(1, np.int32),
        output_scale(left, right, output, arithmetic),
        output.zero_point,
        *activation_range(FusedActivation.NONE, output),
        output.dtype,
    )
    return lambda x, y: requantize.apply(sum_products(x, y))


def _rounding(op: Operation, arithmetic: Arithmetic) -> Rounding:
    if arithmetic is Arithmetic.ONNX:
        return Rounding.FLOAT32
    if op.output.dtype == np.int16:
        return Rounding.WIDE
    return Rounding.FLOAT32 if arithmetic is Arithmetic.XNNPACK else Rounding.GEMMLOWP
