import numpy as np
import pytest

from drivers.cpu.driver import CpuDriver
from drivers.loading import load_driver
from drivers.simulated.cost import demand_of
from hal import Driver, HalWarning, PreparedModel, Supported
from hal.operations import OperationClass
from sim.calibration import time_driver, timing
from sim.calibration.probes import probe_loaders
from tests.support.networks import chain, write_layer_list


@pytest.fixture
def models(tmp_path):
    networks = [chain("one", 4, 4, ["RELU"]), chain("two", 4, 4, ["RELU", "TANH"])]
    return write_layer_list(tmp_path / "nets.jsonl", networks)


class ScriptedDriver(Driver, PreparedModel):
    """Its executions move a clock on by scripted times, and it cannot prepare TANH."""

    name = "scripted"

    def __init__(self, durations_ns):
        self.now_ns = 0
        self._durations_ns = iter(durations_ns)

    def supports(self, op):
        return Supported()

    def prepare(self, model):
        if len(model.operations) > 1:
            raise KeyError("TANH")
        return self

    def execute(self, inputs):
        self.now_ns += next(self._durations_ns)
        return [np.copy(inputs[0])]


@pytest.mark.parametrize(
    ("cpu_time", "clock", "expected_ns"),
    [(False, "perf_counter_ns", 2e8), (True, "process_time_ns", 1e8)],
)
def test_a_real_driver_is_timed_after_a_warm_up(models, monkeypatch, cpu_time, clock, expected_ns):
    driver = ScriptedDriver([1, 9e8, 1e8, 2e8])
    monkeypatch.setattr(timing.time, clock, lambda: driver.now_ns)
    with pytest.warns(HalWarning, match="failed on `two`, which is left out: KeyError"):
        measurements = time_driver(driver, models=models, cpu_time=cpu_time)
    assert [(m.name, m.latency_ns) for m in measurements] == [("one", expected_ns)]


def test_a_simulated_driver_is_timed_in_its_own_time_on_what_it_accepts(models):
    driver = load_driver({"latency": {"per_invoke": "3 ms"}, "supports": {"operations": ["RELU"]}})
    with pytest.warns(HalWarning, match="declined 1 of the models, such as `two`"):
        assert [m.latency_ns for m in time_driver(driver, models=models)] == [3_000_000]


def test_the_probes_are_plain_nnapi_and_exercise_the_classes():
    operations = [load().operations[0] for load in probe_loaders().values()]
    assert all(op.kind == "nnapi" and CpuDriver().supports(op) for op in operations)
    missing = set(OperationClass) - {demand_of(op).kind for op in operations}
    assert missing == {"default", "epilogue"}
