from dataclasses import replace

import numpy as np
import pytest

from drivers.loading import load_driver, read_device
from drivers.models import load_model
from drivers.simulated.cost import Latency
from hal import BadInput, Work
from sim.calibration import calibrate, read_measurements
from sim.calibration.design import Designer, Structure
from sim.calibration.fitting import Fitter
from tests.support.networks import (
    KNOWN_COSTS,
    chain,
    measure,
    varied_networks,
    write_layer_list,
)
from tests.support.scenarios import run
from tests.support.shared import shared


@pytest.fixture(scope="module")
def layer_list(tmp_path_factory):
    return write_layer_list(tmp_path_factory.mktemp("fit") / "nets.jsonl", varied_networks(60))


@pytest.fixture(scope="module")
def measurements(layer_list):
    return measure(layer_list)


@pytest.fixture(scope="module")
def calibration(measurements):
    return calibrate(measurements)


def fit(measurements):
    fitter = Fitter(measurements, Latency())
    return fitter.latency(fitter.fit(np.arange(len(measurements))))


def test_the_design_gives_the_times_of_the_cost_model(measurements):
    works = [Work.of(load_model(f"zoo:kws{suffix}")) for suffix in ("", "_int8", "_uint8")]
    works.append(works[0]._replace(relaxed=True))
    rows = [*measurements, *(replace(measurements[0], work=work) for work in works)]
    rows.append(replace(rows[-1], operations=(0, 2)))
    latency = Latency.model_validate(
        {
            "per_invoke": "50 us",
            "per_operation": "1 us",
            "operation_floor": "20 us",
            "per_transfer": "3 us",
            "rates": {
                "int8": {"conv": "90 GOPS", "epilogue": "7 GOPS", "default": "5 GOPS"},
                "uint8": "40 GOPS",
                "float16": "30 GOPS",
                "float32": "20 GOPS",
            },
            "channel_multiple": 16,
            "activation_bandwidth": "9 GB/s",
            "weight_bandwidth": "2 GB/s",
            "on_chip_memory": "20 kB",
            "activation_memory": "30 kB",
            "fusion": True,
            "transfer_bandwidth": "4 GB/s",
        }
    )
    designer = Designer(rows, latency)
    costs = np.array([latency.cost_ns(term) for term in designer.terms])
    design = designer.design(Structure(16, 20_000, 30_000))

    estimates = [latency.estimate(row.work) for row in rows]
    expected_ns = [estimate.latency_ns for estimate in estimates[:-1]]
    expected_ns.append(estimates[-1].operations_ns[0] + estimates[-1].operations_ns[2])
    assert design.times_ns(costs) == pytest.approx(expected_ns, abs=1)
    assert design.terms_ns(costs).sum(axis=1) + design.fixed_ns == pytest.approx(expected_ns, abs=1)


def test_known_costs_are_recovered(calibration):
    latency = calibration.latency
    assert latency.channel_multiple == 16
    assert latency.per_invoke == pytest.approx(500_000, rel=0.03)
    expected = {"conv": 100e9, "depthwise": 10e9, "pool": 2e9}
    assert {k: latency.rates["int8"][k] for k in expected} == pytest.approx(expected, rel=0.08)
    assert calibration.error_percent < 1 < 10 < calibration.flops_only_error_percent


def test_terms_are_told_apart_by_what_the_data_say_of_them(calibration):
    record = calibration.latency.calibration
    assert {"per_invoke", "rates.int8.conv", "rates.int8.pool"} <= set(record.fitted)
    assert "weight_bandwidth" in record.unidentified
    assert "rates.int8.dense" in record.assumed


def test_terms_that_always_occur_together_are_not_identified(tmp_path):
    pair = ["CONV_2D", "MAX_POOL_2D"]
    networks = [chain(f"net{n}", 32, 16, pair * n) for n in range(1, 9)]
    record = calibrate(
        measure(write_layer_list(tmp_path / "nets.jsonl", networks))
    ).latency.calibration
    assert {"rates.int8.conv", "rates.int8.pool"} <= set(record.unidentified)


def test_gross_outliers_do_not_move_the_fit(measurements):
    spoilt = [replace(m, latency_ns=m.latency_ns * 4) for m in measurements[:6]]
    latency = fit(spoilt + measurements[6:])
    predicted_ns = [latency.estimate(m.work).latency_ns for m in measurements]
    assert predicted_ns == pytest.approx([m.latency_ns for m in measurements], rel=0.03)


def test_on_chip_memory_is_found_where_large_models_fall_off_a_cliff(tmp_path):
    networks = [chain(f"{c}x{n}", 4, c, ["CONV_2D"] * n) for c in (128, 256) for n in range(1, 13)]
    costs = KNOWN_COSTS | {"weight_bandwidth": "400 MB/s", "on_chip_memory": "2 MiB"}
    latency = fit(measure(write_layer_list(tmp_path / "nets.jsonl", networks), costs))
    assert latency.on_chip_memory == 2 << 20
    assert latency.weight_bandwidth == pytest.approx(400e6, rel=0.1)


