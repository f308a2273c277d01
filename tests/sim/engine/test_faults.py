"""Requests arrive every 10 ms; the NPU takes 2 ms, the DSP 4 ms and the CPU 8 ms."""

import pytest
from pytest import approx

from hal.errors import BadInput, HalWarning
from sim.simulation import simulate
from tests.support import computing
from tests.support.scenarios import (
    MS,
    device,
    devices_used,
    fault,
    latencies_ms,
    routes,
    run,
    scenario,
    stream,
)

NEXT = stream(devices=["npu", "dsp"], fallback="next")
SLOW_TO_COMPILE = {"latency": {"per_invoke": "2 ms", "compile": {"per_model": "20 ms"}}}


@pytest.mark.parametrize("kind", ["offline", "busy", "crash", "absent"])
def test_a_device_that_is_down_is_skipped_at_no_cost_and_used_the_moment_it_is_back(kind):
    result = run(NEXT, "50 ms", faults=[fault(kind, at="10 ms", duration="20 ms")])

    assert latencies_ms(result) == [2, 4, 4, 2, 2]
    assert result.streams["s"]["recovery_ms"]["max"] == 22
    assert result.faults["npu"] == [(10 * MS, 30 * MS, kind)]


@pytest.mark.parametrize(("kind", "latency_ms"), [("offline", 5), ("crash", 5), ("busy", 2)])
def test_an_outage_fails_the_step_in_flight_unless_the_device_is_only_busy(kind, latency_ms):
    result = run(NEXT, "10 ms", faults=[fault(kind, at="1 ms", duration="5 ms")])

    assert latencies_ms(result) == [latency_ms]


def test_a_step_that_ends_as_the_fault_begins_has_completed():
    assert devices_used(run(NEXT, "10 ms", faults=[fault("crash", at="2 ms")])) == ["npu"]


def test_queued_steps_are_rerouted_in_order():
    burst = NEXT | {"arrival": {"periodic": "1 s", "burst": 4}}

    result = run(burst, faults=[fault("offline", at="3 ms")])

    assert latencies_ms(result) == [2, 7, 11, 15]
    assert result.requests["s"].wasted_ns.tolist() == [0, MS, 0, 0]


@pytest.mark.parametrize(("kind", "on_dsp"), [("offline", 1), ("crash", 3)])
def test_only_a_crash_makes_the_device_prepare_again_while_the_fallback_serves(kind, on_dsp):
    faults = [fault(kind, at="5 ms", duration="10 ms")]

    result = run(NEXT, "60 ms", npu=SLOW_TO_COMPILE, faults=faults)

    assert devices_used(result) == ["npu"] + ["dsp"] * on_dsp + ["npu"] * (5 - on_dsp)


def test_without_recovery_a_crash_lasts_for_ever():
    result = run(stream(recovery="never"), "40 ms", faults=[fault("crash", at="5 ms")])

    assert devices_used(result) == ["npu", "cpu", "cpu", "cpu"]
    assert result.streams["s"]["recovery_ms"]["recovered"] is False


def test_a_request_with_nowhere_left_lists_every_cause():
    faults = [fault("error", name) for name in ("npu", "dsp", "cpu")]

    result = run(NEXT, "10 ms", faults=faults)

    assert latencies_ms(result) == [14]
    assert all(f"{name}: execute failed" in routes(result)[0].cause for name in result.devices)


def test_the_watchdog_ends_a_hang_and_restarts_the_device():
    npu = device(2, availability={"watchdog": "5 ms", "restart": "10 ms"})

    result = run(NEXT, "40 ms", npu=npu, faults=[fault("hang", at="10 ms")])

    assert latencies_ms(result) == [2, 9, 4, 2]
    assert result.devices["npu"]["restarts"] == 1


@pytest.mark.parametrize("call", ["execute", "prepare", "supports"])
def test_a_hang_without_a_watchdog_is_diagnosed(call):
    with pytest.raises(BadInput, match=r"devices\.npu: the call hangs, and no watchdog"):
        run(faults=[fault("hang", call=call)])


@pytest.mark.parametrize("kind", ["hang", "error"])
def test_a_failed_support_query_is_not_silent(kind):
    npu = device(2, availability={"watchdog": "1 s"})

    result = run(npu=npu, faults=[fault(kind, call="supports")])

    assert result.streams["s"]["device_share"] == {"cpu": 1}
    assert "npu gets no operation: the support query failed" in result.warnings[0]


