"""Both hosts carry out a request that forks, knowing nothing of its rules."""

import threading

import numpy as np
import pytest

from drivers import CpuDriver, load_platform
from hal import DeviceError, ModelBuilder, Runtime, Supported, Unsupported
from sim import simulate
from tests.support.devices import X
from tests.support.scenarios import MS, device, fault

pytestmark = pytest.mark.filterwarnings("ignore::hal.HalWarning")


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
    options = {"devices": ["npu", "dsp"], "executor": "parallel"}
    route, took_ms = simulated(faults, **options)
    real = load_platform(platform(faults)).run(fork_and_join(), X, **options)

    assert (ran(route), took_ms) == (steps, latency_ms)
    assert (ran(real), real.latency_ms) == (steps, latency_ms)
    expected = np.maximum(np.tanh(X), 1 / (1 + np.exp(-X)))
    np.testing.assert_allclose(real.outputs[0], expected, rtol=1e-6)


def test_a_request_that_fails_ends_once_with_its_first_cause():
    faults = [fault("error"), fault("error", "dsp")]
    options = {"devices": ["npu", "dsp", "cpu"], "fallback": "none", "executor": "parallel"}

    route, took_ms = simulated(faults, **options)

    assert (route.ending, route.cause[:4], took_ms) == ("failed", "npu:", 5)
    with pytest.raises(DeviceError, match=r"^\w+: execute failed"):
        load_platform(platform(faults)).run(fork_and_join(), X, **options)


def test_the_parts_of_the_latency_are_those_of_the_critical_path():
    options = {"devices": ["npu", "dsp"], "executor": "parallel"}
    stream = {"model": fork_and_join(), "arrival": {"periodic": "1 s"}, **options}
    scenario = platform([fault("error")]) | {"duration": "1 s", "streams": {"s": stream}}

    parts = simulate(scenario).streams["s"]["latency_parts_ms"]

    assert parts == {"queueing": 0, "compiling": 0, "transfer": 0, "compute": 4 + 4, "wasted": 2}


def test_a_stale_request_is_dropped_only_if_no_branch_has_begun():
    options = {"devices": ["npu", "dsp"], "executor": "parallel", "drop": "stale"}
    arrival = {"periodic": "1 ms", "stop": "4 ms"}
    streams = {"s": {"model": fork_and_join(), "arrival": arrival, **options}}

    requests = simulate(platform([]) | {"duration": "1 s", "streams": streams}).requests["s"]

    # The second gets the NPU at 2 ms, just before the third comes. That one waits for both at 3.
    assert requests.ended("dropped").tolist() == [False, False, True, False]


class Meeting(CpuDriver):
    """Its executions return only when another device's has begun too."""

    def __init__(self, name, operation, barrier):
        super().__init__()
        self.name, self._operation, self._barrier = name, operation, barrier

    def supports(self, op):
        return Supported() if op.type.name == self._operation else Unsupported("not mine")

    def prepare_with(self, model, options):
        prepared = super().prepare_with(model, options)
        execute = prepared.execute_with

        def meet(inputs, options):
            self._barrier.wait(timeout=30)
            return execute(inputs, options)

        prepared.execute_with = meet
        return prepared


def test_real_drivers_really_run_at_once():
    barrier = threading.Barrier(2)
    drivers = [Meeting("a", "TANH", barrier), Meeting("b", "LOGISTIC", barrier), CpuDriver()]

    result = Runtime(drivers).run(fork_and_join(), X, devices=["a", "b"], executor="parallel")

    assert (ran(result), result.fallbacks) == ([("a", 0), ("b", 1), ("cpu", 2)], ())
