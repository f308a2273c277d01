import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from drivers import CpuDriver, OnnxRuntimeDriver, kit, load_driver, load_model
from drivers.kit.checks.contract import _endless_loop
from hal import (
    BadInput,
    DeviceType,
    ExecuteOptions,
    HalWarning,
    LoopTimeout,
    ModelBuilder,
    OperandType,
    Supported,
    Unsupported,
    random_inputs,
)
from tests.support.onnx_reference import OnnxReference
from tests.support.openvino import openvino_plugin


def relu():
    b = ModelBuilder()
    return b.build(b.relu(b.input([2])))


@pytest.fixture(scope="module")
def openvino():
    return openvino_plugin()


def test_it_computes_a_network_as_the_reference_driver_does():
    driver, model = load_driver("onnxruntime"), load_model("zoo:kws")
    inputs = random_inputs(model)

    assert (driver.name, driver.version) == ("onnxruntime", onnxruntime.__version__)
    assert all(driver.supported_operations(model))
    outputs, expected = (each.prepare(model).execute(inputs) for each in (driver, CpuDriver()))
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_it_passes_the_kit_in_floats_integers_and_quantised_types():
    checks = ["MUL/float32/?", "MUL/int32/?", "MUL/quant8_asymm_signed/?", "MUL/threads"]
    report = kit.conform(OnnxRuntimeDriver(), only=checks)
    assert report.ok and len(report.with_verdict("passed")) == len(report.results)


def test_only_the_operation_that_cannot_be_written_is_declined():
    b = ModelBuilder()
    seeds = b.constant([1, 2], OperandType.TENSOR_INT32)
    model = b.build(b.random_multinomial(b.relu(b.input([1, 4])), 8, seeds))
    first, second = OnnxRuntimeDriver().supported_operations(model)
    assert first == Supported() and isinstance(second, Unsupported)


def test_an_endless_loop_is_ended():
    prepared = OnnxRuntimeDriver().prepare(_endless_loop())
    with pytest.raises(LoopTimeout):
        prepared.execute_with([np.zeros(1, "f")], ExecuteOptions(loop_timeout_ns=10_000_000))


def test_what_a_provider_leaves_to_the_cpu_is_no_pass():
    """Every Linux build has Azure's provider, which takes no standard operator."""
    report = kit.conform(load_driver("onnxruntime:azure"), only="RELU/float32/0")
    assert not report.ok
    assert report.results[0].outcome.message == "AzureExecutionProvider did not take it"


def test_a_provider_that_is_absent_or_does_not_start_is_an_error(monkeypatch):
    with pytest.raises(BadInput, match="no provider `CUDAExecutionProvider`"):
        load_driver("onnxruntime:CUDAExecutionProvider")
    # As a GPU build does, which lists the provider on a machine that lacks its libraries.
    listed = ["CUDAExecutionProvider", *onnxruntime.get_available_providers()]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: listed)
    with pytest.raises(BadInput, match="cannot start CUDA"), pytest.warns(UserWarning):
        load_driver("onnxruntime:cuda")


def test_a_file_that_names_a_provider_or_a_library_is_code(tmp_path):
    (file := tmp_path / "npu.yaml").write_text("compute: {driver: onnxruntime}")
    assert load_driver(file).compute.name == "onnxruntime"

    file.write_text("compute: {driver: 'onnxruntime:./libacme.so'}")
    with pytest.raises(BadInput, match="is code"):
        load_driver(file)
    (tmp_path / "libacme.so").write_text("not a library")
    with pytest.raises(BadInput, match=r"libacme\.so: cannot load the plug-in"):
        load_driver(file, allow_code=True)


def test_the_dropped_clip_in_the_manual_is_the_optimisers_doing():
    b = ModelBuilder()
    x = b.input([2], OperandType.TENSOR_QUANT8_ASYMM, scale=1e-10, zero_point=27)
    model, stored = b.build(b.relu6(x)), [np.uint8([4, 200])]
    for right in (OnnxReference(), OnnxRuntimeDriver(optimization="none")):
        assert right.prepare(model).execute(stored)[0].tolist() == [27, 200]
    assert OnnxRuntimeDriver().prepare(model).execute(stored)[0].tolist() == [4, 200]


def test_options_reach_the_session():
    driver = OnnxRuntimeDriver(
        session_options={"session.x64quantprecision": True}, optimization="none"
    )
    options = driver.prepare(replace(relu(), relaxed=True))._session.get_session_options()
    assert options.get_session_config_entry("session.x64quantprecision") == "1"
    assert options.graph_optimization_level.name == "ORT_DISABLE_ALL"


@pytest.mark.slow
def test_openvino_passes_as_a_package_and_as_a_library(openvino):
    with pytest.warns(HalWarning, match="runs on the CPU"):
        by_name = load_driver("onnxruntime:openvino")
        by_path = load_driver(f"onnxruntime:{openvino.get_library_path()}")
    assert by_name.name == by_path.name == "onnxruntime-openvino"

    config = '{"CPU": {"INFERENCE_PRECISION_HINT": "f32"}}'
    driver = OnnxRuntimeDriver("OpenVINO", device="cpu", provider_options={"load_config": config})
    report = kit.conform(driver, only=["CONV_2D/float32/?", "SOFTMAX/float32/?"])
    assert report.ok and len(report.with_verdict("passed")) > 10
    assert driver.type is DeviceType.CPU
    with pytest.raises(BadInput, match="finds no such device"):
        OnnxRuntimeDriver("openvino", device="dsp")


@pytest.mark.slow
def test_the_runner_of_exported_cases_takes_a_plugin(openvino, cli, tmp_path):
    cli("cases", "export", tmp_path, "--format", "onnx", "--only", "RELU/float32/[01]")
    runner = [sys.executable, tmp_path / "run_onnxruntime.py", tmp_path]
    flags = ["--library", openvino.get_library_path(), "--device", "cpu"]
    printed = subprocess.check_output([*runner, *flags], text=True)
    assert "OpenVINOExecutionProvider, on the CPU" in printed
    assert cli("cases", "judge", tmp_path, "--json").json["passed"] == 2
