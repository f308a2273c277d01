"""Recipes for operations on each element, or each pair of them."""

from __future__ import annotations

import numpy as np

from drivers.kit.cases import quantization_for
from drivers.kit.generation.draw import Draw, real
from drivers.kit.generation.recipes import Arguments, recipe
from hal import FusedActivation, Operand, OperandType
from hal.model import DTYPES, QUANTIZED_TYPES, Shape
from hal.operations import OutputRequest, Quantization
from hal.operations.type_sets import BOOL8, FLOAT, INT32, QUANT8, QUANT8_SIGNED, QUANT16_SYMM


@recipe("RELU", "RELU1", "RELU6", "litert.RELU_0_TO_1", "HARD_SWISH")
def clamp(draw: Draw) -> Arguments:
    return {"x": draw.main(draw.shape(), draw.pick(8, 10, 2))}


@recipe("LOGISTIC", "TANH")
def squash(draw: Draw) -> Arguments:
    # Far out, a careless formula divides infinity by infinity.
    return {"x": draw.main(draw.shape(), draw.pick(2, 8, 120 if draw.is_float else 16))}


@recipe("litert.ROUND_TO_BFLOAT16")
@recipe("ABS", "NEG", "FLOOR", "SIN", "litert.COS", "litert.CEIL", "litert.ROUND", "litert.SIGN")
def any_number(draw: Draw) -> Arguments:
    is_periodic = draw.declaration.name.endswith(("SIN", "COS"))
    return {"x": draw.main(draw.shape(), draw.pick(2, 10, 10 if is_periodic else 1000))}


@recipe("EXP")
def exponential(draw: Draw) -> Arguments:
    return {"x": draw.main(draw.shape(), draw.pick(1, 3))}


@recipe("LOG", "SQRT", "RSQRT")
def positive_number(draw: Draw) -> Arguments:
    shape = draw.shape()
    if draw.quantized:
        return {"x": draw.main_holding(draw.arrays.uniform(0.05, 1, shape) * draw.pick(1, 6, 40))}
    return {"x": draw.main_holding(np.exp(draw.arrays.uniform(-1, 1, shape) * draw.pick(1, 4, 8)))}


@recipe("ELU", "litert.LEAKY_RELU")
def leaky(draw: Draw) -> Arguments:
    return {"x": draw.main(draw.shape(), 4), "alpha": draw.pick(1.0, 0.25, 1.5)}


@recipe("litert.FAKE_QUANT")
def fake_quant(draw: Draw) -> Arguments:
    # Levels a quarter apart, and values that are never halfway between two.
    steps = draw.arrays.integers(-40, 40, draw.shape())
    x = draw.main_holding(steps / 8 + 1 / 32)
    return {"x": x, "min": -1.5, "max": 2.25, "num_bits": 4}


def broadcast_shapes(draw: Draw) -> tuple[Shape, Shape]:
    """The shapes of the main tensor and of another that broadcasts with it."""
    shape = draw.shape()

    def thinned() -> Shape:
        return tuple(1 if draw.chance(0.5) else size for size in shape)

    suffix = shape[draw.between(0, len(shape) - 1) :]
    usual = draw.pick((shape, shape), (shape, shape[-1:]), (shape, shape))
    if draw.given:
        return draw.random.choice([usual, usual, (shape, thinned())])
    shapes = draw.unless_plain(
        usual,
        (shape, (1,)),
        (shape, thinned()),
        (thinned(), shape),
        (thinned(), thinned()),
        (shape, suffix),
        (suffix, shape),
        (shape, (*shape[:-1], 1)),
        (shape, shape),
    )
    return draw.setting("shapes", shapes)


def _pair(draw: Draw, reach: float, bits: int = 29) -> tuple[Operand, Operand]:
    ours, theirs = broadcast_shapes(draw)
    x = draw.main(ours, reach, bits=bits)
    y = draw.partner(theirs, reach * draw.pick(1, 0.5, 0.125, 2), bits=bits)
    if not draw.plain and not draw.given:
        if ours == theirs and draw.chance(0.3):
            return x, x
        if y in draw.fed and draw.chance(0.3):
            draw.fed.remove(x)
    return x, y


def _activation(draw: Draw) -> FusedActivation:
    return draw.activation() if draw.is_float or draw.quantized else FusedActivation.NONE


