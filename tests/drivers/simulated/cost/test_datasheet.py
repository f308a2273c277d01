import statistics

import pytest

from drivers import load_driver, load_model, load_platform
from drivers.loading import read_device
from hal import BadInput, Work
from sim.calibration import read_measurements
from tests.support.shared import shared

SHEET = {"compute": {"int8": "12 TOPS"}, "memory_bandwidth": "25.6 GB/s", "on_chip_memory": "2 MiB"}


def costs(sheet=SHEET, **keys):
    return read_device({"datasheet": sheet, **keys}).latency


def test_arithmetic_and_memory_scale_with_their_own_peaks():
    usual, quicker = costs(), costs(SHEET | {"compute": {"int8": "24 TOPS"}})
    assert quicker.rates["int8"]["conv"] == pytest.approx(2 * usual.rates["int8"]["conv"])
    assert quicker.weight_bandwidth == usual.weight_bandwidth < 25.6e9
    wider = costs(SHEET | {"memory_bandwidth": "51.2 GB/s"})
    assert wider.weight_bandwidth == pytest.approx(2 * usual.weight_bandwidth)
    assert wider.rates == usual.rates


@pytest.mark.parametrize("kind", ["ACCELERATOR", "GPU", "CPU"])
@pytest.mark.parametrize("precision", ["int8", "uint8", "float16", "float32"])
def test_no_rate_is_above_the_peak(kind, precision):
    rates = costs({"compute": {precision: "1 TOPS"}}, type=kind).rates
    assert max(rate for table in rates.values() for rate in table.values()) <= 1e12


def test_latency_keys_override_only_themselves():
    own = costs(latency={"per_invoke": "0 us", "rates": {"int8": {"dense": "1 GOPS"}}})
    assert (own.per_invoke, own.rates["int8"]["dense"]) == (0, 1e9)
    assert "product" not in own.rates["int8"]
    assert own.rates["int8"]["conv"] == costs().rates["int8"]["conv"]
    single = costs(latency={"rates": "1 GOPS"}).rates["int8"]
    assert single.keys() == {"default", "epilogue"}


def test_a_data_sheet_replaces_the_costs_of_the_device_that_it_extends():
    work = Work.of(load_model("zoo:kws_int8"))
    alone = load_driver({"datasheet": SHEET}).estimate(work)
    with load_platform({"platform": "phone", "devices": {"npu": {"datasheet": SHEET}}}) as runtime:
        npu = runtime.devices["npu"]
        assert npu.estimate(work).latency_ns == alone.latency_ns
        assert npu.estimate(work).compile_ns > 0 and not npu.device.latency.chip


@pytest.mark.parametrize(
    "sheet", [{}, {"compute": {}}, {"compute": "4 TOPS"}, {"compute": {"int8": 4}}]
)
def test_a_sheet_without_a_clear_peak_is_refused(sheet):
    with pytest.raises(BadInput, match="compute"):
        costs(sheet)


def test_the_qcs6490_typed_in_is_within_a_quarter():
    folder = shared("latency/aihub-quant")
    measured = read_measurements(folder / "npu-qcs6490.csv", folder / "networks.jsonl.gz")
    latency = costs()
    errors = [abs(latency.estimate(m.work).latency_ns / m.latency_ns - 1) for m in measured]
    assert statistics.mean(errors) < 0.25
