"""Hand-computed results for what neither Android's vectors nor LiteRT settle."""

import math

import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from hal import Arithmetic, InvalidModel, ModelBuilder, Operand, OperandType

F32, F16 = OperandType.TENSOR_FLOAT32, OperandType.TENSOR_FLOAT16
I32, I64 = OperandType.TENSOR_INT32, OperandType.TENSOR_INT64
U8, I8 = OperandType.TENSOR_QUANT8_ASYMM, OperandType.TENSOR_QUANT8_ASYMM_SIGNED


def tensor(values, type=F32, scale=0.0, zero_point=0):
    return Operand(type, value=np.asarray(values), scale=scale, zero_point=zero_point)


def compute(name, *tensors, arithmetic=Arithmetic.NNAPI, **arguments):
    """Run one operation, with `tensors` as the model's inputs."""
    b = ModelBuilder()
    inputs = [b.input(t.shape, t.type, scale=t.scale, zero_point=t.zero_point) for t in tensors]
    model = b.build(b.apply(name, *inputs, **arguments), arithmetic=arithmetic)
    return CpuDriver().prepare(model).execute([t.value for t in tensors])[0]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("DIV", [3, -4, -4, 0]),
        ("litert.DIV", [3, -3, -3, 0]),
        ("litert.FLOOR_DIV", [3, -4, -4, 0]),
        ("litert.FLOOR_MOD", [1, 1, -1, 0]),
    ],
)
def test_integer_division_rounds_as_declared_and_survives_zero(name, expected):
    assert (
        compute(name, tensor([7, -7, 7, 7], I32), tensor([2, 2, -2, 0], I32)).tolist() == expected
    )


def test_small_quantised_quotients_round_to_the_nearest_step():
    x, y = tensor([-6, -1, 0, 1, 6, 90], I8, 0.5), tensor([[10], [-100], [0]], I8, 0.5)
    quotients = compute("litert.DIV", x, y, out_scale=1.0)
    assert quotients.tolist() == [[-1, 0, 0, 0, 1, 9], [0, 0, 0, 0, 0, -1], [0] * 6]


def test_negative_integer_powers_truncate():
    x, y = tensor([2, 1, -1, -1, 0], I32), tensor([-1, -5, -3, -2, 0], I32)
    assert compute("litert.POW", x, y).tolist() == [0, 1, -1, 1, 1]


@pytest.mark.parametrize("out_scale", [1e-35, 1e-44])
@pytest.mark.parametrize(
    ("name", "expected"),
    [("MUL", [0, 7, 255]), ("ADD", [0, 255, 255]), ("SUB", [0, 0, 255]), ("DIV", [0, 7, 255])],
)
def test_a_vanishing_output_scale_saturates(name, expected, out_scale):
    x, y = tensor([0, 100, 255], U8, 0.5, 100), tensor([3], U8, 0.5)
    result = compute(f"litert.{name}", x, y, out_scale=out_scale, out_zero_point=7)
    assert result.tolist() == expected


@pytest.mark.parametrize("type", [U8, I8])
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "PRELU"])
def test_the_table_for_large_tensors_equals_the_formula_for_small_ones(name, type):
    stored = np.arange(256, dtype=np.uint8).view(tensor([0], type, 1).dtype)
    y, out = tensor(stored, type, 0.07, 31), {"out_scale": 0.11, "out_zero_point": 90}
    at_once = compute(name, tensor(stored[::17, np.newaxis], type, 0.05, 100), y, **out)
    by_rows = [compute(name, tensor([x], type, 0.05, 100), y, **out) for x in stored[::17]]
    np.testing.assert_array_equal(at_once, by_rows)


@pytest.mark.parametrize(
    ("arithmetic", "expected"), [(Arithmetic.NNAPI, 1), (Arithmetic.LITERT_REFERENCE, 2)]
)
def test_android_truncates_a_quantised_mean_where_litert_rounds(arithmetic, expected):
    x = tensor([1, 2, 2, 2], U8, 1.0)
    assert compute("MEAN", x, axes=[0], arithmetic=arithmetic).tolist() == [expected]


