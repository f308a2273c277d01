"""What holds under any mix of faults and policies."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from drivers.simulated.spec.faults import FaultKind
from hal.io.yaml_files import write_yaml
from hal.runtime.machine import Rehearsal
from sim.scenario.study import load_study
from sim.simulation import run_study
from tests.support.scenarios import (
    device,
    fault,
    forked_model,
    routes,
    run,
    saved,
    scenario,
    stream,
    tiny_decoder,
)

one_of = st.sampled_from


def ms(low, high):
    return st.integers(low, high).map(lambda count: f"{count} ms")


def mapping(required, **optional):
    return st.fixed_dictionaries(required, optional=optional)


def devices(**optional):
    latency = mapping(
        {"per_invoke": ms(1, 3)}, per_operation=ms(0, 2), compile=mapping({"per_model": ms(0, 9)})
    )
    availability = mapping({"watchdog": ms(5, 20)}, restart=ms(0, 9), mean_uptime=ms(5, 50))
    return mapping(
        {"latency": latency, "availability": availability},
        cores=st.integers(1, 3),
        scheduling=one_of(["priority", "deadline"]),
        preemption=st.booleans(),
        queue_limit=st.integers(0, 4),
        noise=st.just({"spread": "30%"}),
        wake_up=st.just({"after_idle": "3 ms", "takes": "1 ms"}),
        **optional,
    )


def streams(arrival):
    return mapping(
        {"model": st.builds(saved), "arrival": arrival, "deadline": ms(2, 30)},
        devices=one_of([["npu", "dsp", "cpu"], ["dsp", "npu", "cpu"]]),
        placement=one_of(["nnapi", "order", "fastest"]),
        fallback=one_of(["cpu", "next", "none"]),
        recovery=one_of(["auto", "never"]),
        priority=one_of(["low", "high"]),
        drop=one_of(["late", "stale"]),
        retries=st.integers(0, 2),
        backoff=ms(0, 3),
        scheduler=st.just("earliest_finish"),
        cold_start=st.booleans(),
    )


@st.composite
def faults(draw):
    kind = draw(one_of(FaultKind))
    calls = ["execute"] if kind == "wrong_output" else ["execute", "prepare"]
    keys = mapping(
        {"device": one_of(["npu", "dsp", "cpu"])},
        at=ms(0, 60),
        duration=ms(0, 30),
        call=one_of(calls),
        nth=st.integers(1, 9),
        probability=one_of([0.1, 0.5]),
    )
    statuses = ["general_failure", "missed_deadline_transient", "device_unavailable"]
    own = {"slowdown": {"factor": 4}, "error": {"status": draw(one_of(statuses))}}
    return {"kind": kind.value, **draw(keys), **own.get(kind, {})}


supports = mapping({"operations": st.lists(one_of(["RELU", "TANH", "LOGISTIC"]), min_size=1)})
scenarios = st.builds(
    scenario,
    mapping(
        {
            "timed": streams(st.just({"periodic": "4 ms", "burst": 2})),
            "each": streams(st.just({"after": "timed", "fan_out": 2})),
        },
        loop=streams(st.just({"closed_loop": 2})),
    ),
    st.just("80 ms"),
    npu=devices(supports=supports),
    dsp=devices(supports=supports),
    cpu=devices(),
    faults=st.lists(faults(), max_size=5),
    seed=st.integers(0, 9),
)


def without_short_cuts(study):
    """The machine is asked about every step of every request, and a trace shows each."""
    with mock.patch.object(Rehearsal, "_rehearse", return_value=[]):
        return run_study(study, trace=True)


@settings(max_examples=120)
@given(scenarios)
def test_no_request_is_lost_or_counted_twice(settings):
    study = load_study(settings)

    result = without_short_cuts(study)

    assert result.streams["timed"]["arrived"] == 40
    assert result.streams["each"]["arrived"] == 2 * result.streams["timed"]["completed"]
    worked_ns = assert_work_never_overlaps(result)
    for name, requests in result.requests.items():
        figures = result.streams[name]
        assert figures["arrived"] == figures["completed"] + figures["failed"] + figures["dropped"]
        assert (requests.queueing_ns >= 0).all() and (requests.compute_ns >= 0).all()
        for row, route in enumerate(routes(result, name)):
            accounted_ns = requests.latency_ns[row] - requests.queueing_ns[row]
            assert accounted_ns == worked_ns[name, row]
            done = [index for step in route.steps for index in step.operations]
            assert done == ([0, 1, 2] if route.ending == "completed" else [0, 1, 2][: len(done)])
    assert run_study(study).replications == result.replications


@st.composite
def with_everything(draw):
    """With a decoder, a model that forks, shared bandwidth and a thermal zone."""
    settings = draw(scenarios)
    for each in settings["devices"].values():
        each["latency"]["activation_bandwidth"] = "100 MB/s"
        each["power"] = {"active": "2 W"}
        each.pop("supports", None)
    settings["devices"]["npu"]["supports"] = {"operations": ["TANH", "RELU"]}
    generate = {"prompt": {"min": 1, "max": 8}, "tokens": [1, 3, 4], "chunk": 4}
    decoder = {"model": tiny_decoder(), "precision": "float16", "generate": generate}
    settings["streams"]["chat"] = draw(streams(st.just({"periodic": "20 ms"}))) | decoder
    settings["streams"]["chat"]["placement"] = "order"
    settings["streams"]["timed"] |= {"model": saved(forked_model), "executor": "parallel"}
    throttle = {"above": "26 C", "speed": "50%"}
    zone = {"resistance": "9 C/W", "time_constant": "1 s", "throttle": throttle}
    return settings | {"memory_bandwidth": draw(one_of(["1 MB/s", "50 kB/s"])), "thermal": zone}


@settings(max_examples=40, deadline=None)
@given(with_everything())
def test_no_request_or_token_is_lost_with_everything_on(settings):
    study = load_study(settings)

    result = without_short_cuts(study)

    assert (result.streams["timed"]["arrived"], result.streams["chat"]["arrived"]) == (40, 4)
    worked_ns = assert_work_never_overlaps(result, but_for="timed")
    for name, requests in result.requests.items():
        figures = result.streams[name]
        assert figures["arrived"] == figures["completed"] + figures["failed"] + figures["dropped"]
        assert all((getattr(requests, f"{part}_ns") >= 0).all() for part in requests.parts)
        for row in range(len(requests) if name != "timed" else 0):
            assert requests.latency_ns[row] - requests.queueing_ns[row] == worked_ns[name, row]
    for route in (route for route in routes(result, "timed") if route.ending == "completed"):
        assert sorted(index for step in route.steps for index in step.operations) == [0, 1, 2, 3]
    chat, wanted = result.requests["chat"], np.array([1, 3, 4, 1])
    assert np.array_equal(chat.tokens == wanted, chat.ended("completed"))
    assert run_study(study).replications == result.replications


def assert_work_never_overlaps(result, but_for=None):
    """No core and no request does two things at once. Returns each request's time on devices."""
    by_core, by_request = defaultdict(list), defaultdict(list)
    for name, spans in result.spans.items():
        for span in spans:
            by_core[name, span.core].append((span.start_ns, span.end_ns))
            if span.stream != but_for:
                by_request[span.stream, span.request].append((span.start_ns, span.end_ns))
    for times in (*by_core.values(), *by_request.values()):
        assert all(first[1] <= second[0] for first, second in pairwise(sorted(times)))
    return defaultdict(int, {k: sum(b - a for a, b in times) for k, times in by_request.items()})


