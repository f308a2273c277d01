"""Activation functions."""

import math

from hal.enums import OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE, NONLINEAR
from hal.operations.declared.unary import each_element
from hal.operations.parameters import Float32
from hal.operations.requirements import nnapi_max_rank
from hal.operations.rules import Quantization, Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    FLOAT,
    FLOAT64,
    QUANT8,
    QUANT8_SIGNED,
    QUANT8_SINCE_V1_2,
    QUANT16_SYMM,
    QUANTIZED,
    V1_0,
    V1_3,
    float_and_quant8_since,
)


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


def _bounded(rules: Rules, x: Operand, quantization: Quantization) -> Shape:
    """LiteRT's 8-bit tables can give any quantisation; its 16-bit functions cannot."""
    if x.type in QUANT16_SYMM:
        rules.output(x.type, quantization=quantization)
    else:
        rules.nnapi_output(x.type, quantization)
    nnapi_max_rank(rules, x)
    return x.dims


def _clamp(rules: Rules, x: Operand) -> Shape:
    rules.output_like(x)
    nnapi_max_rank(rules, x)
    return x.dims


@declare(OperationType.RELU, ELEMENTWISE, since=float_and_quant8_since(V1_0), wider=QUANT16_SYMM)
def relu(rules: Rules, x: Operand) -> Shape:
    """Replace negative elements by zero."""
    return _clamp(rules, x)


@declare(OperationType.RELU1, ELEMENTWISE, since=float_and_quant8_since(V1_0), wider=QUANT16_SYMM)
def relu1(rules: Rules, x: Operand) -> Shape:
    """Clamp each element to [-1, 1]."""
    return _clamp(rules, x)


@declare(OperationType.RELU6, ELEMENTWISE, since=float_and_quant8_since(V1_0), wider=QUANT16_SYMM)
def relu6(rules: Rules, x: Operand) -> Shape:
    """Clamp each element to [0, 6]."""
    return _clamp(rules, x)


@declare("litert.RELU_0_TO_1", ELEMENTWISE, since=FLOAT | QUANTIZED)
def relu_0_to_1(rules: Rules, x: Operand) -> Shape:
    """Clamp each element to [0, 1]."""
    return each_element(rules, x)


@declare(
    OperationType.LOGISTIC,
    NONLINEAR,
    since=float_and_quant8_since(V1_0),
    wider=QUANT16_SYMM | FLOAT64,
)
def logistic(rules: Rules, x: Operand) -> Shape:
    """The sigmoid, `1 / (1 + exp(-x))`. An 8-bit output spans [0, 1) with scale 1/256."""
    return _bounded(rules, x, zero_to_one(x))


@declare(OperationType.TANH, NONLINEAR, since=QUANT8_SINCE_V1_2, wider=QUANT16_SYMM | FLOAT64)
def tanh(rules: Rules, x: Operand) -> Shape:
    """The hyperbolic tangent. An 8-bit output spans [-1, 1) with scale 1/128."""
    return _bounded(rules, x, minus_one_to_one(x))


@declare(OperationType.ELU, NONLINEAR, since={FLOAT: V1_3}, wider=QUANT8_SIGNED | FLOAT64)
def elu(rules: Rules, x: Operand, alpha: float = 1.0) -> Shape:
    """Replace negative elements by `alpha * (exp(x) - 1)`."""
    return each_element(rules, x)


@declare(OperationType.HARD_SWISH, NONLINEAR, since={FLOAT | QUANT8 | QUANT8_SIGNED: V1_3})
def hard_swish(rules: Rules, x: Operand) -> Shape:
    """`x * relu6(x + 3) / 6`."""
    return each_element(rules, x)


@declare("litert.LEAKY_RELU", ELEMENTWISE, since=FLOAT | QUANTIZED)
def leaky_relu(rules: Rules, x: Operand, alpha: Float32 = 0.2) -> Shape:
    """Scale negative elements by `alpha`; keep the others."""
    rules.require(abs(alpha) < math.inf, f"`alpha` must be finite, not {alpha}")
    return each_element(rules, x)


@declare("litert.GELU", NONLINEAR, since=FLOAT | QUANTIZED | FLOAT64)
def gelu(rules: Rules, x: Operand, approximate: bool = False) -> Shape:
    """`x` times its normal cumulative probability, which `approximate` estimates with a tanh."""
    return each_element(rules, x)
