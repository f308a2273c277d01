"""A decoder's layer and its head, as operations that cost what the real ones do.

The keys and values that a layer attends to are constants: like weights, they stay with the device
and are read from main memory on every pass. The new keys and values are computed and left unread.
"""

from hal.enums import OperationType
from hal.formats.decoders.config import Config
from hal.formats.decoders.sketch import Sketch
from hal.model import Operand


def layer(s: Sketch, config: Config, span: int, *, has_experts: bool) -> Operand:
    """`span` is the number of tokens that it attends to."""
    norms = 1 if config.branches_share_norm else config.family.norms_per_layer

    def closed(branch: Operand) -> Operand:
        return _normalized(s, config, branch) if norms == 4 else branch

    normal = _normalized(s, config, s.input)
    x = s.add(s.input, closed(_attention(s, config, normal, span)))
    if norms > 1:
        normal = _normalized(s, config, x)
    if has_experts:
        return s.add(x, closed(_mixture(s, config, normal)))
    return s.add(x, closed(_feed_forward(s, config, normal, config.feed_forward_size)))


def head(s: Sketch, config: Config) -> Operand:
    """The logits of the last token, which are all that generation needs."""
    tokens, width = s.input.dims
    last = s.apply(OperationType.SLICE, x=s.input, begin=(tokens - 1, 0), size=(1, width))
    logits = s.dense(_normalized(s, config, last), config.vocab_size, bias=config.family.head_bias)
    return _capped(s, logits) if config.final_logit_softcapping else logits


def _normalized(s: Sketch, config: Config, x: Operand, *scale_shape: int) -> Operand:
    """Dividing by the root mean square is scaling to unit length, but for a constant factor."""
    centres, has_scale, has_bias = config.family.norm.value
    shape = scale_shape or x.dims[-1:]
    if centres:
        mean = s.apply(OperationType.MEAN, x=x, axes=(len(x.dims) - 1,), keep_dims=1)
        x = s.apply(OperationType.SUB, x=x, y=mean)
    x = s.apply(OperationType.L2_NORMALIZATION, x=x)
    x = s.mul(x, s.vector(*shape) if has_scale else s.table(1))
    is_by_head = len(shape) > 1 and not config.family.heads_share_norm
    return s.add(x, s.vector(*shape)) if has_bias and not is_by_head else x


def _capped(s: Sketch, x: Operand) -> Operand:
    return s.mul(s.apply(OperationType.TANH, x=x), s.table(1))


def _attention(s: Sketch, config: Config, x: Operand, span: int) -> Operand:
    tokens, width = x.dims
    heads, kv_heads, size = config.num_attention_heads, config.kv_heads, config.head_size
    has_bias = config.qkv_bias or config.attention_bias
    queries, keys, _ = (s.dense(x, n * size, bias=has_bias) for n in (heads, kv_heads, kv_heads))
    _positioned(s, config, s.reshape(keys, tokens, kv_heads, size))
    queries = _positioned(s, config, s.reshape(queries, tokens, heads, size))

    # The heads that share keys and values make one matrix, so that those are read once.
    rows = heads // kv_heads * tokens
    queries = s.reshape(_swapped(s, queries), kv_heads, rows, size)
    scores = s.apply(OperationType.BATCH_MATMUL, x=queries, y=s.table(kv_heads, size, span))
    scores = s.reshape(scores, heads, tokens, span)
    if config.attn_logit_softcapping:
        scores = _capped(s, scores)
    masked = s.add(scores, s.table(tokens, span))
    # The usual scale of the scores is folded into the queries' weights.
    shares = s.apply(OperationType.SOFTMAX, x=masked)
    shares = s.reshape(shares, kv_heads, rows, span)
    mixed = s.apply(OperationType.BATCH_MATMUL, x=shares, y=s.table(kv_heads, span, size))
    mixed = s.reshape(_swapped(s, s.reshape(mixed, heads, tokens, size)), tokens, heads * size)
    return s.dense(mixed, width, bias=config.attention_bias)


def _swapped(s: Sketch, x: Operand) -> Operand:
    return s.apply(OperationType.TRANSPOSE, x=x, permutation=(1, 0, 2))


def _positioned(s: Sketch, config: Config, x: Operand) -> Operand:
    """Queries or keys by [token, head, element], normalised and rotated if the family does so."""
    tokens, heads, size = x.dims
    if config.qk_norm:
        x = _normalized(s, config, x, 1 if config.family.heads_share_norm else heads, size)
    if config.family.extra_positions is not None:
        return x
    halves = s.apply_for_all(OperationType.SPLIT, x=x, axis=2, num_splits=2 - size % 2)
    turned = s.apply(OperationType.CONCATENATION, tensors=halves[::-1], axis=2)
    return s.add(s.mul(x, s.table(tokens, 1, size)), s.mul(turned, s.table(tokens, 1, size)))


def _feed_forward(
    s: Sketch, config: Config, x: Operand, size: int, held_size: int | None = None
) -> Operand:
    width, bias = x.dims[-1], config.mlp_bias
    held = (held_size, width) if held_size else None
    inner = _activated(s, config, s.dense(x, size, bias=bias, held=held))
    if config.family.gated:
        inner = s.mul(inner, s.dense(x, size, bias=bias, held=held))
    return s.dense(inner, width, bias=bias, held=held and held[::-1])


def _activated(s: Sketch, config: Config, x: Operand) -> Operand:
    name = config.hidden_act or "silu"
    if "gelu" in name:
        return s.apply("litert.GELU", x=x)
    if "relu" in name:
        return s.apply(OperationType.RELU, x=x)
    return s.mul(x, s.apply(OperationType.LOGISTIC, x=x))


def _mixture(s: Sketch, config: Config, x: Operand) -> Operand:
    """Tokens are taken to choose their experts evenly and at random.

    The experts that are then expected to be in use stand side by side as one wide block, which
    gets as many rows as each of them would. That has their weights and their arithmetic.
    """
    tokens, width = x.dims
    experts, chosen = config.num_experts or 1, config.num_experts_per_tok or 1
    size = config.moe_intermediate_size or config.feed_forward_size
    in_use = experts * (1 - (1 - chosen / experts) ** tokens)
    rows = round(tokens * chosen / in_use)

    odds = s.apply(OperationType.SOFTMAX, x=s.dense(x, experts))
    shares, choices = s.apply_for_all(OperationType.TOPK_V2, x=odds, k=chosen)
    queue = s.reshape(choices, tokens * chosen)
    queue = s.apply(OperationType.SLICE, x=queue, begin=(0,), size=(rows,))
    routed = s.apply(OperationType.GATHER, x=x, axis=0, indices=queue)
    answers = _feed_forward(s, config, routed, round(in_use * size), experts * size)
    answers = s.apply(OperationType.GATHER, x=answers, axis=0, indices=choices)
    shares = s.reshape(shares, tokens, 1, chosen)
    mixed = s.reshape(s.apply(OperationType.BATCH_MATMUL, x=shares, y=answers), tokens, width)
    if not config.shared_expert_intermediate_size:
        return mixed
    shared = _feed_forward(s, config, x, config.shared_expert_intermediate_size)
    return s.add(mixed, s.mul(shared, s.apply(OperationType.LOGISTIC, x=s.dense(x, 1))))
