"""Functions of each element, arithmetic and logic."""

import functools
import math
from collections.abc import Callable

import numpy as np

from hal.enums import FusedActivation
from hal.formats.onnx.writing.call import Call, activated, translates
from hal.formats.onnx.writing.values import Value, node, where
from hal.operations import OperationKind

_UNARY = {
    "ABS": "Abs",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "HARD_SWISH": "HardSwish",
    "LOGICAL_NOT": "Not",
    "LOGISTIC": "Sigmoid",
    "NEG": "Neg",
    "SIN": "Sin",
    "TANH": "Tanh",
    "litert.CEIL": "Ceil",
    "litert.COS": "Cos",
    "litert.ROUND": "Round",
    "litert.SIGN": "Sign",
}
_BINARY = {
    "ADD": "Add",
    "SUB": "Sub",
    "MUL": "Mul",
    "LOGICAL_AND": "And",
    "LOGICAL_OR": "Or",
    "litert.BITWISE_XOR": "BitwiseXor",
    "litert.UNSHIFTED_ADD": "Add",
    "litert.UNSHIFTED_SUB": "Sub",
}
_COMPARISONS = {
    "EQUAL": "Equal",
    "NOT_EQUAL": "Equal",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
}
_TABULATED_IN_16_BITS = ("EXP", "LOG", "LOGISTIC", "RSQRT", "TANH", "litert.GELU")


def _argument(call: Call, read: Callable[..., Value] = Call.real) -> Value:
    call.require(
        call.follows_onnx
        or call.args.x.dtype != np.int16
        or call.name not in _TABULATED_IN_16_BITS,
        "in 16 bits it interpolates a table, which is several steps from ONNX's function",
    )
    call.keep_layout(call.args.x)
    return read(call, call.args.x)


def _arguments(call: Call, read: Callable[..., Value] = Call.real) -> tuple[Value, Value]:
    first, second = call.op.inputs[:2]
    call.keep_layout(first, second)
    return read(call, first), read(call, second)


@translates(*_UNARY)
def unary(call: Call) -> Value:
    return node(_UNARY[call.name], _argument(call))


@translates("RELU", "RELU1", "RELU6")
def clamp(call: Call) -> Value:
    return activated(_argument(call), FusedActivation[call.name])


@translates("litert.RELU_0_TO_1")
def relu_0_to_1(call: Call) -> Value:
    return _argument(call).clip(0, 1)


@translates("ELU", "litert.LEAKY_RELU")
def with_negative_slope(call: Call) -> Value:
    type = "Elu" if call.name == "ELU" else "LeakyRelu"
    return node(type, _argument(call), alpha=float(call.args.alpha))


@translates("litert.GELU")
def gelu(call: Call) -> Value:
    return node("Gelu", _argument(call), approximate="tanh" if call.args.approximate else "none")


@translates("litert.SQUARE")
def square(call: Call) -> Value:
    x = _argument(call)
    return x * x


@translates("SQRT", "RSQRT", "LOG")
def of_positive_numbers(call: Call) -> Value:
    x = _argument(call, Call.precise if call.name == "RSQRT" else Call.real)
    if call.args.x.is_quantized and call.args.x.zero_point > np.iinfo(call.args.x.dtype).min:
        # No step stands for NaN. A negative element gives what zero does.
        x = node("Relu", x)
    result = node("Log" if call.name == "LOG" else "Sqrt", x)
    return node("Reciprocal", result) if call.name == "RSQRT" else result


@translates(*_BINARY)
def binary(call: Call) -> Value:
    call.require(
        call.output.dtype == call.args.x.dtype,
        "from 16 bits to 8 it ignores its scales, which ONNX would apply",
    )
    result = node(_BINARY[call.name], *_arguments(call))
    return activated(result, getattr(call.args, "activation", FusedActivation.NONE))


@translates("litert.ADD_N")
def add_n(call: Call) -> Value:
    call.keep_layout(*call.args.tensors)
    return functools.reduce(Value.__add__, map(call.real, call.args.tensors))


@translates("litert.SQUARED_DIFFERENCE")
def squared_difference(call: Call) -> Value:
    x, y = _arguments(call)
    difference = x - y
    return difference * difference


@translates("MAXIMUM", "MINIMUM")
def extremum(call: Call) -> Value:
    read = Call.real if call.op.kind is OperationKind.NNAPI else Call.moved
    return node(call.name[:3].title(), *_arguments(call, read))


@translates("PRELU")
def prelu(call: Call) -> Value:
    x, alpha = _arguments(call)
    if call.args.x.shape == call.output.shape:
        return node("PRelu", x, alpha)
    return where(x < 0, x * alpha, x)


