"""The transformers. Between their layers, a tensor is [token, feature]."""

import math
from typing import NamedTuple

import numpy as np

from drivers.zoo.attention import (
    HIDDEN,
    KEYS,
    QUERIES,
    attend,
    join_heads,
    layer_norm,
    rms_norm,
    split_heads,
)
from drivers.zoo.classifiers import IMAGENET_CLASSES, LOGITS
from drivers.zoo.layers import LINEAR, RESIDUAL, Network, Tensor
from drivers.zoo.moments import Moments
from hal import Operand

_POSITIONS = Moments(0, 0.25)


def vit_tiny(net: Network) -> list[Operand]:
    """Dosovitskiy et al. (2020), at the size of DeiT-Ti in Touvron et al. (2020). Gives logits."""
    width = 192
    patches = net.conv(net.input(224, 224, 3), width, LINEAR, size=16, stride=16)
    class_token = net.learnt((1, width), patches.moments)
    tokens = net.concatenate([class_token, net.reshape(patches, -1, width)], axis=0)
    x = _encoder(net, tokens, layers=12, heads=3)
    return [net.dense(net.cut(x, axis=0, start=0, length=1), IMAGENET_CLASSES, LOGITS).operand]


def whisper_tiny_encoder(net: Network) -> list[Operand]:
    """Radford et al. (2022). From 30 s of 80 mel bands to 1,500 vectors."""
    width = 384
    x = net.input(1, 3000, 80)
    for stride in (1, 2):
        x = net.gelu(net.conv(x, width, LINEAR, size=(1, 3), stride=stride))
    x = _encoder(net, net.reshape(x, -1, width), layers=4, heads=6)
    return [net.reshape(x, 1, -1, width).operand]


def minilm(net: Network) -> list[Operand]:
    """Wang et al. (2020): BERT with 6 layers of width 384, on 128 tokens."""
    tokens, width = 128, 384
    ids, is_seen = net.indices("input_ids", 1, tokens), net.indices("attention_mask", 1, tokens)
    mask = net.look_up(net.constant([HIDDEN, 0]), is_seen)
    words = net.look_up(net.learnt((30522, width), LINEAR.sums), ids)
    x = layer_norm(net, _with_positions(net, net.reshape(words, tokens, width)))
    for _ in range(6):
        x = layer_norm(net, net.add(x, _self_attention(net, x, 12, mask)))
        x = layer_norm(net, net.add(x, _feed_forward(net, x)))
    return [net.reshape(x, 1, tokens, width).operand]


def _encoder(net: Network, x: Tensor, layers: int, heads: int) -> Tensor:
    x = _with_positions(net, x)
    for _ in range(layers):
        x = net.add(x, _self_attention(net, layer_norm(net, x), heads))
        x = net.add(x, _feed_forward(net, layer_norm(net, x)))
    return layer_norm(net, x)


def _with_positions(net: Network, x: Tensor) -> Tensor:
    return net.add(x, net.learnt(x.dims, _POSITIONS))


def _self_attention(net: Network, x: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    mixed = attend(net, *_projections(net, x, heads), mask=mask)
    return net.dense(join_heads(net, mixed, *x.dims), x.channels, RESIDUAL)


def _projections(net: Network, x: Tensor, heads: int) -> tuple[Tensor, Tensor, Tensor]:
    query, key, value = (
        split_heads(net, net.dense(x, x.channels, response), heads)
        for response in (QUERIES, KEYS, LINEAR)
    )
    return query, key, value


def _feed_forward(net: Network, x: Tensor) -> Tensor:
    return net.dense(net.gelu(net.dense(x, 4 * x.channels, LINEAR)), x.channels, RESIDUAL)


class _Rotation(NamedTuple):
    cosines: Tensor
    sines: Tensor
    """Negated in their first half."""


def llama_15m(net: Network) -> list[Operand]:
    """Touvron et al. (2023), at the size of Karpathy's `stories15M`. One step of decoding.

    The cache has the keys and values of the last 255 tokens, the newest last. The outputs are the
    logits and the cache for the next step, in the inputs' order.
    """
    width, heads, context = 288, 6, 256
    token, position = net.indices("token", 1), net.indices("position", 1)
    rotation = _rotation(net, position, context, width // heads)
    is_seen = np.tri(context, dtype=bool)[:, ::-1]
    mask = net.look_up(net.constant(np.where(is_seen, 0, HIDDEN)), position)
    vocabulary = net.learnt((32000, width), Moments(0, LOGITS.sums.variance / width))

    x, cache = net.look_up(vocabulary, token), []
    for layer in range(6):
        query, key, value = _projections(net, rms_norm(net, x), heads)
        keys = _after_cached(net, f"keys_{layer}", _rotated(net, key, rotation), context)
        values = _after_cached(net, f"values_{layer}", value, context)
        cache += [net.cut(each, axis=2, start=1, length=context - 1) for each in (keys, values)]
        mixed = attend(net, _rotated(net, query, rotation), keys, values, mask)
        x = net.add(x, net.dense(join_heads(net, mixed, 1, width), width, RESIDUAL))

        normal = rms_norm(net, x)
        gate = net.silu(net.dense(normal, 768, LINEAR))
        gated = net.multiply(gate, net.dense(normal, 768, LINEAR))
        x = net.add(x, net.dense(gated, width, RESIDUAL))
    logits = net.project(rms_norm(net, x), vocabulary, LOGITS.sums)
    return [tensor.operand for tensor in (logits, *cache)]


def _after_cached(net: Network, name: str, newest: Tensor, context: int) -> Tensor:
    _, heads, _, features = newest.dims
    cached = net.named_input(name, (1, heads, context - 1, features), newest.moments)
    return net.concatenate([cached, newest], axis=2)


def _rotation(net: Network, position: Operand, context: int, features: int) -> _Rotation:
    rates = [math.pow(10000, -pair / features) for pair in range(0, features, 2)]
    angles = np.outer(np.arange(context), rates)
    # Rounding hides the last digits, in which maths libraries differ.
    cosines, sines = np.cos(angles).round(5), np.sin(angles).round(5)
    tables = np.hstack([cosines, cosines]), np.hstack([-sines, sines])
    return _Rotation(*(net.look_up(net.constant(table), position) for table in tables))


def _rotated(net: Network, x: Tensor, rotation: _Rotation) -> Tensor:
    """Su et al. (2021): each feature turns with its partner in the other half."""
    partners = net.concatenate(net.halves(x)[::-1], axis=3)
    along = net.compute("MUL", x.moments, x=x, y=rotation.cosines)
    across = net.compute("MUL", x.moments, x=partners, y=rotation.sines)
    return net.compute("ADD", x.moments, x=along, y=across)