@recipe("ADD", "SUB", "MUL", cases=18)
def arithmetic(draw: Draw) -> Arguments:
    x, y = _pair(draw, 4, 14) if draw.declaration.name.endswith("MUL") else _pair(draw, 8)
    if draw.given and draw.chance(0.5):
        x, y = y, x
    elif draw.quantized and draw.number % 6 == 5 and not draw.given:
        # Equal scales tempt a driver into a path of its own.
        y = draw.maybe_feed(draw.tensor(y.dims, like=x))
        draw.outputs = OutputRequest(scale=x.scale, zero_point=x.zero_point)
    return {"x": x, "y": y, "activation": _activation(draw)}


@recipe("MAXIMUM", "MINIMUM", "litert.BITWISE_XOR", cases=12)
def extremum(draw: Draw) -> Arguments:
    x, y = _pair(draw, 4)
    if draw.quantized and (draw.plain or draw.wide):
        y = draw.maybe_feed(draw.tensor(y.dims, like=x))
        draw.outputs = OutputRequest(scale=x.scale, zero_point=x.zero_point)
    return {"x": x, "y": y}


@recipe("litert.SQUARED_DIFFERENCE")
def squared_difference(draw: Draw) -> Arguments:
    return dict(zip("xy", _pair(draw, 2, 12), strict=True))


@recipe("PRELU", cases=12)
def prelu(draw: Draw) -> Arguments:
    ours, theirs = broadcast_shapes(draw)
    x, alpha = draw.main(ours, 4), draw.tensor(theirs, 1)
    if draw.type in QUANT16_SYMM:
        alpha = draw.holding(real(alpha), OperandType.TENSOR_QUANT8_SYMM)
    return {"x": x, "alpha": draw.rarely_feed(alpha)}


def _away_from_zero(draw: Draw, shape: Shape, low: float, high: float) -> Operand:
    signs = draw.arrays.choice([-1, 1], shape)
    return draw.maybe_feed(draw.holding(signs * draw.arrays.uniform(low, high, shape)))


@recipe("DIV", cases=18)
def divide(draw: Draw) -> Arguments:
    ours, theirs = broadcast_shapes(draw)
    low, high = (0.5, 3) if draw.is_float or draw.quantized else (1, 9)
    x, y = draw.main(ours, 8), _away_from_zero(draw, theirs, low, high)
    return {"x": x, "y": y, "activation": _activation(draw)}


@recipe("litert.FLOOR_DIV", "litert.FLOOR_MOD")
def whole_division(draw: Draw) -> Arguments:
    ours, theirs = broadcast_shapes(draw)
    divisors = draw.arrays.choice([-4, -2, 2, 4] if draw.is_float else [-7, -2, 3, 5], theirs)
    return {"x": draw.main(ours, 16, coarse=True), "y": draw.maybe_feed(draw.holding(divisors))}


@recipe("litert.ATAN2")
def angle(draw: Draw) -> Arguments:
    ours, theirs = broadcast_shapes(draw)
    return {"y": draw.main(ours), "x": _away_from_zero(draw, theirs, 0.1, 2)}


@recipe("litert.RIGHT_SHIFT")
def shift(draw: Draw) -> Arguments:
    ours, theirs = broadcast_shapes(draw)
    return {"x": draw.main(ours), "y": draw.holding(draw.arrays.integers(0, 4, theirs))}


@recipe("POW", cases=12)
def power(draw: Draw) -> Arguments:
    ours, theirs = broadcast_shapes(draw)
    bases, exponents = draw.arrays.uniform(0.4, 2.5, ours), draw.arrays.uniform(-2, 2, theirs)
    if not draw.is_float or draw.pick(False, False, True):
        bases *= draw.arrays.choice([-1, 1], ours)
        exponents = draw.arrays.integers(0, 4, theirs).astype(np.float64)
    return {"x": draw.main_holding(bases), "y": draw.maybe_feed(draw.holding(exponents))}


def _exact_quantization(draw: Draw) -> Quantization | None:
    """One that holds every half from -3 to 3 exactly."""
    if not draw.quantized:
        return None
    _, zero_point = quantization_for(draw.type, -draw.random.uniform(0.3, 3), 1)
    return draw.random.choice((0.5, 0.25, 0.125)), zero_point


