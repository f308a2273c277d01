import numpy as np
from acme_dsp import AcmeDsp

import hal
from nnhal.pytest_plugin import conformance_test

INT8 = hal.OperandType.TENSOR_QUANT8_ASYMM_SIGNED

test_conformance = conformance_test("acme-dsp", only=["FULLY_CONNECTED*", "RELU", "contract"])


def test_a_layer_rounds_and_saturates():
    b = hal.ModelBuilder()
    x = b.input([1, 2], INT8, scale=1.0, zero_point=1)
    weights = b.constant([[1, 2], [100, 100]], INT8, scale=1.0)
    model = b.build(b.fully_connected(x, weights, b.bias([0, 0], x, weights), out_scale=4.0))

    (output,) = AcmeDsp().prepare(model).execute([np.int8([[4, 5]])])

    # The input stands for [3, 4], so the sums are 11 and 700, in steps of 4.
    assert output.tolist() == [[3, 127]]