@translates("POW")
def power(call: Call) -> Value:
    x, y = _arguments(call)
    if x.dtype.kind == "f":
        return node("Pow", x, y)
    return where(node("And", x.equals(0), y < 0), 0, node("Pow", x, y))


def _guarded(call: Call, formula: Callable[[Value, Value], Value]) -> Value:
    """A quotient or remainder of integers, which is zero where the divisor is."""
    x, y = _arguments(call)
    divisor = call.args.y
    if divisor.value is not None and np.all(divisor.value > divisor.zero_point):
        return formula(x, y)
    if x.dtype.kind != "f":
        # The lowest integer over -1 overflows, which processors trap.
        x, y = x.cast(np.int64), y.cast(np.int64)
    is_zero = y.equals(0)
    return where(is_zero, 0, formula(x, where(is_zero, 1, y))).cast(x.dtype)


def _is_rounded_up(remainder: Value, y: Value) -> Value:
    """Whether a quotient that was truncated, leaving `remainder`, is above its floor."""
    return node("And", node("Not", remainder.equals(0)), node("Xor", remainder < 0, y < 0))


def _floor_divide(x: Value, y: Value) -> Value:
    quotient = x / y
    return quotient - _is_rounded_up(x - quotient * y, y).cast(x.dtype)


@translates("DIV")
def div(call: Call) -> Value:
    if call.output.dtype.kind == "f":
        quotient = node("Div", *_arguments(call))
    elif call.output.is_quantized:
        quotient = _guarded(call, Value.__truediv__)
    else:
        floors = call.op.kind is OperationKind.NNAPI
        quotient = _guarded(call, _floor_divide if floors else Value.__truediv__)
    return activated(quotient, call.args.activation)


@translates("litert.FLOOR_DIV")
def floor_div(call: Call) -> Value:
    if call.output.dtype.kind != "f":
        return _guarded(call, _floor_divide)
    x, y = _arguments(call)
    return node("Floor", x.cast(np.float64) / y.cast(np.float64))


@translates("litert.FLOOR_MOD")
def floor_mod(call: Call) -> Value:
    if call.output.dtype.kind != "f":
        return _guarded(call, lambda x, y: node("Mod", x, y))
    x, y = _arguments(call, Call.precise)
    remainder = node("Mod", x, y, fmod=1)
    return where(_is_rounded_up(remainder, y), remainder + y, remainder)


@translates("litert.ATAN2")
def atan2(call: Call) -> Value:
    def has_sign(value: Value) -> Value:
        return node("Or", value < 0, 1 / value < 0)

    y, x = _arguments(call, Call.precise)
    rise, run = node("Abs", y), node("Abs", x)
    # Two zeros, or two infinities, have no quotient.
    slope = where(rise.equals(run), node("Sign", rise), rise / run)
    angle = node("Atan", slope)
    angle = where(has_sign(x), math.pi - angle, angle)
    return where(has_sign(y), -angle, angle)


@translates("litert.RIGHT_SHIFT")
def right_shift(call: Call) -> Value:
    """ONNX shifts only unsigned integers, so a negative one is inverted before and after."""
    x, y = (value.cast(np.int64) for value in _arguments(call))
    bits = y.clip(0, np.iinfo(call.output.dtype).bits - 1).cast(np.uint64)
    sign = -(x < 0).cast(np.int64)
    shifted = node("BitShift", node("BitwiseXor", x, sign).cast(np.uint64), bits, direction="RIGHT")
    return node("BitwiseXor", shifted.cast(np.int64), sign)


@translates(*_COMPARISONS)
def comparison(call: Call) -> Value:
    x, y, type = call.args.x, call.args.y, _COMPARISONS[call.name]
    read = Call.real
    if x.is_quantized and x.dtype == np.int16 and type != "Equal":
        read = Call.stored
    elif x.is_quantized and not call.follows_nnapi:
        call.require(
            (x.scale, x.zero_point) == (y.scale, y.zero_point) and x.scale >= 2**-7,
            "in LiteRT's arithmetic it compares multiples of 1/256, and ONNX the real values",
        )
    result = node(type, *_arguments(call, read))
    return node("Not", result) if call.name == "NOT_EQUAL" else result


@translates("SELECT", "litert.SELECT_V2")
def select(call: Call) -> Value:
    args = call.args
    condition = call.stored(args.condition)
    if call.name == "SELECT":
        condition = condition.unsqueeze(*range(len(args.condition.dims), len(args.x.dims)))
    read = call.real if call.op.kind is OperationKind.NNAPI else call.moved
    return where(condition, read(args.x), read(args.y))
