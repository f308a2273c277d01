"""Softmax and the other operations that scale an element by its neighbours."""

import math

from hal.enums import Layout, OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.model.unknown import UNKNOWN
from hal.operations.costs import NORMALIZING
from hal.operations.declared.activations import minus_one_to_one, zero_to_one
from hal.operations.requirements import nnapi_max_rank, require_not_negative
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    FLOAT,
    FLOAT64,
    FLOAT_SINCE_V1_0,
    NO_TYPES,
    QUANT8,
    QUANT8_SIGNED,
    QUANT8_SINCE_V1_2,
    QUANT16_SYMM,
    V1_0,
    V1_2,
    float_and_quant8_since,
)


def _along_axis(rules: Rules, x: Operand, axis: int) -> Shape:
    if axis is not UNKNOWN:
        rules.axis(axis, len(x.dims))
    return x.dims


@declare(
    OperationType.SOFTMAX,
    NORMALIZING,
    since=float_and_quant8_since(V1_0),
    wider=QUANT16_SYMM | FLOAT64,
)
def softmax(rules: Rules, x: Operand, beta: float = 1.0, *, axis: int = -1) -> Shape:
    """`exp(beta * x)`, scaled to sum to 1 along `axis`.

    An 8-bit output spans [0, 1) with scale 1/256. For an 8-bit `x`, `litert.SOFTMAX` can also
    give TENSOR_INT16, whose whole range then spans [0, 1).
    """
    may_widen = rules.widened and x.dtype.itemsize == 1
    types = frozenset({x.type, OperandType.TENSOR_INT16}) if may_widen else x.type
    rules.nnapi_output(types, zero_to_one(x))
    nnapi_max_rank(rules, x)
    rules.since(V1_2, when=x.rank not in (None, 2, 4))
    rules.positive(beta=beta)
    rules.require(beta < math.inf, "`beta` must be finite")
    return _along_axis(rules, x, axis)


@declare(
    OperationType.LOG_SOFTMAX,
    NORMALIZING,
    since={FLOAT: V1_2},
    wider=QUANT8 | QUANT8_SIGNED | FLOAT64,
)
def log_softmax(rules: Rules, x: Operand, beta: float = 1.0, axis: int = -1) -> Shape:
    """The logarithm of SOFTMAX. A quantised output spans (-16, 0]."""
    rules.output(x.type, quantization=(1 / 16, 255 if x.type in QUANT8 else 127))
    if x.is_quantized:
        rules.require(beta == 1, f"`beta` must be 1 for a quantised tensor, not {beta}")
    return _along_axis(rules, x, axis)


@declare(OperationType.L2_NORMALIZATION, NORMALIZING, since=QUANT8_SINCE_V1_2, wider=NO_TYPES)
def l2_normalization(rules: Rules, x: Operand, *, axis: int = -1) -> Shape:
    """Scale to unit length along `axis`. An 8-bit output spans [-1, 1) with scale 1/128."""
    rules.output(x.type, quantization=minus_one_to_one(x))
    nnapi_max_rank(rules, x)
    rules.since(V1_2, when=x.rank != 4)
    return _along_axis(rules, x, axis)


@declare(OperationType.LOCAL_RESPONSE_NORMALIZATION, NORMALIZING, since=FLOAT_SINCE_V1_0)
def local_response_normalization(
    rules: Rules,
    x: Operand,
    radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    *,
    axis: int = -1,
) -> Shape:
    """`x / (bias + alpha * s) ** beta`, where `s` sums the squares within `radius` on `axis`."""
    rules.output(x.type)
    nnapi_max_rank(rules, x)
    rules.since(V1_2, when=x.rank != 4)
    require_not_negative(rules, radius=radius)
    return _along_axis(rules, x, axis)


@declare(OperationType.INSTANCE_NORMALIZATION, NORMALIZING, since={FLOAT: V1_2})
def instance_normalization(
    rules: Rules,
    x: Operand,
    gamma: float = 1.0,
    beta: float = 0.0,
    epsilon: float = 1e-5,
    layout: Layout = Layout.NHWC,
) -> Shape:
    """Give each channel of each image the mean `beta` and the standard deviation `gamma`.

    `epsilon` is added to the variance.
    """
    rules.output(x.type)
    rules.rank(x, 4)
    return x.dims
