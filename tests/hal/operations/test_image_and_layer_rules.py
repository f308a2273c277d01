"""What convolutions, matrix products, pools and resizing refuse, and the shapes that they infer."""

import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from hal import FeatureLevel, InvalidModel, ModelBuilder, OperandType

UINT8 = OperandType.TENSOR_QUANT8_ASYMM
PER_CHANNEL = OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
HUGE = 2**31 - 1


def ones(*shape):
    return np.ones(shape, np.float32)


LAYER = {"filter": ones(6, 3, 3, 4), "bias": ones(6)}
DEPTHWISE = {"filter": ones(1, 3, 3, 4), "bias": ones(4)}
DENSE = {"weights": ones(6, 4), "bias": ones(6)}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("CONV_2D", LAYER | {"layout": "NCHW"}, "input has 8 channels but the filter expects 4"),
        ("CONV_2D", LAYER | {"bias": ones(5)}, r"`bias` \(input 2\) must have shape \[6\]"),
        ("CONV_2D", LAYER | {"bias": None}, "`bias` .* cannot be omitted"),
        ("CONV_2D", LAYER | {"filter": ones(6, 0, 3, 4)}, "`filter` .* cannot be empty"),
        ("CONV_2D", LAYER | {"filter": ones(6, 4)}, "`filter` .* must have rank 4"),
        ("CONV_2D", LAYER | {"stride": (1, 0)}, "`stride` must be 1 or more, not 0"),
        ("CONV_2D", LAYER | {"dilation": -1}, "`dilation` must be 1 or more, not -1"),
        ("CONV_2D", LAYER | {"dilation": HUGE}, "padded input is over the limit"),
        ("CONV_2D", LAYER | {"dilation": 4, "padding": "VALID"}, "height of 9 exceeds"),
        ("CONV_2D", LAYER | {"padding": 3}, "`padding` of 3 must be less than the window's"),
        ("DEPTHWISE_CONV_2D", DEPTHWISE | {"multiplier": 2}, "`multiplier` is 2"),
        ("DEPTHWISE_CONV_2D", DEPTHWISE | {"filter": ones(2, 3, 3, 4)}, "first axis of size 1"),
        ("GROUPED_CONV_2D", LAYER | {"groups": 0}, "`groups` must be positive"),
        ("GROUPED_CONV_2D", LAYER | {"groups": 4}, "do not divide into 4 groups"),
        ("GROUPED_CONV_2D", LAYER | {"dilation": 2}, "NNAPI has no `dilation`"),
        ("TRANSPOSE_CONV_2D", LAYER | {"padding": "SAME"}, "needs the output's shape"),
        ("TRANSPOSE_CONV_2D", LAYER | {"padding": 5}, "leaves the output no height"),
        ("TRANSPOSE_CONV_2D", LAYER | {"padding": (-1, 0, 0, 0)}, "cannot be negative"),
        ("TRANSPOSE_CONV_2D", LAYER | {"padding": ((1, 9, 8, 6), "SAME")}, "height of 9, not 8"),
        ("TRANSPOSE_CONV_2D", LAYER | {"stride": HUGE}, "over the limit"),
        ("MAX_POOL_2D", {"size": 0}, "`size` must be 1 or more"),
        ("AVERAGE_POOL_2D", {"size": HUGE, "padding": "SAME"}, "over the limit"),
        ("FULLY_CONNECTED", DENSE | {"weights": ones(6, 5)}, "does not make rows of length 5"),
        ("FULLY_CONNECTED", DENSE | {"keep_num_dims": True}, "takes 4 inputs"),
        ("BATCH_MATMUL", {"y": ones(1, 8, 5, 2)}, "`x` has 4 columns but `y` has 5 rows"),
        ("BATCH_MATMUL", {"y": ones(1, 1, 4, 2)}, r"must have shape \[1, 8, 4, 2\]"),
        ("litert.BATCH_MATMUL", {"y": ones(3, 4, 2)}, "do not broadcast"),
        ("RESIZE_BILINEAR", {"size": 0.1}, "`size` must be 1 or more, not 0"),
        ("RESIZE_BILINEAR", {"size": float("nan")}, "factors must be above 0"),
        ("RESIZE_BILINEAR", {"size": HUGE}, "over the limit"),
        (
            "RESIZE_NEAREST_NEIGHBOR",
            {"size": 2, "align_corners": True, "half_pixel_centers": True},
            "cannot both be set",
        ),
    ],
)
def test_a_broken_rule_is_named(name, arguments, message):
    b = ModelBuilder()
    with pytest.raises(InvalidModel, match=message):
        b.apply(name, b.input((1, 8, 8, 4)), **arguments)


