"""What compilers simplify: each pattern as it is usually written, and as it must be left alone."""

from __future__ import annotations

import itertools

from drivers.kit.generation.blocks.net import Net
from drivers.kit.generation.blocks.table import block
from hal import Operand, OperandType
from hal.operations import OutputRequest

_INT8, _UINT8 = OperandType.TENSOR_QUANT8_ASYMM_SIGNED, OperandType.TENSOR_QUANT8_ASYMM


def _tensor(net: Net, reach: float = 4) -> Operand:
    shape = net.pick((1, 4, 5, 8), (2, 3, 3, 5))
    return net.input(*(1, 9, 9, 130) if net.is_wide else shape, reach=reach)


@block("LOGISTIC MUL", cases=6)
def swish(net: Net) -> Operand:
    x = _tensor(net, net.pick(4, 4, 100 if net.is_float else 8))
    match net.pick("own", "other", "scaled"):
        case "own":
            gate = x
        case "other":
            gate = net.input(*x.dims)
        case _:
            gate = net.mul(x, net.number_of(1.702))
    return net.mul(x, net.apply("LOGISTIC", x=gate), net.pick("none", "none", "relu1"))


@block("ADD MUL", cases=6)
def hard_swish(net: Net) -> Operand:
    x, (shift, share) = _tensor(net, 6), net.pick((3, 1 / 6), (2, 1 / 6), (3, 0.2))
    if net.flag():
        gate = net.add(x, net.number_of(shift), "relu6")
    else:
        gate = net.apply("RELU6", x=net.add(x, net.number_of(shift)))
    if net.flag():
        return net.mul(net.mul(x, gate), net.number_of(share))
    return net.either_way("MUL", net.mul(gate, net.number_of(share)), x)


@block("MUL ADD TANH", only_floats=True)
def gelu(net: Net) -> Operand:
    x, cubic = _tensor(net, net.pick(3, 15)), net.pick(0.044715, 0.044715, 0.2)
    cube = net.apply("POW", x=x, y=net.number_of(3)) if net.flag() else net.mul(net.mul(x, x), x)
    inner = net.mul(net.add(x, net.mul(cube, net.number_of(cubic))), net.number_of(0.7978846))
    gate = net.add(net.apply("TANH", x=inner), net.number_of(1))
    return net.mul(net.mul(x, net.number_of(0.5)), gate)


@block("MAXIMUM", cases=6)
def leaky_or_clipped(net: Net) -> Operand:
    x = _tensor(net, 8)
    if net.flag():
        # With a slope over 1, this is no leaky RELU.
        return net.either_way("MAXIMUM", x, net.mul(x, net.number_of(net.pick(0.2, 1.5, -0.5))))
    low, high = net.pick((0, 6), (-2, 3), (1, 5))
    raised = net.apply(
        "MAXIMUM", x=x, y=net.holding([low], None, (x.scale, x.zero_point)), output=x
    )
    top = net.holding([high], None, (x.scale, x.zero_point))
    return net.apply("MINIMUM", x=raised, y=top, output=x)


@block("SUB EXP REDUCE_SUM DIV", only_floats=True)
def written_softmax(net: Net) -> Operand:
    x, (first, second) = net.input(3, 6, 6), net.pick((2, 2), (1, 1), (2, 1))
    peaks = net.apply("REDUCE_MAX", x=x, axes=[first], keep_dims=True)
    powers = net.apply("EXP", x=net.sub(x, peaks))
    return net.apply(
        "DIV", x=powers, y=net.apply("REDUCE_SUM", x=powers, axes=[second], keep_dims=True)
    )


@block("", cases=9)
def clamps(net: Net) -> Operand:
    """Two clamps in a row are as narrow as both, whichever comes first."""
    x, fused = _tensor(net, 8), net.pick("relu6", "relu1", "relu", "none")
    match net.pick("add", "conv", "mul", "pool", "dense"):
        case "add":
            y = net.add(x, net.input(*x.dims), fused)
        case "mul":
            y = net.mul(x, net.input(*x.dims), fused)
        case "conv":
            y = net.conv(x, 8, 1, fused)
        case "dense":
            y = net.dense(x, 8, fused)
        case _:
            y = net.apply("AVERAGE_POOL_2D", x=x, size=2, activation=fused)
    for name in net.pick(["RELU"], ["RELU6"], ["RELU1"], ["RELU1", "RELU"], ["RELU6", "RELU"]):
        y = net.apply(name, x=y)
    return y


