"""Operations that change the type of a tensor."""

import math

from hal.enums import OperandType, OperationType
from hal.model.operand import Operand, Shape
from hal.operations.costs import ELEMENTWISE
from hal.operations.parameters import Float32
from hal.operations.requirements import nnapi_max_rank
from hal.operations.rules import Rules
from hal.operations.table import declare
from hal.operations.type_sets import (
    BLOCKS,
    BOOL8,
    COMMON_TYPES,
    EXTENSION_TYPES,
    FLOAT,
    FLOAT16,
    FLOAT32,
    INT32,
    PER_CHANNEL,
    QUANT8,
    QUANT8_SIGNED,
    QUANT8_SYMM,
    QUANT16_ASYMM,
    QUANT16_SYMM,
    QUANTIZED,
    V1_0,
    V1_2,
    V1_3,
)

_CONVERTIBLE = FLOAT | INT32 | QUANT8
_REQUANTIZABLE = QUANTIZED | INT32 | {OperandType.TENSOR_INT16}
_PLAIN_NUMBERS = FLOAT | INT32 | EXTENSION_TYPES
_COPYABLE = BOOL8 | QUANT8_SIGNED | QUANT8_SYMM | QUANT16_SYMM | QUANT16_ASYMM


@declare(OperationType.QUANTIZE, ELEMENTWISE, since={FLOAT: V1_2}, wider=QUANTIZED)
def quantize(rules: Rules, x: Operand) -> Shape:
    """`round(x / scale) + zero_point`, clamped to the output's type.

    `litert.QUANTIZE` also takes a quantised tensor to another type, scale or zero point.
    """
    if rules.widened:
        rules.output(QUANTIZED if x.is_quantized else QUANTIZED | PER_CHANNEL)
    else:
        rules.output(QUANT8 | QUANT8_SIGNED)
    return x.dims


@declare("litert.REQUANTIZE", ELEMENTWISE, since=_REQUANTIZABLE)
def requantize(
    rules: Rules,
    x: Operand,
    scale: Float32 = 1.0,
    zero_point: int = 0,
    output_scale: Float32 = 2.0,
    output_zero_point: int = 0,
) -> Shape:
    """As `litert.QUANTIZE`, with the scales and zero points given in place of the operands'.

    It serves what no quantised type can hold: int32, and int16 with a zero point.
    """
    rules.output(_REQUANTIZABLE)
    rules.positive(scale=scale, output_scale=output_scale)
    rules.require(scale < math.inf, "`scale` must be finite")
    return x.dims


@declare(
    OperationType.DEQUANTIZE,
    ELEMENTWISE,
    since={QUANT8: V1_0, QUANT8_SYMM | PER_CHANNEL: V1_2, QUANT8_SIGNED: V1_3},
    wider=QUANT16_SYMM | FLOAT16 | BLOCKS,
)
def dequantize(rules: Rules, x: Operand) -> Shape:
    """`(x - zero_point) * scale`. `litert.DEQUANTIZE` also takes blocks, and widens float16."""
    rules.output(FLOAT)
    nnapi_max_rank(rules, x)
    return x.dims


@declare(
    OperationType.CAST,
    ELEMENTWISE,
    since={_CONVERTIBLE: V1_2, _COPYABLE: V1_3},
    wider=EXTENSION_TYPES,
)
def cast(rules: Rules, x: Operand) -> Shape:
    """Convert the stored numbers to the output's type, ignoring scales and zero points.

    Fractions are dropped. Numbers out of range are clamped, but integers wrap in `litert.CAST`.
    Types other than float, int32 and unsigned 8-bit can only be copied, except in `litert.CAST`.
    """
    if rules.widened:
        rules.output(_CONVERTIBLE | _COPYABLE | EXTENSION_TYPES)
    else:
        rules.output(_CONVERTIBLE if x.type in _CONVERTIBLE else x.type)
    return x.dims


@declare("litert.BITCAST", ELEMENTWISE, since=_PLAIN_NUMBERS)
def bitcast(rules: Rules, x: Operand) -> Shape:
    """Read the same bytes as the output's type.

    A narrower type adds a last axis, for the parts of each element. A wider one removes that axis.
    """
    output = rules.output(_PLAIN_NUMBERS)
    old_size, new_size = x.dtype.itemsize, output.dtype.itemsize
    if new_size == old_size:
        return x.dims
    if new_size < old_size:
        return (*x.dims, old_size // new_size)
    rules.shape(x, (*x.dims[:-1], new_size // old_size))
    return x.dims[:-1]


@declare("litert.FAKE_QUANT", ELEMENTWISE, since=FLOAT32)
def fake_quant(rules: Rules, x: Operand, min: Float32, max: Float32, num_bits: int = 8) -> Shape:
    """Round to `2 ** num_bits` levels from `min` to `max`, moved so that zero is one of them."""
    rules.output(x.type)
    rules.require(
        (min <= 0) & (max >= 0) & (max - min > 0) & (max - min < math.inf),
        f"the range from `min` to `max` must be finite and hold zero, but is {min} to {max}",
    )
    rules.require(
        (num_bits >= 2) & (num_bits <= 16), f"`num_bits` must be from 2 to 16, not {num_bits}"
    )
    return x.dims


@declare("litert.ROUND_TO_BFLOAT16", ELEMENTWISE, since=FLOAT32)
def round_to_bfloat16(rules: Rules, x: Operand) -> Shape:
    """The nearest bfloat16 numbers, with ties to even, still as float32."""
    rules.output(x.type)
    return x.dims


@declare(OperationType.CAST_EX, ELEMENTWISE, since=COMMON_TYPES | BOOL8)
def cast_ex(rules: Rules, x: Operand) -> Shape:
    """Convert to the output's type, applying the scales and zero points that CAST ignores.

    A quantised result is rounded and an integer one truncated; both saturate.
    """
    rules.output(COMMON_TYPES | BOOL8)
    return x.dims
