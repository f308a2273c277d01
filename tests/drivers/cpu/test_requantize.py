"""Requantisation: each rounding by hand, and the quick paths against the plain formula."""

import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from drivers.cpu.requantize import Requantization, Rounding
from hal import Arithmetic, ModelBuilder, OperandType
from tests.support.litert import Tensor, assert_agrees_on, constant, fed

UINT8 = OperandType.TENSOR_QUANT8_ASYMM
INT8 = OperandType.TENSOR_QUANT8_ASYMM_SIGNED


@pytest.mark.parametrize(
    ("arithmetic", "in_convolution", "in_fully_connected"),
    [
        (Arithmetic.NNAPI, [-3, -2, 1, 1, 3], [-3, -2, 1, 1, 3]),
        (Arithmetic.LITERT_REFERENCE, [-3, -2, 1, 1, 3], [-3, -2, 0, 1, 3]),
        (Arithmetic.LITERT_OPTIMIZED, [-2, -1, 1, 1, 3], [-2, -1, 1, 1, 3]),
        (Arithmetic.XNNPACK, [-2, -2, 0, 0, 2], [-2, -2, 0, 0, 2]),
    ],
)
def test_each_arithmetic_rounds_quarters_its_own_way(
    arithmetic, in_convolution, in_fully_connected
):
    b = ModelBuilder()
    x = b.input((5, 1, 1, 1), INT8, scale=1)
    filter, weights = b.constant([[[[1]]]], INT8, scale=1), b.constant([[1]], INT8, scale=1)
    bias = b.bias([0], x, weights)
    model = b.build(
        b.conv_2d(x, filter, bias, out_scale=4),
        b.fully_connected(x, weights, bias, out_scale=4),
        arithmetic=arithmetic,
    )

    outputs = CpuDriver().prepare(model).execute([np.int8([-10, -6, 1, 2, 10]).reshape(5, 1, 1, 1)])

    assert [y.ravel().tolist() for y in outputs] == [in_convolution, in_fully_connected]


@pytest.mark.parametrize("kernels", ["reference", "optimized", "xnnpack"])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED"])
def test_scales_are_multiplied_in_litert_s_precision(name, dtype, kernels):
    # A step is millions of sums wide here, so the last bit of a scale moves its edge visibly.
    x_scale, weight_scale, step = 0.0123457, 0.0034571, 2_300_000
    pixel = (1, 1) if name == "CONV_2D" else ()
    options = {"stride_h": 1, "stride_w": 1} if pixel else {}
    x = fed(np.arange(128).reshape(128, *pixel, 1), dtype, scale=x_scale)
    weights = constant(np.ones((120, *pixel, 1)), dtype, scale=weight_scale)
    bias = constant((np.arange(120) + 0.5) * step - 64, "int32", scale=x_scale * weight_scale)
    y = Tensor(dtype, (128, *pixel, 120), scale=x_scale * weight_scale * step)

    assert_agrees_on(name, [x, weights, bias], [y], kernels=kernels, **options)


@pytest.mark.parametrize(
    ("arithmetic", "expected"), [(Arithmetic.NNAPI, 0), (Arithmetic.LITERT_REFERENCE, 1)]
)
def test_nnapi_multiplies_scales_in_float32(arithmetic, expected):
    # The product is 1 + 2**-11 + 2**-24, of which float32 drops the last term.
    scale = 1 + 2**-12
    b = ModelBuilder()
    x, filter = b.input((1, 1, 1, 1), INT8, scale=scale), b.constant([[[[1]]]], INT8, scale=scale)
    y = b.conv_2d(x, filter, b.bias([2**29 - 8], x, filter), out_scale=(1 + 2**-11) * 2**30)

    prepared = CpuDriver().prepare(b.build(y, arithmetic=arithmetic))

    assert prepared.execute([np.zeros(x.shape, np.int8)])[0].item() == expected


def assert_store_is_plain(plain, sums):
    pixels = 2
    rows = sums.astype(np.float64).reshape(-1, pixels * sums.shape[1])
    stored = np.empty(rows.shape, plain.dtype)
    store = plain.store(pixels)
    # Few sums get the quick form only from the second call.
    for _ in range(2):
        store(rows.copy(), stored)
    np.testing.assert_array_equal(stored.reshape(sums.shape), plain.apply(sums))


