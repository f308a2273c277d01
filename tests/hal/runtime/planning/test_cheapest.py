import itertools
import random

import pytest

from hal import HalWarning, Layout, Runtime
from tests.support.devices import MS, Scripted, chain, cpu, placed
from tests.support.graphs import BINARY, UNARY, random_graph


def random_runtime(rng):
    names = [*UNARY, *BINARY]

    def costs():
        return {
            "invoke_ns": rng.randrange(3000),
            "operation_ns": {name: rng.randrange(1, 3000) for name in [*names, "PERMUTE"]},
            "byte_ns": rng.randrange(8),
            "power_w": rng.uniform(0.1, 3),
        }

    accelerators = [
        Scripted(name, rng.sample(names, 4), speed=rng.random(), layout=layout, **costs())
        for name, layout in (("a", Layout.NHWC), ("b", rng.choice(list(Layout))))
    ]
    return Runtime([*accelerators, cpu(**costs())])


class BruteForce:
    def __init__(self, measure):
        self.measure = measure

    def place(self, problem):
        return min(
            itertools.product(*problem.choices),
            key=lambda placement: sum(self.measure(s.estimate) for s in problem.steps(placement)),
        )


@pytest.mark.parametrize("is_chain", [True, False])
@pytest.mark.parametrize("seed", range(25))
def test_fastest_and_energy_equal_brute_force_on_small_graphs(seed, is_chain):
    rng = random.Random(seed)
    runtime, model = random_runtime(rng), random_graph(rng, rng.randint(2, 8), chain=is_chain)

    quickest = runtime.plan(model, placement=BruteForce(lambda e: e.latency_ns))
    assert runtime.plan(model, placement="fastest").latency_ns == quickest.latency_ns
    leanest = runtime.plan(model, placement=BruteForce(lambda e: e.energy_j))
    assert runtime.plan(model, placement="energy").energy_j == pytest.approx(leanest.energy_j)


def cheapest_chain_ns(runtime, model):
    """An independent optimum: the shortest path over every cut of the chain into steps."""
    best = {(0, None): 0}
    for end in range(1, len(model.operations) + 1):
        for (start, previous), cost in list(best.items()):
            names = [op.type.name for op in model.operations[start:end]]
            for name, driver in runtime.devices.items():
                if not names or name == previous or set(names) - set(driver.only or names):
                    continue
                invoke_ns, operation_ns, byte_ns, *_ = driver.costs
                total = cost + invoke_ns + sum(map(operation_ns.get, names)) + 2 * 64 * byte_ns
                if previous and runtime.devices[previous].layout != driver.layout:
                    total += operation_ns["PERMUTE"]
                best[end, name] = min(total, best.get((end, name), total))
    return min(cost for (end, _), cost in best.items() if end == len(model.operations))


@pytest.mark.parametrize("seed", range(5))
def test_fastest_is_optimal_on_long_chains(seed):
    rng = random.Random(seed)
    runtime, model = random_runtime(rng), random_graph(rng, 40, chain=True)
    assert runtime.plan(model, placement="fastest").latency_ns == cheapest_chain_ns(runtime, model)


@pytest.mark.parametrize("seed", range(8))
def test_fastest_is_never_worse_than_the_simple_policies(seed):
    rng = random.Random(seed)
    runtime, model = random_runtime(rng), random_graph(rng, 30)
    rivals = [{"placement": "nnapi"}, {"placement": "order"}]
    rivals += [{"pins": {"ALLOPS": "cpu"}}, {"devices": "a"}, {"devices": "b"}]
    fastest_ns = runtime.plan(model, placement="fastest").latency_ns
    assert fastest_ns <= min(runtime.plan(model, **options).latency_ns for options in rivals)


def test_an_island_stays_on_the_cpu_when_moving_it_costs_more():
    npu = Scripted("npu", ["TANH"], invoke_ns=2 * MS, operation_ns=1)
    runtime = Runtime([npu, cpu(invoke_ns=0, operation_ns=MS)])
    assert len(runtime.plan(chain()).steps) == 3
    assert placed(runtime.plan(chain(), placement="fastest")) == [("cpu", [0, 1, 2])]


def test_a_device_without_an_estimate_is_a_last_resort():
    runtime = Runtime([Scripted("npu", ["TANH"], invoke_ns=MS), cpu()])
    with pytest.warns(HalWarning, match="no latency estimate for cpu"):
        plan = runtime.plan(chain(), placement="fastest")
    assert placed(plan) == [("cpu", [0]), ("npu", [1]), ("cpu", [2])]


def test_a_long_model_plans_and_runs_without_recursion():
    rng = random.Random(0)
    runtime, model = random_runtime(rng), random_graph(rng, 3000, chain=True, shape=(2,))
    result = runtime.run(model, [0.5, -0.5], placement="order")
    assert len(result.steps) > 1000
    assert sorted(i for step in result.steps for i in step.operations) == list(range(3000))
