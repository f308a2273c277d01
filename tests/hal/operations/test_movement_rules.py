"""Validation and shape inference of the operations that move and look up elements."""

import re

import pytest

from hal import InvalidModel, ModelBuilder, OperandType

NO_PADDING = [[0, 0]] * 3

# Each is given a tensor of shape [1, 4, 6, 3].
MISTAKES = {
    "has 72 elements, which do not fit the shape [5, -1]": lambda b, x: b.reshape(x, [5, -1]),
    "do not fit the shape [0, -1]": lambda b, x: b.reshape(x, [0, -1]),
    "only one size of -1": lambda b, x: b.reshape(x, [-1, -1]),
    "`shape` must be -1 or more, not -2": lambda b, x: b.reshape(x, [-2, -36]),
    "`shape` must have 1 to 4 sizes": lambda b, x: b.reshape(x, [1, 1, 4, 6, 3]),
    "`x` (input 0) has size 4, not 1, on axis 1": lambda b, x: b.squeeze(x, [1]),
    "axis 5 is out of range": lambda b, x: b.expand_dims(x, 5),
    "each of the 4 axes once": lambda b, x: b.transpose(x, [0, 1, 1, 2]),
    "`groups` must be positive": lambda b, x: b.channel_shuffle(x, 0),
    "channels, 3, is not divisible by 2": lambda b, x: b.channel_shuffle(x, 2),
    "`axes` must be one axis": lambda b, x: b.reverse(x, [1, 2]),
    "names an axis twice": lambda b, x: b.litert_reverse(x, [3, -1]),
    "needs at least one tensor": lambda b, x: b.concatenation([], 0),
    "(input 1) must have shape [1, ?, 6, 3]": lambda b, x: b.concatenation([x, b.input([4])], 1),
    "(input 2) must have shape [1, 4, 6, 3]": lambda b, x: b.pack(0, [x, b.input([4])]),
    "axis 1, 4, is not divisible by 3": lambda b, x: b.split(x, 1, 3),
    "parts, not 0": lambda b, x: b.split(x, 1, 0),
    "parts, not 2147483647": lambda b, x: b.split(x, 1, 2**31 - 1),
    "makes 2 parts, but has 3 outputs": lambda b, x: b.split(x, 1, 2, outputs=3),
    "[5, -1] do not add up to 4": lambda b, x: b.litert_split_v(x, [5, -1], 1),
    "must have shape [1, 3, 6, 3]": lambda b, x: b.litert_unpack(x, 3, 1),
    "over the limit": lambda b, x: b.tile(x, [2**30, 1, 1, 1]),
    "does not broadcast to [4, 4, 3]": lambda b, x: b.litert_broadcast_to(x, [4, 4, 3]),
    "the slice ends at 5": lambda b, x: b.slice(x, [0, 2, 0, 0], [1, 3, -1, -1]),
    "`strides` cannot be 0": lambda b, x: b.strided_slice(x, [0] * 4, [1] * 4, [1, 0, 1, 1]),
    "removes axis 1": lambda b, x: b.strided_slice(x, [0] * 4, [2] * 4, [1] * 4, 0, 0, 2),
    "`begin` is 1 for axis 0": lambda b, x: b.litert_strided_slice(
        x, [1], [2], [1], shrink_axis_mask=1
    ),
    "slices 5 axes": lambda b, x: b.litert_strided_slice(x, [0] * 5, [1] * 5, [1] * 5),
    "an entry for each of 4 axes, but has 3": lambda b, x: b.pad(x, NO_PADDING),
    "`paddings` must be 0 or more, not -1": lambda b, x: b.pad(x, [*NO_PADDING, [0, -1]]),
    "REFLECT can mirror only 2": lambda b, x: b.mirror_pad(x, [*NO_PADDING, [0, 3]]),
    "`value` must be from 0 to 255, not 256": lambda b, x: b.pad_v2(
        b.input([1], OperandType.TENSOR_QUANT8_ASYMM, scale=1), [[1, 1]], 256
    ),
    "`block_size` must be positive": lambda b, x: b.depth_to_space(x, 0),
    "the width, 6, is not divisible by 4": lambda b, x: b.space_to_depth(x, 4),
    "`block_shape` must be 1 or more": lambda b, x: b.space_to_batch_nd(x, [0, 1]),
    "batch size, 1, is not divisible by 4": lambda b, x: b.batch_to_space_nd(x, [2, 2]),
    "cut off more": lambda b, x: b.litert_batch_to_space_nd(x, [1, 1], [[3, 2], [0, 0]]),
    "`batch_dims` must be from 0 to 1": lambda b, x: b.litert_gather(x, [0], 2, 2),
    "from 1 to 4 coordinates": lambda b, x: b.litert_gather_nd(x, [0] * 5),
    "but `k` is 4": lambda b, x: b.topk_v2(x, 4),
    "`k` must be 1 or more": lambda b, x: b.topk_v2_ex(x, 0),
    "cannot hold the index 32768": lambda b, x: b.litert_topk_v2(
        b.input([32769]), 1, out_type=OperandType.TENSOR_INT16
    ),
    "from 0 to 5 in steps of 0": lambda b, x: b.litert_range(0, 5, 0),
    "from 0.0 to inf": lambda b, x: b.litert_range(0.0, float("inf"), 1.0),
}

# Each is given a tensor of shape [?, 4, 6, 3].
PARTIAL_SHAPES = [
    (lambda b, x: b.reshape(x, [-1, 72]), (None, 72)),
    (lambda b, x: b.transpose(x), (3, 6, 4, None)),
    (lambda b, x: b.concatenation([x, b.input([2, 1, 6, 3])], 1), (2, 5, 6, 3)),
    (lambda b, x: b.pack(1, [x, x]), (None, 2, 4, 6, 3)),
    (lambda b, x: b.split(x, 2, 3)[2], (None, 4, 2, 3)),
    (lambda b, x: b.slice(x, [0, 1, 0, 0], [-1, -1, 2, 3]), (None, 3, 2, 3)),
    (lambda b, x: b.strided_slice(x, [0] * 4, [9] * 4, [1, 3, 2, 1]), (None, 2, 3, 3)),
    (lambda b, x: b.pad(x, [*NO_PADDING, [1, 2]]), (None, 4, 6, 6)),
    (lambda b, x: b.space_to_batch_nd(x, [2, 3]), (None, 2, 2, 3)),
    (lambda b, x: b.gather(x, 1, [[0, 1]]), (None, 1, 2, 6, 3)),
    (lambda b, x: b.litert_where(x), (None, 4)),
]


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    b = ModelBuilder()
    with pytest.raises(InvalidModel, match=re.escape(message)):
        MISTAKES[message](b, b.input([1, 4, 6, 3]))


@pytest.mark.parametrize(("describe", "shape"), PARTIAL_SHAPES)
def test_known_sizes_are_inferred_beside_an_unknown_batch(describe, shape):
    b = ModelBuilder()
    assert describe(b, b.input([None, 4, 6, 3])).shape == shape


def test_nnapi_squeezes_to_one_element_and_litert_to_rank_0():
    b = ModelBuilder()
    x = b.input([1, 1])
    assert (b.squeeze(x).shape, b.litert_squeeze(x).shape) == ((1,), ())
