"""Devices, the variables that configure them, and what every function has in common."""

import ctypes
import gc
import json
import signal
import weakref

import numpy as np
import pytest

from hal import OperationType, ResultCode
from nnhal.hosts import handles, session
from nnhal.hosts.ndk.functions import FUNCTIONS
from nnhal.hosts.ndk.model import ModelBuilder
from tests.support.ndk import unary_model

DRIVER = """
import hal
class Odd(hal.Driver):
    name, type, version = "odd", -1, "2.5 ünï"
    feature_level = hal.FeatureLevel.FEATURE_LEVEL_4
    def supports(self, op): return hal.Supported()
    def prepare(self, model): return hal.interpret(model, {hal.OperationType.NEG: lambda x: -x})
"""
ONE_SECOND_NS = 1_000_000_000
WITH_POINTERS = [f for f in FUNCTIONS if any(p.is_pointer for p in f.parameters)]


def count_code(nn):
    return nn.code("getDeviceCount", np.zeros(1, np.uint32))


def compute_code(nn, compilation):
    x = np.ones(2, np.float32)
    return nn.code("Execution_compute", nn.execution(compilation, [x], [x]))


@pytest.mark.parametrize("function", WITH_POINTERS, ids=lambda function: function.name)
def test_each_required_pointer_is_checked_for_null(nn, function):
    name, scratch = function.short_name.lstrip("_"), np.zeros(64, np.uint8)
    pointers = [p for p in function.parameters if p.is_pointer]
    if function.returns == "void":
        assert nn.code(name, None) is None
    for null in (p for p in pointers if p.count or not p.nullable):
        arguments = [
            None if p is null else scratch if p.is_pointer else 1 for p in function.parameters
        ]
        assert nn.code(name, *arguments) == ResultCode.UNEXPECTED_NULL, null.name


def test_the_runtimes_constants_are_androids(nn):
    assert nn.code("getRuntimeFeatureLevel") == 1_000_008
    assert nn.code("getDefaultLoopTimeout") == 2 * ONE_SECOND_NS
    assert nn.code("getMaximumLoopTimeout") == 15 * ONE_SECOND_NS


def test_hardware_buffers_and_vendor_extensions_are_declined(nn):
    scratch, cpu, model = np.ones(8, np.uint8), nn.devices()["cpu"], nn.get("Model_create")

    assert not nn.get("Device_getExtensionSupport", cpu, b"com.acme", type=ctypes.c_bool)
    assert (
        nn.code("Model_getExtensionOperandType", model, b"com.acme", 0, scratch)
        == ResultCode.BAD_DATA
    )
    assert nn.code("Memory_createFromAHardwareBuffer", scratch, scratch) == ResultCode.OP_FAILED
    assert not scratch.any()


def test_the_cpu_can_take_androids_name(nn, monkeypatch):
    monkeypatch.setenv("NNHAL_CPU_NAME", "nnapi-reference")

    assert list(nn.devices()) == ["gpu", "dsp", "npu", "nnapi-reference"]
    assert (
        compute_code(nn, nn.compile(unary_model(nn, OperationType.NEG, 2), "nnapi-reference")) == 0
    )


def test_a_platform_runs_code_only_when_allowed(nn, platform, tmp_path, monkeypatch, capsys):
    (tmp_path / "odd.py").write_text(DRIVER)
    platform(compute={"driver": "odd.py:Odd"})

    assert count_code(nn) == ResultCode.OP_FAILED
    assert "(hint: if you trust the file, set NNHAL_ALLOW_CODE=1)" in capsys.readouterr().err

    monkeypatch.setenv("NNHAL_ALLOW_CODE", "1")
    npu = nn.devices()["npu"]
    assert nn.get("Device_getVersion", npu, type=ctypes.c_char_p).decode() == "2.5 ünï"
    assert nn.get("Device_getFeatureLevel", npu, type=ctypes.c_int64) == 30
    assert nn.code("Device_getType", npu, np.zeros(1, np.int32)) == ResultCode.OP_FAILED


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("NNHAL_PLATFORM", "phoen", "did you mean `phone`?"),
        ("NNHAL_PACE", "maybe", "must be 1 or 0, not `maybe`"),
        ("NNHAL_TRACE", "no/such/folder/trace.json", "cannot write the file"),
    ],
)
def test_a_bad_setting_is_named(nn, monkeypatch, capsys, name, value, message):
    monkeypatch.setenv(name, value)

    assert count_code(nn) == ResultCode.OP_FAILED
    error = capsys.readouterr().err
    assert error.startswith(f"nnhal: ANeuralNetworks_getDeviceCount: OP_FAILED: {name}: ")
    assert message in error


def test_a_program_can_move_the_clock_into_an_outage_and_wait_it_out(nn, platform):
    platform({"kind": "offline", "at": "1 s", "duration": "1 s"}, {"kind": "offline", "at": "3 s"})
    compilation, npu = nn.compile(unary_model(nn, OperationType.NEG, 2), "npu"), nn.devices()["npu"]

    nn.advanceClock(ONE_SECOND_NS)
    assert compute_code(nn, compilation) == ResultCode.UNAVAILABLE_DEVICE
    nn.Device_wait(npu)
    assert compute_code(nn, compilation) == ResultCode.NO_ERROR
    nn.advanceClock(ONE_SECOND_NS)
    assert nn.code("Device_wait", npu) == ResultCode.UNAVAILABLE_DEVICE
    assert nn.code("advanceClock", 2**64 - 1) == ResultCode.BAD_DATA


