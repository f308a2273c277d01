"""What Android's vectors and LiteRT leave out of the operations that move and look up elements."""

import numpy as np
import pytest

from drivers import CpuDriver
from hal import BadInput, ModelBuilder, OperandType

UINT8 = OperandType.TENSOR_QUANT8_ASYMM
INT8 = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
INT32 = OperandType.TENSOR_INT32
FLOAT32 = OperandType.TENSOR_FLOAT32
TABLE = [[0, 1, 2], [3, 4, 5]]


def outputs_of(b, outputs, *inputs):
    model = b.build(*(outputs if isinstance(outputs, tuple) else [outputs]))
    arrays = [np.array(x, operand.dtype) for x, operand in zip(inputs, model.inputs, strict=True)]
    results = [result.tolist() for result in CpuDriver().prepare(model).execute(arrays)]
    return results if isinstance(outputs, tuple) else results[0]


def computed(describe, x, type=FLOAT32, **quantization):
    b = ModelBuilder()
    return outputs_of(b, describe(b, b.input(np.shape(x), type, **quantization)), x)


@pytest.mark.parametrize("type", [FLOAT32, INT32])
@pytest.mark.parametrize(
    ("name", "indices"),
    [("TOPK_V2", [3, 1, 4]), ("TOPK_V2_EX", [1, 3, 0]), ("litert.TOPK_V2", [1, 3, 0])],
)
def test_top_k_orders_ties_as_its_source_does(name, indices, type):
    x = [5, 7, -(2**31), 7, 5]
    assert computed(lambda b, x: b.apply(name, x, 3), x, type) == [[7, 7, 5], indices]


def test_gather_ex_takes_the_indices_before_the_axis():
    gathered = computed(lambda b, x: b.gather_ex(x, [[2], [0]], 1), TABLE)
    assert gathered == [[[2], [0]], [[5], [3]]]


@pytest.mark.parametrize(
    ("x", "axis", "largest"), [(TABLE, 1, [2, 5]), (TABLE, -2, [3, 4, 5]), ([1, 9, 2], 0, [9])]
)
def test_tensorflow_max_ex_reduces_an_axis(x, axis, largest):
    assert computed(lambda b, x: b.tensorflow_max_ex(x, axis), x) == largest


@pytest.mark.parametrize(("type", "real"), [(FLOAT32, [-5, 0, 1.5]), (INT32, [-5, 0, 1])])
def test_cast_ex_dequantises(type, real):
    def cast(b, x):
        return b.cast_ex(x, out_type=type)

    assert computed(cast, [0, 10, 13], UINT8, scale=0.5, zero_point=10) == real


def test_cast_ex_quantises_and_saturates():
    def cast(b, x):
        return b.cast_ex(x, out_type=UINT8, out_scale=0.5, out_zero_point=10)

    assert computed(cast, [-9, -1, 1.4, 500, np.inf]) == [0, 8, 13, 255, 255]


def test_cast_ex_truncates_and_saturates_to_int32():
    result = computed(lambda b, x: b.cast_ex(x, out_type=INT32), [-1.9, 1.9, 3e9, -np.inf, np.nan])
    assert result == [-1, 1, 2**31 - 1, -(2**31), 0]


def test_concatenation_rescales_signed_bytes():
    b = ModelBuilder()
    coarse = b.input([3], INT8, scale=2, zero_point=-10)
    fine = b.input([1], INT8, scale=1, zero_point=5)
    joined = b.concatenation([coarse, fine], 0, out_scale=1, out_zero_point=5)
    assert outputs_of(b, joined, [-128, -13, 100], [-7]) == [-128, -1, 127, -7]


def test_hashtable_lookup_misses_below_between_and_above_its_keys():
    result = computed(lambda b, x: b.hashtable_lookup([-1, 7, 5, 3, 9], [3, 7], x), [[1], [2]])
    assert result == [[[0], [2], [0], [1], [0]], [0, 1, 0, 1, 0]]


