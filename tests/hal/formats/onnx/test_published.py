"""Models from Hugging Face agree with ONNX Runtime. They are downloaded once, to its cache."""

import numpy as np
import onnx
import pytest

from hal import HalWarning
from tests.support.onnx_layers import assert_agrees_by_layer, assert_agrees_throughout
from tests.support.published import published_file

pytestmark = pytest.mark.slow

SENTENCES = np.int64([[101, 1996, 4937, 2938, 2006, 1996, 13523, 102], [101, 7592, 102, *[0] * 5]])
TEXT = [SENTENCES, (SENTENCES > 0).astype(np.int64), np.zeros_like(SENTENCES)]


def published(repository, file):
    return onnx.load(published_file(repository, file))


def test_minilm():
    proto = published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")

    assert assert_agrees_throughout(proto, TEXT) > 500


def test_minilm_quantised():
    proto = published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")

    model = assert_agrees_by_layer(proto, TEXT)

    assert sum(op.type.name == "litert.FULLY_CONNECTED" for op in model.operations) == 36


def test_a_piper_voice_without_its_noise():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    phonemes = np.int64([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    noise_speed_and_noise = np.float32([0, 1, 0])

    inputs = [phonemes, np.int64([phonemes.size]), noise_speed_and_noise]
    layers = ("Conv", "ConvTranspose", "MatMul", "Softmax", "Tanh", "CumSum", "ScatterND")
    with pytest.warns(HalWarning, match="random nodes"):
        count = assert_agrees_throughout(published("rhasspy/piper-voices", voice), inputs, layers)
    assert count > 150
