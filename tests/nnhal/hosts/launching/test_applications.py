"""Applications that know nothing of nnhal, each in a process of its own."""

import importlib.util

import numpy as np
import pytest

import hal
from drivers import CpuDriver, load_model
from tests.support.hosts import APPLICATIONS, DELEGATE, NAMES, PROVIDER, application, platform
from tests.support.published import published_file
from tests.support.shared import shared

pytestmark = pytest.mark.slow

ACCELERATORS = {"litert_app": f"/usr/lib/{DELEGATE}", "onnx_app": PROVIDER}
FAULTS = {
    "absent": {"kind": "absent"},
    "preparation": {"kind": "error", "call": "prepare"},
    "crash": {"kind": "crash", "nth": 3},
    "hang": {"kind": "hang", "nth": 2},
    "wrong": {"kind": "wrong_output"},
}


def imported(name):
    spec = importlib.util.spec_from_file_location(name, APPLICATIONS / f"{name}.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def on_the_host_alone(name, model):
    classify = imported(name).open_model(str(model))
    return np.concatenate([classify(number).ravel() for number in range(4)])


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ACCELERATORS)
def test_a_careful_application_survives_or_notices(nnhal_exec, name, fault):
    command = application("careful_app", name, f"{name}.model", "y.npy", ACCELERATORS[name])

    run = nnhal_exec(command, platform=platform(FAULTS[fault]), timeout_s=120, **NAMES)

    if fault == "wrong":
        assert run.status == 1 and "answers are wrong" in run.stderr
    else:
        assert run.status == 0
        np.testing.assert_allclose(np.load("y.npy"), on_the_host_alone(name, f"{name}.model"), 1e-6)


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ACCELERATORS)
def test_a_careless_application_fails(nnhal_exec, name, fault):
    """With a watchdog, a hang is an error. test_exec.py has the one that never ends."""
    command = application(name, f"{name}.model", "y.npy", ACCELERATORS[name])
    faulty = platform(FAULTS[fault], availability={"watchdog": "1 s"})

    run = nnhal_exec(command, platform=faulty, timeout_s=120, **NAMES)

    if fault == "wrong":
        assert run.status == 0
        assert (np.load("y.npy").ravel() != on_the_host_alone(name, f"{name}.model")).all()
    else:
        assert run.status == 1 and "Traceback" in run.stderr


def mobilenet_tflite():
    return "litert_app", shared("models/mobilenet_v2_1.0_224_uint8.tflite")


def mobilenet_onnx():
    hal.write_model(load_model("zoo:mobilenet_v2_uint8").with_input_shapes(), "mobilenet.onnx")
    return "onnx_app", "mobilenet.onnx"


def minilm():
    return "onnx_app", published_file("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def by_nnhal(path):
    """The frames that the applications make, without a host."""
    model, outputs = hal.read_model(path), []
    for number in range(4):
        inputs = []
        for given in model.inputs:
            shape = [size or (3 + number if given.size_names else 1) for size in given.shape]
            most = 2 if given.name in ("attention_mask", "token_type_ids") else 100
            frame = np.random.default_rng(number).integers(0, most, shape)
            inputs.append(frame.astype(given.dtype))
        outputs.append(hal.Runtime([CpuDriver()]).run(model, *inputs).outputs[0].ravel())
    return np.concatenate(outputs)


@pytest.mark.filterwarnings("ignore:the application never reached")
@pytest.mark.parametrize("real", [mobilenet_tflite, mobilenet_onnx, minilm])
def test_a_real_model_gives_the_hosts_bits_or_ours(nnhal_exec, real):
    name, model = real()
    command = application(name, model, "y.npy", ACCELERATORS[name])

    run = nnhal_exec(command, platform=platform(supports={"operations": []}), **NAMES)
    assert (run.status, run.steps) == (0, {"npu": 0})
    np.testing.assert_array_equal(np.load("y.npy").ravel(), on_the_host_alone(name, model))

    run = nnhal_exec(command, platform=platform(), **NAMES)
    assert (run.status, run.steps) == (0, {"npu": 4})
    np.testing.assert_array_equal(np.load("y.npy").ravel(), by_nnhal(model))
