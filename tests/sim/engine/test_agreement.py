"""Real execution and the simulator, on random graphs, platforms and fault schedules."""

import random
from pathlib import Path

import numpy as np
import pytest

from drivers import CpuDriver, load_platform
from hal import HalError, HalWarning, ModelBuilder, ResultCode, UnsupportedOperation, random_inputs
from sim import simulate
from tests.support.graphs import BINARY, UNARY, random_graph

PERIOD_MS = 200
REQUESTS = 8
ACCELERATORS = ["a", "b", "c"]
STATUSES = ["GENERAL_FAILURE", "RESOURCE_EXHAUSTED_TRANSIENT", "INVALID_ARGUMENT"]

pytestmark = pytest.mark.filterwarnings("ignore", category=HalWarning)


COMPUTING_DRIVERS = f"{Path(__file__).parents[2]}/support/computing.py"


def random_compute(rng):
    """The oracle, or a driver of the user's that is down or turns some work away."""
    if rng.random() < 0.6:
        return {"float16": rng.random() < 0.5}
    options = rng.choice(
        [
            {"status": rng.choice(["OFFLINE", "BUSY", "UNKNOWN"])},
            {"declines": rng.sample(UNARY + BINARY, 2)},
            {"refuses": rng.sample(UNARY + BINARY, 3), "code": rng.choice(STATUSES)},
        ]
    )
    return {"driver": f"{COMPUTING_DRIVERS}:Moody", "options": options}


def random_device(rng, **extra):
    latency = {
        "per_invoke": f"{rng.randrange(100, 2000)} us",
        "per_operation": f"{rng.randrange(500)} us",
        "compile": {"per_model": f"{rng.choice([0, 1, 4])} ms"},
    }
    availability = {"watchdog": "9 ms", "restart": f"{rng.choice([0, 3, 3])} ms"}
    return {"latency": latency, "availability": availability} | extra


def random_fault(rng, targets):
    kind = rng.choice(["offline", "crash", "busy", "absent", "hang", "error", "slowdown"])
    fault = {"kind": kind, "device": rng.choice(targets)}
    fault["duration"] = f"{rng.choice([1, 5, 150, 500])} ms"
    if rng.random() < 0.5:
        # Close to an arrival, so that it often lands in the middle of a request.
        fault["at"] = f"{rng.randrange(REQUESTS) * PERIOD_MS * 1000 + rng.randrange(6000)} us"
    else:
        call = rng.choice(["execute", "execute", "prepare", "supports"])
        fault |= {"call": call, "nth": rng.randint(1, 1 if call == "supports" else 4)}
    if kind == "error":
        fault["status"] = rng.choice(STATUSES)
    if kind == "slowdown":
        fault["factor"] = 2
    return fault


def random_study(rng, model):
    devices = {
        name: random_device(
            rng,
            supports={"operations": rng.sample(UNARY + BINARY, rng.randint(2, 6))},
            layout=rng.choice(["NHWC", "NHWC", "NCHW"]),
            compute=random_compute(rng),
        )
        for name in ACCELERATORS
    }
    platform = {"devices": devices | {"cpu": random_device(rng)}}
    options = {
        "placement": rng.choice(["nnapi", "order", "fastest"]),
        "fallback": rng.choice(["cpu", "next", "next", "none"]),
        "recovery": rng.choice(["auto", "auto", "never"]),
        "retries": rng.choice([0, 0, 2]),
        "relaxed": rng.random() < 0.5,
    }
    if rng.random() < 0.6:
        options["devices"] = [*rng.sample(ACCELERATORS, rng.randint(1, 3)), "cpu"]
    # Most faults aim at the devices in use, or few would fire.
    used = [step.device for step in load_platform(platform).plan(model, **options).steps]
    targets = [*platform["devices"], *used * 4]
    faults = [random_fault(rng, targets) for _ in range(rng.randint(2, 6))]
    return platform | {"faults": faults}, options


def summary(steps, fallbacks, latency_ns):
    return (
        [(step.device, step.operations, len(step.permutes)) for step in steps],
        [(f.source, f.target, f.operations, f.kind, f.cause.code) for f in fallbacks],
        latency_ns,
    )


