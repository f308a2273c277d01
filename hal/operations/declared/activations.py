"""Activation functions."""

from hal.enums import OperationType
from hal.operand import Operand, Shape
from hal.operations.declared.unary import each_element
from hal.operations.parameters import Float32
from hal.operations.rules import Quantization, Rules
from hal.operations.table import operation
from hal.operations.type_sets import (
    FLOAT,
    FLOAT16,
    FLOAT32,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_SYMM,
    QUANTIZED,
    V1_0,
    V1_2,
    V1_3,
    float_and_quant8_since,
)

TANH_LEVELS = {FLOAT32: V1_0, FLOAT16 | QUANT8: V1_2, QUANT8_SIGNED: V1_3}


def zero_to_one(x: Operand) -> Quantization:
    """The quantisation of a result in [0, 1) that has the type of `x`."""
    if x.type in QUANT16_SYMM:
        return 2**-15, 0
    return 2**-8, -128 if x.type in QUANT8_SIGNED else 0


def minus_one_to_one(x: Operand) -> Quantization:
    """The quantisation of a result in [-1, 1) that has the type of `x`."""
    if x.type in QUANT16_SYMM:
        return 2**-15, 0
    return 2**-7, 128 if x.type in QUANT8 else 0


def _clamp(rules: Rules, x: Operand) -> Shape:
    rules.output_like(x)
    rules.nnapi_max_rank(x)
    return x.dims


@operation(OperationType.RELU, since=float_and_quant8_since(V1_0), wider=QUANT16_SYMM)
def relu(rules: Rules, x: Operand) -> Shape:
    """Replace negative elements by zero."""
    return _clamp(rules, x)


@operation(OperationType.RELU1, since=float_and_quant8_since(V1_0), wider=QUANT16_SYMM)
def relu1(rules: Rules, x: Operand) -> Shape:
    """Clamp each element to [-1, 1]."""
    return _clamp(rules, x)


@operation(OperationType.RELU6, since=float_and_quant8_since(V1_0), wider=QUANT16_SYMM)
def relu6(rules: Rules, x: Operand) -> Shape:
    """Clamp each element to [0, 6]."""
    return _clamp(rules, x)


@operation("litert.RELU_0_TO_1", since=FLOAT | QUANTIZED)
def relu_0_to_1(rules: Rules, x: Operand) -> Shape:
    """Clamp each element to [0, 1]."""
    return each_element(rules, x)


@operation(OperationType.LOGISTIC, since=float_and_quant8_since(V1_0), wider=QUANT16_SYMM)
def logistic(rules: Rules, x: Operand) -> Shape:
    """The sigmoid, `1 / (1 + exp(-x))`. An 8-bit output spans [0, 1) with scale 1/256."""
    rules.output(x.type, zero_to_one(x), nnapi_only=x.type not in QUANT16_SYMM)
    rules.nnapi_max_rank(x)
    return x.dims


@operation(OperationType.TANH, since=TANH_LEVELS, wider=QUANT16_SYMM)
def tanh(rules: Rules, x: Operand) -> Shape:
    """The hyperbolic tangent. An 8-bit output spans [-1, 1) with scale 1/128."""
    rules.output(x.type, minus_one_to_one(x), nnapi_only=x.type not in QUANT16_SYMM)
    rules.nnapi_max_rank(x)
    return x.dims


@operation(OperationType.ELU, since={FLOAT: V1_3}, wider=QUANT8_SIGNED)
def elu(rules: Rules, x: Operand, alpha: float = 1.0) -> Shape:
    """Replace negative elements by `alpha * (exp(x) - 1)`."""
    return each_element(rules, x)


@operation(OperationType.HARD_SWISH, since={FLOAT | QUANT8 | QUANT8_SIGNED: V1_3})
def hard_swish(rules: Rules, x: Operand) -> Shape:
    """`x * relu6(x + 3) / 6`."""
    return each_element(rules, x)


@operation("litert.LEAKY_RELU", since=FLOAT | QUANTIZED)
def leaky_relu(rules: Rules, x: Operand, alpha: Float32 = 0.2) -> Shape:
    """Scale negative elements by `alpha`; keep the others."""
    rules.require(abs(alpha) < float("inf"), f"`alpha` must be finite, not {alpha}")
    return each_element(rules, x)


@operation("litert.GELU", since=FLOAT | QUANTIZED)
def gelu(rules: Rules, x: Operand, approximate: bool = False) -> Shape:
    """`x` times its normal cumulative probability, which `approximate` estimates with a tanh."""
    return each_element(rules, x)