@block("", cases=12)
def constants_in_a_row(net: Net) -> Operand:
    """Constants that may be gathered into one, if their order, sides and clamps are respected."""
    y = _tensor(net)
    for _ in range(3):
        name = net.random.choice(["ADD", "MUL", "SUB", "MUL", *(["DIV"] * net.is_float)])
        shape = net.random.choice([(1,), y.dims[-1:], y.dims[-1:]])
        constant = net.holding(
            net.arrays.uniform(0.5, 2, shape) * net.arrays.choice([-1, 1], shape)
        )
        pair = (constant, y) if name != "DIV" and net.chance(0.4) else (y, constant)
        activation = net.random.choice(["none", "none", "none", "relu"])
        y = net.apply(name, x=pair[0], y=pair[1], activation=activation)
    return y


@block("ADD MUL")
def constant_branch(net: Net) -> Operand:
    """Operations on constants alone, which a compiler computes with code of its own."""
    x = _tensor(net)
    first, second = (net.constant(x.dims[-2:], -3, 3) for _ in range(2))
    folded = net.apply(
        net.pick("ADD", "MUL"), x=first, y=second, activation=net.pick("relu", "none")
    )
    return net.add(net.mul(x, folded), first)


@block("TRANSPOSE", cases=12)
def between_transposes(net: Net) -> Operand:
    """Transposes are moved across what lies between them, whose axes then have to follow."""
    order, back = net.pick(
        ((0, 2, 3, 1), (0, 3, 1, 2)), ((0, 3, 1, 2), (0, 2, 3, 1)), ((0, 2, 3, 1), (0, 2, 3, 1))
    )
    x = net.input(*net.pick((2, 4, 4, 4), (1, 3, 4, 6)))
    y, axis = net.transpose(x, *order), net.between(1, 3)
    match net.pick(*range(9)):
        case 0:
            y = net.add(y, net.constant(y.dims[-1:], -3, 3))
        case 1:
            y = net.mul(y, net.input(y.dims[2], 1))
        case 2:
            y = net.apply("SOFTMAX", x=y, axis=axis)
        case 3:
            y = net.mean(y, axis)
        case 4:
            y = net.join([y, net.transpose(net.input(*x.dims), *order)], axis)
        case 5:
            y = net.apply("PAD", x=y, paddings=((0, 0), (1, 0), (0, 2), (3, 1)))
        case 6:
            y = net.apply("SLICE", x=y, begin=(0, 1, 0, 2), size=(-1, 2, 3, 1))
        case 7:
            return net.apply("MEAN", x=y, axes=[axis])
    return net.transpose(y, *back)


@block("MUL", cases=8)
def scale_and_move(net: Net) -> Operand:
    """A scale or a shift only commutes with what follows for some signs, axes and borders."""
    x = net.input(1, 6, 6, 6)
    scaled = net.mul(x, net.holding(net.pick([-1.5], [1, -1, 2, -0.5, 0.5, -2])))
    match net.pick("pool", "relu", "reshape", "pad", "reduce", "softmax"):
        case "pool":
            return net.pool("MAX", scaled, 2, 2)
        case "relu":
            return net.conv(net.apply("RELU", x=scaled), 4)
        case "reshape":
            turned = net.reshape(scaled, 1, 6, 9, 4)
            return net.reshape(net.add(turned, net.constant((4,), -3, 3)), *x.dims)
        case "pad":
            shifted = net.add(scaled, net.constant((6,), 1, 2))
            return net.apply("PAD", x=shifted, paddings=((0, 0), (1, 1), (1, 1), (0, 0)))
        case "reduce":
            return net.apply("REDUCE_MAX", x=scaled, axes=[net.pick(3, 1)])
    return net.apply("SOFTMAX", x=scaled)


@block("", cases=8)
def moves_in_a_row(net: Net) -> Operand:
    """Two of one movement, which can be merged into one."""
    x = net.input(1, 9, 12, 6)
    match net.pick("pad", "slice", "stride", "pool", "mean", "reshape", "rejoin"):
        case "pad":
            y = net.apply("PAD", x=x, paddings=((0, 0), (1, 2), (0, 1), (0, 0)))
            amounts, value = ((0, 0), (2, 0), (1, 1), (0, 0)), x.data.max().item()
            return net.apply("PAD_V2", x=y, paddings=amounts, value=value)
        case "slice":
            y = net.apply("SLICE", x=x, begin=(0, 1, 2, 1), size=(1, 7, 9, 4))
            return net.apply("SLICE", x=y, begin=(0, 2, 1, 1), size=(1, -1, 5, 2))
        case "stride":
            for begin in ((0, 1, 0, 0), (0, 1, 1, 1)):
                x = net.apply("STRIDED_SLICE", x=x, begin=begin, end=x.dims, strides=(1, 2, 2, 1))
            return x
        case "pool":
            name = net.pick("MAX", "AVERAGE")
            return net.pool(name, net.pool(name, x, 3, 2), 2, 2)
        case "mean":
            return net.apply("MEAN", x=net.apply("MEAN", x=x, axes=[1]), axes=[net.pick(1, 2)])
        case "reshape":
            return net.reshape(net.transpose(net.reshape(x, 9, 8, 9), 1, 0, 2), *x.dims)
    first, second, third = net.apply_for_all("SPLIT", x=x, axis=2, num_splits=3)
    return net.join(*net.pick(([second, first, third], 2), ([first, second, third], 3)))


