"""Kernels that change to a quicker form when they run again give the same bits in both."""

import numpy as np
import pytest

import hal
from drivers import CpuDriver
from drivers.kit.generation import Flavour, single_case

INT8 = Flavour(hal.OperandType.TENSOR_QUANT8_ASYMM_SIGNED)


@pytest.mark.parametrize("name", ["CONV_2D", "FULLY_CONNECTED", "ADD", "MUL"])
def test_later_executions_give_the_bits_of_the_first(name):
    for number in range(8):
        case = single_case(hal.declaration_of(name), INT8, number, seed=1)
        prepared = CpuDriver().prepare(case.model)

        first, second, third = (prepared.execute(case.inputs)[0] for _ in range(3))

        assert np.array_equal(first, second) and np.array_equal(first, third)
