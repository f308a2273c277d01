"""Streams that give the time of their model on each device."""

import pytest

from hal import BadInput
from sim.scenario import load_study
from tests.support.scenarios import device, devices_used, fault, latencies_ms, run, saved, scenario

TAKES = {"cpu": "12 ms", "NPU": "1.5 ms", "dsp": "3 ms"}


def known(**keys):
    return {"takes": TAKES, "arrival": {"periodic": "100 ms"}, **keys}


def test_the_quickest_device_is_preferred_and_queues_as_usual():
    result = run(known(arrival={"periodic": "1 s", "burst": 3}), npu={"description": "no costs"})

    assert latencies_ms(result) == [1.5, 3, 4.5]
    assert not result.warnings


@pytest.mark.parametrize(("fallback", "expected_ms"), [("cpu", 12), ("next", 3)])
def test_it_falls_back_at_the_other_devices_time(fallback, expected_ms):
    outage = fault("offline", at="50 ms", duration="100 ms")

    result = run(known(fallback=fallback), "300 ms", faults=[outage])

    assert latencies_ms(result) == [1.5, expected_ms, 1.5]


def test_with_a_model_it_outranks_support_and_cost_and_other_devices_keep_theirs():
    npu = device(2, supports={"operations": ["TANH"]})
    stream = known(model=saved(), takes={"npu": "1.5 ms"})

    result = run(stream, "200 ms", npu=npu, faults=[fault("offline", at="50 ms")])

    assert (latencies_ms(result), devices_used(result)) == ([1.5, 8], ["npu", "cpu"])


def test_a_fallback_whose_time_is_unknown_is_not_invented():
    result = run(known(takes={"npu": "1 ms"}), "200 ms", faults=[fault("offline", at="50 ms")])

    assert result.streams["s"]["failed"] == 1
    assert "`takes` has no time for it" in result.warnings[0]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"takes": {}}, "the key `model` is missing"),
        ({"takes": {"nup": "1 ms"}}, "nup"),
        ({"takes": {"npu": 1.5}}, "unit"),
        ({"takes": {"npu": "1 ms"}, "devices": ["dsp"]}, "`takes` has no time for `dsp`"),
        ({"verify": "10%"}, "no `model` to compute"),
    ],
)
def test_what_makes_no_sense_is_refused(keys, message):
    with pytest.raises(BadInput, match=message):
        load_study(scenario(known(**keys)))
