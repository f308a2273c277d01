"""Well-known networks, exported by PyTorch. Their weights are seeded, and not trained."""

import warnings

import torch
import transformers


class Tensors(torch.nn.Module):
    """A network as a function from tensors to tensors, which is what the exporters want."""

    def __init__(self, network, call):
        super().__init__()
        self.network, self._call = network, call

    def forward(self, *inputs):
        return self._call(self.network, *inputs)


def resnet18(full):
    widths = [64, 128, 256, 512] if full else [8, 16, 24, 32]
    config = transformers.ResNetConfig(
        embedding_size=widths[0],
        hidden_sizes=widths,
        depths=[2] * 4,
        layer_type="basic",
        num_labels=1000 if full else 10,
    )
    network = transformers.ResNetForImageClassification(config)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.running_mean.normal_(0, 0.2)
            module.running_var.uniform_(0.8, 1.6)
    size = 224 if full else 64
    return Tensors(network, lambda n, x: n(x).logits), {"image": torch.randn(1, 3, size, size)}


def vit(full):
    small = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes = {"num_labels": 1000} if full else small | {"intermediate_size": 64, "image_size": 48}
    network = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes))
    size = network.config.image_size
    return Tensors(network, lambda n, x: n(x).logits), {"image": torch.randn(1, 3, size, size)}


def distilbert(full):
    sizes = {} if full else {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 64}
    network = transformers.DistilBertModel(transformers.DistilBertConfig(**sizes))
    mask = torch.ones(2, 24, dtype=torch.int64)
    mask[1, 17:] = 0
    inputs = {"input_ids": torch.randint(1000, (2, 24)), "attention_mask": mask}
    return Tensors(network, lambda n, ids, mask: n(ids, mask).last_hidden_state), inputs


def whisper_tiny(full):
    layers, width, frames = (4, 384, 1500) if full else (1, 48, 20)
    sizes = {"layers": layers, "attention_heads": 6, "ffn_dim": 4 * width}
    both = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    config = transformers.WhisperConfig(d_model=width, max_source_positions=frames, **both)
    inputs = {"features": torch.randn(1, 80, 2 * frames), "tokens": torch.randint(1000, (1, 5))}

    def call(network, features, tokens):
        decoded = {"decoder_input_ids": tokens, "decoder_attention_mask": torch.ones_like(tokens)}
        return network(features, **decoded, use_cache=False).logits

    return Tensors(transformers.WhisperForConditionalGeneration(config), call), inputs


def decoder(full):
    """Llama's design: rotary positions, shared keys and values, and RMS normalisation."""
    layers, width = (4, 576) if full else (2, 48)
    config = transformers.LlamaConfig(
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=6,
        num_key_value_heads=2,
        vocab_size=1000,
    )
    inputs = {
        "input_ids": torch.randint(1000, (2, 3)),
        "attention_mask": torch.ones(2, 8, dtype=torch.int64),
    }
    for layer in range(layers):
        for part in ("key", "value"):
            inputs[f"past_{part}_{layer}"] = torch.randn(2, 2, 5, width // 6)

    def call(network, ids, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = network(ids, mask, past_key_values=cache, use_cache=True).logits
        return logits, *(part for each in cache.layers for part in (each.keys, each.values))

    return Tensors(transformers.LlamaForCausalLM(config), call), inputs


NETWORKS = {each.__name__: each for each in (resnet18, vit, distilbert, whisper_tiny, decoder)}


def _named_sizes(name):
    if name.startswith("past"):
        return {0: "batch", 2: "past"}
    if name == "attention_mask":
        return {0: "batch", 1: "total"}
    return {0: "batch", 1: "sequence"} if name == "input_ids" else {}


def export(name, path, *, dynamo, full=False):
    """Write the network, and give the inputs that it was traced on. Text keeps its sizes open."""
    torch.manual_seed(0)
    network, inputs = NETWORKS[name](full)
    sizes = {key: _named_sizes(key) for key in inputs}
    if dynamo:
        dynamic = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in sizes.values()]
        options = {"dynamic_shapes": (tuple(dynamic),)} if any(dynamic) else {}
    else:
        options = {"dynamic_axes": sizes, "opset_version": 17}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        arguments = tuple(inputs.values())
        torch.onnx.export(
            network.eval(), arguments, path, input_names=[*inputs], dynamo=dynamo, **options
        )
    return [tensor.numpy() for tensor in arguments]