@recipe("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
def comparison(draw: Draw) -> Arguments:
    """Few different values, so that many pairs are equal; sometimes only a last digit apart."""
    shapes = broadcast_shapes(draw)
    centre, step = 0.0, 0.5 if draw.is_float or draw.quantized else 1
    if not draw.quantized and draw.pick(False, False, True):
        if draw.is_float:
            centre, step = 1.5, 2**-10 if draw.half else 2**-23
        elif draw.dtype.itemsize >= 4:
            centre = 2**27
    ours, theirs = (centre + step * draw.arrays.integers(-3, 4, shape) for shape in shapes)
    if draw.dtype.kind == "b":
        ours, theirs = ours > 0, theirs > 0
    x = draw.main_holding(ours, _exact_quantization(draw))
    y = draw.holding(theirs, quantization=_exact_quantization(draw))
    return {"x": x, "y": draw.maybe_feed(y)}


@recipe("LOGICAL_AND", "LOGICAL_OR", cases=12)
def logical(draw: Draw) -> Arguments:
    return dict(zip("xy", _pair(draw, 1), strict=True))


@recipe("SELECT", "litert.SELECT_V2")
def select(draw: Draw) -> Arguments:
    broadcasts = draw.declaration.name.endswith("V2")
    ours, theirs = broadcast_shapes(draw) if broadcasts else [draw.shape()] * 2
    x = draw.main(ours)
    same_scale = draw.quantized and (draw.plain or draw.wide)
    y = draw.maybe_feed(draw.tensor(theirs, like=x if same_scale else None))
    if same_scale:
        draw.outputs = OutputRequest(scale=x.scale, zero_point=x.zero_point)
    condition = Operand(OperandType.TENSOR_BOOL8, value=draw.arrays.random(theirs) < 0.5)
    return {"condition": draw.feed(condition), "x": x, "y": y}


def _request_covering(draw: Draw, x: Operand, output_type: OperandType) -> None:
    """Ask for an output that spans `x`, or nearly, or more."""
    draw.outputs = OutputRequest(output_type)
    if output_type in QUANTIZED_TYPES:
        values, share = real(x), draw.pick(1.0, 0.7, 1.5)
        fitted = quantization_for(
            output_type, share * values.min(initial=0), share * values.max(initial=0)
        )
        draw.outputs = OutputRequest(output_type, *fitted)


@recipe("QUANTIZE", cases=12)
def quantize(draw: Draw) -> Arguments:
    x = draw.main(draw.shape(), draw.pick(2, 50), lopsided=True)
    wider = QUANT16_SYMM if draw.wide and not draw.half else set()
    _request_covering(draw, x, draw.pick(*sorted(QUANT8 | QUANT8_SIGNED | wider)))
    return {"x": x}


@recipe("DEQUANTIZE")
def dequantize(draw: Draw) -> Arguments:
    if not draw.given:
        draw.outputs = OutputRequest(draw.unless_plain(OperandType.TENSOR_FLOAT32, *sorted(FLOAT)))
    return {"x": draw.main(draw.shape(), draw.pick(2, 50))}


@recipe("CAST", cases=8)
def cast(draw: Draw) -> Arguments:
    convertible = FLOAT | INT32 | QUANT8
    may_convert = draw.wide or draw.type in convertible
    target = draw.pick(*sorted(convertible)) if may_convert else draw.type
    shape = draw.shape()
    if draw.quantized or draw.dtype.kind == "b":
        x = draw.main(shape)
    else:
        # NNAPI clamps what does not fit 8 bits; what LiteRT does there is C's choice.
        low, high = (0, 120) if draw.wide else (-100, 400)
        x = draw.main_holding(draw.arrays.uniform(low, high, shape))
    draw.outputs = OutputRequest(target, x.scale or 1.0, x.zero_point if target is x.type else 0)
    return {"x": x}


@recipe("CAST_EX")
def real_cast(draw: Draw) -> Arguments:
    target = draw.pick(*sorted(FLOAT | INT32 | QUANT8 | QUANT8_SIGNED | BOOL8))
    # Halves are exact in every type, so truncating them is no matter of rounding.
    halves = draw.arrays.integers(-6, 7, draw.shape()) / 2
    is_bool = DTYPES[draw.type].kind == "b"
    x = draw.main_holding(halves > 0 if is_bool else halves, _exact_quantization(draw))
    _request_covering(draw, x, target)
    return {"x": x}