@pytest.mark.parametrize("scale", [1e-9, 0.004, 0.06, 0.9, 40.0])
@pytest.mark.parametrize(
    ("name", "steps"),
    [("LOGISTIC", lambda x: 128 * np.tanh(x / 2)), ("TANH", lambda x: 128 * np.tanh(x))],
)
def test_androids_fixed_point_sigmoids_give_the_nearest_step(name, steps, scale):
    stored = np.arange(-128, 128)
    expected = np.minimum(steps((stored - 5) * scale), 127)
    assert compute(name, tensor(stored, I8, scale, 5)) == pytest.approx(expected, abs=0.501)


def test_softmax_over_more_classes_than_32_bit_sums_can_hold():
    x = tensor([[200] * 10_000, [200] * 4 + [0] * 9996], U8, 0.5)
    expected = [[0] * 10_000, [64] * 4 + [0] * 9996]
    assert compute("SOFTMAX", x).tolist() == expected


def test_float_softmax_does_not_overflow():
    x = tensor([[1000, 1000, -1000]])
    assert compute("SOFTMAX", x).tolist() == [[0.5, 0.5, 0]]
    assert compute("LOG_SOFTMAX", x, beta=-1.0).tolist() == [[-2000, -2000, 0]]


def test_float16_sums_are_not_lost_to_rounding():
    assert compute("REDUCE_SUM", tensor(np.ones((4096, 2)), F16), axes=[0]).tolist() == [4096] * 2


def test_cast_clamps_and_its_twin_wraps():
    x, to_bytes = tensor([-1, 256, 300], I32), {"out_type": U8, "out_scale": 1.0}
    assert compute("CAST", x, **to_bytes).tolist() == [0, 255, 255]
    assert compute("litert.CAST", x, **to_bytes).tolist() == [255, 0, 44]
    floats = tensor([3e9, -np.inf, np.nan, -1.9])
    assert compute("CAST", floats, out_type=I32).tolist() == [2**31 - 1, -(2**31), 0, -1]


def test_quantize_rounds_ties_away_from_zero():
    x = tensor([-1.25, -0.25, 0.25, 1.25, np.inf])
    assert compute("QUANTIZE", x, out_type=I8, out_scale=0.5).tolist() == [-3, -1, 1, 3, 127]


@pytest.mark.parametrize(
    ("name", "type", "expected"),
    [
        ("REDUCE_SUM", F32, 0),
        ("REDUCE_PROD", F32, 1),
        ("REDUCE_MAX", F16, -65504),
        ("REDUCE_MIN", U8, 255),
        ("MEAN", U8, 0),
        ("litert.REDUCE_PROD", I8, 2),
    ],
)
def test_reducing_no_elements_gives_the_identity(name, type, expected):
    x = tensor(np.zeros((2, 0)), type, scale=0.5 if type in (U8, I8) else 0)
    assert compute(name, x, axes=[1]).tolist() == [expected] * 2


@pytest.mark.parametrize(
    "name",
    [
        "SOFTMAX",
        "LOG_SOFTMAX",
        "L2_NORMALIZATION",
        "LOCAL_RESPONSE_NORMALIZATION",
        "INSTANCE_NORMALIZATION",
        "litert.CUMSUM",
    ],
)
@pytest.mark.parametrize("shape", [(0, 2, 2, 3), (1, 0, 2, 0)])
def test_empty_tensors_pass_through(name, shape):
    assert compute(name, tensor(np.zeros(shape))).shape == shape


@pytest.mark.parametrize("name", ["SOFTMAX", "litert.LOG_SOFTMAX", "L2_NORMALIZATION"])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_empty_quantised_tensors_pass_through(name, shape):
    assert compute(name, tensor(np.zeros(shape), I8, 0.5)).shape == shape


def test_reducing_everything_leaves_one_element_or_in_the_twin_a_scalar():
    x = tensor([[1, 2], [3, 4]])
    assert compute("REDUCE_SUM", x, axes=[0, 1]).tolist() == [10]
    assert compute("litert.REDUCE_SUM", x, axes=[0, 1]).tolist() == 10
    assert compute("litert.ARGMAX", tensor([1, 5, 5]), out_type=I64).tolist() == 1


