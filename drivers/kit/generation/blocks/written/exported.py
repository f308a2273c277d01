"""GELU and attention as exporters spell them, with each option of the fused operations."""

from __future__ import annotations

import math

import numpy as np

from drivers.kit.generation.blocks.net import Net
from drivers.kit.generation.blocks.table import block
from hal import Operand, OperandType
from hal.model import Array


@block("MUL ADD", cases=6, only_floats=True)
def exported_gelu(net: Net) -> Operand:
    x = net.input(2, 5, 130 if net.is_wide else 24, reach=4)
    if net.number % 2:
        gate = net.apply("onnx.ERF", x=net.mul(x, net.number_of(math.sqrt(0.5))))
    else:
        cubes = net.mul(net.mul(net.mul(x, x), x), net.number_of(0.044715))
        angle = net.mul(net.add(x, cubes), net.number_of(math.sqrt(2 / math.pi)))
        gate = net.apply("TANH", x=angle)
    return net.mul(net.mul(x, net.number_of(0.5)), net.add(gate, net.number_of(1)))


def _select(net: Net, condition: Operand | Array, x: Operand, y: Operand) -> Operand:
    if not isinstance(condition, Operand):
        condition = Operand(OperandType.TENSOR_BOOL8, value=condition)
    return net.apply("litert.SELECT_V2", condition=condition, x=x, y=y)


@block("BATCH_MATMUL SOFTMAX", cases=9, only_floats=True)
def masked_attention(net: Net) -> Operand:
    """All sizes but the depth are equal, so that a wrong axis fits too."""
    size, depth, zero = 4, 8, net.number_of(0)
    q, k = (net.input(size * size, size, depth) for _ in "qk")
    scores = net.mul(net.apply("BATCH_MATMUL", x=q, y=k, adj_y=True), net.number_of(0.4))
    is_seen = np.tri(size, dtype=bool)
    match net.number % 4:
        case 0:
            fill, hides = net.number_of(net.pick(-100, -1)), net.number % 8 == 0
            choices = (fill, scores) if hides else (scores, fill)
            shares = net.apply("SOFTMAX", x=_select(net, is_seen ^ hides, *choices))
        case 1:
            heads = net.add(net.reshape(scores, *[size] * 4), net.input(size, 1, 1, size))
            shares = net.apply("SOFTMAX", x=net.add(heads, net.input(size, size, size)))
            shares = net.reshape(shares, *scores.dims)
        case 2:
            shares = net.apply("SOFTMAX", x=net.add(scores, net.holding(-100.0 * ~is_seen)))
            shares = _select(net, net.apply("NOT_EQUAL", x=shares, y=shares), zero, shares)
        case _:
            shares = _select(net, is_seen[:, -1:], zero, net.apply("SOFTMAX", x=scores))
    return net.apply("BATCH_MATMUL", x=shares, y=net.input(*scores.dims), adj_y=net.flag())
