"""The outside scenarios, whose answers are stated in their own comments."""

from pytest import approx

from sim.simulation import simulate
from tests.support.shared import shared


def answers(name):
    return simulate(shared(f"acceptance/{name}.yaml")).streams


def test_one_queue_has_the_pollaczek_khinchine_latency():
    assert answers("queue")["requests"]["latency_ms"]["mean"] == approx(3, rel=0.05)


def test_devices_in_tandem_wait_only_for_the_slowest():
    assert answers("tandem")["requests"]["latency_ms"]["mean"] == approx(4.25, rel=0.05)


def test_priorities_have_cobhams_latencies():
    streams = answers("priority")

    assert streams["urgent"]["latency_ms"]["mean"] == approx(1.571, rel=0.02)
    assert streams["background"]["latency_ms"]["mean"] == approx(3.857, rel=0.07)


def test_a_device_that_is_down_a_tenth_of_the_time_loses_no_frame():
    camera = answers("flaky")["camera"]

    assert 0.09 <= camera["fell_back"] / camera["arrived"] <= 0.11
    assert camera["completed"] == camera["arrived"] == 60_000


def outage(cli, fallback):
    setting = f"streams.camera.fallback={fallback}"
    return cli("simulate", shared("acceptance/outage.yaml"), "--set", setting, "--json")


def test_an_outage_with_the_next_device_meets_its_expectations(cli):
    outcome = outage(cli, "next")
    camera, npu = outcome.json["streams"]["camera"], outcome.json["devices"]["npu"]

    assert outcome.status == 0
    assert camera["latency_ms"] == {"mean": 2.6, "p50": 2, "p90": 4, "p95": 4, "p99": 4, "max": 4}
    assert (camera["fell_back"], camera["device_share"]) == (300, {"npu": 0.7, "dsp": 0.3})
    assert (npu["steps"], npu["utilization"], npu["uptime"]) == (700, 0.14, 0.7)


def test_an_outage_with_the_cpu_misses_deadlines(cli):
    outcome = outage(cli, "cpu")
    camera = outcome.json["streams"]["camera"]

    assert (outcome.status, camera["fell_back"], camera["deadline_misses"]) == (1, 300, 300)
    assert camera["latency_ms"]["mean"] == approx(3.8)


def test_an_outage_without_a_fallback_fails_requests(cli):
    outcome = outage(cli, "none")
    camera = outcome.json["streams"]["camera"]

    assert (outcome.status, camera["completed"], camera["failed"]) == (1, 700, 300)
    assert (camera["fell_back"], camera["deadline_misses"]) == (0, 300)
