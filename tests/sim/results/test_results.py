import csv
import json
from datetime import timedelta

import numpy as np
import pytest
from pytest import approx

from hal.errors import BadInput, HalWarning
from hal.io.yaml_files import shipped, write_yaml
from sim.results.result import Interval
from sim.scenario.study import load_study
from sim.simulation import run_study, simulate
from tests.support.scenarios import chain_model, device, fault, run, scenario, stream

OUTAGE = [fault("offline", at="1 ms", duration="5 ms")]


@pytest.mark.parametrize(
    ("name", "metric", "bounds", "text"),
    [
        ("s", "p99", {"max": "2000 us"}, None),
        ("s", "p99", {"max": "1.9 ms"}, "s: p99 is 2 ms; expected at most 1.9 ms"),
        ("s", "throughput", {"min": "100 fps"}, None),
        ("s", "unstable", {"max": False}, None),
        ("s", "fell_back.DEAD_OBJECT", {"max": 0}, None),
        ("s", "device_share.dsp", {"min": "1%"}, "s: device_share.dsp is 0%; expected at least 1%"),
        ("npu", "utilization", {"min": 0.2, "max": "20%"}, None),
        ("npu", "energy", {"max": "1 J"}, "npu: energy has no value; expected at most 1 J"),
    ],
)
def test_an_expectation_gates_the_result(name, metric, bounds, text):
    result = run(expect={name: {metric: bounds}})

    assert result.passed is (text is None)
    assert text in (None, str(result.expectations[0]))


def test_a_bound_on_times_alone_warns_of_the_requests_that_it_leaves_out():
    def warnings_of(**bounds):
        lost = [fault("error", nth=3)]
        return run(stream(fallback="none"), faults=lost, expect={"s": bounds}).warnings

    assert warnings_of(p99={"max": "5 ms"}) == [
        "stream s: 1 of its requests failed or were dropped, which does not count against p99; "
        "expect `availability` too"
    ]
    assert not warnings_of(p99={"max": "5 ms"}, availability={"min": "90%"})


def test_a_listed_device_that_takes_none_of_the_model_is_a_warning():
    result = run(npu=device(2, supports={"operations": ["ADD"]}))

    assert result.streams["s"]["device_share"] == {"cpu": 1}
    assert result.warnings == ["stream s: none of the model runs on npu (RELU is not implemented)"]


def test_expecting_no_misses_of_a_stream_without_a_deadline_is_a_warning():
    result = run(expect={"s": {"miss_rate": {"max": 0}}})

    assert result.warnings == ["stream s has no `deadline`, so its miss_rate is always 0"]


def test_a_mapping_can_hold_a_model_and_python_values():
    streams = stream(model=chain_model(), deadline=timedelta(milliseconds=1))

    result = simulate(scenario(streams), seed=np.int64(3)).to_json()

    assert (result["seed"], result["streams"]["s"]["deadline_misses"]) == (3, 100)
    assert json.loads(json.dumps(result))["scenario"]["streams"]["s"]["model"] == "<chain>"


def test_a_wildcard_sets_every_stream_but_one_that_is_named():
    overrides = {"streams.b.retries": 1, "streams.*.retries": 2}

    streams = load_study(scenario({"a": stream(), "b": stream()}), overrides).scenario.streams

    assert (streams["a"].retries, streams["b"].retries) == (2, 1)


def test_an_expectation_on_an_empty_sample_fails():
    idle = stream({"periodic": "1 s", "start": "2 s"})

    assert not run(idle, expect={"s": {"failed": {"max": 0}}}).passed


def test_percentiles_are_by_nearest_rank():
    latency = run(stream({"periodic": "1 s", "burst": 10})).streams["s"]["latency_ms"]

    assert latency == {"mean": 11, "p50": 10, "p90": 18, "p95": 20, "p99": 20, "max": 20}


def test_an_interval_is_students():
    assert Interval.of([1, 2, 3]) == approx((2, 2 - 4.302653 / 3**0.5, 2 + 4.302653 / 3**0.5))