NOISY = device(
    2, noise={"spread": "20%"}, availability={"mean_uptime": "300 ms", "restart": "9 ms"}
)
RANDOM = stream({"poisson": "200 Hz"}, devices=["npu", "dsp"], fallback="next")


def test_a_seed_gives_the_same_bytes_in_another_process(tmp_path, cli):
    streams = {"a": RANDOM, "b": RANDOM | {"arrival": {"after": "a", "mean_fan_out": 1}}}
    faults = [fault("error", probability=0.1), fault("busy", "dsp", probability=0.2)]
    generate = {"prompt": {"mean": 4, "spread": "50%", "max": 8}, "tokens": {"min": 1, "max": 5}}
    chat = {"model": tiny_decoder(), "precision": "w4a16", "generate": generate}
    streams["chat"] = RANDOM | chat | {"arrival": {"poisson": "9 Hz"}}
    streams["b"] |= {"model": saved(forked_model), "executor": "parallel", "placement": "fastest"}
    dsp = {"latency": {"per_invoke": "4 ms", "activation_bandwidth": "1 GB/s"}}
    keys = {"faults": faults, "replications": 2, "memory_bandwidth": "100 kB/s"}
    write_yaml(tmp_path / "s.yaml", scenario(streams, npu=NOISY, dsp=dsp, **keys))
    arguments = ["simulate", str(tmp_path / "s.yaml"), "--json", "--seed"]

    elsewhere = subprocess.check_output(
        [sys.executable, "-m", "nnhal", *arguments, "7"],
        env=os.environ | {"PYTHONHASHSEED": "123"},
        cwd=tmp_path,
        text=True,
    )

    assert cli(*arguments, 7).stdout == elsewhere
    assert cli(*arguments, 8).json["streams"] != json.loads(elsewhere)["streams"]


def test_another_stream_or_fault_does_not_disturb_the_random_numbers():
    flaky = fault("error", probability=0.1)
    other = stream({"poisson": "50 Hz"}, devices=["cpu"])

    alone = run(RANDOM, npu=NOISY, faults=[flaky])
    beside = run(
        {"other": other, "s": RANDOM},
        npu=NOISY,
        faults=[fault("slowdown", "cpu", factor=2, probability=0.5), flaky],
    )

    assert np.array_equal(alone.requests["s"].end_ns, beside.requests["s"].end_ns)


def test_a_request_has_the_same_noise_under_another_load():
    npu = device(2, noise={"spread": "20%"})

    alone = run(RANDOM, npu=npu)
    crowded = run({"rival": stream(priority="high"), "s": RANDOM}, npu=npu)

    assert np.array_equal(alone.requests["s"].service_ns, crowded.requests["s"].service_ns)
    assert not np.array_equal(alone.requests["s"].end_ns, crowded.requests["s"].end_ns)