def test_axes_given_at_execution_are_used_and_checked():
    x = tensor([[1, 2], [3, 4]])
    assert compute("MEAN", x, tensor([-1], I32)).tolist() == [1.5, 3.5]
    with pytest.raises(InvalidModel, match="axis 2 is out of range for rank 2"):
        compute("MEAN", x, tensor([2], I32))


VECTOR, BYTES = tensor([1, 2]), tensor([1, 2], U8, 0.5)
INTEGERS, FLAGS = tensor([1, 2], I32), tensor([True], OperandType.TENSOR_BOOL8)


@pytest.mark.parametrize(
    ("name", "tensors", "arguments", "message"),
    [
        ("ADD", [VECTOR, INTEGERS], {}, "`y` (input 1) must be TENSOR_FLOAT32, not TENSOR_INT32"),
        ("ADD", [VECTOR, tensor([1, 2, 3])], {}, "[2] and `y` (input 1) [3] do not broadcast"),
        ("ADD", [tensor(np.ones([1] * 5)), VECTOR], {}, "must have rank 4 or less, not 5"),
        ("SUB", [INTEGERS, INTEGERS], {"activation": "relu"}, "must be NONE for integers"),
        ("MUL", [BYTES, BYTES], {"out_scale": 0.25}, "above the inputs' product, 0.25, not 0.25"),
        ("RELU", [BYTES], {"out_scale": 1.0}, "output must have scale 0.5 and zero point 0"),
        ("TANH", [BYTES], {"out_scale": 1.0}, "must have scale 0.0078125 and zero point 128"),
        ("SOFTMAX", [VECTOR], {"beta": 0.0}, "`beta` must be positive, not 0.0"),
        ("SOFTMAX", [VECTOR], {"axis": 1}, "axis 1 is out of range for rank 1"),
        ("LOCAL_RESPONSE_NORMALIZATION", [VECTOR], {"radius": -1}, "`radius` must be 0 or more"),
        ("INSTANCE_NORMALIZATION", [VECTOR], {}, "`x` (input 0) must have rank 4"),
        ("SELECT", [FLAGS, VECTOR, VECTOR], {}, "`condition` (input 0) must have shape [2]"),
        ("ARGMAX", [tensor(np.ones((2, 0)))], {}, "has no elements along axis -1"),
        ("litert.FAKE_QUANT", [VECTOR], {"min": 0, "max": 0}, "must be finite and hold zero"),
        ("litert.FAKE_QUANT", [VECTOR], {"min": 0, "max": 1, "num_bits": 99}, "from 2 to 16"),
    ],
)
def test_a_broken_rule_is_named(name, tensors, arguments, message):
    with pytest.raises(InvalidModel) as refusal:
        compute(name, *tensors, **arguments)
    assert message in str(refusal.value)


def in_onnx_mode(method, x, **settings):
    b = ModelBuilder()
    model = b.build(getattr(b, method)(b.input(x.shape), **settings), arithmetic=Arithmetic.ONNX)
    return CpuDriver().prepare(model).execute([x])[0]


def test_the_fitted_gelu_is_as_exact_as_float32():
    x = np.float32([*np.linspace(-20, 20, 79_996), -3e38, 3e38, np.inf, np.nan]).reshape(-1, 100)
    exact = [value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.ravel().tolist()]

    actual = in_onnx_mode("litert_gelu", x).ravel()

    np.testing.assert_allclose(actual, exact, rtol=2e-7, atol=4e-8)


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_a_softmax_too_large_for_one_block(axis):
    x = np.random.default_rng(0).normal(0, 3, (7, 50, 301)).astype(np.float32)
    exps = np.exp(0.5 * x.astype(np.float64))

    actual = in_onnx_mode("softmax", x, beta=0.5, axis=axis)

    np.testing.assert_allclose(actual, exps / exps.sum(axis, keepdims=True), rtol=2e-6)
