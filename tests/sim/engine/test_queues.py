"""Devices under load."""

import pytest
from pytest import approx

from hal.errors import BadInput
from sim.engine import Run
from sim.scenario import load_study
from tests.support.scenarios import (
    dense_model,
    device,
    fault,
    latencies_ms,
    once,
    routes,
    run,
    saved,
    scenario,
    stream,
)

RIVALS = {
    "first": once(0),
    "lax": once(1, deadline="90 ms"),
    "urgent": once(2, deadline="50 ms", priority="low"),
    "important": once(3, priority="high"),
}


def ends_ms(result):
    return {name: requests.end_ns[0] / 1e6 for name, requests in result.requests.items()}


@pytest.mark.parametrize(
    ("scheduling", "order"),
    [
        ("fifo", ["first", "lax", "urgent", "important"]),
        ("priority", ["first", "important", "lax", "urgent"]),
        ("deadline", ["first", "urgent", "lax", "important"]),
    ],
)
def test_a_device_serves_in_the_order_of_its_scheduling(scheduling, order):
    result = run(RIVALS, npu=device(10, scheduling=scheduling))

    assert ends_ms(result) == dict(zip(order, [10, 20, 30, 40], strict=True))


def test_of_simultaneous_arrivals_the_higher_priority_goes_first():
    assert ends_ms(run({"low": once(0), "high": once(0, priority="high")})) == {"high": 2, "low": 4}


def preempting(**keys):
    return {"latency": {"per_operation": "10 ms"}, "preemption": True, **keys}


def test_preemption_waits_for_the_end_of_the_operation_and_loses_no_work():
    streams = {"low": once(0), "later": once(1), "high": once(12, priority="high")}

    result = run(streams, npu=preempting())

    assert ends_ms(result) == {"high": 50, "low": 60, "later": 90}
    assert result.streams["low"]["latency_parts_ms"]["queueing"] == 30
    assert result.devices["npu"]["steps"] == 3


def test_the_last_operation_is_not_preempted():
    result = run({"low": once(0), "high": once(21, priority="high")}, npu=preempting())

    assert ends_ms(result) == {"low": 30, "high": 60}


def test_one_urgent_step_preempts_only_the_least_important_core():
    streams = {"mid": once(0), "low": once(0, priority="low"), "high": once(5, priority="high")}

    assert ends_ms(run(streams, npu=preempting(cores=2))) == {"mid": 30, "high": 40, "low": 50}


def test_an_outage_wastes_the_work_of_a_preempted_step():
    streams = {"low": once(0), "high": once(5, priority="high")}

    result = run(streams, npu=preempting(), faults=[fault("offline", at="15 ms")])

    assert [result.streams[name]["latency_parts_ms"]["wasted"] for name in streams] == [10, 5]


def test_a_full_queue_drops_the_newcomer_and_that_is_a_miss():
    burst = stream({"periodic": "1 s", "burst": 5}, deadline="1 s")

    result = run(burst, npu=device(2, queue_limit=2))

    assert [route.ending for route in routes(result)] == ["completed"] * 3 + ["dropped"] * 2
    assert result.streams["s"]["deadline_misses"] == 2


def test_a_stale_frame_gives_way_to_a_newer_one():
    result = run(stream("10 ms", drop="stale"), "60 ms", npu=device(24))

    assert result.requests["s"].ended("completed").nonzero()[0].tolist() == [0, 2, 4, 5]


def test_a_stale_frame_frees_its_place_in_a_bounded_queue():
    result = run(stream("10 ms", drop="stale"), "40 ms", npu=device(50, queue_limit=1))

    assert [route.cause for route in routes(result)] == [
        "",
        *["a newer request had arrived"] * 2,
        "",
    ]


def test_a_late_request_is_dropped_only_if_the_stream_asks():
    burst = {"periodic": "1 s", "burst": 5}

    kept, dropped = (
        run(stream(burst, deadline="5 ms", drop=rule)).streams["s"] for rule in ("never", "late")
    )

    assert (kept["completed"], kept["deadline_misses"]) == (5, 3)
    assert (dropped["completed"], dropped["deadline_misses"]) == (3, 3)


