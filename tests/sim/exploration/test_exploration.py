import pytest

from hal.errors import BadInput, HalWarning
from hal.io.yaml_files import parse_yaml
from sim import explore, simulate
from tests.support.scenarios import device, fault, scenario, stream

WATCHED = {"availability": {"watchdog": "20 ms", "restart": "20 ms"}}
TANH_ON_DSP = {"pins": {"TANH": "dsp"}, "devices": ["npu", "dsp"], "fallback": "none"}


def short(streams, **keys):
    return scenario(streams, "100 ms", **{"npu": device(2, **WATCHED), **keys})


def two_devices(**keys):
    return short(stream(devices=["npu", "dsp"], fallback="next"), dsp=device(4, **WATCHED), **keys)


def pair_places(exploration):
    return [tuple(finding.places) for finding in exploration.findings if len(finding.faults) == 2]


def test_without_a_fallback_every_kind_but_a_slowdown_does_harm_at_a_step():
    found = explore(short(stream(fallback="none")), pairs=0)

    harm = {
        f.faults[0]["kind"]: f.problems[0].kind
        for f in found.findings
        if f.faults[0]["call"] == "execute"
    }
    losing = ("error", "hang", "busy", "offline", "crash", "absent")
    assert harm == dict.fromkeys(losing, "lost")
    assert found.singles == 7 + 7


def test_each_preparation_and_step_of_each_stream_is_struck():
    streams = {"a": stream(**TANH_ON_DSP), "b": stream(fallback="none")}

    found = explore(short(streams), kinds=["error"], pairs=0)

    steps = [("npu", "operation 0", "a"), ("dsp", "operation 1", "a"), ("npu", "operation 2", "a")]
    assert {f.places[0]: f.problems[0].message for f in found.findings} == {
        f"{name} {verb} {operations} of {owner}": f"{owner}: {lost} lost"
        for name, operations, owner in [*steps, ("npu", "operations 0-2", "b")]
        for verb, lost in (("preparing", "10 requests"), ("executing", "1 request"))
    }


def test_a_fault_on_the_fallback_fails_only_together_with_the_first():
    found = explore(short(stream(fallback="cpu")), kinds=["error"])

    assert len(pair_places(found)) == len(found.findings)
    assert (
        "npu executing operations 0-2 of s",
        "cpu executing operations 0-2 of s",
    ) in pair_places(found)
    assert found.untried_pairs == 0


def test_a_device_is_struck_again_as_it_recovers():
    plan = two_devices(expect={"s": {"fell_back": {"max": 2}}})

    found = explore(plan, kinds="crash", devices="NPU")

    assert (
        "npu executing operations 0-2 of s",
        "npu preparing again after its restart",
    ) in pair_places(found)


def test_every_finding_is_reproduced_by_its_line_and_needs_all_its_faults():
    plan = two_devices(expect={"s": {"failed": {"max": 0}, "max": {"max": "15 ms"}}})

    def fails(faults):
        return not simulate(plan, overrides={"faults": faults}).passed

    found = explore(plan, kinds=["slowdown", "offline"])

    assert {len(finding.faults) for finding in found.findings} == {1, 2}
    with pytest.warns(HalWarning, match="never fired"):
        for finding in found.findings:
            faults = parse_yaml(finding.yaml, "line").plain()["faults"]
            assert fails(faults)
            assert len(faults) == 1 or not any(fails([each]) for each in faults)


def test_a_scenario_that_survives_every_fault_passes_unless_wrong_outputs_are_asked_for():
    assert explore(two_devices(), pairs=0).passed
    assert not explore(two_devices(), kinds="error, wrong_output", pairs=0).passed


def test_a_hang_without_a_watchdog_is_a_finding():
    found = explore(two_devices(npu=device(2)), kinds=["hang"], pairs=0)

    harm = {f.faults[0]["call"]: f.problems[0].kind for f in found.findings}
    assert harm == {"prepare": "stuck", "execute": "stuck"}


def test_what_is_wrong_without_faults_is_not_blamed_on_them():
    overloaded = short(stream("1000 Hz", drop="stale"), expect={"s": {"dropped": {"max": 0}}})

    with pytest.warns(HalWarning, match="not met even without faults"):
        found = explore(overloaded, kinds=["wrong_output"], pairs=0)

    assert [problem.kind for f in found.findings for problem in f.problems] == ["wrong_output"]


def test_steps_are_struck_after_the_warm_up_and_in_place_of_the_scenarios_faults():
    plan = short(stream(fallback="none"), warm_up="25 ms", faults=[fault("absent")])

    found = explore(plan, kinds=["error"], pairs=0)

    assert found.findings[-1].faults == [fault("error", call="execute", at="30 ms", nth=1)]


def test_the_bound_on_pairs_holds_and_what_it_leaves_out_is_counted():
    whole = explore(two_devices(), kinds=["error"])

    part = explore(two_devices(), kinds=["error"], pairs=2)

    assert (part.pairs, part.untried_pairs) == (2, whole.pairs - 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kinds": ["crush"]}, "crush"),
        ({"devices": ["tpu"]}, "unknown device `tpu`"),
        ({"devices": ["cpu"]}, "no call for these faults to strike"),
        ({"pairs": -1}, "cannot be negative"),
    ],
)
def test_mistakes_are_refused(keys, message):
    with pytest.raises(BadInput, match=message):
        explore(two_devices(), **keys)


def test_too_much_work_is_refused(monkeypatch):
    monkeypatch.setattr("sim.exploration.exploring.MAX_EXPLORED_REQUESTS", 209)

    with pytest.raises(BadInput, match="21 runs of 10 requests; the limit is 209"):
        explore(two_devices())
