"""Arithmetic beside a layer, which compilers fold into its weights and bias.

Whether a fold is right depends on the layer, the operation, the side that each operand is on and
the shape of the other one. So a case is one layer with every such combination, each in a branch.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from drivers.kit.generation.blocks.net import Net, Refused
from drivers.kit.generation.blocks.table import block
from drivers.kit.generation.choices import Unsuitable
from hal import Operand
from hal.model import Shape
from hal.operations import OutputRequest

_SIDE = 4
"""Of every axis, so that a constant fits along a wrong one too."""
_IMAGE, _ROWS, _SEQUENCES = (1, *[_SIDE] * 3), (_SIDE,) * 2, (_SIDE,) * 3
_FEWEST_BRANCHES = 6
_SPECIAL_CASES = 3
"""The first cases of a block keep its tensors in view, which prevents a fold."""

Weigh = Callable[..., tuple[Operand, Operand]]
"""Gives weights of a shape, and a bias."""


class _Layer(NamedTuple):
    input_shape: Shape
    apply: Callable[[Net, Operand, Weigh], Operand]


def _convolution(name: str, side: int, net: Net, x: Operand, weigh: Weigh) -> Operand:
    is_depthwise = name.startswith("DEPTHWISE")
    filter, bias = weigh((1 if is_depthwise else _SIDE, side, side, _SIDE), 3 * is_depthwise)
    return net.apply(name, x=x, filter=filter, bias=bias, padding=side // 2)


def _dense(net: Net, x: Operand, weigh: Weigh, *, has_bias: bool = True) -> Operand:
    weights, bias = weigh(_ROWS)
    bias = bias if has_bias else bias.evolved(value=np.zeros_like(bias.data))
    return net.apply("FULLY_CONNECTED", x=x, weights=weights, bias=bias)


def _product(net: Net, x: Operand, weigh: Weigh, *, is_first: bool = True) -> Operand:
    first, second = (x, weigh(_ROWS)[0])[:: 1 if is_first else -1]
    return net.apply(
        "BATCH_MATMUL", OutputRequest(x.type), x=first, y=second, adj_y=net.chance(0.3)
    )


_LAYERS = (
    _Layer(_IMAGE, partial(_convolution, "CONV_2D", 1)),
    _Layer(_ROWS, _dense),
    _Layer(_IMAGE, partial(_convolution, "DEPTHWISE_CONV_2D", 3)),
    _Layer(_IMAGE, partial(_convolution, "CONV_2D", 3)),
    _Layer(_IMAGE, partial(_convolution, "TRANSPOSE_CONV_2D", 3)),
    _Layer(_ROWS, partial(_dense, has_bias=False)),
    _Layer(_ROWS, _product),
    _Layer(_SEQUENCES, _product),
    _Layer(_ROWS, partial(_product, is_first=False)),
)


class _Fold(NamedTuple):
    operation: str
    is_first: bool
    """Whether the layer's tensor is the operation's first operand."""
    other: str

    @property
    def divides(self) -> bool:
        return self.operation == "DIV"


_OTHERS = ("number", "channels", "rows", "whole", "input")
_FOLDS = [
    _Fold(*each) for each in itertools.product(("ADD", "SUB", "MUL", "DIV"), (True, False), _OTHERS)
]


def _combined(net: Net, fold: _Fold, tensor: Operand, x: Operand) -> Operand:
    channels = net.random.choice([(_SIDE,), (*[1] * (len(x.dims) - 1), _SIDE)])
    shapes = {"number": (1,), "channels": channels, "rows": (_SIDE, 1), "whole": x.dims}
    if shape := shapes.get(fold.other):
        signs = 1 if fold.divides else net.arrays.choice([-1, 1], shape)
        other = net.holding(net.arrays.uniform(0.5, 2, shape) * signs)
    else:
        other = x if tensor is not x else net.input_holding(net.arrays.uniform(0.5, 2, x.dims))
    first, second = (tensor, other) if fold.is_first else (other, tensor)
    return net.apply(fold.operation, x=first, y=second)


def _layered(net: Net, layer: _Layer, x: Operand, *, is_positive: bool) -> Operand:
    """Positive weights keep a positive tensor clear of zero, so that it can be a divisor."""

    def weigh(shape: Shape, axis: int = 0) -> tuple[Operand, Operand]:
        weights, bias = net.weights(x, shape, axis, net.chance(0.5) and len(shape) == len(_IMAGE))
        if not is_positive:
            return weights, bias
        terms = weights.size / shape[axis]
        return net.constant(shape, 0.5 / terms, 2 / terms), net.constant(bias.dims, 0.25, 1)

    return layer.apply(net, x, weigh)


def _branches(net: Net, branch: Callable[[_Layer, _Fold, Operand], Operand]) -> list[Operand]:
    layer = _LAYERS[net.number % len(_LAYERS)]
    signed = net.input(*layer.input_shape)
    positive = net.input_holding(net.arrays.uniform(0.5, 2, layer.input_shape))
    is_whole = net.number >= _SPECIAL_CASES and not net.variant and not net.flavour.is_half
    folds = [fold for fold in _FOLDS if net.is_float or not fold.divides]
    outputs: list[Operand] = []
    for fold in net.random.sample(folds, len(folds)):
        count = len(net.operations)
        try:
            outputs.append(branch(layer, fold, positive if fold.divides else signed))
        except Unsuitable:
            del net.operations[count:]
        if not is_whole and len(outputs) == _FEWEST_BRANCHES:
            break
    if not outputs:
        raise Refused("the driver takes no arithmetic beside this layer")
    return outputs


@block("", cases=_SPECIAL_CASES + len(_LAYERS))
def layer_then_arithmetic(net: Net) -> list[Operand]:
    def branch(layer: _Layer, fold: _Fold, x: Operand) -> Operand:
        return _combined(net, fold, _layered(net, layer, x, is_positive=fold.divides), x)

    return _branches(net, branch)


@block("", cases=_SPECIAL_CASES + len(_LAYERS))
def arithmetic_then_layer(net: Net) -> list[Operand]:
    def branch(layer: _Layer, fold: _Fold, x: Operand) -> Operand:
        return _layered(net, layer, _combined(net, fold, x, x), is_positive=False)

    return _branches(net, branch)
