"""ONNX Runtime's attention operations. Heads are [batch, head, position, feature] throughout."""

import math

import numpy as np

from hal.formats.onnx.drafting import (
    Tensor,
    along,
    broadcast_to,
    concatenate,
    elementwise,
    matmul,
    pad,
    require,
    select,
    split,
    take_slices,
)
from hal.formats.onnx.lowerings.fused_layers import plus
from hal.formats.onnx.lowerings.node import Node, lowering
from hal.formats.onnx.lowerings.quantization import MICROSOFT, Scaling, dequantized

_MAX_POSITIONS = 1 << 24
_PASSED_ON = ("num_heads", "unidirectional", "mask_filter_value", "scale")


def _heads(x: Tensor, count: int) -> Tensor:
    """From [batch, position, all the features]."""
    require(x.rank == 3, f"it takes a sequence of rank 3, not {x.rank}")
    require(count > 0 and x.length(2) % count == 0, f"{x.length(2)} features make no {count} heads")
    return x.reshaped((*x.dims[:2], count, x.length(2) // count)).moved(2, 1)


def _joined(heads: Tensor) -> Tensor:
    batch, count, positions, features = heads.dims
    return heads.moved(1, 2).reshaped((batch, positions, count * features))


def _counting(node: Node, count: int) -> Tensor:
    require(0 <= count <= _MAX_POSITIONS, f"it cannot have {count:,} positions")
    return node.constant(np.arange(count), np.int32)


def _scores(node: Node, queries: Tensor, keys: Tensor) -> Tensor:
    scale = node.get("scale", 0.0) or 1 / math.sqrt(queries.length(-1))
    return matmul(queries, keys.moved(-1, -2)) * scale


def _penalty(like: Tensor, is_seen: Tensor, amount: float) -> Tensor:
    """What is added to the scores. Its sum with another must stay finite."""
    return select(is_seen, like.like(0), like.like(max(amount, np.finfo(like.dtype).min / 4)))


def _is_unpadded(node: Node, mask: Tensor, batch: int, total: int) -> Tensor:
    """A mask is of ones and zeros, or has each sequence's end, and then maybe each one's start."""
    if mask.rank > 1 and mask.shape[1:] != (1,):
        require(mask.rank < 4, "a mask of rank 4 is not supported")
        return (mask > 0).unsqueezed(*range(1, 5 - mask.rank))
    if mask.rank == 2:
        return (mask > 0).unsqueezed(1, 2)
    require(mask.size in (batch, 2 * batch), f"a mask of {mask.size} numbers is not supported")
    keys, (ends, *starts) = _counting(node, total), split(mask, 0, [batch] * (mask.size // batch))
    is_seen = keys < ends.reshaped((batch, 1, 1, 1))
    for start in starts:
        is_seen = elementwise("LOGICAL_AND", is_seen, keys > start.reshaped((batch, 1, 1, 1)) - 1)
    return is_seen


def _attended(
    node: Node, heads: list[Tensor], mask: Tensor | None, bias: Tensor | None, past: int
) -> Tensor:
    queries, keys, values = heads
    scores = plus(_scores(node, queries, keys), bias)
    batch, _, count, total = scores.dims
    amount = node.get("mask_filter_value", -10000.0)
    if mask is not None:
        scores += _penalty(scores, _is_unpadded(node, mask, batch, total), amount)
    if node.get("unidirectional", 0) and count > 1:
        scores += _penalty(scores, node.constant(np.tri(count, total, past, bool)), -math.inf)
    return _joined(matmul(along("SOFTMAX", scores, -1), values))


@lowering("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(node: Node) -> list[Tensor]:
    count, parts, bias = node["num_heads"], [node.input(i) for i in range(3)], node.optional(3)
    # Keys and values that come as heads are a cache, and already have their bias.
    sizes = [part.length(-1) * (count if part.rank == 4 else 1) for part in parts]
    biases = split(bias, 0, sizes) if bias else [None] * 3
    heads = [
        part if part.rank == 4 else _heads(plus(part, own), count)
        for part, own in zip(parts, biases, strict=True)
    ]
    past = 0
    if (past_keys := node.optional(6)) is not None:
        past = past_keys.length(2)
        heads[1:] = [concatenate([node.input(5 + i), heads[i]], 2) for i in (1, 2)]
    return [_attended(node, heads, node.optional(4), node.optional(5), past), *heads[1:]]


def _self_attention(
    node: Node, projected: Tensor, mask: Tensor | None, past: Tensor | None, bias: Tensor | None
) -> list[Tensor]:
    """Its cache has the keys and the values in one tensor."""
    for unsupported in ("do_rotary", "past_present_share_buffer"):
        require(not node.get(unsupported, 0), f"`{unsupported}` is not supported")
    sizes = node.get("qkv_hidden_sizes") or [projected.length(-1) // 3] * 3
    cache = [part.squeezed(0) for part in split(past, 0, [1, 1])] if past else []
    settings = {name: value for name in _PASSED_ON if (value := node.get(name)) is not None}
    inputs = (*split(projected, -1, sizes), None, mask, bias, *cache)
    result, *present = node.ops("MultiHeadAttention", 3, *inputs, domain=MICROSOFT, **settings)
    if not node.wants(1):
        return [result]
    return [result, node.op("Concat", *(node.op("Unsqueeze", x, [0]) for x in present), axis=0)]


@lowering("Attention", domain=MICROSOFT)
def attention(node: Node) -> list[Tensor]:
    projected = plus(matmul(node.x, node.input(1)), node.optional(2))
    return _self_attention(node, projected, node.optional(3), node.optional(4), node.optional(5))


@lowering("QAttention", domain=MICROSOFT)
def quantized_attention(node: Node) -> list[Tensor]:
    bias = node.input(2)
    x = dequantized(node.x, Scaling(node.input(3), node.optional(6)), bias.dtype)
    weights = dequantized(node.input(1), Scaling(node.input(4), node.optional(7)), bias.dtype)
    return _self_attention(
        node, matmul(x, weights) + bias, node.optional(5), node.optional(8), None
    )


def _rotated(
    node: Node, heads: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, is_interleaved: int
) -> Tensor:
    positions = broadcast_to(positions.cast(np.int64), (heads.length(0), heads.length(2)))
    settings = {"interleaved": is_interleaved, "rotary_embedding_dim": 2 * cos.length(1)}
    return node.op("RotaryEmbedding", heads, cos, sin, positions, **settings)


@lowering("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(node: Node) -> Tensor:
    require(node.get("scale", 1.0) == 1, "`scale` is not supported")
    require(not node.get("is_packed_batching", 0), "`is_packed_batching` is not supported")
    x, positions, cos, sin = node.inputs()
    count, rotated = node.get("num_heads", 0), node.get("rotary_embedding_dim", 0)
    if rotated:
        cos, sin = (take_slices(table, {1: slice(rotated // 2)}) for table in (cos, sin))
    else:
        count = x.length(-1) // (2 * cos.length(1))
    heads = x if x.rank == 4 else _heads(x, count)
    if positions.size == 1:
        # It is the first position.
        positions = positions.reshaped([1]) + np.arange(heads.length(2))
    result = _rotated(node, heads, cos, sin, positions, node.get("interleaved", 0))
    return result if x.rank == 4 else _joined(result)


@lowering("GroupQueryAttention", domain=MICROSOFT)
def group_query_attention(node: Node) -> list[Tensor]:
    """Each sequence has its own length, which is only known at execution."""
    require(node.get("causal", 1), "it must be causal")
    require(node.get("smooth_softmax", -1) != 1, "`smooth_softmax` is not supported")
    count, shared = node["num_heads"], node["kv_num_heads"]
    require(shared > 0 and count % shared == 0, f"{count} heads cannot share {shared}")
    if node.optional(1) is None:
        heads = split(_heads(node.x, count + 2 * shared), 1, [count, shared, shared])
    else:
        heads = [_heads(node.input(i), n) for i, n in enumerate((count, shared, shared))]
    batch, _, new, features = heads[0].dims
    total, last = node.input(6).item(), node.input(5).reshaped((batch, 1))
    # A first prompt is padded at its end, and starts at 0 whatever its length.
    first = last + (1 - new) if new != total else broadcast_to(last.like(0), (batch, 1))
    positions = first + _counting(node, new)

    is_interleaved, cos, sin = node.get("rotary_interleaved", 0), node.optional(7), node.optional(8)
    places = node.optional(9) or positions
    if node.get("do_rotary", 0):
        require(cos and sin, "`do_rotary` needs both tables")
        heads[:2] = [
            _rotated(node, x, node.input(7), node.input(8), places, is_interleaved)
            for x in heads[:2]
        ]
    keys, values = (_cached(node, node.optional(2 + i), heads[i], positions, total) for i in (1, 2))

    # The heads that share their keys are taken as one, with more positions.
    length = keys.length(2)
    scores = _scores(node, heads[0].reshaped((batch, shared, -1, features)), keys)
    scores = scores.reshaped((batch, count, new, length))
    if cap := node.get("softcap", 0.0):
        scores = elementwise("TANH", scores * (1 / cap)) * cap
    if (bias := node.optional(10)) is not None:
        scores += pad(bias, {3: (0, length - bias.length(3))})
    behind = positions.reshaped((batch, 1, new, 1)) - _counting(node, length)
    is_seen = behind > -1
    if (window := node.get("local_window_size", -1)) >= 0:
        is_seen = elementwise("LOGICAL_AND", is_seen, behind < window)
    shares = along("SOFTMAX", scores + _penalty(scores, is_seen, -math.inf), -1)
    mixed = matmul(shares.reshaped((batch, shared, -1, length)), values)
    return [_joined(mixed.reshaped((batch, count, new, -1))), keys, values]


def _cached(node: Node, past: Tensor | None, new: Tensor, positions: Tensor, total: int) -> Tensor:
    """The cache with `new` at its `positions`, and zeros after those."""
    batch, _, count, _ = new.dims
    length = max(total, past.length(2) if past else 0)
    if count == total or past is None:
        require(count == total, "it has no cache for the earlier positions")
        return pad(new, {2: (0, length - count)})
    places = _counting(node, length).reshaped((length, 1))
    positions = positions.reshaped((batch, 1, 1, count))
    is_past = places < take_slices(positions, {3: slice(1)})
    placed = matmul(select(elementwise("EQUAL", places, positions), new.like(1), new.like(0)), new)
    return select(is_past, pad(past, {2: (0, length - past.length(2))}), placed)