def test_a_shape_can_be_computed_anew_at_each_execution():
    b = ModelBuilder()
    x, other = b.input([None]), b.input([None, None])
    prepared = CpuDriver().prepare(b.build(b.reshape(x, b.litert_shape(other))))
    for shape in [(2, 3), (3, 2), (0, 4)]:
        zeros = np.zeros(shape, np.float32)
        assert prepared.execute([zeros.ravel(), zeros])[0].shape == shape


@pytest.mark.parametrize(
    ("describe", "shape"),
    [
        (lambda b, x: b.reshape(x, [-1, 4]), (0, 4)),
        (lambda b, x: b.pad(x, [[1, 0], [0, 0], [0, 0], [0, 0]]), (1, 2, 2, 4)),
        (lambda b, x: b.mirror_pad(x, [[0, 0], [1, 1], [0, 0], [0, 0]]), (0, 4, 2, 4)),
        (lambda b, x: b.tile(x, [3, 2, 1, 1]), (0, 4, 2, 4)),
        (lambda b, x: b.channel_shuffle(x, 2), (0, 2, 2, 4)),
        (lambda b, x: b.depth_to_space(x, 2), (0, 4, 4, 1)),
        (lambda b, x: b.space_to_depth(x, 2), (0, 1, 1, 16)),
        (lambda b, x: b.space_to_batch_nd(x, [2, 2]), (0, 1, 1, 4)),
        (lambda b, x: b.batch_to_space_nd(x, [2, 2]), (0, 4, 4, 4)),
        (lambda b, x: b.gather(x, 3, [1]), (0, 2, 2, 1)),
        (lambda b, x: b.topk_v2(x, 3)[1], (0, 2, 2, 3)),
    ],
)
def test_an_empty_batch_passes_through(describe, shape):
    b = ModelBuilder()
    model = b.build(describe(b, b.input([None, 2, 2, 4])))
    [result] = CpuDriver().prepare(model).execute([np.zeros((0, 2, 2, 4), np.float32)])
    assert result.shape == shape


@pytest.mark.parametrize("index", [-1, 4])
@pytest.mark.parametrize(
    "describe",
    [
        lambda b, x, i: b.gather(x, 0, i),
        lambda b, x, i: b.embedding_lookup(i, x),
        lambda b, x, i: b.litert_gather_nd(x, i),
        lambda b, x, i: b.litert_scatter_nd(i, [1.0], [2, 1]),
        lambda b, x, i: b.litert_sparse_to_dense(i, [4], [1.0], [0.0]),
        lambda b, x, i: b.litert_reverse_sequence(x, i, axis=1),
    ],
)
def test_an_index_out_of_range_fails_the_execution(describe, index):
    b = ModelBuilder()
    output = describe(b, b.input([1, 3]), b.input([1], INT32))
    with pytest.raises(BadInput, match=f"operation 0 .* holds {index}, but must be from 0 to"):
        outputs_of(b, output, TABLE[:1], [index])


@pytest.mark.parametrize(
    ("describe", "given", "message"),
    [
        (lambda b, i: b.hashtable_lookup([1], i, [[1], [2]]), [7, 3], "ascending order"),
        (lambda b, i: b.litert_broadcast_args(i, [3]), [1, 2], "do not broadcast"),
        (lambda b, i: b.fill(i, 1.0), [2**30, 2**30], "over the limit"),
        (lambda b, i: b.tile([[1.0]], i), [-1, 1], "`multiples` must be 0 or more"),
        (lambda b, i: b.litert_segment_sum([1.0, 2.0], i), [0, 2**31 - 1], "over the limit"),
    ],
)
def test_values_that_arrive_at_execution_are_checked_then(describe, given, message):
    b = ModelBuilder()
    outputs = describe(b, b.input([2], INT32))
    with pytest.raises(BadInput, match=message):
        outputs_of(b, outputs, given)
