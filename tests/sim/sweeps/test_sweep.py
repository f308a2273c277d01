import csv
import warnings

import numpy as np
import pytest
from scipy import stats

from hal.errors import BadInput, HalWarning
from sim import Wait, simulate, sweep
from sim.sweeps.grid import build_grid
from tests.support.scenarios import device, fault, scenario, stream

NOISY = scenario(stream({"poisson": "200 Hz"}), npu=device(2, noise={"spread": "30%"}), seed=7)
SPEEDS = {"devices.npu.latency.per_invoke": ["2 ms", "2.05 ms"]}


@pytest.fixture(scope="module")
def swept():
    return sweep(NOISY, SPEEDS, seeds=4, metrics=["s.mean", "arrived"], workers=1)


def means_ms(per_invoke):
    settings = {"devices.npu.latency.per_invoke": per_invoke}
    runs = (simulate(NOISY, seed=seed, overrides=settings) for seed in range(7, 11))
    return [run.streams["s"]["latency_ms"]["mean"] for run in runs]


def test_intervals_are_students_over_the_same_runs_that_simulate_makes(swept):
    first, second = means_ms("2 ms"), means_ms("2.05 ms")

    base, row = swept.rows()[:2]

    assert list(swept.alternatives[1].values("s", "mean").values()) == second
    assert row["mean"] == pytest.approx(np.mean(second))
    alone = stats.ttest_1samp(second, 0).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(alone)
    paired = stats.ttest_rel(second, first).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(paired)
    assert base["difference"] is None


def test_pairing_shows_a_difference_that_the_intervals_alone_would_hide(swept):
    base, slower, _, arrivals = swept.rows()

    assert slower["low"] < base["high"]
    assert slower["difference_low"] > 0
    assert arrivals["low"] < arrivals["high"]
    assert (arrivals["difference_low"], arrivals["difference_high"]) == (0, 0)


def test_a_misspelt_metric_is_not_taken_for_an_empty_sample(swept):
    with pytest.raises(BadInput, match="unknown metric `p98`"):
        swept.alternatives[0].values("s", "p98")


def test_the_number_of_workers_changes_nothing(swept):
    again = sweep(NOISY, SPEEDS, seeds=4, metrics=["s.mean", "arrived"], workers=2)

    assert again.to_json() == swept.to_json()


def test_the_csv_has_a_row_for_each_measure_of_each_alternative(swept, tmp_path):
    swept.write_csv(tmp_path / "table.csv")

    rows = list(csv.DictReader((tmp_path / "table.csv").read_text().splitlines()))

    assert [(r["devices.npu.latency.per_invoke"], r["metric"], r["unit"]) for r in rows] == [
        ("2 ms", "mean", "ms"),
        ("2.05 ms", "mean", "ms"),
        ("2 ms", "arrived", "count"),
        ("2.05 ms", "arrived", "count"),
    ]
    assert float(rows[1]["difference"]) == swept.rows()[1]["difference"]


def test_values_that_do_not_go_together_fail_alone_and_empty_samples_have_no_mean():
    vary = {
        "devices.npu.preemption": [False, True],
        "devices.npu.scheduling": ["priority", "fifo"],
        "faults": [[], [fault("absent")]],
    }

    with pytest.warns(HalWarning) as caught:
        result = sweep(scenario(stream(fallback="none")), vary, seeds=1, metrics="P99", workers=1)

    assert [row["mean"] for row in result.rows()] == [2, None, 2, None, 2, None, None, None]
    assert [row["seeds"] for row in result.rows()] == [1] * 6 + [0] * 2
    assert any("alternative 7, seed 0: " in str(w.message) for w in caught)
    assert "no step outranks another" in result.alternatives[6].errors[0]
    assert not result.passed


def grid(vary, seeds=None, source=None, overrides=None):
    return build_grid(source or scenario(), vary, overrides or {}, seeds, allow_code=False)


def test_a_wildcard_sets_every_stream_that_is_not_named():
    three = scenario({name: stream() for name in "abc"})

    made = grid({"streams.*.retries": np.arange(1, 3)}, 1, three, {"streams.b.retries": 5})

    retries = [[s.retries for s in each.scenario.streams.values()] for each in made.variants]
    assert retries == [[1, 5, 1], [2, 5, 2]]


def test_seeds_are_listed_counted_or_taken_from_the_scenario():
    assert grid({"seed": [9, 3]}).seeds == [9, 3]
    assert grid({}, 2, scenario(seed=4)).seeds == [4, 5]
    assert grid({}, None, scenario(replications=3)).seeds == [0, 1, 2]
    assert grid({}).seeds == [0, 1, 2, 3, 4]


class Idle:
    def decide(self, step, now_ns, devices):
        return Wait()


@pytest.mark.parametrize(
    ("vary", "keys", "message"),
    [
        ({"streams.s.fallback": ["cpu", "nxt"]}, {}, "nxt"),
        ({"streams.s.falback": ["cpu"]}, {}, "falback"),
        ({"streams.t.fallback": ["cpu"]}, {}, "unknown stream `t`"),
        ({"streams.s.fallback": "cpu"}, {}, "needs a list"),
        ({"streams.s.fallback": []}, {}, "needs a list"),
        ({"replications": [1, 2]}, {}, "cannot be varied"),
        ({"seed": [1, 1]}, {}, "repeated"),
        ({"seed": [-1]}, {}, "seed"),
        ({"seed": [1]}, {"seeds": 2}, "varied too"),
        ({"duration": ["1 s"]}, {"overrides": {"duration": "2 s"}}, "both set and varied"),
        ({}, {"seeds": 0}, "at least 1"),
        ({}, {"seeds": [1, 2]}, "should be a whole number"),
        (["duration"], {}, "should map key paths"),
        ({"seed": [1]}, {"seed": 2}, "both set and varied"),
        ({}, {"overrides": {"scheduler": Idle()}}, "a Python object cannot reach"),
        ({}, {"workers": 0}, "at least 1"),
        ({}, {"metrics": ["p98"]}, "unknown metric `p98`"),
        ({}, {"scheduler": " "}, "address is empty"),
        ({}, {"seeds": 10**30}, "the limit is 10,000"),
        (dict.fromkeys("abcd", range(10**9)), {}, "the limit is 10,000"),
        ({"streams.s.retries": [0] * 2001}, {}, "10,005 points; the limit is 10,000"),
    ],
)
def test_mistakes_are_refused_before_any_work(vary, keys, message):
    with pytest.raises(BadInput, match=message), warnings.catch_warnings(action="error"):
        sweep(scenario(), vary, **keys)
