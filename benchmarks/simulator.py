"""The simulator's speed beside a textbook SimPy model, and how its time and memory scale."""

import itertools
import random
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import simpy

from benchmarks.tables import print_table
from hal import ModelBuilder, write_model
from sim import simulate

RATE_HZ, CAPACITY_HZ, OVERLOAD_HZ = 800, 1000, 1500
STAGES = {"dsp": ("RELU", 500_000), "npu": ("TANH", 1_000_000), "gpu": ("LOGISTIC", 750_000)}
ROUNDS = 5
SPEED_REQUESTS = 50_000
CROWD_REQUESTS, CROWDS = 200_000, (10, 100, 1000)
SIZES = (100_000, 1_000_000)


def tandem(
    folder: Path, requests: int, *, rate_hz: int = RATE_HZ, depth: int = 1
) -> dict[str, Any]:
    """One model split over three devices, with `depth` operations on each."""
    builder = ModelBuilder()
    x = builder.input((1, 16))
    for operation, _ in STAGES.values():
        for _ in range(depth):
            x = builder.apply(operation, x)
    model = folder / f"chain{depth}.json"
    write_model(builder.build(x), model)
    devices = {
        name: {"supports": {"operations": [operation]}, "latency": {"per_invoke": f"{step_ns} ns"}}
        for name, (operation, step_ns) in STAGES.items()
    }
    stream = {"model": model, "arrival": {"poisson": f"{rate_hz} Hz"}, "devices": list(STAGES)}
    return {"duration": f"{requests / rate_hz} s", "devices": devices, "streams": {"s": stream}}


def textbook(requests: int) -> dict[str, Any]:
    """The same queues with a process for each request and a PriorityResource for each device."""
    env, generator = simpy.Environment(), random.Random(1)
    stages = [(simpy.PriorityResource(env), step_ns) for _, step_ns in STAGES.values()]
    latencies_ns = []

    def request() -> Iterator[simpy.Event]:
        arrival_ns = env.now
        for device, step_ns in stages:
            with device.request(priority=1) as turn:
                yield turn
                yield env.timeout(step_ns)
        latencies_ns.append(env.now - arrival_ns)

    def arrivals() -> Iterator[simpy.Event]:
        for _ in range(requests):
            yield env.timeout(round(generator.expovariate(RATE_HZ) * 1e9))
            env.process(request())

    env.process(arrivals())
    env.run()
    return {"arrived": requests, "latency_ms": {"mean": sum(latencies_ns) / requests / 1e6}}


def simulated(scenario: dict[str, Any]) -> dict[str, Any]:
    return dict(simulate(scenario, seed=1).streams["s"])


def timed(run: Callable[[], dict[str, Any]]) -> tuple[float, dict[str, Any]]:
    """Requests per CPU second, and the stream's figures."""
    started = time.process_time()
    stream = run()
    return stream["arrived"] / (time.process_time() - started), stream


def peak_bytes(scenario: dict[str, Any]) -> int:
    tracemalloc.start()
    try:
        simulated(scenario)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_speed(folder: Path) -> None:
    plain, lifelike = tandem(folder, SPEED_REQUESTS), tandem(folder, SPEED_REQUESTS)
    for device in lifelike["devices"].values():
        device["noise"] = {"spread": "5%"}
        device["power"] = {"active": "1 W"}
        device["thermal"] = {"resistance": "20 C/W", "time_constant": "10 s"}
    powered = tandem(folder, SPEED_REQUESTS)
    for device in powered["devices"].values():
        device["power"] = {"active": "1 W"}
    runs = {
        "textbook SimPy": partial(textbook, SPEED_REQUESTS),
        "nnhal": partial(simulated, plain),
        "nnhal, 100 operations a step": partial(
            simulated, tandem(folder, SPEED_REQUESTS, depth=100)
        ),
        "nnhal, with power": partial(simulated, powered),
        "nnhal, with noise, power and heat": partial(simulated, lifelike),
    }
    rounds = [{name: timed(run) for name, run in runs.items()} for _ in range(ROUNDS)]
    best = {name: max(each[name][0] for each in rounds) for name in runs}
    rows = []
    for name, rate in best.items():
        ratio, mean_ms = rate / best["textbook SimPy"], rounds[0][name][1]["latency_ms"]["mean"]
        rows.append([name, f"{rate:,.0f}", f"{ratio:.2f}", f"{mean_ms:.2f}"])
    print_table(["Model", "Requests per CPU second", "Ratio", "Mean latency (ms)"], rows)


def print_scaling(folder: Path) -> None:
    rows = []
    for rate_hz, requests in itertools.product((RATE_HZ, OVERLOAD_HZ), SIZES):
        rate, stream = timed(partial(simulated, tandem(folder, requests, rate_hz=rate_hz)))
        load = rate_hz / CAPACITY_HZ
        rows.append([f"{load:.0%}", f"{requests:,}", f"{1e6 / rate:.1f}", stream["unstable"]])
    print_table(["Load", "Requests", "CPU microseconds a request", "Unstable"], rows)


def crowded(folder: Path, streams: int = 1, windows: int = 0) -> dict[str, Any]:
    """The same requests, split over so many streams, and slowed for half the time in windows."""
    scenario, seconds = tandem(folder, CROWD_REQUESTS), CROWD_REQUESTS / RATE_HZ
    stream = scenario["streams"]["s"] | {"arrival": {"poisson": f"{RATE_HZ / streams} Hz"}}
    slowdown = {"device": "dsp", "kind": "slowdown", "factor": 1.2}
    faults = [
        slowdown | {"at": f"{seconds * n / windows} s", "duration": f"{seconds / windows / 2} s"}
        for n in range(windows)
    ]
    return scenario | {"streams": {f"s{n}": stream for n in range(streams)}, "faults": faults}


def cpu_seconds(scenario: dict[str, Any] | str, **overrides: str) -> float:
    started = time.process_time()
    simulate(scenario, overrides=overrides)
    return time.process_time() - started


def print_crowding(folder: Path) -> None:
    rows = []
    for kind in ("streams", "windows"):
        scenarios = [crowded(folder, **{kind: count}) for count in CROWDS]
        rounds = [[cpu_seconds(scenario) for scenario in scenarios] for _ in range(2)]
        seconds = [min(times) for times in zip(*rounds, strict=True)]
        rows.append(
            [kind, *(f"{each:.2f} s" for each in seconds), f"{seconds[-1] / seconds[0]:.2f}"]
        )
    print_table([f"{CROWD_REQUESTS:,} requests", *(f"{n:,}" for n in CROWDS), "Ratio"], rows)


def print_assistant(folder: Path) -> None:
    seconds = cpu_seconds("assistant", duration="1 h")
    rate = timed(partial(textbook, SPEED_REQUESTS))[0]
    print_table(
        ["An hour of `assistant`", "As many textbook SimPy requests"],
        [[f"{seconds:.1f} CPU s", f"{seconds * rate:,.0f}"]],
    )


def print_memory(folder: Path) -> None:
    few, many = SIZES
    small, large = (peak_bytes(tandem(folder, requests)) for requests in SIZES)
    print_table(
        [f"Peak memory, {few:,} requests", f"{many:,} requests", "Bytes a further request"],
        [[f"{small / 1e6:.1f} MB", f"{large / 1e6:.1f} MB", round((large - small) / (many - few))]],
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for section in (print_speed, print_crowding, print_assistant, print_scaling, print_memory):
            section(Path(folder))


if __name__ == "__main__":
    main()
