"""Activation functions."""

import math
from collections.abc import Callable

import numpy as np

from drivers.cpu import fixed_point_functions as fixed
from drivers.cpu.elementwise import (
    Unary,
    correctly_rounded,
    follows_nnapi,
    in_blocks,
    in_float32,
    multiplier_and_shift,
    rescaler,
    truncating_divide,
)
from drivers.cpu.fixed_point import (
    as_q15,
    rounding_shift_right,
    saturating_shift_left,
)
from drivers.cpu.quantization import (
    ACTIVATION_BOUNDS,
    as_stored,
    centered,
    needs_rescaling,
    scale_of,
    stored_range,
)
from drivers.cpu.registry import kernel
from drivers.cpu.tables import sampled, tabulated
from hal import Arithmetic, Operand, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.requirements import whole_exponent

_BOUNDS = {fused.name: bounds for fused, bounds in ACTIVATION_BOUNDS.items()}
_BOUNDS["litert.RELU_0_TO_1"] = (0.0, 1.0)

_LOG_NORMAL_TAIL = (
    *(-1.23339409e-6, 1.85434367e-5, -8.73844078e-5, -1.96313145e-4, 5.0306491e-3),
    *(-3.64839248e-2, -0.31826478, -0.797890126, -0.693147045),
)
"""A polynomial, from the highest power down: the minimax fit that leaves GELU within 1.3e-8."""
_END_OF_TAIL = 16

_exp = correctly_rounded(np.exp)
_expm1 = correctly_rounded(np.expm1)
_tanh = correctly_rounded(np.tanh)


