from collections import Counter

import numpy as np
import pytest

from drivers import CpuDriver
from drivers.cpu.quantization import dequantize, quantize
from drivers.zoo import zoo_model
from hal import random_inputs, read_model
from hal.fusions import find_fusions
from tests.support.shared import shared

FUSIONS = {
    "yolo11n": {"SILU": 77, "ATTENTION": 1},
    "vit_tiny": {"LAYER_NORM": 25, "ATTENTION": 12},
    "minilm": {"LAYER_NORM": 13, "ATTENTION": 6},
    "whisper_tiny_encoder": {"LAYER_NORM": 9, "ATTENTION": 4},
    "llama_15m": {"RMS_NORM": 13, "ATTENTION": 6, "SILU": 6},
}
WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def layers_of(model):
    return [op for op in model.operations if op.base_type.name in WEIGHTED]


def products(model):
    """The multiply-accumulates with weights, and those between activations."""
    matmuls = [op for op in model.operations if op.base_type.name == "BATCH_MATMUL"]
    return (
        sum(op.output.size * op.inputs[1].size // op.output.dims[-1] for op in layers_of(model)),
        sum(op.output.size * op.inputs[0].dims[-1] for op in matmuls),
    )


@pytest.mark.parametrize(
    ("network", "export", "tolerance"),
    [
        # The export has one more token, for distillation.
        ("vit_tiny", "usc/deit-tiny-distilled-patch16-224", 0.011),
        ("whisper_tiny_encoder", "aihub/whisper_tiny", 0),
    ],
)
def test_the_work_is_that_of_a_real_export(network, export, tolerance):
    theirs = read_model(shared(f"latency/transformers/{export}.onnx"))
    assert products(zoo_model(f"{network}_int8")) == pytest.approx(products(theirs), rel=tolerance)


def test_the_detector_has_the_published_size():
    """Ultralytics gives 2.6 M parameters and 6.5 GFLOPs, which leave attention's products out."""
    model = zoo_model("yolo11n_int8")
    parameters = sum(op.inputs[1].size + op.inputs[2].size for op in layers_of(model))

    assert round(parameters / 1e6, 1) == 2.6
    assert round(2 * products(model)[0] / 1e9, 1) == 6.5
    assert [x.shape for x in model.outputs] == [(1, 8400, 4), (1, 8400, 80)]


@pytest.mark.parametrize("suffix", ["", "_int8"])
@pytest.mark.parametrize("network", FUSIONS)
def test_their_blocks_can_be_taken_whole(network, suffix):
    model = zoo_model(network + suffix)
    fusions = find_fusions(model.operations, model.main.outputs)
    assert Counter(f.operation.type.name.split(".")[1] for f in fusions) == FUSIONS[network]


@pytest.mark.parametrize(
    "network", [pytest.param(n, marks=pytest.mark.slow if "whisper" in n else ()) for n in FUSIONS]
)
def test_the_8_bit_model_is_the_same_network(network):
    real, quantized = zoo_model(network), zoo_model(f"{network}_int8")
    inputs = random_inputs(real)
    stored = [
        quantize(x, operand) if operand.is_quantized else x
        for x, operand in zip(inputs, quantized.inputs, strict=True)
    ]

    expected = CpuDriver().prepare(real).execute(inputs)[0]
    actual = dequantize(CpuDriver().prepare(quantized).execute(stored)[0], quantized.outputs[0])

    assert np.std(actual - expected) < 0.25 * expected.std()


def test_the_encoder_ignores_masked_tokens():
    encode = CpuDriver().prepare(zoo_model("minilm")).execute
    ids, mask = np.arange(128, dtype=np.int32)[None], np.int32([np.arange(128) < 9])
    other_padding, other_word = np.where(mask, ids, 7), np.where(ids == 8, 7, ids)

    first, same, other = (encode([x, mask])[0][0, :8] for x in (ids, other_padding, other_word))

    np.testing.assert_array_equal(same, first)
    assert np.abs(other - first).max() > 0.1


def test_the_decoder_remembers_its_tokens_and_nothing_else():
    model = zoo_model("llama_15m")
    step = CpuDriver().prepare(model).execute

    def last_logits(tokens, seed):
        cache = random_inputs(model, seed)[2:]
        for position, token in enumerate(tokens):
            logits, *cache = step([np.int32([token]), np.int32([position]), *cache])
        return logits

    first = last_logits([5, 6, 7], seed=0)
    np.testing.assert_array_equal(last_logits([5, 6, 7], seed=1), first)
    assert np.abs(last_logits([6, 5, 7], seed=0) - first).max() > 1
