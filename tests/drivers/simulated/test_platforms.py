import numpy as np
import pytest

from drivers import load_model, load_platform
from drivers.simulated.chips import chips_in, platform_hints
from hal import ModelBuilder, Operand, OperandType, Work
from sim import simulate
from sim.calibration import predict
from tests.support.shared import shared

BANDWIDTHS = {"pixel-3": 29.9e9, "galaxy-s24": 76.8e9}


@pytest.mark.parametrize("platform", BANDWIDTHS)
def test_no_device_beats_its_memory(platform):
    b, side = ModelBuilder(), 8192
    weights = Operand(
        OperandType.TENSOR_FLOAT32, (side, side), value=np.broadcast_to(np.float32(0), (side, side))
    )
    work = Work.of(
        b.build(b.fully_connected(b.input((1, side)), weights, np.zeros(side, "f")), relaxed=True)
    )
    with load_platform(platform) as runtime:
        for driver in runtime.devices.values():
            estimate = driver.estimate(work)
            assert (
                2 * side**2
                <= estimate.memory_bytes
                <= BANDWIDTHS[platform] * estimate.latency_ns / 1e9
            )
        assert (
            len({d.device.latency.chip.split(" of a ")[1][:7] for d in runtime.devices.values()})
            == 1
        )


def agree_on_the_npu(path):
    with load_platform("galaxy-s24") as runtime:
        plan = runtime.plan(load_model(path), relaxed=True)
    assert [step.device for step in plan.steps] == ["npu"]
    assert list(predict(path, "galaxy-s24-npu", relaxed=True).values()) == [plan.latency_ms]
    stream = {"model": str(path), "relaxed": True, "arrival": {"periodic": "1 Hz"}}
    scenario = {"platform": "galaxy-s24", "duration": "3 s", "streams": {"s": stream}}
    assert simulate(scenario).to_json()["streams"]["s"]["latency_ms"]["max"] == plan.latency_ms


@pytest.mark.parametrize(
    "name", ["whisper_tiny", pytest.param("swin_tiny", marks=pytest.mark.slow)]
)
def test_plan_predict_and_simulate_agree_on_a_transformer(name):
    agree_on_the_npu(shared(f"latency/transformers/aihub/{name}.onnx"))


def test_a_plan_on_phone_names_its_chips_and_points_to_the_real_npu():
    b = ModelBuilder()
    cut = b.build(b.rsqrt(b.relu(b.input((1, 8)))), relaxed=True)
    with load_platform("phone") as runtime:
        (hint,) = platform_hints(runtime, runtime.plan(cut, devices=["npu"]))
        assert not platform_hints(runtime, runtime.plan(load_model("zoo:kws_int8")))
        chips = chips_in(runtime, ["npu", "cpu"])
    assert "takes 1 of" in hint and "--platform galaxy-s24`" in hint
    assert "Galaxy S24" in chips["npu"] and "Pixel 3" in chips["cpu"]