@kernel(OperationType.RELU, OperationType.RELU1, OperationType.RELU6, "litert.RELU_0_TO_1")
def clamp(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    low, high = stored_range(*_BOUNDS[op.base_type.name], output)
    if not needs_rescaling(x, output):
        return lambda values: values.clip(low, high)
    rescale = rescaler(x.scale / output.scale)
    return tabulated(
        lambda stored: as_stored(rescale(centered(stored, x)), output).clip(low, high), x
    )


@kernel(OperationType.LOGISTIC)
def logistic(op: Operation, arithmetic: Arithmetic) -> Run:
    x = op.args.x
    if x.dtype == np.int16:
        return _from_sigmoid_table(fixed.table_logistic, x, exact_powers=(-12,))
    if x.is_quantized and follows_nnapi(op, arithmetic):
        return _in_fixed_point(fixed.logistic, x, op.output)
    exp = _exp if x.is_quantized else np.exp
    return sampled(lambda real: 1 / (1 + exp(-real)), x, op.output)


@kernel(OperationType.TANH)
def tanh(op: Operation, arithmetic: Arithmetic) -> Run:
    x = op.args.x
    if x.dtype == np.int16:
        return _from_sigmoid_table(fixed.table_tanh, x, exact_powers=(-12, -11))
    if x.is_quantized and follows_nnapi(op, arithmetic):
        return _in_fixed_point(fixed.tanh, x, op.output)
    return sampled(_tanh if x.is_quantized else np.tanh, x, op.output)


def _in_fixed_point(function: Callable[[Array, int], Array], x: Operand, output: Operand) -> Unary:
    """A function from Q4 to Q0, on 8-bit tensors."""
    to_q4 = rescaler(x.scale * 2**27)
    surplus_bits = 31 + round(math.log2(output.scale))

    def run(stored: Array) -> Array:
        result = function(to_q4(centered(stored, x)), 4)
        return as_stored(rounding_shift_right(result, surplus_bits), output)

    return tabulated(run, x)


def _from_sigmoid_table(
    function: Callable[[Array, int, int], Array], x: Operand, exact_powers: tuple[int, ...]
) -> Unary:
    """A 16-bit function. LiteRT takes a scale near one of `2**exact_powers` to be just that."""
    power = whole_exponent(x.scale)
    scale = 2.0**power if power is not None and power in exact_powers else x.scale
    # The table wants thrice the Q3.12 input. The multiplier takes as many of 15 bits as it can.
    factor = 3 * 2**12 * scale
    shift = 0
    while factor * 2**shift <= 32767 / 2 and shift <= 30:
        shift += 1
    multiplier = min(int(factor * 2**shift), 2**31)
    return lambda stored: function(stored, multiplier, shift).astype(np.int16)


@kernel(OperationType.ELU)
def elu(op: Operation, arithmetic: Arithmetic) -> Run:
    alpha = op.args.alpha
    return sampled(lambda x: np.where(x < 0, alpha * _expm1(x), x), op.args.x, op.output)


@kernel("litert.GELU")
def gelu(op: Operation, arithmetic: Arithmetic) -> Run:
    # Only LiteRT's results are matched to the last bit, which takes several times as long.
    may_differ = arithmetic is Arithmetic.ONNX and op.args.x.dtype != np.float64
    tanh = np.tanh if may_differ else _tanh

    def approximate(x: Array) -> Array:
        angle = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
        return np.asarray(0.5 * x * (1 + tanh(angle)))

    exact = _fitted_gelu if may_differ else _rounded_gelu
    return sampled(in_blocks(approximate if op.args.approximate else exact), op.args.x, op.output)


def _rounded_gelu(x: Array) -> Array:
    from scipy import special

    return np.asarray(0.5 * x * correctly_rounded(special.erfc)(x * -math.sqrt(0.5)))


def _fitted_gelu(x: Array) -> Array:
    """`max(x, 0) - |x| * P(normal > |x|)`."""
    distance = np.abs(x).clip(0, _END_OF_TAIL)
    first, *middle, last = _LOG_NORMAL_TAIL
    log_tail = distance * first
    for factor in middle:
        log_tail += factor
        log_tail *= distance
    log_tail += last
    distance *= np.exp(log_tail)
    return np.asarray(x.clip(0, np.inf) - distance)


@kernel("litert.LEAKY_RELU")
def leaky_relu(op: Operation, arithmetic: Arithmetic) -> Run:
    x, alpha, output = op.args.x, op.args.alpha, op.output
    if not x.is_quantized:
        return in_float32(lambda real: np.where(real > 0, real, real * alpha))
    positive = rescaler(x.scale / output.scale)
    negative = rescaler(x.scale * abs(alpha) / output.scale)
    sign = -1 if alpha < 0 else 1

    def run(stored: Array) -> Array:
        steps = centered(stored, x)
        return as_stored(np.where(steps >= 0, positive(steps), sign * negative(steps)), output)

    return tabulated(run, x)


@kernel(OperationType.HARD_SWISH)
def hard_swish(op: Operation, arithmetic: Arithmetic) -> Run:
    x, output = op.args.x, op.output
    if not x.is_quantized:
        return in_float32(lambda real: real * np.clip(real + 3, 0, 6) / 6)
    fine_scale = scale_of(x) / 128
    gate_multiplier, gate_shift = _multiplier_of_16_bits(fine_scale / np.float32(3 / 32768))
    multiplier, shift = _multiplier_of_16_bits(fine_scale / scale_of(output))

    def gate(fine: Array) -> Array:
        """`relu6(x + 3) / 6` in Q0, by way of x / 3 saturated to [-1, 1]."""
        # The last bit of a left shift comes after the product, so that only it can saturate.
        raised = saturating_shift_left(fine, max(gate_shift - 1, 0), 16)
        third = _shift_16_bits(fixed.multiply(raised, gate_multiplier, 16), min(gate_shift, 1))
        return np.asarray((third + (1 << 15)) >> 1)

    def run(stored: Array) -> Array:
        fine = centered(stored, x) << 7
        product = gate(fine) * fixed.multiply(fine, multiplier, 16)
        return as_stored(_shift_16_bits(truncating_divide(product, 1 << 15), shift), output)

    return tabulated(run, x)


def _multiplier_of_16_bits(factor: Array) -> tuple[int, int]:
    multiplier, shift = multiplier_and_shift(factor)
    return int(as_q15(multiplier)), shift


def _shift_16_bits(x: Array, left: int) -> Array:
    return saturating_shift_left(x, left, 16) if left > 0 else rounding_shift_right(x, -left)
