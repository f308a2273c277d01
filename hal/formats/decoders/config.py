"""Reading a `config.json`, and refusing one whose cost would be a guess."""

from __future__ import annotations

import difflib
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from hal.errors import BadInput, HalWarning
from hal.formats.decoders.families import FAMILIES, Family, Sliding
from hal.io.files import read_text
from hal.io.json_files import locator, parse_json
from hal.io.records import FieldError, KeyPath, Locator, Record, shown, validate_record

MAX_CONTEXT = 1 << 20
_MAX_FILE_BYTES = 1 << 22

_Size = Annotated[int, Field(ge=1, le=1 << 20, strict=True)]
_SizeOrZero = Annotated[int, Field(ge=0, le=1 << 20, strict=True)]
_Count = Annotated[int, Field(ge=1, le=1024, strict=True)]
_Length = Annotated[int, Field(ge=0, le=1 << 31, strict=True)]

_USUAL_SPELLINGS = {"num_experts": "num_local_experts", "hidden_act": "hidden_activation"}
# Most keys, such as `rope_theta`, have no bearing on the cost. These would.
_UNMODELLED = re.compile(
    r"expert|(^|_)moe(_|$)|lora_rank|mamba|ssm|conv_kernel|^linear_|kv_shared|per_layer"
    r"|cross_attention|is_encoder_decoder|bidirectional|attention_chunk|blocksparse|block_configs"
)
_OTHER_NAMES = dict.fromkeys(
    ("num_kv_heads", "n_kv_heads", "n_head_kv", "num_query_groups"), "num_key_value_heads"
)
"""Those of other libraries, which transformers would pass over for these families."""
_MISSPELLING = 0.9
"""How alike two keys must be for one to be taken for a slip."""


class Config(Record):
    """The keys that bear on the cost, under the names that most families give them."""

    model_config = ConfigDict(protected_namespaces=())

    model_type: str
    num_hidden_layers: _Count
    hidden_size: _Size
    num_attention_heads: _Count
    vocab_size: _Size
    intermediate_size: _Size | None = None
    num_key_value_heads: _Count | None = None
    multi_query: bool = False
    head_dim: _Size | None = None
    hidden_act: str | None = None
    max_position_embeddings: _Length | None = None
    tie_word_embeddings: bool = False
    word_embed_proj_dim: _Size | None = None
    attention_bias: bool = False
    qkv_bias: bool = False
    mlp_bias: bool = False
    qk_norm: bool = False
    branches_share_norm: bool = False
    attn_logit_softcapping: float | None = None
    final_logit_softcapping: float | None = None

    sliding_window: _Length | None = None
    use_sliding_window: bool = True
    layer_types: list[Literal["full_attention", "sliding_attention"]] | None = None
    sliding_window_pattern: _Count = 2
    max_window_layers: _Length = 28
    no_rope_layer_interval: _Count = 4

    num_experts: _SizeOrZero | None = None
    num_experts_per_tok: _Count | None = None
    moe_intermediate_size: _Size | None = None
    shared_expert_intermediate_size: _SizeOrZero = 0
    decoder_sparse_step: _Count = 1
    mlp_only_layers: list[int] | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.model_type]

    @property
    def kv_heads(self) -> int:
        return 1 if self.multi_query else self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def feed_forward_size(self) -> int:
        return self.intermediate_size or 4 * self.hidden_size

    def window_of(self, layer: int) -> int | None:
        """How many of the latest tokens a layer attends to, if not to all."""
        if self.layer_types:
            slides = self.layer_types[layer] == "sliding_attention"
        else:
            slides = {
                Sliding.ALL: True,
                Sliding.BY_PATTERN: (layer + 1) % self.sliding_window_pattern != 0,
                Sliding.LATER: layer >= self.max_window_layers,
                Sliding.EVERY_OTHER_EARLY: layer % 2 == 0 and layer < self.max_window_layers,
                Sliding.UNROTATED: (layer + 1) % self.no_rope_layer_interval == 0,
            }[self.family.sliding]
        return (self.sliding_window or None) if slides and self.use_sliding_window else None

    def has_experts_in(self, layer: int) -> bool:
        is_dense = layer in (self.mlp_only_layers or ()) or (layer + 1) % self.decoder_sparse_step
        return bool(self.num_experts) and not is_dense

    @model_validator(mode="after")
    def _check(self) -> Self:
        heads, layers = self.num_attention_heads, self.num_hidden_layers
        needed = [] if "n_inner" in self.family.spellings.values() else ["intermediate_size"]
        needed += ["num_experts", "num_experts_per_tok"] * self.family.has_experts
        for key in needed:
            if getattr(self, key) is None:
                raise FieldError(f"the key `{self.family.spellings.get(key, key)}` is missing")
        if heads % self.kv_heads:
            stated = f"{heads} heads cannot share {self.kv_heads} key-value heads evenly"
            raise FieldError(stated, "check `num_key_value_heads`", ("num_key_value_heads",))
        if not self.head_dim and self.hidden_size % heads:
            stated = f"a `hidden_size` of {self.hidden_size} does not divide into {heads} heads"
            raise FieldError(stated, "give `head_dim`", ("hidden_size",))
        if self.layer_types and len(self.layer_types) != layers:
            stated = f"lists {len(self.layer_types)} layers, but there are {layers}"
            raise FieldError(stated, below=("layer_types",))
        if (self.num_experts or self.num_experts_per_tok) and not self.family.has_experts:
            stated = f"a `{self.model_type}` has no experts, so their cost would be a guess"
            mixtures = ", ".join(name for name, each in FAMILIES.items() if each.has_experts)
            raise FieldError(stated, f"these types have them: {mixtures}", ("num_experts",))
        if self.num_experts and (self.num_experts_per_tok or 0) > self.num_experts:
            stated = f"is more than the {self.num_experts} experts that there are"
            raise FieldError(stated, below=("num_experts_per_tok",))
        if self.word_embed_proj_dim not in (None, self.hidden_size):
            stated = "embeddings of another width than the layers' are not modelled"
            raise FieldError(stated, below=("word_embed_proj_dim",))
        return self


