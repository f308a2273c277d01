"""Hard cases of functions of one element: their whole domain, and every stored value."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from drivers.kit.generation.hard.draw import HardDraw
from drivers.kit.generation.hard.table import EMPTY, SIZES, register
from drivers.kit.generation.hard.themes import (
    Kind,
    Theme,
    both,
    eight_bits,
    floats,
    halves,
    integers,
    plain_numbers,
    quantized,
    strict_floats,
    twins,
)
from drivers.kit.generation.hard.values import magnitudes, signs, sprinkled
from drivers.kit.generation.recipes import Arguments, recipe_for
from hal import OperandType
from hal.operations import OutputRequest

_SHAPE = (1, 8, 8, 32)
_INT32, _FLOAT32 = OperandType.TENSOR_INT32, OperandType.TENSOR_FLOAT32


class Domain(NamedTuple):
    """Where a function is asked for: from `low` to `high` in float32, and to `half` in float16."""

    high: float = 1e30
    half: float = 60_000
    low: float = 1e-30
    signed: bool = True
    specials: tuple[float, ...] = (0.0, -0.0)


_SATURATING = Domain(specials=(0.0, -0.0, np.inf, -np.inf))
_WHOLE = Domain(specials=(-0.0, 0.5, -0.5, 2.5, 0.5 - 2**-25, 1023.5, 2**23 + 1, -(2**23) - 1))
_DOMAINS = {
    "LOGISTIC": _SATURATING,
    "TANH": _SATURATING,
    "RELU1": _SATURATING,
    "RELU6": _SATURATING,
    "RELU": Domain(specials=(-0.0, -np.inf)),
    "HARD_SWISH": Domain(half=10_000, specials=(3, -3, 0)),
    "EXP": Domain(87, 10.9, specials=(0, -120, -1e4, -np.inf)),
    "LOG": Domain(signed=False, specials=(1, 1.001, 0.999)),
    "SQRT": Domain(signed=False, specials=(0,)),
    "RSQRT": Domain(signed=False, specials=(1,)),
    "SIN": Domain(10_000, 20),
    "COS": Domain(10_000, 20),
    "SQUARE": Domain(1e18, 240),
    "FLOOR": _WHOLE,
    "CEIL": _WHOLE,
    "ROUND": _WHOLE,
    "GELU": Domain(1e12, 10_000),
    "LEAKY_RELU": Domain(half=30_000),
}


def whole_domain(draw: HardDraw) -> Arguments:
    """Every magnitude up to the setting `up_to`. Fast formulas are right only near zero."""
    name = draw.declaration.name.rpartition(".")[2]
    domain = _DOMAINS.get(name, Domain())
    low, high = (1e-4, domain.half) if draw.half else (domain.low, domain.high)
    if up_to := draw.setting("up_to", 0):
        high = min(high, up_to)
        values = draw.arrays.uniform(high / 500, high, _SHAPE)
    else:
        values = sprinkled(draw, magnitudes(draw, _SHAPE, low, high), low, high, share=0.02)
    values *= signs(draw, _SHAPE) if domain.signed else 1
    specials = [n for n in domain.specials if abs(n) <= draw.largest or math.isinf(n)]
    values = sprinkled(draw, values, *specials, share=0.05)
    # An argument is reduced with the digits that it has, which moves a steep function's result.
    if name == "EXP":
        draw.rtol += high * draw.last_digit
    elif name in ("SIN", "COS"):
        draw.atol += 2 * high * draw.last_digit
    return _with_main(draw, values)


def subnormal(draw: HardDraw) -> Arguments:
    return _with_main(draw, draw.arrays.integers(1, 1024, draw.setting("shape", _SHAPE)) * 2.0**-24)


def every_step(draw: HardDraw) -> Arguments:
    """Every 8-bit value, at the setting `magnitude` of the usual scale."""
    arguments = recipe_for(draw.declaration)(draw)
    x, bounds = draw.tensor(_SHAPE, 1), np.iinfo(draw.dtype)
    steps = np.linspace(bounds.min, bounds.max, x.size).round().astype(draw.dtype)
    draw.fed = [x := x.evolved(value=draw.arrays.permutation(steps).reshape(_SHAPE))]
    return arguments | {"x": x}


def _with_main(draw: HardDraw, values: np.ndarray) -> Arguments:
    """The ordinary recipe's arguments, for the options that it picks, with another tensor."""
    arguments = recipe_for(draw.declaration)(draw)
    draw.fed, draw.fragile = [], False
    return arguments | {"x": draw.main_holding(values)}