@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "crash", "duration": "1 s"},
        {"kind": "offline", "duration": "1 s"},
        {"kind": "busy", "duration": "1 s"},
    ],
)
def test_a_device_supports_nothing_until_it_is_back(nn, platform, capsys, fault):
    platform(fault)
    model, supported = unary_model(nn, OperationType.NEG, 2), np.ones(2, bool)

    nn.Model_getSupportedOperationsForDevices(model, *nn.device_list(["npu"]), supported)
    refused = nn.code("Compilation_finish", nn.compilation(model, "npu"))
    nn.Device_wait(nn.devices()["npu"])
    nn.Model_getSupportedOperationsForDevices(model, *nn.device_list(["npu"]), supported[1:])

    assert (refused, supported.tolist()) == (ResultCode.BAD_DATA, [False, True])
    assert "Device_wait" in capsys.readouterr().err
    assert compute_code(nn, nn.compile(model, "npu")) == ResultCode.NO_ERROR


def test_a_driver_that_crashes_when_asked_supports_nothing(nn, platform):
    platform({"kind": "crash", "call": "supports", "nth": 1}, availability={"restart": "1 s"})
    compilation = nn.compilation(unary_model(nn, OperationType.NEG, 2), "npu")

    assert nn.code("Compilation_finish", compilation) == ResultCode.BAD_DATA


@pytest.mark.parametrize("listed", [(), ("npu", "gpu", "cpu")])
def test_the_next_best_device_takes_and_keeps_the_work(nn, tmp_path, monkeypatch, capsys, listed):
    (tmp_path / "down.yaml").write_text("""
        devices:
          npu: {capabilities: {exec_time: 0.1, power_usage: 0.1}}
          gpu: {capabilities: {exec_time: 0.5, power_usage: 0.5}}
        faults:
          - {device: npu, kind: offline, duration: 1 s}
    """)
    monkeypatch.setenv("NNHAL_PLATFORM", str(tmp_path / "down.yaml"))
    compilation, x = nn.compile(unary_model(nn, OperationType.NEG, 2), *listed), np.ones(2, "f")
    nn.Device_wait(nn.devices()["npu"])

    event = nn.get("Execution_startCompute", nn.execution(compilation, [x], [x]))

    result = handles.object_of(event, object, "")._future.result()
    assert ([step.device for step in result.steps], result.fallbacks) == (["gpu"], ())
    assert "warning: npu is OFFLINE, and so supports nothing" in capsys.readouterr().err


def test_the_trace_has_failures_and_ends_at_its_limit(nn, platform, tmp_path, monkeypatch, capsys):
    platform({"kind": "error", "nth": 1})
    monkeypatch.setenv("NNHAL_TRACE", str(tmp_path / "trace.json"))
    monkeypatch.setattr(session, "MAX_TRACED_OPERATIONS", 2)
    compilation = nn.compile(unary_model(nn, OperationType.NEG, 2), "npu")

    codes = [compute_code(nn, compilation) for _ in range(5)]
    session.close_session()

    names = [e["name"] for e in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]]
    assert codes == [ResultCode.OP_FAILED, 0, 0, 0, 0]
    assert (names.count("failed"), names.count("NEG")) == (1, 2)
    assert capsys.readouterr().err.count("the trace ends here") == 1


@pytest.mark.parametrize(
    ("exception", "code"),
    [
        (ZeroDivisionError, ResultCode.OP_FAILED),
        (SystemExit, ResultCode.OP_FAILED),
        (MemoryError, ResultCode.OUT_OF_MEMORY),
    ],
)
def test_no_exception_crosses_into_c(nn, monkeypatch, capsys, exception, code):
    def fail(_):
        raise exception

    monkeypatch.setattr(ModelBuilder, "_build", fail)

    assert nn.code("Model_finish", nn.get("Model_create")) == code
    assert exception.__name__ in capsys.readouterr().err


@pytest.fixture
def interruptible():
    """A shell starts background jobs, as CI may be, with interrupts ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_an_interrupt_reaches_the_python_program_that_called(nn, monkeypatch, interruptible):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(ModelBuilder, "_build", interrupt)
    model = nn.get("Model_create")

    with pytest.raises(KeyboardInterrupt):
        nn.Model_finish(model)


def test_freeing_lets_go_of_the_objects(nn):
    x = np.ones(2, np.float32)
    model = unary_model(nn, OperationType.NEG, 2)
    execution = nn.execution(compilation := nn.compile(model), [x], [x])
    nn.Execution_compute(execution)
    held = {"Execution": execution, "Compilation": compilation, "Model": model}
    references = [weakref.ref(handles.object_of(handle, object, "")) for handle in held.values()]

    for kind, handle in held.items():
        nn.call(f"{kind}_free", handle)
    gc.collect()

    assert [reference() for reference in references] == [None] * 3