@pytest.mark.parametrize(
    ("arrival", "unstable"),
    [
        ({"poisson": "750 Hz"}, True),
        ({"periodic": "510 Hz"}, True),
        ({"periodic": "1 kHz", "start": "4.5 s"}, True),
        ({"periodic": "500 Hz"}, False),
        ({"poisson": "450 Hz"}, False),
        ({"closed_loop": 50}, False),
        ({"periodic": "1 s", "burst": 400}, False),
        ({"mlperf": "offline", "burst": 4000}, False),
    ],
)
def test_a_stream_is_unstable_only_if_its_backlog_keeps_growing(arrival, unstable):
    assert run(stream(arrival), "5 s").streams["s"]["unstable"] is unstable


def test_a_backlog_that_would_fill_the_memory_ends_the_run(monkeypatch):
    monkeypatch.setattr("sim.scenario.limits.MAX_IN_FLIGHT", 1000)

    with pytest.raises(BadInput, match="would be waiting at once; the limit is 1,000"):
        run(stream("1 MHz"), faults=[fault("slowdown", factor=2)])


def test_a_certain_overload_is_refused_before_any_request_arrives():
    study = load_study(scenario(stream({"poisson": "100 kHz"}), "100 s"))
    replication = Run(study, seed=1)

    # Ten million arrive, and the NPU serves 500 a second.
    with pytest.raises(BadInput, match="9,950,000 requests would be waiting at once"):
        replication.run()
    assert replication.flows["s"].arrived == 0


def test_utilization_leaves_out_the_work_after_the_duration():
    assert run(once(5), "10 ms", npu=device(100)).devices["npu"]["utilization"] == 0.5


def test_an_idle_device_takes_time_to_wake():
    npu = device(2, wake_up={"after_idle": "20 ms", "takes": "1 ms"})

    result = run(stream({"periodic": "50 ms", "burst": 2}), "100 ms", npu=npu)

    assert latencies_ms(result) == [2, 4, 3, 5]


def test_noise_has_a_tail():
    npu = device(2, noise={"tail_probability": "5%", "tail_factor": 4})

    latencies = latencies_ms(run(npu=npu, duration="40 s"))

    assert set(latencies) == {2, 8}
    assert latencies.count(8) / 4000 == approx(0.05, abs=0.01)


def two_models(npu, **keys):
    streams = {
        name: stream({"periodic": "100 ms", "start": start}, model=saved(dense_model, name, units))
        for name, units, start in (("a", 100, 0), ("b", 50, "50 ms"))
    }
    return run(streams, "300 ms", npu=npu, **keys)


@pytest.mark.parametrize(("on_chip", "switch_ms"), [("120 kB", 1.004), ("151 kB", 0)])
def test_models_that_do_not_fit_on_chip_together_pay_to_switch(on_chip, switch_ms):
    latency = {"per_invoke": "2 ms", "on_chip_memory": on_chip, "weight_bandwidth": "100 MB/s"}

    result = two_models({"latency": latency})

    assert latencies_ms(result, "a") == approx([2, 2 + switch_ms, 2 + switch_ms])
    assert result.streams["a"]["latency_parts_ms"]["transfer"] == approx(switch_ms * 2 / 3)


def test_a_memory_limit_sends_the_model_that_does_not_fit_to_the_cpu():
    streams = two_models(device(2, memory_limit="120 kB")).streams

    assert (streams["a"]["device_share"], streams["b"]["device_share"]) == ({"npu": 1}, {"cpu": 1})
    assert streams["b"]["fallbacks_by_cause"] == {"RESOURCE_EXHAUSTED_TRANSIENT": 3}


@pytest.mark.parametrize(
    ("keys", "first_ms"),
    [({}, 2), ({"cold_start": True}, 52), ({"cold_start": True, "compile_cache": True}, 7)],
)
def test_only_a_cold_start_waits_for_the_compiler(keys, first_ms):
    npu = {"latency": {"per_invoke": "2 ms", "compile": {"per_model": "50 ms"}}}

    result = run(stream("100 ms"), "200 ms", npu=npu, **keys)

    assert latencies_ms(result) == [first_ms, 2]
    assert result.requests["s"].compiling_ns.tolist() == [(first_ms - 2) * 1e6, 0]


def test_latency_is_split_into_transfer_and_compute():
    npu = {"latency": {"per_invoke": "2 ms", "per_transfer": "500 us"}}

    parts = run(npu=npu).streams["s"]["latency_parts_ms"]

    assert parts == {"queueing": 0, "compiling": 0, "transfer": 1, "compute": 2, "wasted": 0}


def test_waiting_is_given_by_device():
    result = run(stream({"periodic": "1 s", "burst": 3}))

    assert result.streams["s"]["waiting_ms"] == {"npu": (0 + 2 + 4) / 3}
