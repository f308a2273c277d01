"""Recognising GELU and SiLU: `x` times a gate, which is a function of a polynomial in `x`."""

import math
from collections.abc import Iterator
from typing import Any

from hal.fusions.algebra import Expansion, Expression, Polynomial, constant, sources, symbol
from hal.fusions.wiring import Fusion, Wiring, name_of, tolerance
from hal.model import Operation

_X, _GATE = symbol("x"), symbol("gate")
_HALF_OPEN = constant(0.5) * _X * (constant(1) + _GATE)
_GELU_ARGUMENTS = {
    "onnx.ERF": constant(math.sqrt(0.5)) * _X,
    "TANH": constant(math.sqrt(2 / math.pi)) * (_X + constant(0.044715) * symbol("x", 3)),
}


def gelu(wiring: Wiring, gate: Operation) -> Iterator[Fusion | None]:
    argument, approximate = _GELU_ARGUMENTS[name_of(gate)], name_of(gate) == "TANH"
    return _gated(wiring, gate, argument, _HALF_OPEN, "litert.GELU", approximate=approximate)


def silu(wiring: Wiring, gate: Operation) -> Iterator[Fusion | None]:
    return _gated(wiring, gate, _X, _X * _GATE, "nnhal.SILU")


def _gated(
    wiring: Wiring,
    gate: Operation,
    argument: Polynomial,
    result: Polynomial,
    name: str,
    **settings: Any,
) -> Iterator[Fusion | None]:
    for x in sources(wiring, gate.inputs[0]):
        expansion = Expansion(wiring, {x: Expression(_X)})
        inner = expansion.of(gate.inputs[0])
        if not (inner and inner.polynomial.is_close(argument, tolerance(x))):
            continue
        expansion.define(gate.output, Expression(_GATE, inner.parts | {gate}))
        for tensor, found in expansion.following(gate.output):
            if tensor.shape == x.shape and found.polynomial.is_close(result, tolerance(x)):
                yield wiring.fusion(name, found.parts, x=x, **settings)
