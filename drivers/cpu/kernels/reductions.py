"""Operations that combine the elements along some axes."""

import math

import numpy as np

from drivers.cpu import xnnpack
from drivers.cpu.elementwise import (
    Unary,
    fixed_rescaler,
    follows_nnapi,
    in_float32,
    multiplier_and_shift,
    rescaler,
    truncating_divide,
)
from drivers.cpu.fixed_point import (
    INT32_MAX,
    INT32_MIN,
    multiply_wide_by_quantized_multiplier,
    quantize_multiplier,
)
from drivers.cpu.quantization import as_stored, centered, finite_range, scale_of
from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array


def _axes(op: Operation) -> tuple[int, ...]:
    """The reduced axes, each once and counted from the front."""
    rank = op.args.x.rank
    return tuple(sorted({axis % rank for axis in op.args.axes})) if rank else ()


def _count(op: Operation) -> int:
    """How many elements make each result."""
    return math.prod(op.args.x.dims[axis] for axis in _axes(op))


def _shaped(op: Operation, reduce: Unary) -> Unary:
    """The kernel that gives the results of `reduce` the output's type and shape."""
    dtype, shape = op.output.dtype, op.output.dims
    return in_float32(lambda x: np.asarray(reduce(x)).astype(dtype, copy=False).reshape(shape))


def _scaled_sum(op: Operation, rescale: Unary) -> Unary:
    axes, zero = _axes(op), op.args.x.zero_point * _count(op)
    return lambda x: as_stored(rescale(x.sum(axes, np.int64) - zero), op.output)


@kernel(OperationType.MEAN)
def mean(op: Operation, arithmetic: Arithmetic) -> Run:
    x, axes, count = op.args.x, _axes(op), _count(op)
    if x.dtype.kind == "f":
        return _shaped(op, lambda real: real.sum(axes, np.float64) / count)
    if count == 0 or not x.is_quantized or follows_nnapi(op, arithmetic):
        return _shaped(op, lambda stored: truncating_divide(stored.sum(axes, np.int64), count))
    if xnnpack.applies(op, arithmetic):
        factor = scale_of(x) * np.float32(1 / count) / scale_of(op.output)
        return _shaped(op, _scaled_sum(op, xnnpack.float_rescaler(factor)))

    # LiteRT divides the fixed-point multiplier by the count, and rounds that down.
    multiplier, shift = multiplier_and_shift(x.scale / op.output.scale)
    extra_bits = min(count.bit_length() - 1, 31 + shift)
    multiplier = (multiplier << extra_bits) // count
    return _shaped(op, _scaled_sum(op, fixed_rescaler(multiplier, shift - extra_bits)))


@kernel(OperationType.REDUCE_SUM)
def reduce_sum(op: Operation, arithmetic: Arithmetic) -> Run:
    x, axes = op.args.x, _axes(op)
    if x.is_quantized:
        return _shaped(op, _scaled_sum(op, rescaler(x.scale / op.output.scale)))
    accumulator = np.float64 if x.dtype.kind == "f" else np.int64
    return _shaped(op, lambda values: values.sum(axes, accumulator))


@kernel(OperationType.REDUCE_PROD)
def reduce_prod(op: Operation, arithmetic: Arithmetic) -> Run:
    axes = _axes(op)
    if op.args.x.is_quantized:
        return _shaped(op, _quantized_product(op))
    if follows_nnapi(op, arithmetic):
        # A zero wins even over a product that has overflowed.
        return _shaped(op, lambda x: np.where(x.all(axes), x.prod(axes), 0))
    return _shaped(op, lambda x: x.prod(axes))


def _quantized_product(op: Operation) -> Unary:
    """Each factor is followed by an equal share of the rescaling, to stay within 32 bits."""
    x, output, axes, count = op.args.x, op.output, _axes(op), _count(op)
    if not x.size:
        ones = np.full(output.dims, round(1 / output.scale), float)
        return lambda stored: as_stored(ones, output)
    share = quantize_multiplier(min(x.scale / output.scale ** (1 / count), 2.0**13))

    def rescale(product: Array) -> Array:
        return multiply_wide_by_quantized_multiplier(product, *share).clip(INT32_MIN, INT32_MAX)

    def run(stored: Array) -> Array:
        factors = np.moveaxis(centered(stored, x), axes, range(len(axes))).reshape(count, -1)
        product = factors[0]
        for factor in factors[1:]:
            product = rescale(product * factor)
        return as_stored(rescale(product), output)

    return run


@kernel(OperationType.REDUCE_MAX, OperationType.REDUCE_MIN)
def reduce_extremum(op: Operation, arithmetic: Arithmetic) -> Run:
    axes, dtype = _axes(op), op.output.dtype
    pick = np.max if op.base_type is OperationType.REDUCE_MAX else np.min
    if _count(op):
        return _shaped(op, lambda x: pick(x, axes))
    lowest, highest = finite_range(op.output)
    return lambda x: np.full(op.output.dims, lowest if pick is np.max else highest, dtype)


@kernel(OperationType.REDUCE_ANY, OperationType.REDUCE_ALL)
def reduce_logical(op: Operation, arithmetic: Arithmetic) -> Run:
    axes = _axes(op)
    combine = np.any if op.base_type is OperationType.REDUCE_ANY else np.all
    return _shaped(op, lambda x: np.asarray(combine(x, axes)))


@kernel(OperationType.ARGMAX, OperationType.ARGMIN)
def position(op: Operation, arithmetic: Arithmetic) -> Run:
    axis = op.args.axis
    find = np.argmax if op.base_type is OperationType.ARGMAX else np.argmin
    return _shaped(op, lambda x: find(x, axis))


@kernel("litert.CUMSUM", "onnx.CUMPROD")
def cumulative(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    combine: np.ufunc = np.add if op.type.name == "litert.CUMSUM" else np.multiply
    order = slice(None, None, -1 if args.reverse else 1)

    def run(x: Array) -> Array:
        terms = np.moveaxis(x, args.axis, 0)[order]
        if args.exclusive:
            terms = np.concatenate([np.full_like(terms[:1], combine.identity), terms[:-1]])
        return np.moveaxis(combine.accumulate(terms, 0, x.dtype)[order], 0, args.axis)

    return in_float32(run)