@block("", cases=6, only_floats=True)
def inverses(net: Net) -> Operand:
    """Pairs that nearly undo each other, and must not be dropped."""
    x = net.input_holding(net.arrays.integers(-30, 30, (1, 4, 5, 8)) / 4 + 1 / 16)
    match net.pick("quantize", "root", "quantize", "cast", "negate"):
        case "quantize":
            stored = net.apply("QUANTIZE", OutputRequest(net.pick(_INT8, _UINT8), 1 / 32, 100), x=x)
            return net.apply("DEQUANTIZE", OutputRequest(net.type), x=stored)
        case "root":
            return net.apply("SQRT", x=net.add(net.mul(x, x), net.number_of(1)))
        case "cast":
            net.is_exact = True
            whole = net.apply("CAST", OutputRequest(OperandType.TENSOR_INT32), x=x)
            return net.apply("CAST", OutputRequest(net.type), x=whole)
    return net.apply("NEG", x=net.apply("RELU", x=net.apply("NEG", x=x)))


@block("DEQUANTIZE", cases=6, only_floats=True)
def dequantized_weights(net: Net) -> Operand:
    """NNAPI's way to give a float layer 8-bit weights."""
    x, is_dense = net.input(net.pick(1, 6), 3, 3, 16), net.flag()
    values = net.arrays.uniform(-0.4, 0.3, (8, 16) if is_dense else (8, 1, 1, 16))
    stored = (
        net.per_channel(values, 0) if net.flag() else net.holding(values, net.pick(_INT8, _UINT8))
    )
    weights, bias = net.apply("DEQUANTIZE", OutputRequest(net.type), x=stored), net.constant((8,))
    if is_dense:
        return net.apply("FULLY_CONNECTED", x=x, weights=weights, bias=bias)
    return net.apply("CONV_2D", x=x, filter=weights, bias=bias)


@block("DEQUANTIZE QUANTIZE", only_floats=True)
def requantized(net: Net) -> Operand:
    """An operation between a DEQUANTIZE and a QUANTIZE, whose scales differ."""
    stored = net.feed(net.holding(net.arrays.uniform(-3, 5, (1, 4, 4, 8)), net.pick(_INT8, _UINT8)))
    y = net.apply("DEQUANTIZE", OutputRequest(net.type), x=stored)
    match net.pick("nothing", "relu", "pool", "reshape"):
        case "relu":
            y = net.apply("RELU", x=y)
        case "pool":
            y = net.pool("MAX", y, 2, 2)
        case "reshape":
            y = net.reshape(y, 16, 8)
    scale = stored.scale * net.pick(1, 1.5, 0.7)
    return net.apply("QUANTIZE", OutputRequest(stored.type, scale, 60), x=y)


@block("CONV_2D", cases=8)
def linear_layers(net: Net) -> Operand:
    """Two layers with no activation between them, whose weights may be multiplied into one."""
    first, second = net.pick((3, 1), (1, 1), (1, 3), (3, 1))
    x, padding = net.input(1, 7, 8, net.pick(4, 3)), net.pick("SAME", "VALID")
    return net.conv(net.conv(x, 8, first, padding=padding, stride=net.pick(1, 1, 2)), 6, second)


@block("TRANSPOSE", cases=8)
def transposed_matrix(net: Net) -> Operand:
    """A TRANSPOSE is folded into the product that reads it, even one that keeps the order."""
    order, way = net.pick(*itertools.product(((0, 1), (1, 0)), ("dense", "product")))
    moved, other = net.transpose(net.input(6, 6), *order), net.input(6, 6)
    product = (
        net.dense(moved, 6) if way == "dense" else net.either_way("BATCH_MATMUL", moved, other)
    )
    return net.add(product, net.constant((6,))) if net.flag() else product
