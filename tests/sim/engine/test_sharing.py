"""Devices that share memory bandwidth or heat, against hand calculations."""

import math

import numpy as np
import pytest

from drivers import load_platform
from hal import BadInput, ModelBuilder
from sim.scenario import load_study
from tests.support.scenarios import (
    MS,
    dense_model,
    device,
    devices_used,
    fault,
    latencies_ms,
    once,
    run,
    saved,
    scenario,
    stream,
)

pytestmark = pytest.mark.filterwarnings("ignore::hal.HalWarning")


def reading(megabytes):
    """RELUs that each read half a megabyte and write as much."""
    builder = ModelBuilder("reading")
    x = builder.input((1, 125_000))
    for _ in range(megabytes):
        x = builder.relu(x)
    return builder.build(x)


def asking(rate, **keys):
    """A device that alone moves this many megabytes a millisecond."""
    return {"latency": {"activation_bandwidth": f"{rate} GB/s"}, **keys}


def job(on, megabytes, at_ms=0, **keys):
    return once(at_ms, model=saved(reading, megabytes), devices=[on], **keys)


def ends_ms(result):
    return {name: requests.end_ns[0] / MS for name, requests in result.requests.items()}


def test_the_bandwidth_is_shared_max_min_fairly_as_steps_begin_and_end():
    streams = {"a": job("npu", 40), "b": job("dsp", 10, at_ms=1), "c": job("cpu", 20, at_ms=2)}

    result = run(streams, npu=asking(8), dsp=asking(2), cpu=asking(5), memory_bandwidth="10 GB/s")

    # Until 2 ms all get what they ask for, and `a` moves 16 MB. Then `b` keeps its 2 GB/s, and the
    # others have 4 each. At 6 ms `b` ends, `a` has 8 MB left and `c` 4. They get 5 each, and `c`
    # ends at 6.8. The last 4 MB of `a` go at its own 8 GB/s.
    assert ends_ms(result) == {"a": 7.3, "b": 6, "c": 6.8}
    parts = {name: figures["latency_parts_ms"] for name, figures in result.streams.items()}
    assert [parts[name]["bandwidth"] for name in "abc"] == [2.3, 0, 0.8]
    assert [parts[name]["compute"] for name in "abc"] == [5, 5, 4]
    assert [parts[name]["queueing"] for name in "abc"] == [0, 0, 0]
    assert "memory_bandwidth" in result.assumed["npu"]


def test_without_the_key_devices_do_not_affect_each_other():
    result = run({"a": job("npu", 40), "b": job("dsp", 40)}, npu=asking(8), dsp=asking(8))

    assert ends_ms(result) == {"a": 5, "b": 5}
    assert "bandwidth" not in result.streams["a"]["latency_parts_ms"]


def test_a_step_alone_is_held_back_alike_in_a_plan_a_run_and_a_simulation():
    platform = {"devices": {"npu": asking(8)}, "memory_bandwidth": "2 GB/s"}
    model, x = reading(4), np.zeros((1, 125_000), np.float32)

    simulated = run(job("npu", 4), npu=asking(8), memory_bandwidth="2 GB/s")

    assert load_platform(platform).plan(model, devices=["npu"]).latency_ms == 2
    assert load_platform(platform).run(model, x, devices=["npu"]).latency_ms == 2
    assert latencies_ms(simulated) == [2]
    assert simulated.streams["s"]["latency_parts_ms"]["bandwidth"] == 1.5


def test_a_slowed_step_asks_for_less():
    streams = {"a": job("npu", 10), "b": job("dsp", 10)}
    slow = [fault("slowdown", factor=5)]

    result = run(streams, npu=asking(10), dsp=asking(10), memory_bandwidth="10 GB/s", faults=slow)

    assert ends_ms(result) == {"a": 5, "b": 10 / 8}


def test_a_crash_frees_the_bandwidth_of_its_step():
    streams = {"a": job("npu", 40, fallback="none"), "b": job("dsp", 20)}
    crash = [fault("crash", at="2 ms")]

    result = run(streams, npu=asking(10), dsp=asking(10), memory_bandwidth="10 GB/s", faults=crash)

    assert ends_ms(result) == {"a": 2, "b": 2 + 10 / 10}


