"""Arithmetic on two tensors."""

import functools
from collections.abc import Callable

import numpy as np

from drivers.cpu import xnnpack
from drivers.cpu.elementwise import (
    Binary,
    follows_nnapi,
    multiplier_and_shift,
    rescaler,
    truncating_divide,
)
from drivers.cpu.fixed_point import (
    doubling_high_mul,
    rounding_shift_right,
    saturating_shift_left,
)
from drivers.cpu.fixed_point_functions import leading_zeros, multiply, reciprocal
from drivers.cpu.quantization import activation_range, centered, scale_of
from drivers.cpu.registry import kernel
from drivers.cpu.tables import tabulated_pairs, to_output_scale
from hal import Arithmetic, FusedActivation, Operation, OperationKind, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.declared.arithmetic import aligning_shifts

_PLAIN: dict[str, Binary] = {
    "litert.ATAN2": np.arctan2,
    "litert.BITWISE_XOR": np.bitwise_xor,
    "litert.FLOOR_MOD": np.mod,
}


def _binary(op: Operation, plain: Binary, on_steps: Callable[[Operation], Binary]) -> Binary:
    """A kernel with its fused activation.

    For quantised tensors `on_steps` makes the formula, between distances from the zero points.
    """
    (x, y), output = op.inputs[:2], op.output
    activation = getattr(op.args, "activation", FusedActivation.NONE)
    low, high = activation_range(activation, output)
    if not output.is_quantized:
        if activation == FusedActivation.NONE:
            return plain
        return lambda first, second: np.clip(plain(first, second), low, high)
    formula = on_steps(op)

    def run(first: Array, second: Array) -> Array:
        steps = formula(centered(first, x), centered(second, y))
        return np.asarray(np.clip(steps + output.zero_point, low, high), output.dtype)

    return tabulated_pairs(run, op)


def _on_common_scale(op: Operation, combine: Binary, extra_bits: int) -> tuple[Binary, float]:
    """`combine` on operands brought to one finer scale, and that scale."""
    x, y = op.inputs[:2]
    common_scale = 2 * max(x.scale, y.scale)
    rescale_x, rescale_y = rescaler(x.scale / common_scale), rescaler(y.scale / common_scale)

    def combined(first: Array, second: Array) -> Array:
        return combine(rescale_x(first << extra_bits), rescale_y(second << extra_bits))

    return combined, common_scale / 2**extra_bits


def _sum_of_steps(combine: Binary, arithmetic: Arithmetic, op: Operation) -> Binary:
    x, y, output = op.args.x, op.args.y, op.output
    if xnnpack.applies(op, arithmetic) and (formula := xnnpack.weighted_sum(combine, x, y, output)):
        return formula
    is_16_bit = output.dtype.itemsize == 2
    may_shift = is_16_bit and op.base_type in (OperationType.ADD, OperationType.SUB)
    if may_shift and (shifts := aligning_shifts(x, y, output)):
        return lambda *steps: combine(*map(rounding_shift_right, steps, shifts))
    combined, scale = _on_common_scale(op, combine, extra_bits=15 if is_16_bit else 20)
    rescale = rescaler(scale / output.scale)
    return lambda first, second: rescale(combined(first, second))


@kernel(OperationType.ADD, "litert.UNSHIFTED_ADD")
def add(op: Operation, arithmetic: Arithmetic) -> Run:
    return _binary(op, np.add, functools.partial(_sum_of_steps, np.add, arithmetic))


@kernel(OperationType.SUB, "litert.UNSHIFTED_SUB")
def sub(op: Operation, arithmetic: Arithmetic) -> Run:
    return _binary(op, np.subtract, functools.partial(_sum_of_steps, np.subtract, arithmetic))


def _in_precision_of(arithmetic: Arithmetic, op: Operation, factor: float) -> float:
    """Android combines two scales in float32, and LiteRT in float64."""
    return float(np.float32(factor)) if follows_nnapi(op, arithmetic) else factor


def _product_of_steps(arithmetic: Arithmetic, op: Operation) -> Binary:
    product_scale = _in_precision_of(arithmetic, op, op.inputs[0].scale * op.inputs[1].scale)
    rescale = rescaler(product_scale / op.output.scale)
    return lambda x, y: rescale(x * y)


@kernel(OperationType.MUL)
def mul(op: Operation, arithmetic: Arithmetic) -> Run:
    if op.output.dtype.itemsize < op.args.x.dtype.itemsize:
        return _binary(op, np.multiply, lambda _: _narrowed_product)
    if xnnpack.applies(op, arithmetic):
        return _binary(op, np.multiply, _product_in_float32)
    return _binary(op, np.multiply, functools.partial(_product_of_steps, arithmetic))


