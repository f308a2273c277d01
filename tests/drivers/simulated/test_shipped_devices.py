import statistics

import pytest

from drivers.loading import load_driver, read_device
from drivers.models import load_model
from hal import ModelBuilder
from hal.io.yaml_files import shipped
from sim.calibration import read_measurements
from sim.calibration.calibration import dotted
from tests.support.shared import shared


@pytest.mark.parametrize("name", shipped("device"))
def test_a_device_says_where_each_term_came_from(name):
    device = read_device(name)
    latency, record = device.latency, device.latency.calibration
    assert latency.chip
    if device.datasheet:
        assert record is None and latency.uncertainty > 2
        return
    derived = (key.removeprefix("latency.") for key in device.derived if "latency" in key)
    accounted_for = {*record.fitted, *record.unidentified, *record.assumed, *derived}
    # An 8-bit chip inherits float rates from `npu` that it never uses.
    unused = "rates.float32" if name == "qcs6490" else "none"
    assert {
        term for term in dotted(latency.stated()) if not term.startswith(unused)
    } == accounted_for
    assert any(source in record.source for source in ("Pixel 3", "AI Hub", "Rockchip"))


@pytest.mark.parametrize(
    ("name", "folder", "table"),
    [
        ("cpu", "pixel3-float", "cpu-4-threads"),
        ("cpu", "pixel3-quant", "cpu-4-threads"),
        ("gpu", "pixel3-float", "gpu-adreno-630"),
        ("dsp", "pixel3-quant", "nnapi"),
        ("npu", "aihub-quant", "npu-snapdragon-8-gen-3"),
        ("snapdragon-8-elite", "aihub-float", "npu-snapdragon-8-elite"),
        ("qcs6490", "aihub-quant", "npu-qcs6490"),
    ],
)
def test_a_device_still_agrees_with_the_measurements_behind_it(name, folder, table):
    data = shared(f"latency/{folder}")
    measurements = read_measurements(data / f"{table}.csv", data / "networks.jsonl.gz")
    latency = read_device(name).latency
    estimates = {m: latency.estimate(m.work) for m in measurements}
    error = statistics.mean(abs(e.latency_ns / m.latency_ns - 1) for m, e in estimates.items())
    assert 100 * error < latency.calibration.error_percent
    assert not any(estimate.warnings for estimate in estimates.values())


@pytest.mark.parametrize(
    ("model", "takers"), [("zoo:kws", {"cpu", "gpu"}), ("zoo:kws_uint8", {"cpu", "dsp", "npu"})]
)
def test_devices_take_the_types_that_real_ones_do(model, takers):
    drivers = map(load_driver, ("cpu", "gpu", "dsp", "npu"))
    assert {d.name for d in drivers if all(d.supported_operations(load_model(model)))} == takers


def test_only_the_cpu_takes_an_extension():
    builder = ModelBuilder()
    x = builder.input((2,))
    model = builder.build(builder.apply("litert.ADD", x, x), relaxed=True)
    drivers = map(load_driver, ("cpu", "gpu", "dsp", "npu"))
    assert [d.name for d in drivers if all(d.supported_operations(model))] == ["cpu"]