@pytest.mark.parametrize("rounding", [Rounding.GEMMLOWP, Rounding.RUY])
@pytest.mark.parametrize(
    ("dtype", "zero_point", "low", "high"),
    [("uint8", 0, 0, 255), ("uint8", 131, 0, 255), ("int8", -7, -128, 127), ("int8", 9, 9, 70)],
)
def test_the_quick_store_is_exact_around_every_step(rounding, dtype, zero_point, low, high):
    rng = np.random.default_rng(0)
    scale = np.concatenate([2.0 ** np.arange(-22, 3), 2 ** rng.uniform(-22, 3, 100)])
    bias = (rng.uniform(-1, 1, len(scale)) * 2 ** rng.uniform(0, 30, len(scale))).astype(np.int32)

    # The first rounding moves a step's edge by half of the scale's power of two, either way.
    moves = np.array([-1, 0, 1])[:, None, None] * 2 ** np.floor(np.log2(scale))
    edges = np.rint((np.arange(-260, 260)[:, None] + 0.5 + moves) / scale) - bias
    sums = edges + np.arange(-2, 3)[:, None, None, None]
    sums = sums.clip(-(2**31) - bias.astype(int), 2**31 - 1 - bias.astype(int))

    for channels in np.split(np.arange(len(scale)), 25):
        plain = Requantization(
            rounding, bias[channels], scale[channels], zero_point, low, high, np.dtype(dtype)
        )
        assert_store_is_plain(plain, sums[..., channels].reshape(-1, len(channels)))


@pytest.mark.parametrize("rounding", [Rounding.GEMMLOWP, Rounding.RUY])
def test_an_enormous_scale_saturates(rounding):
    plain = Requantization(rounding, np.int32([5]), np.array([1e35]), 9, 0, 255, np.dtype("uint8"))
    sums = np.array([[-1000], [-6], [-5], [-4]])

    assert plain.apply(sums).ravel().tolist() == [0, 0, 9, 255]
    assert_store_is_plain(plain, sums)


def test_the_quick_store_is_exact_where_float64_would_round():
    # The product is a hair short of the edge of step 201, and float64 cannot tell that.
    edge = (201 << 51) - (1 << 50) - (1 << 30)
    sums = np.arange(3 * 10**8, 3 * 10**8 + 10**5)
    shortfalls = np.where(edge % sums, edge % sums, edge)
    total = int(sums[shortfalls.argmin()])
    multiplier = edge // total
    scale = np.array([multiplier / 2**51])
    plain = Requantization(Rounding.GEMMLOWP, np.int32([0]), scale, 0, 0, 255, np.dtype("uint8"))

    assert plain.apply(np.array([[total]])).item() == 200
    assert_store_is_plain(plain, np.array([[total], [total + 1]]))


def test_sums_past_2_to_the_24_lose_nothing():
    depth = 1001
    b = ModelBuilder()
    x = b.input((1, 1, 1, depth), UINT8, scale=1)
    filter = b.constant(np.full((1, 1, 1, depth), 255), UINT8, scale=1)
    bias = b.bias([77 - depth * 255 * 255], x, filter)
    model = b.build(b.conv_2d(x, filter, bias, out_scale=1))

    (y,) = CpuDriver().prepare(model).execute([np.full(x.shape, 255, np.uint8)])

    assert y.item() == 77


@pytest.mark.parametrize("channels", [2, 130])
@pytest.mark.parametrize(("stride", "counts"), [(1, [4, 6, 4, 6, 9, 6, 4, 6, 4]), (2, [4] * 4)])
def test_depthwise_padding_is_a_real_zero(channels, stride, counts):
    b = ModelBuilder()
    x = b.input((1, 3, 3, channels), UINT8, scale=1, zero_point=100)
    filter = b.constant(np.full((1, 3, 3, channels), 8), UINT8, scale=1, zero_point=7)
    bias = b.bias([0] * channels, x, filter)
    model = b.build(b.depthwise_conv_2d(x, filter, bias, stride=stride, out_scale=1))

    (y,) = CpuDriver().prepare(model).execute([np.full(x.shape, 101, np.uint8)])

    assert y.reshape(-1, channels).T.tolist() == [counts] * channels
