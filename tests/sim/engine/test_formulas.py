"""The simulator against queueing theory and physics."""

import math

import numpy as np
import pytest
from pytest import approx

from sim.engine.run import Run
from sim.scenario.study import load_study
from tests.support.scenarios import MS, device, latencies_ms, run, scenario, stream


def test_several_cores_with_exponential_service_have_erlangs_latency():
    cores, load = 3, 2.1
    queueing = load**cores / math.factorial(cores) * cores / (cores - load)
    waits = queueing / (sum(load**k / math.factorial(k) for k in range(cores)) + queueing)
    npu = device(1, cores=cores, noise={"distribution": "exponential"})

    result = run(stream({"poisson": "2100 Hz"}), "40 s", npu=npu)

    assert result.streams["s"]["latency_ms"]["mean"] == approx(1 + waits / (cores - load), rel=0.03)
    assert result.devices["npu"]["utilization"] == approx(load / cores, rel=0.02)


def test_noisy_service_has_the_pollaczek_khinchine_latency():
    load, spread = 0.6, 0.5

    result = run(stream({"poisson": "600 Hz"}), "80 s", npu=device(1, noise={"spread": spread}))

    wait_ms = load * (1 + spread**2) / (2 * (1 - load))
    assert result.streams["s"]["latency_parts_ms"]["queueing"] == approx(wait_ms, rel=0.05)
    assert result.requests["s"].service_ns.std() / MS == approx(spread, rel=0.03)


def test_the_number_in_the_system_follows_littles_law():
    study = load_study(scenario(stream({"poisson": "350 Hz"}), "60 s"))
    replication, counts = Run(study, seed=3), []
    flow = replication.flows["s"]

    for time_ns in range(3 * MS, 60_000 * MS, 3 * MS):
        replication.calendar.at(time_ns, 0, lambda _: counts.append(flow.arrived - flow.log.ended))
    replication.run()

    requests = replication.requests("s")
    assert np.mean(counts) == approx(
        len(requests) / 60 * requests.latency_ns.mean() / 1e9, rel=0.02
    )


def test_a_queue_of_no_places_drops_as_erlangs_loss_formula_says():
    result = run(stream({"poisson": "1 kHz"}), "20 s", npu=device(2, cores=2, queue_limit=0))

    assert 1 - result.streams["s"]["availability"] == approx(2 / (1 + 2 + 2), abs=0.01)


def warm_device(**thermal):
    heat = {"ambient": "25 C", "resistance": "10 C/W", "time_constant": "1 s", **thermal}
    return device(5, power={"active": "5 W", "idle": "1 W"}, thermal=heat)


def test_the_temperature_settles_at_ambient_plus_resistance_times_mean_power():
    npu = run(stream("100 Hz"), "15 s", npu=warm_device()).devices["npu"]

    assert (npu["power_w"], npu["energy_j"]) == approx((3, 45))
    assert npu["final_temperature_c"] == approx(25 + 10 * 3, abs=0.1)


def test_the_temperature_rises_with_the_time_constant():
    npu = run(stream({"closed_loop": 1}), "1 s", npu=warm_device()).devices["npu"]

    assert npu["final_temperature_c"] == approx(25 + 50 * (1 - math.exp(-1)))


def test_throttling_holds_the_temperature_inside_the_hysteresis_band():
    npu = warm_device(throttle={"above": "60 C", "speed": "50%"}, hysteresis="5 C")

    result = run(stream({"closed_loop": 1}), "10 s", npu=npu)

    first_slow = latencies_ms(result).index(10)
    assert set(latencies_ms(result)) == {5, 10}
    assert first_slow * 0.005 == approx(math.log(50 / 15), abs=0.005)
    later = [sample.temperature_c for sample in result.samples["npu"] if sample.time_ns > 2e9]
    assert (min(later), max(later)) == approx((55, 60), abs=0.2)
    # Cooling from 60 C to 55 C towards 45 C, and heating back towards 75 C.
    cooling_s, heating_s = math.log(15 / 10), math.log(20 / 15)
    share = cooling_s / (cooling_s + heating_s) * (10 - first_slow * 0.005) / 10
    assert result.devices["npu"]["throttled"] == approx(share, abs=0.02)


@pytest.mark.parametrize("trace", [False, True])
def test_energy_counts_every_moment_of_work_with_or_without_the_short_cut(trace):
    npu = device(8, cores=2, power={"active": "3 W", "idle": "1 W"})
    outage = {"kind": "offline", "device": "npu", "at": "503 ms", "duration": "5 ms"}
    result = run(duration="995 ms", npu=npu, faults=[outage], trace=trace)
    # 98 whole steps, one cut short by the outage after 3 ms, and 5 ms of the last.
    assert result.devices["npu"]["energy_j"] == approx(0.995 + 2 * (98 * 8 + 3 + 5) / 1000)