def test_replications_have_successive_seeds_and_bracket_the_true_mean():
    poisson = stream({"poisson": "250 Hz"})

    result = run(poisson, "4 s", seed=5, replications=10)

    assert result.values("s", "mean")[2] == run(poisson, "4 s", seed=7).values("s", "mean")[0]
    interval = result.to_json()["intervals"]["streams"]["s"]["mean"]
    assert 2.7 < interval["low"] < 3 < interval["high"] < 3.3


def test_an_expectation_must_hold_in_every_replication():
    keys = {"streams": stream({"poisson": "250 Hz"}), "replications": 5}
    means = run(**keys).values("s", "mean")

    result = run(**keys, expect={"s": {"mean": {"max": f"{sorted(means)[-2]} ms"}}})

    assert (result.passed, result.expectations[0].value) == (False, max(means))


def test_the_resolved_scenario_runs_again_to_the_same_figures():
    first = simulate("camera", seed=4).to_json()

    assert simulate(first["scenario"]).to_json()["streams"] == first["streams"]


def test_a_value_laid_over_a_measured_one_is_assumed(tmp_path):
    latency = {"per_invoke": "2 ms", "per_operation": "1 us"}
    chip = {"latency": latency, "power": {"active": "1 W"}, "measured": ["latency"]}
    write_yaml(tmp_path / "chip.yaml", chip)
    npu = {"extends": str(tmp_path / "chip.yaml"), "latency": {"per_operation": "2 us"}}

    assert run(npu=npu).assumed == {"npu": ["latency.per_operation", "power.active"]}


def test_a_term_that_was_fitted_is_not_assumed():
    latency = {"per_invoke": "2 ms", "per_operation": "1 us", "per_transfer": "1 us"}
    fit = {"fitted": ["per_invoke"], "unidentified": ["per_operation"]}

    assert run(npu={"latency": latency | {"calibration": fit}}).assumed == {
        "npu": ["latency.per_transfer"]
    }


def test_the_request_table_has_a_row_for_each_request_and_no_formula(tmp_path):
    result = run({"=cmd()": stream(deadline="5 ms")}, "20 ms", faults=OUTAGE)

    result.write_csv(tmp_path / "requests.csv")

    first, second = csv.DictReader((tmp_path / "requests.csv").read_text().splitlines())
    assert first["stream"] == "'=cmd()"
    assert [first[key] for key in ("latency_ms", "wasted_ms", "missed_deadline", "fallbacks")] == [
        *("9.0", "1.0", "1", "npu to cpu (UNAVAILABLE_DEVICE)")
    ]
    assert (second["arrival_ms"], second["devices"], second["ending"]) == (
        "10.0",
        "npu",
        "completed",
    )


def test_the_trace_has_a_track_for_each_device_and_its_faults(tmp_path):
    run(duration="20 ms", faults=OUTAGE, trace=True).write_trace(tmp_path / "trace.json")

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert [(tracks[e["tid"]], e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [
        ("npu", "s (failed)", 0, 1000),
        ("npu", "s", 10_000, 2000),
        ("npu offline", "offline", 1000, 5000),
        ("cpu", "prepare s", 1000, 0),
        ("cpu", "s", 1000, 8000),
    ]


def test_a_long_trace_is_cut_short_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.scenario.limits.MAX_TRACE_SPANS", 10)

    with pytest.warns(HalWarning, match=r"the trace stops at 0\.09 s"):
        run(trace=True).write_trace(tmp_path / "trace.json")

    assert (tmp_path / "trace.json").read_text().count('"ph":"X"') == 10


def test_a_trace_has_to_be_asked_for(tmp_path):
    with pytest.raises(BadInput, match="no trace"):
        run().write_trace(tmp_path / "trace.json")


def test_a_device_without_costs_is_a_warning():
    result = run_study(load_study(scenario(npu={"cores": 1}, dsp=device(1))))

    assert result.warnings == ["device npu has no `latency`, so its work takes no time"]


@pytest.mark.parametrize("name", shipped("scenario"))
def test_a_shipped_scenario_meets_its_expectations(name):
    result = run_study(load_study(name))

    assert [str(verdict) for verdict in result.expectations if not verdict.met] == []
    assert all(figures["completed"] for figures in result.streams.values())
