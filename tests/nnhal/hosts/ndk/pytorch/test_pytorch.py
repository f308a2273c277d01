"""PyTorch's own NNAPI backend, unchanged, against eager PyTorch."""

import json
import os
import subprocess
import sys

import pytest
import torch
from torch import nn as layers
from torch.ao import quantization
from torch.ao.nn.quantized import FloatFunctional
from torch.backends._nnapi.prepare import convert_model_to_nnapi

pytestmark = [
    pytest.mark.usefixtures("nn"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning"),
]


def convolution(inputs, outputs, size, stride=1, groups=1):
    return layers.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)


class InvertedResidual(layers.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        wide = 4 * inputs
        self.body = layers.Sequential(
            convolution(inputs, wide, 1),
            layers.ReLU(),
            convolution(wide, wide, 3, stride, groups=wide),
            layers.ReLU(),
            convolution(wide, outputs, 1),
        )
        self.skip = FloatFunctional() if (inputs, stride) == (outputs, 1) else None

    def forward(self, x):
        return self.skip.add(x, self.body(x)) if self.skip else self.body(x)


class MobileNet(layers.Module):
    def __init__(self):
        super().__init__()
        blocks = [(8, 16, 2), (16, 16, 1), (16, 24, 2), (24, 24, 1), (24, 32, 2)]
        self.features = layers.Sequential(
            convolution(3, 8, 3, 2),
            layers.ReLU(),
            *(InvertedResidual(*block) for block in blocks),
            layers.AdaptiveAvgPool2d(1),
        )
        self.classifier = layers.Linear(32, 10)
        # The default weights shrink the signal, until the output is all bias.
        for parameter in self.parameters():
            if parameter.dim() > 1:
                layers.init.kaiming_normal_(parameter)

    def forward(self, x):
        return self.classifier(torch.flatten(self.features(x), 1))


class Branches(layers.Module):
    def __init__(self):
        super().__init__()
        self.first = convolution(3, 4, 3)
        self.slope = layers.PReLU()

    def forward(self, x):
        y = self.slope(self.first(x))
        pooled = layers.functional.max_pool2d(torch.cat([y, torch.sigmoid(y) * y], 1), 2, 2)
        return layers.functional.interpolate(pooled, scale_factor=2.0), y.mean([2, 3])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.backends.quantized.engine = "qnnpack"
    with torch.no_grad():
        yield


def image(size, channels_last):
    x = torch.randn(1, 3, size, size)
    return in_layout(x, channels_last)


def in_layout(x, channels_last):
    if channels_last:
        x = x.contiguous(memory_format=torch.channels_last)
        x.nnapi_nhwc = True
    return x


def converted(module, example):
    return convert_model_to_nnapi(torch.jit.trace(module.eval(), example), example)


def quantized(module, x):
    """The module and its input in 8 bits."""
    whole = layers.Sequential(quantization.QuantStub(), module).eval()
    whole.qconfig = quantization.get_default_qconfig("qnnpack")
    quantization.prepare(whole, inplace=True)(x)
    quantization.convert(whole, inplace=True)
    return whole[1], whole[0](x)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("network", [MobileNet, Branches])
def test_float_networks_agree_with_eager_pytorch(network, channels_last):
    module, x = network(), image(64, channels_last)

    torch.testing.assert_close(converted(module, x)(x), module(x), rtol=1e-4, atol=1e-4)


def test_a_converted_model_takes_any_image_size():
    module = layers.Sequential(convolution(3, 4, 3), layers.ReLU()).eval()
    traced = torch.jit.trace(module, image(8, False))

    for size in (8, 21):
        flexible = convert_model_to_nnapi(traced, torch.zeros(1, 3, 0, 0))
        x = image(size, False)
        torch.testing.assert_close(flexible(x), module(x))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("groups", [1, 3])
def test_a_quantized_convolution_is_within_one_step(groups, channels_last):
    module, x = quantized(convolution(3, 3, 3, groups=groups), image(16, False))
    x = in_layout(x, channels_last)

    actual, expected = converted(module, x)(x), module(x)

    assert (actual.int_repr().int() - expected.int_repr().int()).abs().max() <= 1


def test_a_quantized_mobilenet_agrees_with_eager_pytorch():
    module, x = quantized(MobileNet(), image(64, False))
    x = in_layout(x, True)

    actual, expected = converted(module, x)(x).int_repr().int(), module(x).int_repr().int()

    assert expected.max() - expected.min() > 200
    # The rounding of 17 layers adds up. This is what Android allows an 8-bit MobileNet.
    assert (actual - expected).abs().max() <= 3


def test_a_script_finds_the_library_by_name_and_survives_a_crash(library, platform, tmp_path):
    module, x = MobileNet(), image(32, False)
    torch.jit.script(converted(module, x)).save(tmp_path / "model.pt")
    torch.save((x, module(x)), tmp_path / "tensors.pt")
    platform({"kind": "crash", "nth": 2})
    script = """
import torch
model, (x, expected) = torch.jit.load("model.pt"), torch.load("tensors.pt")
for _ in range(3):
    torch.testing.assert_close(model(x), expected, rtol=1e-4, atol=1e-4)
"""
    variables = os.environ | {"LD_LIBRARY_PATH": str(library.parent), "NNHAL_TRACE": "trace.json"}

    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert "fell back from npu to cpu" in done.stderr
    names = [
        event["name"] for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    ]
    assert (names.count("step"), names.count("failed step")) == (3, 1)
