"""Graphs that a memory planner can get wrong: views, shared tensors, long lives and many parts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from drivers.kit.generation.blocks.net import Net, Refused
from drivers.kit.generation.blocks.table import Block, block
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import real
from hal import Operand, OperandType

_UNARY = (
    *("RELU1", "ELU", "HARD_SWISH", "NEG", "EXP", "LOG", "SQRT", "RSQRT", "SIN", "LOG_SOFTMAX"),
    *("L2_NORMALIZATION", "LOCAL_RESPONSE_NORMALIZATION", "INSTANCE_NORMALIZATION", "litert.GELU"),
)
_BINARY = ("SUB", "DIV", "MAXIMUM", "MINIMUM", "POW", "litert.SQUARED_DIFFERENCE")


def _in_place(net: Net, x: Operand) -> Operand:
    """Work that could overwrite its input."""
    match net.pick("RELU", "ADD", "MUL", "LOGISTIC", "TANH"):
        case "ADD" | "MUL" as name:
            return net.apply(name, x=x, y=net.constant(x.dims[-1:], -2, -0.5))
        case name:
            return net.apply(name, x=x)


def _view(net: Net, x: Operand) -> Operand:
    """Of a tensor of shape [1, 4, 6, 8]: all or a part of the same bytes."""
    match net.pick("reshape", "squeeze", "slice", "reshape", "split", "twice", "expand"):
        case "squeeze":
            return net.apply("SQUEEZE", x=x, axes=[0])
        case "slice":
            return net.apply("SLICE", x=x, begin=(0, 1, 0, 0), size=(1, 2, 6, 8))
        case "split":
            return net.apply_for_all("SPLIT", x=x, axis=1, num_splits=2)[1]
        case "twice":
            return net.reshape(net.reshape(x, 24, 8), 2, 12, 8)
        case "expand":
            return net.apply("EXPAND_DIMS", x=net.reshape(x, 24, 8), axis=0)
    return net.reshape(x, 1, 6, 4, 8)


@block("ADD", cases=12)
def view_then_in_place(net: Net) -> list[Operand]:
    """A view and what it views share their bytes, and each is read after the other has changed."""
    x = net.input(1, 4, 6, 8)
    source = net.pick(None, None, None, x) or net.add(x, net.input(*x.dims))
    view = _view(net, source)
    changed, kept = (view, source) if net.pick(True, True, False) else (source, view)
    result = _in_place(net, changed)
    # A new tensor, to which the bytes of one that seems dead would go.
    later = net.add(x, net.constant(x.dims))
    return [net.add(result, result), net.add(kept, net.constant((1,))), later]


@block("CONCATENATION ADD", cases=7)
def joined_in_place(net: Net) -> list[Operand]:
    """Parts may be written straight into what joins them, unless they are needed elsewhere."""
    x = net.input(net.pick(1, 1, 2), 3, 4, net.pick(8, 3))
    first, second = net.add(x, net.constant(x.dims)), net.add(x, x)
    axis = net.pick(3, 0, 1)
    match net.pick("again", "twice", "nested", "two"):
        case "again":
            joined = [_in_place(net, net.join([first, second], axis))]
        case "twice":
            joined = [net.join([first, second, first], axis)]
        case "nested":
            inner = net.join([first, second], axis)
            joined = [net.join([inner, net.join([x, first], axis)], net.pick(axis, 2))]
        case _:
            joined = [net.join([first, second], axis), net.join([second, first], axis)]
    return [*joined, net.add(first, second)]


@block("SPLIT RESHAPE ADD", cases=5)
def parts_reshaped(net: Net) -> list[Operand]:
    """A part that stays inside its whole has gaps, and a RESHAPE has to know along which axes."""
    x = net.input(*(4, 4, 4, 8)[net.number % 3 // 2 :])
    results = []
    for axis in range(len(x.dims)):
        whole = net.add(x, net.constant((8,)))
        for merged, part in enumerate(net.apply_for_all("SPLIT", x=whole, axis=axis, num_splits=4)):
            merged = (merged + net.number) % (len(x.dims) - 1)
            view = net.reshape(part, *part.dims[:merged], -1, *part.dims[merged + 2 :])
            results.append(net.add(view, net.number_of(1)))
    return results


@block("ADD", cases=6)
def used_twice(net: Net) -> Operand:
    """One computed tensor as both operands, which counts as two uses."""
    x = net.input(1, 4, 5, 8)
    y = net.add(x, net.constant((8,)))
    name = net.pick("MUL", "ADD", "SUB", "MAXIMUM")
    both = net.apply(name, x=y, y=y)
    return net.add(net.add(both, net.add(x, x)), net.pick(y, x))


@block("", cases=6)
def shared_weights(net: Net) -> list[Operand]:
    """Weights that two layers share are packed for each, with its own bias, scale and shape."""
    x, other = net.input(1, 5, 5, 8), net.input_holding(net.arrays.uniform(-1, 4, (1, 5, 5, 8)))
    name = net.pick("CONV_2D", "FULLY_CONNECTED", "DEPTHWISE_CONV_2D")
    shape = {"CONV_2D": (8, 3, 3, 8), "FULLY_CONNECTED": (8, 8)}.get(name, (1, 3, 3, 8))
    weights, bias = net.weights(x, shape, 3 if "DEPTHWISE" in name else 0)
    key = "weights" if len(shape) == 2 else "filter"
    first = net.apply(name, x=x, bias=bias, **{key: weights})
    second = net.apply(name, x=other, bias=net.bias(other, weights, 8), **{key: weights})
    # A scale that is folded into the first layer's weights must not reach the second.
    return [net.mul(first, net.constant((8,), 0.3, 2)) if net.flag() else first, second]


@block("ADD")
def equal_constants(net: Net) -> list[Operand]:
    """Constants of the same bytes are not the same if their shapes or their scales differ."""
    x, row = net.input(1, 6, 6, 6), net.constant((6,), -2, 2)
    others = [
        row.evolved(shape=shape, value=row.data.reshape(shape)) for shape in ((6, 1), (6, 1, 1))
    ]
    if net.quantized:
        others += [row.evolved(scale=row.scale * 2), row.evolved(zero_point=row.zero_point ^ 32)]
    return [net.add(x, constant) for constant in (row, *others)]


@block("ADD")
def broadcast_in_place(net: Net) -> Operand:
    """The result cannot take the place of an operand that is smaller, or is still being read."""
    small, large = (
        net.input(*shape) for shape in (net.pick((1, 1, 1, 8), (1, 4, 1, 1)), (2, 4, 5, 8))
    )
    small, large = net.add(small, small), net.add(large, net.constant((8,)))
    return net.add(net.add(small, large), small)


@block("ADD", cases=1)
def large_arena(net: Net) -> Operand:
    """Tensors that together take megabytes, and so lie far into their memory or are spilled."""
    x = net.input(1, 67, 65, 64)
    parts = [net.add(x, net.constant((64,), -2, 2)) for _ in range(4)]
    return net.add(net.add(parts[0], parts[3]), net.add(parts[2], parts[1]))


@block("ADD", cases=1)
def read_by_all(net: Net) -> list[Operand]:
    """Every operation that could work in place reads one tensor, which none may overwrite."""
    x = net.input_holding(net.arrays.uniform(0.1, 2, (1, 4, 5, 8)))
    shared, other = net.add(x, x), net.input_holding(net.arrays.uniform(0.5, 2, x.dims))
    results = []
    for name in _UNARY + _BINARY:
        with suppress(Unsuitable):
            result = net.apply(name, x=shared, **({"y": other} if name in _BINARY else {}))
            results.append(net.add(result, shared))
    net.require(results)
    return results


@block("ADD", cases=3)
def many_ends(net: Net) -> list[Operand]:
    """Dozens of inputs and outputs of one shape, in another order than they are used and made."""
    inputs = [net.input(1, 2, 3, 4) for _ in range(net.pick(12, 20, 36))]
    sums = [net.add(x, y) for x, y in zip(inputs[1:], inputs, strict=False)]
    return net.random.sample(sums, len(sums))


_LIMIT = 60
_STEP = 0.5
_WEIGHT_STEP = 1 / 64


@block("", cases=1)
def hundreds(net: Net) -> list[Operand]:
    return exact_graph(net, 260)


@block("", cases=2)
def long_skips(net: Net) -> list[Operand]:
    return exact_graph(net, 40)


short_graph = Block("short", lambda net: exact_graph(net, 8), (), 1, only_floats=False)
"""For checks that run one model thousands of times."""
long_graph = Block("long", lambda net: exact_graph(net, 40), (), 1, only_floats=False)
"""For checks in which one execution has to overlap another."""


def exact_graph(net: Net, length: int) -> list[Operand]:
    """Whatever the driver takes, on small whole numbers of one step, so that nothing is rounded.

    Each operation reads the latest tensor, and some also one from far back.
    """
    net.is_exact = True
    quantization = (_STEP, 128 if net.dtype.kind == "u" else 0)
    values = net.arrays.integers(-9, 10, (2, 1, 12, 12, 8)) * _STEP
    tensors = [net.input_holding(each, quantization) for each in values]
    steps = _exact_steps(net, tensors)
    for _ in range(6 * length):
        if len(net.operations) >= length or not steps:
            break
        name, count = net.random.choice(list(steps)), len(net.operations)
        try:
            result = steps[name](tensors[-1])
        except Refused:
            del steps[name], net.operations[count:]
            continue
        if abs(real(result)).max() > _LIMIT * _STEP or len(np.unique(result.data)) < 8:
            del net.operations[count:]
        else:
            tensors.append(result)
    if len(net.operations) < min(length, 8):
        raise Refused("the driver takes too few operations for a long graph")
    # Outputs from all along the way, as a clamp may hide an early fault from the last.
    return tensors[:1:-7]


def _exact_steps(net: Net, tensors: list[Operand]) -> dict[str, Callable[[Operand], Operand]]:
    like = tensors[0]

    def earlier() -> Operand:
        return tensors[int(len(tensors) * net.random.random() ** 2)]

    def pair(name: str) -> Callable[[Operand], Operand]:
        return lambda x: net.apply(name, like, x=x, y=earlier())

    def whole(values: np.ndarray, step: float) -> Operand:
        return net.holding(values, quantization=(step, like.zero_point))

    def layer(name: str, x: Operand, values: np.ndarray) -> Operand:
        weights = whole(values, _WEIGHT_STEP)
        offsets = net.arrays.integers(-2, 3, 8) * _STEP
        scale = _STEP * _WEIGHT_STEP
        if net.quantized:
            bias = Operand(OperandType.TENSOR_INT32, value=offsets / scale, scale=scale)
        else:
            bias = net.holding(offsets)
        return net.apply(name, like, x=x, filter=weights, bias=bias)

    def signs() -> np.ndarray:
        return net.arrays.choice([-1, 1], 8)

    def conv(x: Operand) -> Operand:
        """Each channel becomes another, or its negative."""
        mixing = net.arrays.permutation(np.diag(signs()))[:, None, None]
        with suppress(Refused):
            return layer("CONV_2D", x, mixing)
        return layer("CONV_2D", x, np.pad(mixing, ((0, 0), (1, 1), (1, 1), (0, 0))))

    def depthwise(x: Operand) -> Operand:
        """Each channel moves by up to a pixel."""
        taps = np.eye(9)[net.arrays.integers(0, 9, 8)].T * signs()
        return layer("DEPTHWISE_CONV_2D", x, taps.reshape(1, 3, 3, 8))

    def rejoined(x: Operand) -> Operand:
        joined = net.join([x, earlier()])
        return net.apply("SLICE", x=joined, begin=(0, 0, 0, 2), size=x.dims)

    return {
        **{name: pair(name) for name in ("ADD", "SUB", "MAXIMUM", "MINIMUM")},
        "shift": lambda x: net.apply("ADD", like, x=x, y=whole(signs() * 3 * _STEP, _STEP)),
        "flip": lambda x: net.apply("MUL", like, x=x, y=whole(signs(), _WEIGHT_STEP)),
        "relu": lambda x: net.apply("RELU", x=x),
        "pool": lambda x: net.pool("MAX", x, 2, 1),
        "conv": conv,
        "depthwise": depthwise,
        "view": lambda x: net.reshape(net.reshape(x, 1, 9, 16, 8), *x.dims),
        "transpose": lambda x: net.transpose(x, 0, 2, 1, 3),
        "rejoin": rejoined,
    }
