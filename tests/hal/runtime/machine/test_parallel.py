"""Both hosts carry out a request that forks, knowing nothing of its rules."""

import numpy as np
import pytest

from drivers import load_platform
from hal import DeviceError, ModelBuilder
from hal.runtime.machine.parallel import ParallelRequest
from sim import simulate
from tests.support.devices import X
from tests.support.scenarios import MS, device, fault

pytestmark = pytest.mark.filterwarnings("ignore::hal.HalWarning")


@pytest.fixture(autouse=True)
def parallel(monkeypatch):
    monkeypatch.setattr("hal.runtime.machine.machine.Request", ParallelRequest)


def fork_and_join():
    b = ModelBuilder()
    x = b.input((1, 4))
    return b.build(b.maximum(b.tanh(x), b.logistic(x)))


def platform(faults):
    devices = {
        "npu": device(2, supports={"operations": ["TANH"]}),
        "dsp": device(5, supports={"operations": ["LOGISTIC"]}),
        "cpu": device(4),
    }
    return {"devices": devices, "faults": faults}


def simulated(faults, **options):
    stream = {"model": fork_and_join(), "arrival": {"periodic": "1 s"}, **options}
    requests = simulate(platform(faults) | {"duration": "1 s", "streams": {"s": stream}}).requests
    return requests["s"].routes[0], requests["s"].latency_ns[0] / MS


def ran(outcome):
    return sorted((step.device, *step.operations) for step in outcome.steps)


@pytest.mark.parametrize(
    ("faults", "steps", "latency_ms"),
    [
        ([], [("cpu", 2), ("dsp", 1), ("npu", 0)], 5 + 4),
        # The NPU fails after 2 ms and the CPU stands in for 4, while the DSP goes on.
        ([fault("error")], [("cpu", 0), ("cpu", 2), ("dsp", 1)], 2 + 4 + 4),
        # So does the CPU, at 6 ms. The DSP's 15 ms step ends before the whole model starts over.
        (
            [fault("error"), fault("error", "cpu", nth=1), fault("slowdown", "dsp", factor=3)],
            [("cpu", 0, 1, 2)],
            15 + 4,
        ),
    ],
    ids=["no fault", "one branch fails", "it starts over"],
)
def test_branches_overlap_and_every_operation_counts_once(faults, steps, latency_ms):
    options = {"devices": ["npu", "dsp"]}
    route, took_ms = simulated(faults, **options)
    real = load_platform(platform(faults)).run(fork_and_join(), X, **options)

    assert (ran(route), took_ms) == (steps, latency_ms)
    assert ran(real) == steps
    expected = np.maximum(np.tanh(X), 1 / (1 + np.exp(-X)))
    np.testing.assert_allclose(real.outputs[0], expected, rtol=1e-6)


def test_a_request_that_fails_ends_once_with_its_first_cause():
    faults = [fault("error"), fault("error", "dsp")]
    options = {"devices": ["npu", "dsp", "cpu"], "fallback": "none"}

    route, took_ms = simulated(faults, **options)

    assert (route.ending, route.cause[:4], took_ms) == ("failed", "npu:", 5)
    with pytest.raises(DeviceError, match=r"^\w+: execute failed"):
        load_platform(platform(faults)).run(fork_and_join(), X, **options)