_ACTIVATIONS = "RELU RELU1 RELU6 LOGISTIC TANH ELU HARD_SWISH"
_FURTHER_ACTIVATIONS = "litert.GELU litert.LEAKY_RELU litert.RELU_0_TO_1"
_CURVES = "EXP LOG SQRT RSQRT SIN litert.COS"
_STEPS = "ABS NEG FLOOR litert.CEIL litert.ROUND litert.ROUND_TO_BFLOAT16 litert.SIGN litert.SQUARE"

register(
    f"{_ACTIVATIONS} {_FURTHER_ACTIVATIONS} {_CURVES} {_STEPS}",
    *SIZES,
    Theme(Kind.VALUES, when=floats, recipe=whole_domain, up_to=0),
)
register(
    f"LOGISTIC TANH ELU HARD_SWISH litert.GELU {_CURVES}",
    *(Theme(Kind.VALUES, when=floats, recipe=whole_domain, up_to=end) for end in (12, 130)),
)
register(
    f"{_ACTIVATIONS} {_FURTHER_ACTIVATIONS}",
    *(
        Theme(Kind.SCALES, when=quantized, recipe=every_step, magnitude=size)
        for size in (6, 0.3, 40, 900, 1e-8)
    ),
)
register(
    "RELU RELU1 RELU6",
    Theme(Kind.SCALES, when=both(twins, quantized), vital=True, output=(0.4, 30)),
)
register(_ACTIVATIONS, EMPTY)
register("LOG SQRT RSQRT", Theme(Kind.SUBNORMAL, when=halves, recipe=subnormal, shape=_SHAPE))
register("ABS NEG litert.SIGN", Theme(Kind.VALUES, when=integers, values="highest"))
register(
    "ELU litert.LEAKY_RELU", *(Theme(Kind.OPTIONS, arguments={"alpha": a}) for a in (0.0, 8.0))
)


register(
    "ELU litert.LEAKY_RELU", Theme(Kind.VALUES, when=strict_floats, arguments={"alpha": 0.7001})
)


def far_out_of_range(draw: HardDraw) -> Arguments:
    """Floats whose steps would overflow 16 or 32 bits, and must saturate all the same."""
    arguments = recipe_for(draw.declaration)(draw)
    x, high = arguments["x"], min(draw.largest, draw.setting("up_to", 1e12))
    far = signs(draw, x.dims) * magnitudes(draw, x.dims, 1, high)
    draw.fed = []
    return {"x": draw.main_holding(np.where(draw.arrays.random(x.dims) < 0.5, far, x.data))}


def wide_cast(draw: HardDraw) -> Arguments:
    """Numbers that need every digit of the narrower of two types."""
    target = draw.setting("target", _INT32)
    high = 2**31 - 200 if not draw.half else 60_000
    draw.require(draw.dtype.itemsize >= 4 or draw.half)
    values = magnitudes(draw, _SHAPE, 0.1, high)
    draw.outputs = OutputRequest(target)
    return {"x": draw.main_holding(values * (1 if draw.dtype.kind == "u" else signs(draw, _SHAPE)))}


register(
    "QUANTIZE",
    *SIZES,
    Theme(Kind.VALUES, when=floats, recipe=far_out_of_range, up_to=1e12, channels=64),
    *(Theme(Kind.SCALES, magnitude=size) for size in (1e-3, 500)),
    *(
        Theme(Kind.SCALES, when=both(twins, eight_bits), vital=True, output=relation)
        for relation in ((1, 37), (1.02, 0))
    ),
    EMPTY,
)
register("DEQUANTIZE", *SIZES, *(Theme(Kind.SCALES, magnitude=size) for size in (0.01, 500)), EMPTY)
register(
    "CAST CAST_EX",
    *SIZES,
    *(
        Theme(Kind.VALUES, when=plain_numbers, recipe=wide_cast, target=target)
        for target in (_INT32, _FLOAT32)
    ),
)