def really_execute(model, platform, options):
    """Each request's summary, or None if it failed. Every answer is checked against the oracle."""
    inputs = random_inputs(model)
    expected = CpuDriver().prepare(model).execute(inputs)
    runtime = load_platform(platform)
    try:
        compilation = runtime.compile(model, backoff_ns=700_000, **options)
    except HalError as error:
        assert error.code is not ResultCode.NO_ERROR
        return [None] * REQUESTS

    summaries = []
    for request in range(REQUESTS):
        runtime.clock.advance(request * PERIOD_MS * 10**6 - runtime.clock.now_ns)
        try:
            result = compilation.execute(*inputs)
        except HalError as error:
            assert error.code is not ResultCode.NO_ERROR
            summaries.append(None)
            continue
        tolerance = 5 * 2**-10 if options["relaxed"] else 0
        for actual, wanted in zip(result.outputs, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=tolerance, atol=tolerance)
        summaries.append(summary(result.steps, result.fallbacks, result.latency_ns))
    return summaries


@pytest.mark.parametrize("seed", range(120))
def test_both_take_the_same_steps_and_fallbacks_and_answers_are_the_oracles(seed):
    rng = random.Random(seed)
    model = random_graph(rng, rng.randint(1, 7), shape=(rng.choice([0, 1, 1, 1]), 2, 2, 4))

    assert_both_agree(model, *random_study(rng, model))


@pytest.mark.parametrize("seed", range(120))
def test_they_agree_when_branches_overlap_and_share_the_bandwidth_and_the_heat(seed):
    rng = random.Random(seed)
    model = random_graph(rng, rng.randint(4, 6))
    platform, options = random_study(rng, model)
    for device in platform["devices"].values():
        device["latency"]["activation_bandwidth"] = f"{rng.randrange(100, 900)} kB/s"
        device["power"] = {"active": f"{rng.randrange(1, 5)} W"}
    throttle = {"above": "27 C", "speed": "70%"}
    platform["thermal"] = {"resistance": "30 C/W", "time_constant": "1 s", "throttle": throttle}
    platform["memory_bandwidth"] = f"{rng.randrange(50, 400)} kB/s"

    assert_both_agree(model, platform, options | {"executor": "parallel"})


@pytest.mark.parametrize("kind", ["crash", "hang"])
def test_a_cpu_that_restarts_at_once_can_take_the_whole_model_in_both(kind):
    b = ModelBuilder()
    model = b.build(b.tanh(b.relu(b.input((1, 4)))))
    cpu = {"latency": {"per_invoke": "3 ms"}, "availability": {"watchdog": "9 ms"}}
    devices = {"a": {"supports": {"operations": ["RELU"]}}, "cpu": cpu}
    platform = {"devices": devices, "faults": [{"device": "cpu", "kind": kind, "nth": 1}]}
    options = {"devices": ["a", "cpu"], "relaxed": False}

    assert all(really_execute(model, platform, options))
    assert_both_agree(model, platform, options)


def assert_both_agree(model, platform, options):
    stream = {"model": model, "arrival": {"periodic": f"{PERIOD_MS} ms"}}
    streams = {"s": stream | options | {"backoff": "700 us"}}

    scenario = platform | {"duration": f"{REQUESTS * PERIOD_MS} ms", "streams": streams}
    try:
        requests = simulate(scenario).requests["s"]
    except UnsupportedOperation:
        with pytest.raises(UnsupportedOperation):
            load_platform(platform).compile(model, **options)
        return

    routes = [requests.routes[number] for number in requests.route]
    simulated = [
        summary(route.steps, route.fallbacks, latency_ns) if route.ending == "completed" else None
        for route, latency_ns in zip(routes, requests.latency_ns.tolist(), strict=True)
    ]
    assert simulated == really_execute(model, platform, options)


@pytest.mark.parametrize(
    ("rows", "compute", "expected"),
    [
        (1, {"status": "OFFLINE"}, ("partial", ResultCode.UNAVAILABLE_DEVICE)),
        (1, {"refuses": ["RELU"]}, ("compile", ResultCode.OP_FAILED)),
        (0, {}, ("full", ResultCode.OP_FAILED)),
    ],
    ids=["a computing driver that is down", "one that cannot compile", "an empty tensor"],
)
def test_both_fall_back_for(rows, compute, expected):
    b = ModelBuilder()
    model = b.build(b.tanh(b.relu(b.input((rows, 4)))))
    npu = {
        "supports": {"operations": ["RELU"]},
        "compute": {"driver": f"{COMPUTING_DRIVERS}:Moody", "options": compute},
    }
    platform = {"devices": {"npu": npu}}
    stream = {"model": model, "arrival": {"periodic": "1 s"}, "devices": ["npu"]}

    real = load_platform(platform).run(model, *random_inputs(model), devices=["npu"])
    (route,) = (
        simulate(platform | {"duration": "3 s", "streams": {"s": stream}}).requests["s"].routes
    )

    for outcome in (real, route):
        assert [(f.kind, f.cause.code) for f in outcome.fallbacks] == [expected]
        assert {step.device for step in outcome.steps} == {"cpu"}