def test_a_watchdog_ends_a_step_that_starves_for_too_long():
    streams = {"a": job("npu", 20), "b": job("dsp", 40)}
    npu = asking(10, availability={"watchdog": "3 ms"})

    result = run(streams, npu=npu, dsp=asking(10), memory_bandwidth="10 GB/s")

    assert (ends_ms(result)["a"], devices_used(result, "a")) == (3 + 8, ["cpu"])
    assert ends_ms(result)["b"] == 3 + 25 / 10


def test_a_starved_step_is_pre_empted_where_its_operation_really_ends():
    streams = {
        "low": job("npu", 4, priority="low"),
        "rival": job("dsp", 40),
        "high": job("npu", 1, at_ms=3, priority="high"),
    }

    result = run(streams, npu=asking(1, preemption=True), dsp=asking(1), memory_bandwidth="1 GB/s")

    # At half pace an operation takes 2 ms, so the one in hand at 3 ms ends at 4.
    assert ends_ms(result) == {"low": 10, "rival": 45, "high": 6}
    assert result.streams["low"]["latency_parts_ms"]["bandwidth"] == 4


def test_weights_that_ask_nothing_of_the_shared_bandwidth_are_a_warning():
    def warnings_of(**latency):
        dense = once(0, model=saved(dense_model, "dense", 8))
        return run(dense, npu={"latency": latency}, memory_bandwidth="1 GB/s").warnings

    (warning,) = warnings_of(per_invoke="1 ms")
    assert "its weights take none of the platform's `memory_bandwidth`" in warning
    assert not warnings_of(weight_bandwidth="1 GB/s")


def test_a_stream_without_a_model_is_a_warning_where_bandwidth_is_short():
    def warnings_of(bandwidth):
        known = {"takes": {"dsp": "1 ms"}, "arrival": {"periodic": "1 s"}}
        streams = {"known": known, "reader": once(0, model=saved(reading, 4))}
        return run(streams, npu=asking(2), memory_bandwidth=bandwidth).warnings

    expected = "stream known: takes none of the `memory_bandwidth`, as it has no `model`"
    assert warnings_of("1 GB/s") == [expected]
    assert not warnings_of("3 GB/s")


ZONE = {"resistance": "10 C/W", "time_constant": "1 s"}


def test_a_zone_has_one_temperature_from_the_power_of_all_its_devices():
    npu = device(1000, power={"active": "2 W"})
    dsp = device(1000, power={"active": "3 W"})
    cpu = device(8, power={"active": "9 W", "idle": "1 W"})
    streams = {"a": once(0), "b": once(0, devices=["dsp"])}

    result = run(streams, npu=npu, dsp=dsp, cpu=cpu, thermal=ZONE)

    expected_c = 25 + 10 * (2 + 3 + 1) * (1 - math.exp(-1))
    for figures in result.devices.values():
        assert figures["final_temperature_c"] == pytest.approx(expected_c)
    assert [figures["energy_j"] for figures in result.devices.values()] == pytest.approx([2, 3, 1])


def test_one_device_throttles_another_in_its_zone_and_none_outside():
    def slowest_ms(zoned):
        zone = ZONE | {"devices": zoned, "throttle": {"above": "40 C", "speed": "50%"}}
        streams = {"s": stream("10 Hz"), "heater": once(0, devices=["dsp"])}
        npu, dsp = device(2, power={"active": "1 mW"}), device(1000, power={"active": "5 W"})
        result = run(streams, npu=npu, dsp=dsp, thermal=zone)
        return max(latencies_ms(result)), result.devices["npu"]["first_throttled_ms"]

    # 15 of the 50 degrees are reached after -ln(0.7) s, which the next sample notices.
    assert slowest_ms(["npu", "dsp"]) == (4, pytest.approx(356.7, abs=2.5))
    assert slowest_ms(["dsp"]) == (2, None)


@pytest.mark.parametrize(
    ("zones", "message"),
    [
        (ZONE | {"devices": ["dsp"]}, "heat comes from power"),
        (ZONE | {"devices": ["nup"]}, "nup"),
        ([ZONE, ZONE], "`npu` is already in another zone"),
    ],
)
def test_a_zone_that_makes_no_sense_is_refused(zones, message):
    with pytest.raises(BadInput, match=message):
        load_study(scenario(npu=device(2, power={"active": "1 W"}), thermal=zones))
