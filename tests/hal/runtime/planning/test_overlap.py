"""Plans for the parallel executor."""

import itertools
import random

import pytest

from drivers import load_platform
from hal import ModelBuilder, random_inputs
from tests.support.graphs import random_graph
from tests.support.scenarios import forked_model

pytestmark = pytest.mark.filterwarnings("ignore::hal.HalWarning")


def costing(invoke_ms, operation_ms, **keys):
    latency = {"per_invoke": f"{invoke_ms} ms", "per_operation": f"{operation_ms} ms"}
    return {"latency": latency, **keys}


def steps_of(plan):
    return [(step.device, *step.operations) for step in plan.steps]


@pytest.mark.parametrize(
    ("invoke_ms", "steps", "latency_ms"),
    [
        (1, [("npu", 0), ("npu", 1), ("cpu", 2), ("npu", 3)], 5 + 6 + 5),
        # Cut, it would take 3 * 11.
        (7, [("npu", 0, 1), ("cpu", 2), ("npu", 3)], 15 + 6 + 11),
    ],
)
def test_a_step_is_cut_to_let_a_branch_begin_only_if_that_pays(invoke_ms, steps, latency_ms):
    npu = costing(invoke_ms, 4, supports={"operations": ["RELU", "TANH", "MAXIMUM"]})
    runtime = load_platform({"devices": {"npu": npu, "cpu": costing(0, 6)}})
    model, options = forked_model(), {"devices": ["npu"], "executor": "parallel"}

    plan = runtime.plan(model, **options)

    assert (steps_of(plan), plan.latency_ms) == (steps, latency_ms)
    assert runtime.run(model, *random_inputs(model), **options).latency_ms == latency_ms


def test_fastest_gives_a_branch_to_a_slower_device_that_would_be_idle():
    builder = ModelBuilder()
    left = right = builder.input((1, 4))
    for _ in range(20):
        left = builder.tanh(left)
    for _ in range(8):
        right = builder.logistic(right)
    model = builder.build(builder.maximum(left, right))
    runtime = load_platform({"devices": {"npu": costing(0, 1), "cpu": costing(0, 2)}})

    in_turn = runtime.plan(model, placement="fastest")
    at_once = runtime.plan(model, placement="fastest", executor="parallel")

    assert in_turn.latency_ms == 29
    assert at_once.latency_ms <= 20 + 1
    assert at_once.to_json()["executor"] == "parallel"
    assert [step["start_ms"] for step in at_once.to_json()["steps"]].count(0) == 2


class Fixed:
    def __init__(self, placement):
        self._placement = placement

    def place(self, problem):
        return self._placement


@pytest.mark.parametrize("seed", range(8))
def test_on_a_small_graph_no_placement_beats_fastest_and_execution_takes_the_planned_time(seed):
    rng = random.Random(seed)
    model = random_graph(rng, 5)
    devices = {name: costing(rng.randint(0, 2), rng.randint(2, 5)) for name in ("a", "cpu")}
    for device in devices.values():
        device["latency"]["activation_bandwidth"] = "100 kB/s"
    runtime = load_platform({"devices": devices, "memory_bandwidth": "40 kB/s"})

    def planned_ns(placement):
        return runtime.plan(model, placement=placement, executor="parallel").latency_ns

    best_ns = min(planned_ns(Fixed(each)) for each in itertools.product(devices, repeat=5))
    result = runtime.run(model, *random_inputs(model), placement="fastest", executor="parallel")
    assert planned_ns("fastest") == best_ns == result.latency_ns


def test_branches_that_slow_each_other_draw_their_power_for_longer():
    builder = ModelBuilder()
    x = builder.input((1, 125))
    model = builder.build(builder.relu(x), builder.tanh(x))
    moving = {"latency": {"activation_bandwidth": "1 MB/s"}}
    devices = {
        "npu": moving | {"power": {"active": "2 W"}},
        "cpu": moving | {"power": {"active": "3 W"}},
    }
    runtime = load_platform({"devices": devices, "memory_bandwidth": "1 MB/s"})

    plan = runtime.plan(model, placement=Fixed(["npu", "cpu"]), executor="parallel")

    # Each moves 1,000 bytes, at half of its own speed.
    assert (plan.latency_ms, plan.energy_j) == (2, pytest.approx((2 + 3) * 0.002))