def test_a_quantised_bias_needs_the_product_of_the_scales():
    b = ModelBuilder()
    x, weights = b.input((1, 4), UINT8, scale=0.5), b.constant(ones(1, 4), UINT8, scale=0.5)
    with pytest.raises(InvalidModel, match=r"the weights', 0\.25, not 0"):
        b.fully_connected(x, weights, [0], out_scale=1)


def test_channel_scales_must_lie_along_the_output_channels():
    b = ModelBuilder()
    x = b.input((1, 8, 8, 4), UINT8, scale=1)
    filter = b.constant(ones(1, 3, 3, 4), PER_CHANNEL, channel_scales=(1,))
    with pytest.raises(InvalidModel, match="along axis 3, not 0"):
        b.depthwise_conv_2d(x, filter, [0] * 4, out_scale=1)


@pytest.mark.parametrize(
    ("out_scale", "level"), [(2, FeatureLevel.FEATURE_LEVEL_1), (1, FeatureLevel.FEATURE_LEVEL_3)]
)
def test_scaling_sums_up_needs_a_later_level(out_scale, level):
    b = ModelBuilder()
    x, weights = b.input((1, 4), UINT8, scale=1), b.constant(ones(1, 4), UINT8, scale=1)
    y = b.fully_connected(x, weights, b.bias([0], x, weights), out_scale=out_scale)
    assert b.build(y).level == level


@pytest.mark.parametrize(
    ("name", "arguments", "inferred", "real"),
    [
        ("CONV_2D", LAYER | {"stride": 2}, (None, None, 4, 6), (3, 4, 6)),
        ("CONV_2D", LAYER | {"stride": HUGE}, (None, None, 1, 6), (1, 1, 6)),
        ("DEPTHWISE_CONV_2D", DEPTHWISE | {"padding": "VALID"}, (None, None, 6, 4), (3, 6, 4)),
        (
            "GROUPED_CONV_2D",
            LAYER | {"filter": ones(6, 1, 1, 2), "groups": 2},
            (None, None, 8, 6),
            (5, 8, 6),
        ),
        ("TRANSPOSE_CONV_2D", LAYER | {"stride": 2}, (None, None, 17, 6), (11, 17, 6)),
        ("L2_POOL_2D", {"padding": 1}, (None, None, 9, 4), (6, 9, 4)),
        ("RESIZE_BILINEAR", {"size": 1.5}, (None, None, 12, 4), (7, 12, 4)),
        ("RESIZE_NEAREST_NEIGHBOR", {"size": (2, 3)}, (None, 2, 3, 4), (2, 3, 4)),
        ("litert.FULLY_CONNECTED", DENSE | {"keep_num_dims": True}, (None, None, 8, 6), (5, 8, 6)),
        ("litert.BATCH_MATMUL", {"y": ones(4, 2)}, (None, None, 8, 2), (5, 8, 2)),
    ],
)
def test_unknown_sizes_are_settled_by_the_execution(name, arguments, inferred, real):
    b = ModelBuilder()
    y = b.apply(name, b.input((None, None, 8, 4)), **arguments)
    prepared = CpuDriver().prepare(b.build(y))

    assert y.shape == inferred
    for batches in (2, 0):
        assert prepared.execute([ones(batches, 5, 8, 4)])[0].shape == (batches, *real)


def test_a_size_tensor_is_read_and_checked_at_each_execution():
    b = ModelBuilder()
    x, size = b.input((1, 1, 2, 1)), b.input((2,), OperandType.TENSOR_INT32)
    prepared = CpuDriver().prepare(b.build(b.litert_resize_nearest_neighbor(x, size)))
    image = np.float32([1, 2]).reshape(x.shape)

    assert prepared.execute([image, np.int32([1, 4])])[0].ravel().tolist() == [1, 1, 2, 2]
    with pytest.raises(InvalidModel, match="`size` must be 1 or more, not -4"):
        prepared.execute([image, np.int32([1, -4])])
