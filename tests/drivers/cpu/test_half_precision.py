import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from hal import ModelBuilder, OperandType

# Between 1 and 2, float16 numbers are 2**-10 apart.
NEARLY_ONE = 1 + 2**-12


def run(build, x, *, relaxed=True, float16=True, type=OperandType.TENSOR_FLOAT32):
    b = ModelBuilder()
    model = b.build(build(b, b.input(np.shape(x), type)), relaxed=relaxed)
    inputs = [np.array(x, model.inputs[0].dtype)]
    return CpuDriver(float16=float16).prepare(model).execute(inputs)[0]


@pytest.mark.parametrize(
    ("relaxed", "float16", "expected"),
    [(True, True, 0), (True, False, 2**-12), (False, True, 2**-12)],
)
def test_inputs_are_rounded_only_if_the_model_is_relaxed(relaxed, float16, expected):
    y = run(lambda b, x: b.sub(x, [1.0]), [NEARLY_ONE], relaxed=relaxed, float16=float16)
    assert (y.dtype, y.tolist()) == (np.float32, [expected])


def test_constants_are_rounded():
    assert run(lambda b, x: b.sub(x, [NEARLY_ONE]), [1]).tolist() == [0]


def test_weights_are_rounded_and_sums_are_not():
    def layer(b, x):
        return b.fully_connected(x, [[NEARLY_ONE, 1.0, 1.0]], [-1.0])

    assert run(layer, [[1, 2**-13, 2**-13]]).tolist() == [[2**-12]]


def test_each_result_is_rounded():
    assert run(lambda b, x: b.sub(b.add(x, [2.0**-12]), x), [1]).tolist() == [0]


def test_results_overflow_as_float16_does():
    assert run(lambda b, x: b.mul(x, x), [255, 256]).tolist() == [65024, np.inf]


def test_lists_of_tensors_are_rounded():
    assert run(lambda b, x: b.litert_add_n([x, [-1.0]]), [NEARLY_ONE]).tolist() == [0]


def test_integers_keep_every_digit():
    y = run(lambda b, x: b.add(x, [1]), [100_000], type=OperandType.TENSOR_INT32)
    assert y.tolist() == [100_001]
