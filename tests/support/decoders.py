"""A decoder that is small enough to cost by hand."""

import json

SMALL = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 256,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 512,
    "vocab_size": 1000,
}
ATTENTION_WEIGHTS = 256 * (256 + 128 + 128 + 256)
LAYER_WEIGHTS = ATTENTION_WEIGHTS + 3 * 256 * 512
HEAD_WEIGHTS = 1000 * 256


def write_config(folder, name="small", **keys):
    """The folder of `SMALL` with other keys. One that is `...` is left out."""
    config = {key: value for key, value in (SMALL | keys).items() if value is not ...}
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "config.json").write_text(json.dumps(config, indent=1))
    return folder / name
