"""Convolutions against LiteRT, over number formats and random geometries."""

import numpy as np
import pytest

from tests.support.layers import ACTIVATIONS, EIGHT_BIT, FORMATS, layer_tensors, output_length
from tests.support.litert import assert_agrees_on

SEEDS = range(8)
CASES = [(format, "reference") for format in FORMATS] + [
    (format, kernels) for format in EIGHT_BIT for kernels in ("optimized", "xnnpack")
]
# Only in a plain convolution does LiteRT take dynamic-range weights that have a single scale.
PER_CHANNEL_CASES = [case for case in CASES if case[0] != "hybrid"]


def random_geometry(rng, *, dilated=True):
    """The image's size, the window's, the output's, and the options that give it."""
    image, window = rng.integers(9, 16, 2), rng.integers(1, 5, 2)
    stride, dilation = rng.integers(1, 4, 2), rng.integers(1, 3 if dilated else 2, 2)
    padding = str(rng.choice(["SAME", "VALID"]))
    extent = (window - 1) * dilation + 1
    output = [output_length(*axis, padding) for axis in zip(image, extent, stride, strict=True)]
    options = {
        "padding": padding,
        "stride_h": stride[0],
        "stride_w": stride[1],
        "fused_activation_function": str(rng.choice(ACTIVATIONS)),
    }
    if dilated:
        options |= {"dilation_h_factor": dilation[0], "dilation_w_factor": dilation[1]}
    return image, window, output, options


def check_convolution(rng, format, kernels="reference", groups=1, **operands):
    image, window, output, options = random_geometry(rng)
    shapes = (2, *image, 5 * groups), (8 * groups, *window, 5), (2, *output, 8 * groups)
    inputs, y = layer_tensors(rng, format, *shapes, **operands)
    assert_agrees_on("CONV_2D", inputs, [y], kernels=kernels, **options)


@pytest.mark.parametrize(("format", "kernels"), CASES)
def test_convolution_agrees_with_litert(format, kernels):
    for seed in SEEDS:
        check_convolution(np.random.default_rng(seed), format, kernels)


@pytest.mark.parametrize(("format", "kernels"), PER_CHANNEL_CASES)
def test_grouped_convolution_agrees_with_litert(format, kernels):
    for seed in SEEDS:
        check_convolution(np.random.default_rng(seed), format, kernels, groups=3)


def test_int16_convolution_with_a_32_bit_bias_agrees_with_litert():
    for seed in SEEDS:
        check_convolution(np.random.default_rng(seed), "int16 per channel", bias_dtype="int32")


@pytest.mark.parametrize(("format", "kernels"), PER_CHANNEL_CASES)
@pytest.mark.parametrize(("depth", "multiplier"), [(8, 1), (2, 4), (136, 1)])
def test_depthwise_convolution_agrees_with_litert(format, kernels, depth, multiplier):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        image, window, output, options = random_geometry(rng)
        channels = depth * multiplier
        shapes = (2, *image, depth), (1, *window, channels), (2, *output, channels)
        inputs, y = layer_tensors(rng, format, *shapes, axis=3)
        options |= {"depth_multiplier": multiplier, "kernels": kernels}
        assert_agrees_on("DEPTHWISE_CONV_2D", inputs, [y], **options)


@pytest.mark.parametrize(("format", "kernels"), PER_CHANNEL_CASES)
@pytest.mark.parametrize("with_bias", [True, False])
def test_transposed_convolution_agrees_with_litert(format, kernels, with_bias):
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        output, window, image, options = random_geometry(rng, dilated=False)
        if kernels == "xnnpack":
            # XNNPACK declines SAME padding with gaps between the windows.
            window = window if options["padding"] == "VALID" else np.maximum(window, 3)
        shapes = (2, *image, 5), (8, *window, 5), (2, *output, 8)
        (x, filter, bias), y = layer_tensors(rng, format, *shapes)
        inputs = [np.array(y.shape, np.int32), filter, x] + [bias] * with_bias
        assert_agrees_on("TRANSPOSE_CONV", inputs, [y], kernels=kernels, **options)


@pytest.mark.parametrize(("name", "axis"), [("CONV_2D", 0), ("DEPTHWISE_CONV_2D", 3)])
def test_an_image_of_several_bands_agrees_with_litert(name, axis):
    shape, filter_shape = (1, 75, 70, 32), (1 if axis else 32, 3, 3, 32)
    rng = np.random.default_rng(0)
    inputs, y = layer_tensors(rng, "int8 per channel", shape, filter_shape, shape, axis=axis)
    assert_agrees_on(name, inputs, [y], padding="SAME", stride_h=1, stride_w=1)
