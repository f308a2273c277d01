from pathlib import Path

import pytest

from hal.errors import BadInput
from sim import Dispatch
from tests.support.scenarios import device, devices_used, fault, latencies_ms, routes, run, stream

EXAMPLE = Path(__file__).parents[2] / "examples/deadline_scheduler.py"
BURST = stream({"periodic": "1 s", "burst": 4}, devices=["npu", "dsp"], fallback="none")


@pytest.fixture
def deciding(tmp_path):
    """A scheduler whose `decide` returns this expression."""

    def write(expression):
        (tmp_path / "own.py").write_text(
            "from sim import *\n"
            "class Own:\n"
            f"    def decide(self, step, now_ns, devices): return {expression}\n"
        )
        return f"{tmp_path}/own.py:Own"

    return write


def test_earliest_finish_spills_to_a_slower_device_and_that_is_no_fallback():
    dsp = {"latency": {"per_invoke": "5 ms", "compile": {"per_model": "1 s"}}}

    result = run(BURST, dsp=dsp, scheduler="earliest_finish")

    assert devices_used(result) == ["npu", "npu", "dsp", "npu"]
    assert latencies_ms(result) == [2, 4, 5, 6]
    assert result.streams["s"]["fell_back"] == 0


def test_a_scheduler_cannot_move_a_pinned_step():
    result = run(BURST | {"pins": {"ALLOPS": "cpu"}}, scheduler="earliest_finish")

    assert devices_used(result) == ["cpu"] * 4


def test_wrong_estimates_change_the_choice_but_not_the_true_times():
    fastest = stream("100 ms", devices=["npu", "dsp"], placement="fastest")

    results = [run(fastest, dsp=device(2.1), estimate_error="30%", seed=n) for n in range(8)]

    outcomes = {(devices_used(result)[0], latencies_ms(result)[0]) for result in results}
    assert outcomes == {("npu", 2), ("dsp", 2.1)}


def test_a_scheduler_can_wait_for_a_device_to_be_free(deciding):
    spec = deciding("Dispatch('dsp') if devices['dsp'].idle_cores else Wait()")

    result = run(BURST, scheduler=spec)

    assert latencies_ms(result) == [4, 8, 12, 16]
    assert not any(sample.queued for sample in result.samples["dsp"])


def test_a_device_that_fails_while_a_step_waits_makes_it_fall_back(deciding):
    spec = deciding("Dispatch(step.planned) if now_ns else Wait(3_000_000)")

    result = run(duration="10 ms", scheduler=spec, faults=[fault("offline", at="1 ms")])

    assert (devices_used(result), latencies_ms(result)) == (["cpu"], [11])


class ToTheDsp:
    def __init__(self):
        self.asked = 0

    def decide(self, step, now_ns, devices):
        self.asked += 1
        return Dispatch("dsp")

    def place(self, problem):
        return ["dsp"] * len(problem.choices)


def test_a_python_caller_can_give_a_policy_itself():
    instance = ToTheDsp()

    for keys in ({"scheduler": instance}, {"scheduler": ToTheDsp}, {"placement": ToTheDsp()}):
        assert devices_used(run(BURST | keys)) == ["dsp"] * 4
    assert instance.asked == 4


def test_the_example_moves_or_drops_what_would_be_late():
    result = run(BURST | {"deadline": "5 ms"}, scheduler=f"{EXAMPLE}:MeetDeadlines")

    assert devices_used(result) == ["npu", "npu", "dsp", ""]
    assert routes(result)[-1].cause == "the scheduler dropped it"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("Dispatch('gpu')", r"decided Dispatch\(device='gpu'\)"),
        ("None", "decided None"),
        ("Wait(0)", "decided Wait"),
        ("1 / 0", r"raised ZeroDivisionError: division by zero \(own.py, line 3\)"),
        ("Wait()", "would never end"),
        ("Wait(1)", "put off request 0 of s 50 times"),
    ],
)
def test_a_schedulers_mistake_is_diagnosed(deciding, monkeypatch, expression, message):
    monkeypatch.setattr("sim.scenario.limits.MAX_WAITS", 50)

    with pytest.raises(BadInput, match=message):
        run(BURST, scheduler=deciding(expression))
