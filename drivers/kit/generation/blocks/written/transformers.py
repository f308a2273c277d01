"""The blocks of transformers, and near misses of them that must not be fused as the real thing."""

from __future__ import annotations

import math

import numpy as np

from drivers.kit.generation.blocks.net import Net
from drivers.kit.generation.blocks.table import block
from hal import Operand

_LONGEST_ATTENTION = 7
"""The number of the case with a context of thousands."""


def tokens(net: Net) -> Operand:
    """Square in some cases, so that a wrong axis fits too."""
    shape = net.pick((1, 7, 32), (2, 5, 24), (2, 16, 16), (9, 40), (1, 3, 5, 16))
    return net.input(*net.random.choice([(1, 35, 1100), (2, 3, 4100)]) if net.is_wide else shape)


def _mask(net: Net, batches: int, heads: int, queries: int, keys: int) -> Operand | None:
    shape = net.pick(
        (batches, 1, 1, keys), (queries, keys), (heads, queries, keys), (batches, 1, queries, keys)
    )
    match net.pick("causal", "padding", "bias", "none", "padding"):
        case "none":
            return None
        case "bias":
            return net.input(*shape)
        case "causal" if shape[-2] > 1:
            is_seen = np.broadcast_to(np.tri(queries, keys, keys - queries, dtype=bool), shape)
        case _:
            is_seen = np.arange(keys) < net.arrays.integers(1, keys, (*shape[:-1], 1))
            is_seen = is_seen[..., ::-1] if net.chance(0.5) else is_seen
    lowest = net.pick(-1e9, -np.inf, -1e4) if net.is_float else -8
    if net.flavour.relaxed:
        # Beyond float16, as in a real model. It may become infinite, to the same effect.
        mask = Operand(net.type, value=np.where(is_seen, 0, lowest))
    else:
        mask = net.holding(np.where(is_seen, 0, lowest))
    return net.maybe_feed(mask, 0.7)


def _attend(net: Net, q: Operand, k: Operand, v: Operand) -> Operand:
    batches, heads, queries, depth = q.dims
    scale = net.pick(1, 1, 0.4, 1.7) / math.sqrt(depth)
    way = net.pick("scores", "queries", "beta", "divided" if net.is_float else "scores")
    way = "scores" if net.variant and way == "beta" else way
    if way == "queries":
        q = net.mul(q, net.number_of(scale))
    if net.flag():
        scores = net.apply("BATCH_MATMUL", x=q, y=k, adj_y=True)
    else:
        scores = net.apply("BATCH_MATMUL", x=q, y=net.transpose(k, 0, 1, 3, 2))
    if way == "scores":
        scores = net.either_way("MUL", scores, net.number_of(scale))
    elif way == "divided":
        scores = net.apply("DIV", x=scores, y=net.number_of(1 / scale))
    if mask := _mask(net, batches, heads, queries, k.dims[2]):
        scores = net.either_way("ADD", scores, mask)
    beta = float(np.float16(scale)) if way == "beta" else 1.0
    return net.apply("BATCH_MATMUL", x=net.apply("SOFTMAX", x=scores, beta=beta), y=v)


@block("BATCH_MATMUL SOFTMAX", cases=12)
def attention(net: Net) -> Operand:
    queries, keys = net.pick((8, 8), (1, 12), (5, 9), (16, 16), (3, 70), (33, 130))
    leading, depth = (net.pick(1, 2), net.pick(2, 3)), net.pick(8, 16, 24)
    if net.number % 6 == 4:
        # Windows or heads by the dozen, folded into the batch.
        leading, queries, keys = (
            net.random.choice(((17, 1), (12, 2))),
            min(queries, 8),
            min(keys, 12),
        )
    if net.is_wide:
        leading, depth, keys = (1, 9), net.random.choice((64, 80, 128)), net.between(260, 600)
    q, k = (net.input(*leading, length, depth, reach=2.5) for length in (queries, keys))
    return _attend(net, q, k, net.input(*leading, keys, net.pick(depth, depth, 12)))


