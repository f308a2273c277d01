"""Decoders against the times that Rockchip and Qualcomm have published."""

from importlib import resources

import pytest

from sim import simulate
from sim.calibration import calibrate, predict_generation, read_measurements
from tests.support.shared import shared

pytestmark = pytest.mark.filterwarnings("ignore::hal.HalWarning")

QWEN = resources.files("drivers.configs") / "decoders" / "qwen2.5-1.5b"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "decoding_percent", "prefill_percent"),
    [
        ("rockchip/npu-rk3588", 5, 12),
        ("rockchip/npu-rk3576", 5, 12),
        ("aihub/npu-snapdragon-8-elite", 15, 20),
    ],
)
def test_a_model_that_is_left_out_is_predicted(table, decoding_percent, prefill_percent):
    data = shared("latency/llm")

    errors = calibrate(
        read_measurements(data / f"{table}.csv", data / "models")
    ).phase_errors_percent

    assert errors["decoding"] < decoding_percent
    assert errors["prefill"] < prefill_percent


def test_the_rk3588_gives_rockchips_figures_in_a_prediction_and_a_simulation():
    request = {"prompt": 128, "tokens": 64}
    chat = {"model": str(QWEN), "precision": "w8a8", "generate": request}
    streams = {"chat": chat | {"arrival": {"periodic": "10 s"}}}

    (predicted,) = predict_generation(str(QWEN), "rk3588", precision="w8a8", **request).values()
    result = simulate({"platform": "rk3588", "duration": "1 s", "streams": streams})

    figures = predicted.first_token_ms, predicted.tokens_per_s
    assert figures == pytest.approx((378.31, 16.69), rel=0.04)
    simulated = result.streams["chat"]
    assert (simulated["first_token_ms"]["max"], simulated["tokens_per_s"]) == pytest.approx(figures)
    assert {"latency.rates.int8.conv", "memory_bandwidth"} <= set(result.assumed["npu"])
    assert "latency.weight_bandwidth" not in result.assumed["npu"]
