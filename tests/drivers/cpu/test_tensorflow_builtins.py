"""One-operation files of builtins that have no NNAPI counterpart, judged by LiteRT."""

import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from hal.errors import BadInput, InvalidModel
from hal.model.builder import ModelBuilder
from tests.support.litert import Tensor, assert_agrees_on, fed, random_tensor


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def unsized(dtype, rank):
    return Tensor(dtype, (None,) * rank)


def volume_options(strides, dilations):
    options = {f"stride_{axis}": n for axis, n in zip("dhw", strides, strict=True)}
    return options | {f"dilation_{a}_factor": n for a, n in zip("dhw", dilations, strict=True)}


GEOMETRIES = [((1, 1, 1), (1, 1, 1)), ((2, 1, 3), (1, 1, 1)), ((1, 2, 1), (2, 1, 3))]


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("strides", "dilations"), GEOMETRIES)
def test_convolution_over_volumes_and_its_gradient(rng, padding, strides, dilations):
    x = random_tensor(rng, (2, 5, 6, 8, 3))
    weights = random_tensor(rng, (2, 3, 2, 3, 4), constant=True)
    options = volume_options(strides, dilations) | {"padding": padding}

    bias = random_tensor(rng, (4,), constant=True)
    relu6 = {"fused_activation_function": "RELU6"}
    model = assert_agrees_on(
        "CONV_3D", [x, weights, bias], [unsized("float32", 5)], **options, **relu6
    )

    y = random_tensor(rng, model.outputs[0].shape)
    assert_agrees_on("CONV_3D_TRANSPOSE", [x.shape, weights, y], [x.like()], **options)


def test_a_filter_larger_than_its_volume_is_refused():
    b = ModelBuilder()
    with pytest.raises(InvalidModel, match="reaches further than the padded input"):
        b.litert_conv_3d(b.input((1, 2, 4, 4, 1)), np.ones((3, 1, 1, 1, 1)), padding="valid")


def suppression_inputs(rng, most, score_levels):
    """Some boxes have their corners swapped. Few `score_levels` make many ties."""
    centres, sizes = rng.uniform(0, 1, (60, 2)), rng.uniform(-0.1, 0.3, (60, 2))
    boxes = fed(np.hstack([centres - sizes, centres + sizes]), "float32")
    scores = fed(rng.integers(0, score_levels, 60) / score_levels, "float32")
    return [boxes, scores, most, np.float32(0.4), fed(np.float32(0.25))]


@pytest.mark.parametrize("most", [0, 7, 80])
@pytest.mark.parametrize("score_levels", [8, 10**6])
def test_hard_suppression(rng, most, score_levels):
    outputs = [Tensor("int32", (most,)), Tensor("int32")]
    assert_agrees_on("NON_MAX_SUPPRESSION_V4", suppression_inputs(rng, most, score_levels), outputs)


@pytest.mark.parametrize("sigma", [0, 0.3])
@pytest.mark.parametrize("score_levels", [8, 10**6])
def test_soft_suppression(rng, sigma, score_levels):
    inputs = [*suppression_inputs(rng, fed(40), score_levels), np.float32(sigma)]
    outputs = [unsized("int32", 1), unsized("float32", 1), Tensor("int32")]
    assert_agrees_on("NON_MAX_SUPPRESSION_V5", inputs, outputs)


@pytest.mark.parametrize("name", ["SUM", "PROD", "MAX", "MIN"])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("ids", [[2, -1, 2], [[0, 3], [3, -1], [0, 0]]])
def test_unsorted_segments(rng, name, dtype, ids):
    x = random_tensor(rng, (3, 2, 4), dtype, low=-9, high=9)
    output = unsized(dtype, 4 - np.ndim(ids))
    assert_agrees_on(f"UNSORTED_SEGMENT_{name}", [x, fed(ids), 4], [output], tolerance=0)


def test_a_segment_id_out_of_range_fails_the_execution():
    b = ModelBuilder()
    model = b.build(b.litert_unsorted_segment_sum(b.input((2,)), [0, 3], 3))
    with pytest.raises(BadInput, match="`segment_ids` holds 3, but must be from 0 to 2"):
        CpuDriver().prepare(model).execute([np.ones(2, np.float32)])


@pytest.mark.parametrize(("dtype", "scale"), [("float32", None), ("int64", None), ("int8", 0.5)])
def test_diagonals(rng, dtype, scale):
    x, rows = (random_tensor(rng, s, dtype, scale=scale) for s in ((2, 3, 5), (2, 3)))
    assert_agrees_on("MATRIX_DIAG", [rows], [rows.like((2, 3, 3))], tolerance=0)
    assert_agrees_on("MATRIX_SET_DIAG", [x, rows], [x.like()], tolerance=0)


@pytest.mark.parametrize("index_type", ["int32", "int64"])
def test_unique_keeps_the_order_of_first_appearance(rng, index_type):
    x = random_tensor(rng, (30,), "int32", low=-5, high=5)
    outputs = [unsized("int32", 1), Tensor(index_type, (30,))]
    assert_agrees_on("UNIQUE", [x], outputs, idx_out_type=index_type)


@pytest.mark.parametrize("dtype", ["int32", "bool"])
def test_a_mask_of_labels_can_be_resized(rng, dtype):
    x = random_tensor(rng, (1, 3, 4, 2), dtype)
    assert_agrees_on("RESIZE_NEAREST_NEIGHBOR", [x, [5, 7]], [x.like((1, 5, 7, 2))])


def test_moving_copies_stored_values_whatever_the_output_s_scale(rng):
    x = random_tensor(rng, (2, 3), "int8", scale=0.5)
    rescaled = {"scale": 0.4, "zero_point": -2}
    assert_agrees_on("MATRIX_DIAG", [x], [x.like((2, 3, 3), **rescaled)])
    assert_agrees_on("GATHER_ND", [x, [[1]]], [x.like((1, 3), **rescaled)])


@pytest.mark.parametrize(
    ("source", "shape", "target", "new_shape"),
    [
        ("float32", (2, 3), "int32", (2, 3)),
        ("int32", (3,), "uint8", (3, 4)),
        ("int32", (), "int16", (2,)),
        ("int16", (3, 2), "uint32", (3,)),
    ],
)
def test_bitcast(source, shape, target, new_shape):
    x = random_tensor(np.random.default_rng(0), shape, source)
    assert_agrees_on("BITCAST", [x], [Tensor(target, new_shape)])


def test_a_running_sum_can_get_its_axis_at_execution():
    x = random_tensor(np.random.default_rng(0), (2, 3))
    assert_agrees_on("CUMSUM", [x, fed(1)], [x.like()])