@block("BATCH_MATMUL MUL ADD SOFTMAX", cases=8, only_floats=True)
def padded_attention(net: Net) -> Operand:
    """Sequences of unequal lengths, or a sliding window, so that whole tiles of keys are masked."""
    batches, heads, queries, keys = 2, 2, net.pick(3, 9), net.pick(150, 300)
    if net.is_wide or net.number == _LONGEST_ATTENTION:
        keys = 4200 if net.number == _LONGEST_ATTENTION else 1100
    shape = (batches, net.pick(1, 1, heads), net.pick(1, queries), 1)
    starts = net.arrays.integers(keys // 2, keys - 8, shape)
    is_seen = np.arange(keys) >= starts
    side, lowest = net.pick("left", "window", "left", "right"), net.pick(-np.inf, -np.inf, -1e4)
    if keys > 1000:
        side, lowest = "left", -np.inf
    match side:
        case "window":
            is_seen &= np.arange(keys) < starts + 8
        case "right":
            is_seen = is_seen[..., ::-1]
    mask = net.maybe_feed(net.holding(np.where(is_seen, 0, lowest)))
    q, k, v = (net.input(batches, heads, length, 16) for length in (queries, keys, keys))
    scores = net.mul(net.apply("BATCH_MATMUL", x=q, y=k, adj_y=True), net.number_of(0.25))
    return net.apply("BATCH_MATMUL", x=net.apply("SOFTMAX", x=net.add(scores, mask)), y=v)


@block("FULLY_CONNECTED RESHAPE TRANSPOSE BATCH_MATMUL SOFTMAX", only_floats=True)
def self_attention(net: Net) -> Operand:
    batches, length, heads = net.pick(1, 2), net.pick(6, 9), net.pick(2, 4)
    x = net.input(batches, length, 16)
    q, k, v = (
        net.transpose(net.reshape(net.dense(x, 16), batches, length, heads, -1), 0, 2, 1, 3)
        for _ in "qkv"
    )
    merged = net.reshape(net.transpose(_attend(net, q, k, v), 0, 2, 1, 3), batches, length, 16)
    return net.dense(merged, 16)


@block("ADD SOFTMAX", cases=6)
def masked_softmax(net: Net) -> Operand:
    scores = net.input(2, 3, 6, 1100 if net.is_wide else net.pick(6, 20, 70), reach=4)
    mask = _mask(net, *scores.dims) or net.constant(scores.dims[1:])
    scaled = net.mul(scores, net.number_of(net.pick(0.5, -0.7))) if net.flag() else scores
    return net.apply("SOFTMAX", x=net.add(scaled, mask), beta=net.pick(1.0, 0.5))


@block("CONCATENATION BATCH_MATMUL")
def cache(net: Net) -> list[Operand]:
    """A decoder's step, whose grown cache is both read and an output."""
    past, new = net.input(1, 2, net.pick(7, 32), 8), net.input(1, 2, 1, 8)
    keys = net.join([past, new], 2)
    return [net.apply("BATCH_MATMUL", x=net.input(1, 2, 1, 8), y=keys, adj_y=True), keys]


@block("SPLIT CONCATENATION MUL ADD")
def rotary(net: Net) -> Operand:
    x = net.input(net.pick(1, 2), 3, 6, 16)
    first, second = net.apply_for_all("SPLIT", x=x, axis=3, num_splits=2)
    turned = net.join([net.mul(second, net.number_of(-1)), first])
    angles = net.arrays.uniform(-3, 3, net.pick((6, 16), (1, 1, 6, 16), (3, 1, 16)))
    cosines, sines = (net.holding(function(angles)) for function in (np.cos, np.sin))
    return net.add(net.mul(x, cosines), net.mul(turned, sines))


def _over_deviation(net: Net, x: Operand, axes: tuple[int, ...]) -> Operand:
    """`x` over the root of its mean square, times a gain."""
    if net.is_float and net.pick(False, False, True):
        squares = net.apply("POW", x=x, y=net.number_of(2))
    else:
        squares = net.mul(x, x)
    # A large epsilon shows one that a fused kernel has fixed, or adds outside the root.
    epsilon = net.pick(1e-5, 0.3, 0.02) if net.is_float and not net.half else 0.3
    variance = net.add(net.mean(squares, *axes), net.number_of(epsilon))
    if net.is_float and net.flag():
        normalized = net.apply("DIV", x=x, y=net.apply("SQRT", x=variance))
    else:
        normalized = net.either_way("MUL", x, net.apply("RSQRT", x=variance))
    return net.either_way("MUL", normalized, net.constant(x.dims[-1:], -1.5, 1.5))


def _normalized_axes(net: Net, x: Operand) -> tuple[int, ...]:
    if net.variant:
        # A variant is about the fused kernel, which a near miss would not reach.
        return (-1,)
    return net.pick((-1,), (len(x.dims) - 1,), (-2,), (-1,), (-2, -1))


@block("MEAN SUB MUL ADD", cases=9)
def layer_norm(net: Net) -> Operand:
    x = tokens(net)
    # Far from zero, the mean square less the squared mean has no digits left.
    offset = net.pick(0, 1, *(300, 3000) if net.is_float and not net.half else (2, 0))
    x = net.input_holding(net.arrays.uniform(-2, 2, x.dims) + offset)
    x = net.add(x, net.input(*x.dims)) if net.chance(0.3) and not net.variant else x
    axes = _normalized_axes(net, x)
    scaled = _over_deviation(net, net.sub(x, net.mean(x, *axes)), axes)
    return net.add(scaled, net.constant(x.dims[-1:]))


@block("MEAN MUL ADD", cases=7)
def rms_norm(net: Net) -> Operand:
    x = net.input_holding(net.arrays.uniform(-1, 2, tokens(net).dims))
    return _over_deviation(net, x, _normalized_axes(net, x))


@block("MEAN MUL ADD", cases=3, only_floats=True, is_range=True)
def loud_norm(net: Net) -> Operand:
    """Every tensor fits float16, but the sum of a row's squares does not."""
    x = net.input(1, 3, 768, reach=40)
    return _over_deviation(net, net.sub(x, net.mean(x, -1)) if net.number == 2 else x, (-1,))


@block("FULLY_CONNECTED LOGISTIC MUL", cases=6)
def gated_feed_forward(net: Net) -> Operand:
    x, hidden = net.input(net.pick(1, 5, 9), 16), 1100 if net.is_wide else net.pick(24, 40)
    gate, up = net.dense(x, hidden), net.dense(x, hidden)
    opened = net.apply("LOGISTIC", x=gate)
    if net.pick(True, True, False):
        opened = net.either_way("MUL", gate, opened)
    return net.dense(net.either_way("MUL", opened, up), 16)


@block("FULLY_CONNECTED SPLIT MUL", cases=11)
def split_gate(net: Net) -> Operand:
    """One layer computes both the gate and what it lets through, in either order."""
    halves = net.apply_for_all("SPLIT", x=net.dense(net.input(5, 16), 48), axis=1, num_splits=2)
    gate, up = halves[:: 1 if net.number % 2 else -1]
    function = ("swish", "litert.GELU", "LOGISTIC", "RELU")[net.number // 2 % 4]
    if function == "swish":
        opened = net.either_way("MUL", gate, net.apply("LOGISTIC", x=gate))
    else:
        opened = net.apply(function, x=gate)
    return net.dense(net.either_way("MUL", opened, up), 16)


@block("FULLY_CONNECTED ADD", cases=5)
def feed_forward(net: Net) -> Operand:
    x = net.input(net.pick(1, 6, 17), 16)
    hidden = net.dense(x, 600 if net.is_wide else 32, net.pick("relu", "none"))
    if net.flag():
        hidden = net.apply(net.pick("TANH", "RELU6", "LOGISTIC"), x=hidden)
    return net.either_way("ADD", net.dense(hidden, 16), x)


@block("BATCH_MATMUL", cases=8)
def transposed_product(net: Net) -> Operand:
    """Only a swap of the last two axes is a flag of the product, and it may be set already."""
    order = net.pick((0, 1, 3, 2), (0, 2, 1, 3), (0, 1, 3, 2), (1, 0, 3, 2), (0, 2, 3, 1))
    moved, other = net.transpose(net.input(4, 4, 4, 4), *order), net.input(4, 4, 4, 4)
    x, y = (moved, other) if net.flag() else (other, moved)
    product = net.apply("BATCH_MATMUL", x=x, y=y, adj_x=net.flag(), adj_y=net.flag())
    match net.pick("scale", "bias", "transpose", "rows"):
        case "scale":
            return net.mul(product, net.constant(net.pick((1,), (4,))))
        case "transpose":
            return net.transpose(product, 0, 1, 3, 2)
        case shape:
            return net.add(product, net.constant((4,) if shape == "bias" else (4, 1), -3, 3))


@block("RESHAPE MEAN SUB MUL ADD")
def group_norm(net: Net) -> Operand:
    groups, batches = net.pick(2, 4, 1), net.pick(1, 2)
    x = net.input_holding(net.arrays.uniform(-2, 2, (batches, 4, 5, 8)) + np.arange(8) / 4)
    grouped = net.reshape(x, batches, 20, groups, -1)
    scaled = _over_deviation(net, net.sub(grouped, net.mean(grouped, 1, 3)), (1, 3))
    return net.add(net.reshape(scaled, *x.dims), net.constant((8,)))


@block("FULLY_CONNECTED SPLIT LOGISTIC TANH MUL ADD")
def recurrent_cell(net: Net) -> list[Operand]:
    """An LSTM's step, written out, with its gates in any order."""
    rows = net.pick(1, 3)
    x, hidden, cell = (net.input(rows, 8) for _ in range(3))
    sums = net.add(net.dense(x, 32), net.dense(hidden, 32))
    *gates, news = net.random.sample(net.apply_for_all("SPLIT", x=sums, axis=1, num_splits=4), 4)
    admit, keep, show = (net.apply("LOGISTIC", x=gate) for gate in gates)
    cell = net.add(net.mul(keep, cell), net.mul(admit, net.apply("TANH", x=news)))
    return [net.mul(show, net.apply("TANH", x=cell)), cell]