def _product_in_float32(op: Operation) -> Binary:
    factor = scale_of(op.args.x) * scale_of(op.args.y) / scale_of(op.output)
    rescale = xnnpack.float_rescaler(factor)
    return lambda x, y: rescale(x * y)


def _narrowed_product(x: Array, y: Array) -> Array:
    """From two Q0.15 numbers to one of Q0.7."""
    return rounding_shift_right(multiply(x, y, 16), 8)


def _quotient_of_steps(op: Operation) -> Binary:
    factor = op.args.x.scale / (op.args.y.scale * op.output.scale)
    multiplier, shift = multiplier_and_shift(factor)

    def divide(x: Array, y: Array) -> Array:
        # A zero divisor gives zero, and LiteRT's shifts past 31 bits are taken at their word.
        x = x * np.sign(y)
        inverse, inverse_shift = reciprocal(np.maximum(np.abs(y), 1), integer_bits=31)
        headroom = leading_zeros(np.where(x < 0, ~x, x)) - 1
        quotient = doubling_high_mul(doubling_high_mul(x << headroom, inverse), multiplier)
        right = inverse_shift + headroom - shift
        raised = saturating_shift_left(quotient, np.maximum(-right, 0))
        return rounding_shift_right(raised, np.clip(right, 0, 62))

    return divide


@kernel(OperationType.DIV)
def div(op: Operation, arithmetic: Arithmetic) -> Run:
    divide: Binary = np.divide
    if op.output.dtype.kind != "f":
        divide = np.floor_divide if op.kind is OperationKind.NNAPI else truncating_divide
    return _binary(op, divide, _quotient_of_steps)


def _squared_difference_of_steps(op: Operation) -> Binary:
    difference, scale = _on_common_scale(op, np.subtract, extra_bits=7)
    rescale = rescaler(scale**2 / op.output.scale)
    return lambda x, y: rescale(difference(x, y) ** 2)


@kernel("litert.SQUARED_DIFFERENCE")
def squared_difference(op: Operation, arithmetic: Arithmetic) -> Run:
    return _binary(op, lambda x, y: np.square(x - y), _squared_difference_of_steps)


def _prelu_of_steps(arithmetic: Arithmetic, op: Operation) -> Binary:
    positive = rescaler(_in_precision_of(arithmetic, op, op.args.x.scale / op.output.scale))
    negative = _product_of_steps(arithmetic, op)
    return lambda x, alpha: np.where(x >= 0, positive(x), negative(x, alpha))


@kernel(OperationType.PRELU)
def prelu(op: Operation, arithmetic: Arithmetic) -> Run:
    on_steps = functools.partial(_prelu_of_steps, arithmetic)
    return _binary(op, lambda x, alpha: np.where(x >= 0, x, x * alpha), on_steps)


@kernel(OperationType.POW)
def power(op: Operation, arithmetic: Arithmetic) -> Run:
    def integer_power(x: Array, y: Array) -> Array:
        # A negative power is a fraction, which truncates to zero unless x is 1 or -1.
        return np.where((y >= 0) | (np.abs(x) == 1), x ** np.where(y >= 0, y, y & 1), 0)

    return np.power if op.output.dtype.kind == "f" else integer_power


@kernel(OperationType.MAXIMUM, OperationType.MINIMUM)
def extremum(op: Operation, arithmetic: Arithmetic) -> Run:
    pick = np.maximum if op.base_type is OperationType.MAXIMUM else np.minimum
    requantize_x, requantize_y = to_output_scale(op, op.args.x), to_output_scale(op, op.args.y)
    return lambda x, y: pick(requantize_x(x), requantize_y(y))


@kernel("litert.FLOOR_DIV")
def floor_div(op: Operation, arithmetic: Arithmetic) -> Run:
    if op.output.dtype.kind == "f":
        return lambda x, y: np.floor(np.divide(x, y, dtype=np.float64))
    return np.floor_divide


@kernel("litert.RIGHT_SHIFT")
def right_shift(op: Operation, arithmetic: Arithmetic) -> Run:
    widest = np.iinfo(op.output.dtype).bits - 1
    return lambda x, y: x >> np.clip(y, 0, widest)


@kernel(*_PLAIN)
def plain(op: Operation, arithmetic: Arithmetic) -> Run:
    return _PLAIN[op.type.name]


@kernel("litert.ADD_N")
def add_n(op: Operation, arithmetic: Arithmetic) -> Run:
    return lambda tensors: functools.reduce(np.add, tensors)
