"""Matrix products against LiteRT."""

import numpy as np
import pytest

from tests.support.layers import ACTIVATIONS, EIGHT_BIT, FORMATS, layer_tensors, random_image
from tests.support.litert import Tensor, assert_agrees_on, random_tensor


@pytest.mark.parametrize(
    ("format", "kernels"),
    [(format, "reference") for format in [*FORMATS, "int16"]]
    + [(format, kernels) for format in EIGHT_BIT for kernels in ("optimized", "xnnpack")],
)
@pytest.mark.parametrize("with_bias", [True, False])
def test_fully_connected_agrees_with_litert(format, kernels, with_bias):
    for seed, activation in enumerate(ACTIVATIONS):
        rng = np.random.default_rng(seed)
        (x, weights, bias), y = layer_tensors(rng, format, (4, 16, 12), (64, 12), (64, 64))
        inputs = [x, weights, bias if with_bias else None]
        options = {"kernels": kernels, "fused_activation_function": activation}
        assert_agrees_on("FULLY_CONNECTED", inputs, [y], **options)


@pytest.mark.parametrize("format", FORMATS)
def test_fully_connected_can_keep_the_leading_axes(format):
    rng = np.random.default_rng(0)
    inputs, y = layer_tensors(rng, format, (2, 1, 3, 2, 20), (7, 20), (2, 1, 3, 2, 7))
    assert_agrees_on("FULLY_CONNECTED", inputs, [y], keep_num_dims=True)


@pytest.mark.parametrize("format", ["hybrid", "hybrid per channel"])
@pytest.mark.parametrize("asymmetric", [True, False])
def test_each_float_row_is_quantised_on_its_own(format, asymmetric):
    (x, *rest), y = layer_tensors(np.random.default_rng(0), format, (4, 40), (9, 40), (4, 9))
    x.value[0], x.value[1], x.value[2] = 0, abs(x.value[1]), -abs(x.value[2]) / 10
    assert_agrees_on("FULLY_CONNECTED", [x, *rest], [y], asymmetric_quantize_inputs=asymmetric)


def test_int16_fully_connected_with_a_32_bit_bias_agrees_with_litert():
    rng = np.random.default_rng(0)
    inputs, y = layer_tensors(rng, "int16", (32, 20), (32, 20), (32, 32), bias_dtype="int32")
    assert_agrees_on("FULLY_CONNECTED", inputs, [y])


def test_fully_connected_with_16_bit_weights_agrees_with_litert():
    rng = np.random.default_rng(0)
    x, y = random_image(rng, (32, 20), "int16"), Tensor("int16", (32, 32), scale=2e-4)
    weights = random_tensor(rng, (32, 20), "int16", scale=1e-5, constant=True)
    bias = random_tensor(rng, (32,), "int64", scale=x.scale * weights.scale, constant=True)
    assert_agrees_on("FULLY_CONNECTED", [x, weights, bias], [y])


def test_unsigned_fully_connected_can_give_16_bits():
    inputs, _ = layer_tensors(np.random.default_rng(0), "uint8", (8, 20), (32, 20), (8, 32))
    assert_agrees_on("FULLY_CONNECTED", inputs, [Tensor("int16", (8, 32), scale=2**-12)])


@pytest.mark.parametrize(
    ("dtype", "y_dtype", "output"),
    [
        ("float32", "float32", Tensor("float32")),
        ("int8", "int8", Tensor("int8", scale=0.11, zero_point=4)),
        ("int8", "int8", Tensor("int32")),
        ("int16", "int16", Tensor("int16", scale=5e-4)),
        ("int16", "int8", Tensor("int16", scale=5e-4)),
    ],
)
@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
def test_batch_matmul_broadcasts_as_litert_does(dtype, y_dtype, output, adj_x, adj_y):
    rng = np.random.default_rng(0)
    x = random_image(rng, (2, 1, 3, 9, 11) if adj_x else (2, 1, 3, 11, 9), dtype)
    y = random_image(rng, (4, 1, 13, 9) if adj_y else (4, 1, 9, 13), y_dtype)
    if dtype == "int16":
        y.zero_point = 0
    result = output.like((2, 4, 3, 11, 13))
    assert_agrees_on("BATCH_MATMUL", [x, y], [result], adj_x=adj_x, adj_y=adj_y)


@pytest.mark.parametrize("asymmetric", [True, False])
@pytest.mark.parametrize("adj_x", [False, True])
def test_batch_matmul_with_8_bit_weights_agrees_with_litert(asymmetric, adj_x):
    rng = np.random.default_rng(0)
    x = random_tensor(rng, (3, 16, 5) if adj_x else (3, 5, 16))
    y = random_tensor(rng, (16, 7), "int8", low=-127, scale=0.01, constant=True)
    options = {"adj_x": adj_x, "asymmetric_quantize_inputs": asymmetric}
    assert_agrees_on("BATCH_MATMUL", [x, y], [Tensor("float32", (3, 5, 7))], **options)