def test_the_severest_of_overlapping_slowdowns_holds():
    faults = [
        fault("slowdown", factor=2, at="10 ms", duration="30 ms"),
        fault("slowdown", factor=3, at="20 ms", duration="10 ms"),
    ]

    assert latencies_ms(run(duration="50 ms", faults=faults)) == [2, 4, 6, 4, 2]


def test_a_window_can_repeat():
    faults = [fault("offline", at="10 ms", duration="10 ms", every="30 ms", times=2)]

    assert latencies_ms(run(NEXT, "80 ms", faults=faults)) == [2, 4, 2, 2, 4, 2, 2, 2]


def test_a_call_can_set_off_an_outage():
    faults = [fault("crash", nth=2, duration="15 ms")]

    assert latencies_ms(run(NEXT, "40 ms", faults=faults)) == [2, 4, 4, 2]


def test_a_transient_error_is_retried_after_a_doubling_back_off():
    faults = [fault("error", status="resource_exhausted_transient", times=2)]

    result = run(stream(retries=2, backoff="1 ms"), "10 ms", faults=faults)

    assert (latencies_ms(result), devices_used(result)) == ([2 + 1 + 2 + 2 + 2], ["npu"])


def test_a_fault_with_a_probability_strikes_that_share_of_calls():
    result = run(NEXT, "50 s", faults=[fault("error", probability="10%")])

    assert result.streams["s"]["fallbacks_by_cause"]["OP_FAILED"] == approx(500, rel=0.15)


def test_a_full_fallback_wastes_the_steps_before_it():
    npu = device(2, supports={"operations": "RELU"})

    result = run(duration="10 ms", npu=npu, faults=[fault("error", "cpu", nth=1)])

    parts = result.streams["s"]["latency_parts_ms"]
    assert (devices_used(result), parts["wasted"], parts["compute"]) == (["cpu"], 10, 8)


def test_a_stream_that_cannot_be_compiled_fails_every_request():
    result = run(stream(fallback="none"), faults=[fault("error", call="prepare")])

    assert result.streams["s"]["failed"] == 100
    assert "cannot be compiled" in result.warnings[0]


def test_only_verification_catches_a_silently_wrong_output():
    faults = [fault("wrong_output", at="100 ms", duration="70 ms")]
    npu = device(2, supports={"operations": "RELU"})

    trusting, verifying = (run(stream(verify=v), npu=npu, faults=faults) for v in (0, "100%"))

    assert trusting.passed and trusting.streams["s"]["wrong_outputs"] is None
    assert not verifying.passed
    assert (verifying.streams["s"]["verified"], verifying.streams["s"]["wrong_outputs"]) == (100, 7)


def test_verification_does_not_take_a_fallback_for_a_wrong_output():
    result = run(NEXT | {"verify": "50%"}, faults=[fault("offline", at="500 ms")])

    assert result.passed
    assert 35 < result.streams["s"]["verified"] < 65


@pytest.mark.parametrize("late", [fault("crash", at="2 s"), fault("error", nth=101)])
def test_a_fault_that_never_fires_is_a_warning(late):
    with pytest.warns(HalWarning, match=f"never fired: {late['kind']} on npu"):
        simulate(scenario(faults=[late]))


@pytest.mark.parametrize(("driver", "wrong"), [("Moody", 0), ("Doubling", 100)])
def test_verification_judges_a_users_driver_by_the_reference(driver, wrong):
    compute = {"driver": f"{computing.__file__}:{driver}"}
    own = device(2, compute=compute, supports={"operations": ["RELU"]})

    result = run(stream(verify="100%"), npu=own)

    assert (result.streams["s"]["wrong_outputs"], result.passed) == (wrong, not wrong)
    assert any("npu is wrong" in each and "RELU" in each for each in result.warnings) == bool(wrong)


def test_a_trace_changes_no_figure():
    powered = device(0.37, power={"active": "1.3 W", "idle": "0.1 W"})
    plain, traced = (
        run(stream({"poisson": "900 Hz"}), npu=powered, trace=t) for t in (False, True)
    )
    assert traced.spans["npu"] and traced.to_json() == plain.to_json()


def test_an_outage_of_a_device_that_no_stream_wants_is_a_warning():
    (warning,) = run(faults=[fault("crash", "dsp", at="100 ms")]).warnings
    assert warning.endswith("crash on dsp (at: 100 ms); no work was placed on the device")
