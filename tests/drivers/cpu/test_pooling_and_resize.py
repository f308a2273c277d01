"""Pools and resizing, against LiteRT and by hand."""

import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from hal import Arithmetic, ModelBuilder, OperandType
from tests.support.layers import ACTIVATIONS, output_length, random_image
from tests.support.litert import assert_agrees_on

DTYPES = ["float32", "uint8", "int8", "int16"]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in ("AVERAGE_POOL_2D", "MAX_POOL_2D") for dtype in DTYPES]
    + [("L2_POOL_2D", "float32")],
)
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pool_agrees_with_litert(name, dtype, padding):
    for seed, activation in enumerate(ACTIVATIONS * 2):
        rng = np.random.default_rng(seed)
        image, size, stride = rng.integers(6, 12, 2), rng.integers(1, 7, 2), rng.integers(1, 4, 2)
        output = [output_length(*axis, padding) for axis in zip(image, size, stride, strict=True)]
        x = random_image(rng, (2, *image, 3), dtype)
        assert_agrees_on(
            name,
            [x],
            [x.like((2, *output, 3))],
            padding=padding,
            stride_h=stride[0],
            stride_w=stride[1],
            filter_height=size[0],
            filter_width=size[1],
            fused_activation_function=activation,
        )


@pytest.mark.parametrize("name", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize(
    ("dtype", "kernels"),
    [*((dtype, "reference") for dtype in DTYPES), ("uint8", "xnnpack"), ("int8", "xnnpack")],
)
@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"half_pixel_centers": True}])
def test_resize_agrees_with_litert(name, dtype, kernels, options):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        image, size = rng.integers(1, 12, 2), rng.integers(1, 30, 2, np.int32)
        x = random_image(rng, (2, *image, 3), dtype)
        assert_agrees_on(name, [x, size], [x.like((2, *size, 3))], kernels=kernels, **options)


@pytest.mark.parametrize("name", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
@pytest.mark.parametrize("size", [(1, 500_000), (500_000, 1)])
def test_turning_a_long_line_needs_no_square_of_it(name, size):
    b = ModelBuilder()
    x = b.input((1, *size[::-1], 1))
    prepared = CpuDriver().prepare(b.build(b.apply(name, x, size)))

    (y,) = prepared.execute([np.full(x.shape, 4, np.float32)])

    np.testing.assert_allclose(y, np.full((1, *size, 1), 4), rtol=1e-6)


def test_a_window_larger_than_the_image_counts_only_the_image():
    b = ModelBuilder()
    model = b.build(b.average_pool_2d(b.input((1, 1, 2, 1)), "SAME", size=501))

    (y,) = CpuDriver().prepare(model).execute([np.float32([1, 4]).reshape(1, 1, 2, 1)])

    assert y.ravel().tolist() == [2.5, 2.5]


@pytest.mark.parametrize(
    ("arithmetic", "middle"), [(Arithmetic.NNAPI, -2), (Arithmetic.LITERT_REFERENCE, -3)]
)
def test_the_arithmetic_decides_a_signed_bilinear_tie(arithmetic, middle):
    b = ModelBuilder()
    x = b.input((1, 1, 2, 1), OperandType.TENSOR_QUANT8_ASYMM_SIGNED, scale=1)
    model = b.build(b.resize_bilinear(x, (1, 3), align_corners=True), arithmetic=arithmetic)

    (y,) = CpuDriver().prepare(model).execute([np.int8([-5, 0]).reshape(1, 1, 2, 1)])

    assert y.ravel().tolist() == [-5, middle, 0]
