import math

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import brentq
from scipy.stats import binom

from hal.errors import BadInput
from tests.support.scenarios import MS, device, fault, latencies_ms, run, stream


def arrivals_ms(result, name="s"):
    return (result.requests[name].arrival_ns / MS).tolist()


@pytest.mark.parametrize("rate", ["30 Hz", "30 fps", "1800/min"])
def test_a_period_of_no_whole_nanoseconds_does_not_drift(rate):
    assert run(stream(rate), "100 s").streams["s"]["arrived"] == 3000


def test_arrivals_keep_between_start_and_stop():
    result = run(stream({"periodic": "10 ms", "start": "5 ms", "stop": "35 ms", "burst": 2}))

    assert arrivals_ms(result) == [5, 5, 15, 15, 25, 25]
    assert latencies_ms(result) == [2, 4] * 3


def test_jitter_delays_each_arrival_by_up_to_its_length():
    result = run(stream({"periodic": "10 ms", "jitter": "4 ms"}), "10 s")

    delays_ms = np.array(arrivals_ms(result)) - 10 * np.arange(1000)
    assert 0 <= delays_ms.min() < 0.1 and 3.9 < delays_ms.max() <= 4


def test_a_client_thinks_between_an_answer_and_its_next_request():
    result = run(stream({"closed_loop": 2, "think": "3 ms"}), "11 ms")

    assert arrivals_ms(result) == [0, 0, 5, 7, 10]


def test_a_refused_client_waits_as_long_as_an_answer_would_take():
    faults = [fault("offline", at="2 ms", duration="5 ms")]

    result = run(stream({"closed_loop": 1}, fallback="none"), "10 ms", faults=faults)

    assert arrivals_ms(result) == [0, 2, 4, 6, 8]
    assert result.streams["s"]["failed"] == 3


def test_a_closed_loop_that_takes_no_time_is_diagnosed():
    with pytest.raises(BadInput, match="would never end"):
        run(stream({"closed_loop": 1}), npu=device(0))


def test_a_triggered_stream_is_timed_from_the_first_arrival_of_its_chain():
    streams = {
        "detect": stream("100 ms"),
        "classify": stream({"after": "detect", "fan_out": 3}, devices=["dsp"]),
        "label": stream({"after": "classify"}),
    }

    figures = run(streams).streams

    assert [figures[name]["arrived"] for name in streams] == [10, 30, 30]
    assert figures["classify"]["latency_ms"]["mean"] == 8
    assert figures["classify"]["end_to_end_ms"]["max"] == 14
    assert figures["label"]["end_to_end_ms"]["max"] == 16


def test_a_chain_is_followed_to_its_end_after_the_duration():
    streams = {"detect": stream(), "classify": stream({"after": "detect"})}

    assert run(streams, "1 ms").streams["classify"]["completed"] == 1


def test_a_random_fan_out_has_the_stated_mean():
    after = {"after": "detect", "probability": "50%", "mean_fan_out": 3}

    figures = run({"detect": stream(), "each": stream(after, devices="dsp")}, "30 s").streams

    assert figures["each"]["arrived"] == approx(3000 * 0.5 * 3, rel=0.06)


def test_a_failed_request_triggers_nothing():
    streams = {"detect": stream(fallback="none"), "classify": stream({"after": "detect"})}

    result = run(streams, faults=[fault("offline", at="500 ms")])

    assert result.streams["classify"]["arrived"] == 50


def test_warm_up_is_simulated_but_not_counted():
    npu = {"latency": {"per_invoke": "2 ms", "compile": {"per_model": "50 ms"}}}

    result = run(npu=npu, cold_start=True, warm_up="200 ms")

    assert (result.streams["s"]["arrived"], result.streams["s"]["latency_ms"]["max"]) == (80, 2)
    assert (result.devices["npu"]["steps"], result.devices["npu"]["utilization"]) == (80, 0.2)
    assert latencies_ms(result)[0] == 52


def test_a_restart_during_warm_up_is_not_counted():
    faults = [fault("crash", at="100 ms"), fault("crash", at="300 ms")]

    assert run(warm_up="200 ms", faults=faults).devices["npu"]["restarts"] == 1


@pytest.mark.parametrize(
    ("arrival", "latency_ms", "rate_hz"),
    [
        ({"mlperf": "single_stream"}, 2, None),
        ({"mlperf": "multi_stream"}, 8, None),
        ({"mlperf": "offline", "burst": 100}, None, 1000),
    ],
)
def test_mlperf_scores_on_two_cores(arrival, latency_ms, rate_hz):
    score = run(stream(arrival), npu=device(2, cores=2)).streams["s"]["mlperf"]

    assert (score["latency_ms"], score["rate_hz"]) == (latency_ms, rate_hz)


@pytest.mark.parametrize(
    ("pattern", "query_ms", "percentile"), [("single_stream", 2, 0.9), ("multi_stream", 16, 0.99)]
)
def test_a_run_is_too_short_until_its_second_worst_query_bounds_the_percentile(
    pattern, query_ms, percentile
):
    needed = next(n for n in range(1, 1000) if binom.cdf(1, n, 1 - percentile) < 0.01)

    short, enough = (
        run(stream({"mlperf": pattern}), f"{count * query_ms} ms") for count in (needed - 1, needed)
    )

    (warning,) = short.warnings
    assert f"too short for an MLPerf {pattern} score, which needs at least {needed} " in warning
    assert not enough.warnings


def test_a_server_has_no_score_from_fewer_than_459_queries():
    server = stream({"mlperf": "server"}, deadline="8 ms")

    short, enough = run(server, "1 s"), run(server, "4 s")

    assert short.streams["s"]["arrived"] < 459 <= enough.streams["s"]["arrived"]
    assert short.streams["s"]["mlperf"]["rate_hz"] is None
    assert "too short for an MLPerf server score, which needs at least 459" in short.warnings[0]
    assert enough.streams["s"]["mlperf"]["rate_hz"] and not enough.warnings


def test_the_server_search_finds_the_rate_that_erlangs_waiting_times_give():
    def share_in_time(load, wait=3):
        """Of an M/D/1 queue's requests, those that wait at most `wait` service times."""
        terms = ((load * (k - wait), k) for k in range(wait + 1))
        return (1 - load) * sum(math.exp(-x) * x**k / math.factorial(k) for x, k in terms)

    load = brentq(lambda load: share_in_time(load) - 0.99, 0.1, 0.9)

    figures = run(stream({"mlperf": "server"}, deadline="8 ms"), "50 s").streams["s"]

    assert figures["mlperf"]["rate_hz"] == approx(load / 0.002, rel=0.08)
    assert 0.008 < figures["miss_rate"] <= 0.01


def test_the_server_search_has_no_score_when_no_rate_meets_the_bound():
    result = run(stream({"mlperf": "server"}, deadline="1 ms"))

    assert result.streams["s"]["mlperf"]["rate_hz"] is None
