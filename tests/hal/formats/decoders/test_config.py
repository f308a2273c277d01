"""`transformers.jsonl` has what transformers 5.27 builds of two configurations of each family."""

import json
import tracemalloc
from pathlib import Path

import pytest

from hal import BadInput, HalWarning
from hal.formats.decoders import read_decoder
from hal.formats.decoders.families import FAMILIES
from tests.support.decoders import SMALL, write_config

BUILT = list(
    map(json.loads, Path(__file__).with_name("transformers.jsonl").read_text().splitlines())
)
SIZES = (
    *("num_hidden_layers", "hidden_size", "num_attention_heads", "num_key_value_heads"),
    *("intermediate_size", "vocab_size"),
)
TIED = {"tie_word_embeddings": True}


def saved(folder, config):
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.parametrize("built", BUILT, ids=lambda built: built["config"]["model_type"])
def test_each_family_has_the_parameters_and_windows_that_transformers_gives_it(tmp_path, built):
    decoder = read_decoder(saved(tmp_path, built["config"]), "w8a8")

    assert decoder.parameters == built["parameters"]
    assert [decoder.config.window_of(layer) for layer in range(6)] == built["windows"]


def test_every_family_is_checked():
    assert {built["config"]["model_type"] for built in BUILT} == set(FAMILIES)


@pytest.mark.parametrize(
    ("family", "sizes", "keys", "published"),
    [
        ("llama", (32, 4096, 32, 32, 11008, 32000), {}, 6_738_415_616),
        ("llama", (32, 4096, 32, 8, 14336, 128256), {}, 8_030_261_248),
        ("llama", (16, 2048, 32, 8, 8192, 128256), TIED, 1_235_814_400),
        ("qwen2", (24, 896, 14, 2, 4864, 151936), TIED, 494_032_768),
        ("gemma2", (26, 2304, 8, 4, 9216, 256000), {}, 2_614_341_888),
        ("gpt2", (12, 768, 12, 12, None, 50257), {}, 124_439_808),
        (
            "mixtral",
            (32, 4096, 32, 8, 14336, 32000),
            {"num_local_experts": 8, "num_experts_per_tok": 2},
            46_702_792_704,
        ),
    ],
)
def test_known_models_have_their_published_parameters(tmp_path, family, sizes, keys, published):
    config = {"model_type": family, **dict(zip(SIZES, sizes, strict=True)), **keys}

    assert read_decoder(saved(tmp_path, config), "w4a16").parameters == published


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_type": "mamba"}, r"config.json:2: 'mamba' is not a decoder that nnhal knows"),
        ({"model_type": "deepseek_v3"}, "would be a guess"),
        ({"model_type": "bert"}, "would be a guess"),
        ({"model_type": ["llama"]}, "would be a guess"),
        ({"model_type": ...}, "`model_type` is missing"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "would be a guess"),
        ({"architectures": ["DeciLMForCausalLM"]}, "would be a guess"),
        ({"kv_lora_rank": 512}, "does not model `kv_lora_rank`"),
        ({"n_routed_experts": 64}, "does not model `n_routed_experts`"),
        ({"num_local_experts": 8, "num_experts_per_tok": 2}, "a `llama` has no experts"),
        ({"num_experts_per_tok": 2}, "a `llama` has no experts"),
        ({"layer_types": ["full_attention", "linear_attention"]}, "not 'linear_attention'"),
        ({"layer_types": ["full_attention"]}, "lists 1 layers, but there are 2"),
        ({"model_type": "mixtral"}, "`num_experts` is missing"),
        ({"model_type": "mixtral", "num_experts": 2, "num_experts_per_tok": 3}, "more than the 2"),
        ({"hidden_size": ...}, "`hidden_size` is missing"),
        ({"intermediate_size": ...}, "`intermediate_size` is missing"),
        ({"intermediate_size": [512, 256]}, "should be a whole number"),
        ({"hidden_size": 0}, "config.json:4: hidden_size: should be greater"),
        ({"hidden_size": 255}, "does not divide into 4 heads"),
        ({"num_hidden_layers": 10**9}, "less than or equal to 1024"),
        ({"num_key_value_heads": 3}, "4 heads cannot share 3"),
        ({"num_key_value_heads": ..., "num_key_value_head": 2}, "unknown key `num_key_value_head`"),
        ({"num_key_value_heads": ..., "n_kv_heads": 2}, "unknown key `n_kv_heads`"),
        ({"hidden_size": 2**20, "intermediate_size": 2**20}, "over the limit"),
    ],
)
def test_what_would_be_a_guess_is_refused(tmp_path, keys, message):
    with pytest.raises(BadInput, match=message):
        read_decoder(write_config(tmp_path, **keys), "float16")


def test_keys_with_no_bearing_on_the_cost_are_passed_over(tmp_path):
    extras = {"rope_theta": 1e4, "architectures": ["LlamaForCausalLM"], "kv_lora_rank": None}
    extras |= {"_sliding_window_pattern": 6, "torch_dtype": "bfloat16", "mlp_bias": False}
    plain, full = write_config(tmp_path), write_config(tmp_path, "full", **extras)

    assert read_decoder(full, "w8a8").config == read_decoder(plain, "w8a8").config


def test_a_model_that_also_sees_is_costed_by_its_decoder_and_says_so(tmp_path):
    config = {"model_type": "llava", "text_config": SMALL, "vision_config": {}}

    with pytest.warns(HalWarning, match="only the decoder in `text_config`"):
        assert read_decoder(saved(tmp_path, config), "w8a8").config.hidden_size == 256


def test_the_family_may_be_in_any_letter_case(tmp_path):
    config = read_decoder(write_config(tmp_path, model_type="LLaMA"), "w8a8").config

    assert config.model_type == "llama"


def test_weights_far_past_the_limit_are_refused_before_memory_is_taken(tmp_path):
    folder = write_config(tmp_path, hidden_size=1 << 19, intermediate_size=1 << 19)
    tracemalloc.start()
    try:
        with pytest.raises(BadInput, match="over the limit"):
            read_decoder(folder, "w4a16_g128")
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()
