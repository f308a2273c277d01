"""The number formats of layers that multiply by weights: float, quantised and dynamic-range.

Each such kernel only says which products to add up. Integers are summed as floats, so that BLAS
does the work, in a type that is wide enough to keep every sum exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from drivers.cpu.hybrid import dynamic_quantize_linear, quantize_dynamically
from drivers.cpu.quantization import activation_range, dequantize, finite_range, scale_of
from drivers.cpu.requantize import Requantization, Rounding, Store, along_row
from hal import Arithmetic, Operand, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array

_FLOAT32_EXACT_UP_TO = 1 << 24


@dataclass(frozen=True)
class Layer:
    weights: Array
    """With output channels first and no zero point, in the type that sums are made in."""
    zero_point: int
    """The input's."""
    store: Callable[[int], Store]
    """Makes the function that finishes the sums, for rows of so many pixels."""
    dtype: np.dtype[np.generic]
    """Of the finished sums."""

    def load(self, x: Array) -> Array:
        return without_zero_point(x, self.zero_point, self.weights.dtype)


def without_zero_point(stored: Array, zero_point: int, dtype: np.dtype[np.generic]) -> Array:
    """`stored` less its zero point, as `dtype`. It may be `stored` itself."""
    if not zero_point:
        return stored.astype(dtype, copy=False)
    values = stored.astype(dtype)
    values -= float(zero_point)
    return values


def weighted_layer(
    op: Operation,
    arithmetic: Arithmetic,
    weights: Operand,
    sum_products: Callable[[Layer], Run],
    *,
    channel_axis: int = 0,
    asymmetric: bool = True,
) -> Run:
    """The kernel that `sum_products` makes for the operation's number format.

    `asymmetric` is how a float input is quantised if the weights are 8-bit.
    """
    x, output = op.args.x, op.output
    if weights.blocks is None:
        values = without_zero_point(weights.data, weights.zero_point, np.dtype(np.float32))
    else:
        values = dequantize(weights.data, weights)
    values = np.moveaxis(values, channel_axis, 0) if channel_axis else values
    bias = np.zeros(len(values), np.int32) if op.args.bias is None else op.args.bias.data
    low, high = activation_range(op.args.activation, output)

    if x.is_quantized:
        rounding = _rounding(op, arithmetic, weights)
        scale = np.broadcast_to(output_scale(x, weights, output, arithmetic), bias.shape)
        requantize = Requantization(
            rounding, bias, scale, output.zero_point, low, high, output.dtype
        )
        lowest, highest = (int(end) - x.zero_point for end in finite_range(x))
        exact = _summing_exactly(values, lowest, highest)
        return sum_products(Layer(exact, x.zero_point, requantize.store, output.dtype))

    float_store = partial(_float_store, bias.astype(np.float32), low, high)
    if not weights.is_quantized or (weights.blocks and weights.blocks.weight_only):
        return sum_products(Layer(values, 0, float_store, np.dtype(np.float32)))

    exact = values if weights.blocks else _summing_exactly(values, -255, 255)
    sum_steps = sum_products(Layer(exact, 0, lambda pixels: _store_sums, np.dtype(np.float32)))
    weight_scales = np.float32(1) if weights.blocks else _scales(weights).astype(np.float32)
    finish = float_store(1)

    def run(x: Array) -> Array:
        x = x.astype(np.float32, copy=False)
        if arithmetic is Arithmetic.ONNX:
            steps, scale = dynamic_quantize_linear(x)
            result: Array = sum_steps(steps) * (weight_scales * scale)
        else:
            steps, scale = quantize_dynamically(x, tuple(range(1, x.ndim)), asymmetric=asymmetric)
            result = sum_steps(steps) * weight_scales * scale
        rows = result.reshape(-1, len(bias))
        finish(rows, rows)
        return result

    return run


def _rounding(op: Operation, arithmetic: Arithmetic, weights: Operand) -> Rounding:
    kind = op.base_type
    x, bias = op.args.x, op.args.bias
    is_xnnpack = arithmetic is Arithmetic.XNNPACK and op.output.dtype.itemsize == 1
    if is_xnnpack or arithmetic is Arithmetic.ONNX:
        return Rounding.FLOAT32
    is_wide = x.dtype == np.int16 and (bias is None or bias.dtype == np.int64)
    is_dense = kind is OperationType.FULLY_CONNECTED and weights.dtype.itemsize == 1
    if is_dense and (is_wide or arithmetic is Arithmetic.LITERT_REFERENCE):
        return Rounding.FLOAT64
    if is_wide or weights.dtype == np.int16:
        return Rounding.WIDE
    # Among LiteRT's optimised kernels, these two still round as the reference ones do.
    is_unoptimized = kind is OperationType.GROUPED_CONV_2D or (
        kind is OperationType.DEPTHWISE_CONV_2D and x.dtype == np.uint8
    )
    if arithmetic is Arithmetic.LITERT_OPTIMIZED and not is_unoptimized:
        return Rounding.RUY
    return Rounding.GEMMLOWP


def output_scale(x: Operand, weights: Operand, output: Operand, arithmetic: Arithmetic) -> Array:
    """How many output steps one unit of a sum is worth."""
    product = x.scale * _scales(weights)
    if arithmetic in (Arithmetic.NNAPI, Arithmetic.XNNPACK, Arithmetic.ONNX):
        product = product.astype(np.float32).astype(np.float64)
    return product / output.scale


def _scales(weights: Operand) -> Array:
    """One for each output channel, or one for all, in float64."""
    return scale_of(weights).ravel().astype(np.float64)


def _summing_exactly(weights: Array, lowest: int, highest: int) -> Array:
    """`weights` as float32 if no partial sum of inputs in this range can be rounded in it."""
    largest = max(weights.max(), -weights.min()) if weights.size else 0
    if (
        float(largest) * math.prod(weights.shape[1:]) * max(highest, -lowest)
        <= _FLOAT32_EXACT_UP_TO
    ):
        return weights
    others = tuple(range(1, weights.ndim))
    positive = np.maximum(weights, 0).sum(others, np.float64)
    negative = weights.sum(others, np.float64) - positive
    reach = np.maximum(
        positive * highest + negative * lowest, -(positive * lowest + negative * highest)
    )
    return weights if reach.max() <= _FLOAT32_EXACT_UP_TO else weights.astype(np.float64)


def _float_store(bias: Array, low: float, high: float, pixels: int) -> Store:
    biases = along_row(bias, pixels)

    def store(sums: Array, out: Array) -> None:
        sums += biases
        sums.clip(low, high, out=out)

    def store_unclamped(sums: Array, out: Array) -> None:
        np.add(sums, biases, out=out)

    return store_unclamped if (low, high) == (-np.inf, np.inf) else store


def _store_sums(sums: Array, out: Array) -> None:
    out[...] = sums
