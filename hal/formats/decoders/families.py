"""What a `model_type` implies and a configuration does not say, as transformers defines it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any


class Norm(Enum):
    """Whether a normalisation subtracts the mean, has a scale, and has a bias."""

    RMS = (False, True, False)
    LAYER = (True, True, True)
    UNBIASED_LAYER = (True, True, False)
    BARE_LAYER = (True, False, False)


class Sliding(Enum):
    """Which layers have the window, if `layer_types` does not list them."""

    ALL = auto()
    BY_PATTERN = auto()
    """All but the last of each `sliding_window_pattern`."""
    LATER = auto()
    """Those from `max_window_layers` on."""
    EVERY_OTHER_EARLY = auto()
    """Every other one before `max_window_layers`."""
    UNROTATED = auto()
    """The last of each `no_rope_layer_interval`."""


@dataclass(frozen=True)
class Family:
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Where they differ from those of `Config`."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The family's own name for a key of `Config`."""
    gated: bool = True
    """Whether the feed-forward block has three matrices rather than two."""
    norm: Norm = Norm.RMS
    norms_per_layer: int = 2
    heads_share_norm: bool = True
    """With `qk_norm`, whether the heads share a scale that is as long as one of them."""
    extra_positions: int | None = None
    """If positions are a learnt table rather than a rotation, its rows beyond the context."""
    head_bias: bool = False
    sliding: Sliding = Sliding.ALL
    has_experts: bool = False


_TIED = {"tie_word_embeddings": True}
_BIASED = {"attention_bias": True, "mlp_bias": True}
_GELU = {"hidden_act": "gelu"}
_SWITCHED_WINDOW = {"use_sliding_window": False, "sliding_window": 4096}
_QWEN2 = {**_SWITCHED_WINDOW, "qkv_bias": True}
_QWEN3 = {**_SWITCHED_WINDOW, "qk_norm": True}
_GEMMA = {**_TIED, **_GELU, "head_dim": 256}
_GEMMA2 = Family(
    {**_GEMMA, "num_key_value_heads": 4, "sliding_window": 4096},
    norms_per_layer=4,
    sliding=Sliding.BY_PATTERN,
)
_MISTRAL = Family({"num_key_value_heads": 8, "sliding_window": 4096})
_PLAIN = Family({**_BIASED, **_GELU}, gated=False, norm=Norm.LAYER)
_GPT2 = replace(
    _PLAIN,
    defaults={**_PLAIN.defaults, **_TIED, "max_position_embeddings": 1024},
    spellings={
        "hidden_size": "n_embd",
        "num_hidden_layers": "n_layer",
        "num_attention_heads": "n_head",
        "intermediate_size": "n_inner",
        "max_position_embeddings": "n_positions",
        "hidden_act": "activation_function",
    },
    extra_positions=0,
)
_OLMO2 = Family({"qk_norm": True}, heads_share_norm=False)

FAMILIES = {
    "cohere": Family(
        _TIED,
        {"qk_norm": "use_qk_norm"},
        norm=Norm.UNBIASED_LAYER,
        norms_per_layer=1,
        heads_share_norm=False,
    ),
    "gemma": Family({**_GEMMA, "num_key_value_heads": 16}),
    "gemma2": replace(
        _GEMMA2,
        defaults={**_GEMMA2.defaults, "attn_logit_softcapping": 50, "final_logit_softcapping": 30},
    ),
    "gemma3_text": replace(
        _GEMMA2,
        # The published files of models that also see images leave out whatever is as here.
        defaults={
            **_GEMMA2.defaults,
            "qk_norm": True,
            "sliding_window_pattern": 6,
            "num_attention_heads": 8,
            "vocab_size": 262208,
        },
    ),
    "glm": Family(
        {"num_key_value_heads": 2, "head_dim": 128, "qkv_bias": True},
        {"qkv_bias": "attention_bias"},
    ),
    "gpt2": _GPT2,
    "gpt_bigcode": replace(_GPT2, defaults={**_GPT2.defaults, "multi_query": True}),
    "gpt_neox": _PLAIN,
    "granite": Family(),
    "granitemoe": Family(has_experts=True),
    "llama": Family(),
    "ministral": _MISTRAL,
    "mistral": _MISTRAL,
    "mixtral": Family({"num_key_value_heads": 8}, has_experts=True),
    "olmo": Family(norm=Norm.BARE_LAYER),
    "olmo2": _OLMO2,
    "olmoe": replace(_OLMO2, has_experts=True),
    "opt": replace(
        _PLAIN,
        defaults={**_BIASED, **_TIED, "hidden_act": "relu", "max_position_embeddings": 2048},
        spellings={
            "intermediate_size": "ffn_dim",
            "hidden_act": "activation_function",
            "attention_bias": "enable_bias",
            "mlp_bias": "enable_bias",
        },
        extra_positions=2,
    ),
    "phi": replace(
        _PLAIN, spellings={"qk_norm": "qk_layernorm"}, norms_per_layer=1, head_bias=True
    ),
    "phi3": Family(),
    "qwen2": Family({**_QWEN2, "num_key_value_heads": 32}, sliding=Sliding.LATER),
    "qwen2_moe": Family(
        {
            **_QWEN2,
            "num_key_value_heads": 16,
            "moe_intermediate_size": 1408,
            "shared_expert_intermediate_size": 5632,
        },
        sliding=Sliding.EVERY_OTHER_EARLY,
        has_experts=True,
    ),
    "qwen3": Family({**_QWEN3, "num_key_value_heads": 32, "head_dim": 128}, sliding=Sliding.LATER),
    "qwen3_moe": Family(
        {**_QWEN3, "num_key_value_heads": 4, "moe_intermediate_size": 768}, has_experts=True
    ),
    "smollm3": Family(
        {**_TIED, "num_key_value_heads": 4, "use_sliding_window": False}, sliding=Sliding.UNROTATED
    ),
    "stablelm": Family(
        {"num_key_value_heads": 32},
        {
            "qkv_bias": "use_qkv_bias",
            "qk_norm": "qk_layernorm",
            "branches_share_norm": "use_parallel_residual",
        },
        norm=Norm.LAYER,
        heads_share_norm=False,
    ),
    "starcoder2": replace(
        _PLAIN,
        defaults={**_PLAIN.defaults, **_TIED, "num_key_value_heads": 2},
        spellings={"attention_bias": "use_bias", "mlp_bias": "use_bias"},
    ),
}
