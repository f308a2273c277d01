"""The rules of layers that multiply by weights and add a bias."""

import math

from hal.enums import OperandType
from hal.model.operand import Operand
from hal.operations.rules import Rules
from hal.operations.type_sets import (
    FLOAT16,
    INT8_WEIGHTS,
    INT32,
    INT64,
    NO_TYPES,
    PER_CHANNEL,
    V1_2,
    TypeSet,
)

_BIAS_SCALE_TOLERANCE = 1e-6


def check_weights_and_bias(
    rules: Rules,
    x: Operand,
    weights: Operand,
    bias: Operand | None,
    channel_axis: int = 0,
    *,
    also: TypeSet = NO_TYPES,
) -> None:
    """`channel_axis` is the axis of `weights` along which the output channels lie.

    `also` are further types that the weights may have.
    """
    rules.type(weights, _weight_types(rules, x) | also)
    if weights.type in PER_CHANNEL:
        message = f"must be quantised along axis {channel_axis}, not {weights.channel_dim}"
        rules.require(weights.channel_dim == channel_axis, message, weights)

    # HAL 1.0 could only scale sums down.
    rules.since(V1_2, when=x.is_quantized and rules.outputs[0].scale <= x.scale * weights.scale)

    rules.nnapi(bias is not None, "`bias` (input 2) cannot be omitted")
    if bias is None:
        return
    rules.rank(bias, 1)
    if not x.is_quantized:
        rules.type(bias, x.type)
        return
    rules.type(bias, INT32 | INT64 if x.type is OperandType.TENSOR_QUANT16_SYMM else INT32)
    if weights.type not in PER_CHANNEL and not rules.widened:
        check_bias_scale(rules, x, weights, bias)


def check_bias_scale(rules: Rules, x: Operand, weights: Operand, bias: Operand) -> None:
    product = x.scale * weights.scale
    rules.require(
        math.isclose(bias.scale, product, rel_tol=_BIAS_SCALE_TOLERANCE),
        f"must have the input's scale times the weights', {product:.9g}, not {bias.scale:.9g}",
        bias,
        hint="a builder's `bias(values, x, weights)` has that scale",
    )


def check_bias_length(rules: Rules, bias: Operand | None, channels: int) -> None:
    if bias is not None:
        rules.shape(bias, (channels,))


def check_input_channels(
    rules: Rules, channels: int, expected: int, *, hint: str | None = None
) -> None:
    message = f"the input has {channels} channels but the filter expects {expected}"
    rules.require(channels == expected, message, hint=hint)


def _weight_types(rules: Rules, x: Operand) -> TypeSet:
    own = frozenset({x.type})
    if x.type in FLOAT16:
        return own
    if rules.widened:
        return own | INT8_WEIGHTS | PER_CHANNEL
    return own | PER_CHANNEL if x.is_quantized else own