def read_config(path: Path) -> Config:
    text = read_text(path, _MAX_FILE_BYTES)
    document, locate = parse_json(text, path), locator(text, path)
    if not isinstance(document, dict) or "model_type" not in document:
        hint = "a decoder's `config.json` names its family there, such as `llama`"
        raise BadInput("the key `model_type` is missing", where=path, hint=hint)
    if not isinstance(inner := document.get("text_config"), dict):
        return _config(document, locate)
    config = _config(
        {key: document[key] for key in ("tie_word_embeddings",) if key in document} | inner,
        lambda key: locate(("text_config", *key)),
    )
    message = f"{path}: only the decoder in `text_config` is costed, and no encoder beside it"
    warnings.warn(message, HalWarning, stacklevel=2)
    return config


def _config(document: Mapping[str, Any], locate: Locator) -> Config:
    if isinstance(name := document.get("model_type"), str):
        document = {**document, "model_type": name.strip().lower()}
    family = _family(document, locate)
    spellings = {**_USUAL_SPELLINGS, **family.spellings}
    # A key of ours that is the family's word for another means only that.
    names = {key: key for key in Config.model_fields if key not in spellings.values()}
    names |= {key: name for key, name in spellings.items() if document.get(name) is not None}
    stated = {key: document[name] for key, name in names.items() if name in document}
    unread = {key: value for key, value in document.items() if key not in names.values()}
    absent = [spellings.get(key, key) for key in Config.model_fields if key not in stated]
    _check_unread(unread, [*absent, *(key for key in spellings if key not in stated)], locate)

    def locate_as_spelt(key: KeyPath) -> str | None:
        return locate((names.get(str(key[0]), key[0]), *key[1:]) if key else key)

    return validate_record(Config, {**family.defaults, **stated}, locate_as_spelt)


def _family(document: Mapping[str, Any], locate: Locator) -> Family:
    name = document.get("model_type")
    if not isinstance(name, str) or name not in FAMILIES:
        raise BadInput(
            f"{shown(name)} is not a decoder that nnhal knows, so its cost would be a guess",
            where=locate(("model_type",)),
            hint=f"the known types are {', '.join(FAMILIES)}; if its layers are those of one of "
            "them, write its sizes as that type",
        )
    stems = "|".join(known.removesuffix("_text").replace("_", "") for known in FAMILIES)
    classes = document.get("architectures") or []
    for each in classes if isinstance(classes, list) else [classes]:
        if not re.fullmatch(f"({stems})(ForCausalLM|LMHeadModel)", str(each), re.IGNORECASE):
            raise BadInput(
                f"{shown(each)} is not the `{name}` that generates text, so its cost would be a "
                "guess",
                where=locate(("architectures",)),
                hint=f"if it does have the layers of a `{name}`, remove `architectures`",
            )
    return FAMILIES[name]


def _check_unread(unread: Mapping[str, Any], absent: list[str], locate: Locator) -> None:
    for key, value in unread.items():
        if key in Config.model_fields or key in absent or key.startswith("_"):
            continue
        spelt = key.strip().lower()
        if meant := difflib.get_close_matches(
            _OTHER_NAMES.get(spelt, spelt), absent, 1, _MISSPELLING
        ):
            hint = f"did you mean `{meant[0]}`?"
            raise BadInput(f"unknown key `{key}`", where=locate((key,)), hint=hint)
        if value and _UNMODELLED.search(key):
            raise BadInput(
                f"nnhal does not model `{key}`, so the cost would be a guess",
                where=locate((key,)),
                hint="if it changes neither the weights nor the arithmetic, remove it",
            )