def test_a_held_out_prediction_does_not_depend_on_its_own_measurement(measurements):
    some = measurements[:6]
    changed = [replace(some[0], latency_ns=some[0].latency_ns * 1.5), *some[1:]]
    before, after = calibrate(some).held_out, calibrate(changed).held_out
    assert after[0].predicted_ms == before[0].predicted_ms
    assert after[1].predicted_ms != before[1].predicted_ms


def test_the_saved_device_predicts_as_the_fit_does_and_names_no_network(calibration, tmp_path):
    calibration.save(tmp_path / "device.yaml")
    assert read_device(tmp_path / "device.yaml").latency == calibration.latency
    assert "net1" not in (tmp_path / "device.yaml").read_text()


def test_only_what_no_measurement_depends_on_counts_as_assumed(calibration, tmp_path):
    (tmp_path / "base.yaml").write_text("power: {active: 1 W}\nmeasured: [power]")
    replace(calibration, extends=tmp_path / "base.yaml").save(tmp_path / "chip.yaml")

    assumed = run(npu={"extends": tmp_path / "chip.yaml"}).assumed["npu"]

    assert set(assumed) == {f"latency.{term}" for term in calibration.latency.calibration.assumed}


def test_a_prior_device_supplies_what_was_not_measured(measurements, tmp_path):
    (tmp_path / "base.yaml").write_text(
        "type: GPU\nlatency: {rates: {int8: {conv: 30 GOPS, reduce: 123 MOPS}, float32: 7 GOPS}}"
    )
    (tmp_path / "out").mkdir()
    calibrate(measurements, extends=tmp_path / "base.yaml").save(tmp_path / "out" / "new.yaml")

    driver = load_driver(tmp_path / "out" / "new.yaml")
    rates = driver.device.latency.rates
    assert driver.type.name == "GPU"
    assert (rates["int8"]["reduce"], rates["float32"]["default"]) == (123e6, 7e9)
    assert rates["int8"]["conv"] == pytest.approx(100e9, rel=0.08)


@pytest.mark.parametrize("name", ["base.yaml", "first.yaml"])
def test_a_device_is_not_saved_over_one_that_it_builds_on(calibration, tmp_path, name):
    (tmp_path / "first.yaml").write_text("type: GPU")
    (tmp_path / "base.yaml").write_text("extends: first.yaml")
    with pytest.raises(BadInput, match="cannot extend itself"):
        replace(calibration, extends=tmp_path / "base.yaml").save(tmp_path / name)


def test_mistaken_arguments_are_named(measurements):
    with pytest.raises(BadInput, match="should be a list of `Measurement`"):
        calibrate("times.csv")
    with pytest.raises(BadInput, match="should be indices from 0 to"):
        replace(measurements[0], operations=(99,))


def test_too_few_measurements_name_the_need(measurements):
    with pytest.raises(BadInput, match="there are 4, and a fit needs at least 5"):
        calibrate(measurements[:4])


@pytest.mark.parametrize(
    ("table", "limit_percent"),
    [
        ("pixel3-float/gpu-adreno-630", 8),
        pytest.param("aihub-float/npu-snapdragon-8-gen-3", 9, marks=pytest.mark.slow),
        pytest.param("aihub-quant/npu-snapdragon-8-gen-3", 15, marks=pytest.mark.slow),
        pytest.param("latbench/npu-edge-tpu", 5.6, marks=pytest.mark.slow),
        pytest.param("latbench/dsp-hexagon-685", 8.5, marks=pytest.mark.slow),
    ],
)
def test_real_devices_are_predicted_within_their_targets(table, limit_percent):
    path = shared(f"latency/{table}.csv")
    result = calibrate(read_measurements(path, path.with_name("networks.jsonl.gz")))
    assert result.error_percent < min(limit_percent, result.flops_only_error_percent)


def test_a_family_is_left_out_whole_and_its_errors_give_the_interval(measurements):
    grouped = [replace(m, family="abc"[at % 3]) for at, m in enumerate(measurements[:18])]
    result = calibrate(grouped, extends={"latency": {"memory_bandwidth": "1 GB/s"}})
    assert result.folds == 3 and [row.group for row in result.held_out[:3]] == ["a", "b", "c"]
    ratios = [row.predicted_ms / row.measured_ms for row in result.held_out]
    worst = max(max(ratios), 1 / min(ratios))
    assert result.latency.uncertainty == pytest.approx(worst, abs=0.006)
    assert result.latency.weight_bandwidth <= 1e9


@pytest.mark.slow
def test_transformers_are_predicted_by_other_families():
    folder = shared("latency/transformers/aihub")
    table, listed = "npu-snapdragon-8-gen-3.csv", shared("latency/aihub-float")
    others = read_measurements(listed / table, listed / "networks.jsonl.gz")
    result = calibrate(
        [*read_measurements(folder / table, folder), *(replace(m, family="cnn") for m in others)]
    )
    assert np.mean([abs(row.error_percent) for row in result.held_out if row.group != "cnn"]) < 20
