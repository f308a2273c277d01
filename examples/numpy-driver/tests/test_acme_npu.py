import numpy as np
from acme_npu import AcmeNpu

import drivers
import hal
from nnhal.pytest_plugin import conformance_test

test_conformance = conformance_test("acme-npu", only=["ADD*", "MUL*", "RELU", "contract"])


def test_the_cpu_takes_what_the_driver_declines():
    b = hal.ModelBuilder()
    model = b.build(b.floor(b.relu(b.input([2]))))

    result = hal.Runtime([AcmeNpu(), drivers.CpuDriver()]).run(model, np.float32([-1.5, 2.5]))

    assert [step.device for step in result.steps] == ["acme-npu", "cpu"]
    assert result.outputs[0].tolist() == [0, 2]
