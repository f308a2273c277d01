"""A network plans on the same devices, at about the same cost, from ONNX as from `.tflite`."""

from dataclasses import replace

import pytest

from drivers import load_model, load_platform
from hal import read_model, write_model


@pytest.mark.parametrize(
    "name", ["kws", "kws_int8", pytest.param("mobilenet_v2", marks=pytest.mark.slow)]
)
@pytest.mark.filterwarnings("ignore:.*fitted on")
def test_both_formats_plan_alike(tmp_path, name):
    plans = []
    for path in (tmp_path / "model.tflite", tmp_path / "model.onnx"):
        write_model(load_model(f"zoo:{name}"), path)
        plans.append(load_platform("phone").plan(replace(read_model(path), relaxed=True)))
    from_tflite, from_onnx = plans

    assert [step.device for step in from_onnx.steps] == [step.device for step in from_tflite.steps]
    assert from_onnx.latency_ns == pytest.approx(from_tflite.latency_ns, rel=0.05)
