"""Attention and the normalisations, spelt out in the operations that converters give them."""

import math

from drivers.zoo.layers import Network, Response, Tensor
from drivers.zoo.moments import Moments

HIDDEN = -1e4
"""What a mask adds to the score of a key that may not be seen."""
# Scores with a deviation of 2 give a few keys most of the weight, which 8 bits can hold.
QUERIES = KEYS = Response(Moments(0, 2))

_EPSILON = 1e-5
_GAINS, _OFFSETS = Moments(1, 0.01), Moments(0, 0.01)
_NORMAL = Moments(0, 1)


def layer_norm(net: Network, x: Tensor) -> Tensor:
    spread = Moments(x.moments.mean, x.moments.variance / 16)
    mean = net.compute("MEAN", spread, x=x, axes=[-1], keep_dims=1)
    centred = net.compute("SUB", Moments(0, x.moments.variance), x=x, y=mean)
    return net.add(rms_norm(net, centred), net.learnt((x.channels,), _OFFSETS))


def rms_norm(net: Network, x: Tensor) -> Tensor:
    expected = Moments(x.moments.mean_square, 0)
    # A row's mean square is taken to be from a quarter to four times the expected one.
    span, inverse_span = (0, 4 * expected.mean), (0, 2 / math.sqrt(expected.mean))
    squares = net.compute("MUL", expected, (0, 16 * expected.mean), x=x, y=x)
    mean = net.compute("MEAN", expected, span, x=squares, axes=[-1], keep_dims=1)
    guarded = net.compute("ADD", expected, span, x=mean, y=net.constant([_EPSILON]))
    inverse = net.compute("RSQRT", expected, inverse_span, x=guarded)
    normal = net.compute("MUL", _NORMAL, x=x, y=inverse)
    return net.multiply(normal, net.learnt((x.channels,), _GAINS))


def attend(
    net: Network, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
) -> Tensor:
    """Each tensor is [1, head, token, feature]."""
    each = query.moments.times(key.moments)
    summed = Moments(0, each.variance * query.channels)
    products = net.compute("BATCH_MATMUL", summed, x=query, y=key, adj_y=True)
    scores = net.compute("MUL", each, x=products, y=net.constant([1 / math.sqrt(query.channels)]))
    if mask:
        low, high = each.span
        scores = net.compute("ADD", each, (3 * low, high), x=scores, y=mask)
    shares = net.builder.softmax(scores.operand)
    # An average keeps what the values have in common, and loses the rest.
    mixed = Moments(value.moments.mean, value.moments.variance / 2)
    return net.compute("BATCH_MATMUL", mixed, value.moments.span, x=shares, y=value)


def split_heads(net: Network, x: Tensor, heads: int) -> Tensor:
    """From [..., heads * features], with the tokens in the leading axes, to what `attend` takes."""
    features = x.channels // heads
    if x.operand.size == x.channels:
        return net.reshape(x, 1, heads, 1, features)
    return net.transpose(net.reshape(x, 1, -1, heads, features), 0, 2, 1, 3)


def join_heads(net: Network, x: Tensor, *shape: int) -> Tensor:
    return net.reshape(x if x.dims[2] == 1 else net.transpose(x, 0, 2, 1, 3), *shape)
