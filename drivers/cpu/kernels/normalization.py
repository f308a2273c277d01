"""Softmax and the other operations that scale an element by its neighbours."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from drivers.cpu import fixed_point_functions as fixed
from drivers.cpu.elementwise import Unary, in_blocks, in_float32, multiplier_and_shift, rescaler
from drivers.cpu.fixed_point import (
    INT32_MAX,
    multiply_by_quantized_multiplier,
    rounding_shift_right,
    shift_right_ties_up,
)
from drivers.cpu.quantization import as_stored, centered, saturate
from drivers.cpu.registry import kernel
from drivers.cpu.tables import interpolated
from hal import Arithmetic, Layout, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array

# The integer bits of an 8-bit softmax's exponents, and of its sums of exponentials.
_EXPONENT_BITS = 5
_SUM_BITS = 12
_LEAST_NORM = 1e-6
_LONGEST_FLOAT16_SUM = 2048


def _unless_empty(op: Operation, run: Unary) -> Unary:
    """An empty tensor has no maximum or mean, and is its own result."""
    return in_float32(run) if op.args.x.size else lambda x: x.astype(op.output.dtype)


@kernel(OperationType.SOFTMAX)
def softmax(op: Operation, arithmetic: Arithmetic) -> Run:
    x, beta = op.args.x, op.args.beta
    axis = -1 if op.args.axis == len(x.dims) - 1 else op.args.axis

    def on_floats(real: Array) -> Array:
        # NumPy finds a maximum in half the time if it has a value to start from.
        exps: Array = real - real.max(axis, keepdims=True, initial=-np.inf)
        if beta != 1:
            exps *= beta
        np.exp(exps, out=exps)
        exps /= exps.sum(axis, keepdims=True)
        return exps

    run: Unary = on_floats
    if x.is_quantized:
        run = (_softmax_16 if x.dtype == np.int16 else _softmax_8)(op, axis)
    if axis == -1 and op.output.dtype == x.dtype:
        run = in_blocks(run)

    # ONNX defines it by steps that each round to float16. A long sum could overflow there.
    if arithmetic is Arithmetic.ONNX and x.size and x.dims[axis] <= _LONGEST_FLOAT16_SUM:
        return run
    return _unless_empty(op, run)


@kernel(OperationType.LOG_SOFTMAX)
def log_softmax(op: Operation, arithmetic: Arithmetic) -> Run:
    beta, axis = op.args.beta, op.args.axis

    def run(real: Array) -> Array:
        peak = (np.min if beta < 0 else np.max)(real, axis, keepdims=True)
        exponents = (real - peak) * beta
        # The peak's own 1 stays out of the sum, where it would round the small terms away.
        peaks = exponents == 0
        others = np.where(peaks, 0, np.exp(exponents)).sum(axis, keepdims=True)
        others += peaks.sum(axis, keepdims=True, dtype=others.dtype) - 1
        return np.asarray(exponents - np.log1p(others))

    return _unless_empty(op, _log_softmax_8(op) if op.args.x.is_quantized else run)


def _steps_below_maximum(stored: Array, axis: int) -> Array:
    return np.asarray(stored.max(axis, keepdims=True).astype(np.int64) - stored)


def _exponent_factor(op: Operation) -> float:
    """What turns steps of the input into fixed-point exponents."""
    return float(min(op.args.beta * op.args.x.scale * 2 ** (31 - _EXPONENT_BITS), INT32_MAX))


def _exponential_tables(op: Operation) -> tuple[Array, Array, Array]:
    """For each distance below the maximum: the exponent, its exponential, and that as a summand."""
    exponents = rescaler(_exponent_factor(op))(-np.arange(256))
    exps = fixed.exp_of_negative(exponents, _EXPONENT_BITS)
    return exponents, exps, rounding_shift_right(exps, _SUM_BITS)


def _softmax_8(op: Operation, axis: int) -> Unary:
    output = op.output
    _, exps, summands = _exponential_tables(op)
    # Shares are found with one more bit than is stored, which this table rounds off.
    limits = np.iinfo(output.dtype)
    bits = limits.bits + 1
    rounded = saturate(rounding_shift_right(np.arange(1 << bits), 1) + limits.min, output)

    def run(stored: Array) -> Array:
        distances = _steps_below_maximum(stored, axis)
        total = summands.take(distances).sum(axis, keepdims=True)
        inverse, shift = (
            fixed.reciprocal_of_one(total.item(), _SUM_BITS)
            if total.size == 1
            else fixed.reciprocal(total, _SUM_BITS)
        )
        shares = fixed.multiply(exps.take(distances), inverse)
        return rounded.take(shares >> (shift + 31 - bits), mode="clip")

    return run


def _log_softmax_8(op: Operation) -> Unary:
    axis, output = op.args.axis, op.output
    exponents, _, summands = _exponential_tables(op)
    # LiteRT gives the lowest value to whatever might not fit its exponents.
    _, shift = multiplier_and_shift(_exponent_factor(op))
    farthest = (2**_EXPONENT_BITS - 1) * 2.0 ** (31 - _EXPONENT_BITS - shift)

    def run(stored: Array) -> Array:
        distances = _steps_below_maximum(stored, axis)
        total = summands.take(distances).sum(axis, keepdims=True)
        log_total = fixed.log(np.minimum(total, INT32_MAX), _SUM_BITS, _EXPONENT_BITS)
        sixteenths = rounding_shift_right(
            exponents.take(distances) - log_total, 31 - _EXPONENT_BITS - 4
        )
        return as_stored(np.where(distances <= farthest, sixteenths, -255), output)

    return run


def _softmax_16(op: Operation, axis: int) -> Unary:
    output = op.output
    step = np.float64(1 / 65535)
    # The whole int16 range stands for [-10, 0] in one table, and for [0, 1] in the other.
    exp = interpolated(np.exp, 10 * step, 32767, 2 * step)
    one_over_one_plus = interpolated(lambda x: 1 / (1 + x), step, -32768, 2 * step)
    rescale = rescaler(op.args.x.scale * op.args.beta / (10 * step))

    def run(stored: Array) -> Array:
        exps = exp(np.maximum(rescale(-_steps_below_maximum(stored, axis)) + 32767, -32768))
        total = exps.sum(axis, keepdims=True)
        length = 32 - fixed.leading_zeros(total)
        mantissa = ((total << 18 >> length) + 1) >> 1
        inverse = one_over_one_plus(np.minimum(mantissa - (3 << 15), 32767))
        return saturate(shift_right_ties_up(exps * inverse, length - 1), output)

    return run


@kernel(OperationType.L2_NORMALIZATION)
def l2_normalization(op: Operation, arithmetic: Arithmetic) -> Run:
    x, axis = op.args.x, op.args.axis

    def on_floats(real: Array) -> Array:
        norm = np.sqrt(np.square(real).sum(axis, keepdims=True))
        return np.asarray(real / np.maximum(norm, _LEAST_NORM))

    # The result has 7 fractional bits. One kernel raises the input by them, the other the factor.
    raises_factor = x.dtype == np.int8 and axis in (-1, x.rank - 1)

    def on_steps(stored: Array) -> Array:
        steps = centered(stored, x)
        inverse, shift = fixed.inverse_sqrt_multiplier(np.square(steps).sum(axis, keepdims=True))
        steps, shift = (steps, shift + 7) if raises_factor else (steps << 7, shift)
        return as_stored(multiply_by_quantized_multiplier(steps, inverse, shift), op.output)

    return _unless_empty(op, on_steps if x.is_quantized else on_floats)


@kernel(OperationType.LOCAL_RESPONSE_NORMALIZATION)
def local_response_normalization(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    radius = min(args.radius, args.x.dims[args.axis] - 1)
    margins = [(0, 0)] * args.x.rank
    margins[args.axis] = (radius, radius)

    def run(x: Array) -> Array:
        windows = sliding_window_view(np.pad(np.square(x), margins), 2 * radius + 1, args.axis)
        return np.asarray(x * (args.bias + args.alpha * windows.sum(-1)) ** -args.beta)

    return _unless_empty(op, run)


@kernel(OperationType.INSTANCE_NORMALIZATION)
def instance_normalization(op: Operation, arithmetic: Arithmetic) -> Run:
    args = op.args
    spatial_axes = (2, 3) if args.layout == Layout.NCHW else (1, 2)

    def run(x: Array) -> Array:
        deviation = x - x.mean(spatial_axes, np.float64, keepdims=True)
        variance = np.square(deviation).mean(spatial_axes, keepdims=True)
        return np.asarray(deviation * args.gamma / np.sqrt(variance + args.epsilon) + args.beta)

    return _unless_empty(op, run)
