import pytest

from hal import (
    BadInput,
    DeviceStatus,
    DeviceUnavailable,
    HalWarning,
    OperationType,
    Runtime,
    UnsupportedOperation,
)
from hal.runtime.planning.pins import pins_from_environment
from tests.support.devices import Scripted, X, chain, cpu, moves, placed

WHOLE = [0, 1, 2]


@pytest.fixture
def runtime():
    return Runtime(
        [
            Scripted("adreno", runtime="GPU"),
            Scripted("hexagon", ["RELU", "TANH"], runtime="DSP"),
            Scripted("hta", runtime="NPU"),
            cpu(),
        ]
    )


@pytest.mark.parametrize(
    ("custom", "device"),
    [
        ("Runtime:GPU", "adreno"),
        (" runtime : aip ,", "hta"),
        ("Runtime:NPU,Runtime:gpu", "adreno"),
        ("CPUFallback:false", "cpu"),
        ("", "cpu"),
    ],
)
def test_a_custom_string_selects_by_runtime(runtime, custom, device):
    assert placed(runtime.plan(chain(), custom=custom)) == [(device, WHOLE)]


@pytest.mark.parametrize("extra", ["Runtime:TPU", "Colour:red", "CPUFallback:maybe", "fast"])
def test_an_unknown_entry_warns_and_changes_nothing(runtime, extra):
    with pytest.warns(HalWarning, match="ignoring"):
        assert placed(runtime.plan(chain(), custom=f"Runtime:GPU,{extra}")) == [("adreno", WHOLE)]


def test_an_unsupported_operation_is_an_error_unless_the_cpu_may_help(runtime):
    with pytest.raises(UnsupportedOperation, match="LOGISTIC is not implemented"):
        runtime.plan(chain(), custom="Runtime:DSP")
    plan = runtime.plan(chain(), custom="Runtime:DSP,CPUFallback:true")
    assert placed(plan) == [("hexagon", [0, 1]), ("cpu", [2])]


def test_a_runtime_that_is_down_fails_with_the_reason(runtime):
    runtime.devices["hta"].state = DeviceStatus.OFFLINE
    with pytest.raises(DeviceUnavailable, match="runtime NPU is not available: `hta` is OFFLINE"):
        runtime.compile(chain(), custom="Runtime:NPU")
    result = runtime.run(chain(), X, custom="Runtime:NPU,cpufallback:TRUE")
    assert moves(result) == [("hta", "cpu", "full")]


def test_an_absent_runtime_fails_or_is_a_reported_fallback():
    runtime = Runtime([cpu()])
    with pytest.raises(
        DeviceUnavailable, match="runtime DSP is not available: the platform has no"
    ):
        runtime.plan(chain(), custom="Runtime:DSP")
    result = runtime.run(chain(), X, custom="Runtime:DSP,CPUFallback:true")
    assert moves(result) == [("DSP", "cpu", "compile")]


def devices(runtime, pins, **options):
    steps = runtime.plan(chain(), pins=pins, **options).steps
    return [step.device for step in steps for _ in step.operations]


def test_an_index_outranks_a_type_which_outranks_the_list(runtime):
    environment = {
        "OP_BACKEND_RELU": "hexagon",
        "OP_BACKEND_TANH": "hexagon",
        "OP_BACKEND_MAP": "1=cpu; ",
        "OP_BACKEND_ALLOPS": "none",
        "PATH": "/bin",
    }
    pins = pins_from_environment(environment)
    assert devices(runtime, pins, devices="hta") == ["hexagon", "cpu", "hta"]


def test_python_callers_pin_by_type_name_or_index(runtime):
    pins = {OperationType.RELU: "hta", "tanh": "HEXAGON", 2: "cpu"}
    assert devices(runtime, pins) == ["hta", "hexagon", "cpu"]


def test_allops_overrides_everything_and_says_what_it_hides(runtime):
    with pytest.warns(HalWarning, match="OP_BACKEND_ALLOPS=hta overrides OP_BACKEND_RELU=cpu"):
        chosen = devices(runtime, {"OP_BACKEND_ALLOPS": "hta", "OP_BACKEND_RELU": "cpu"})
    assert chosen == ["hta"] * 3


def test_an_index_past_the_end_is_ignored_with_a_warning(runtime):
    with pytest.warns(HalWarning, match="the model has 3 operations"):
        assert devices(runtime, {"MAP": "9=cpu"}) == ["adreno"] * 3


@pytest.mark.parametrize(
    ("pins", "message"),
    [
        ({"OP_BACKEND_RELU": "tpu"}, "OP_BACKEND_RELU=tpu: unknown device"),
        ({"LOGISTIC": "hexagon"}, r"`hexagon` cannot run operation 2 \(LOGISTIC\)"),
        ({"OP_BACKEND_CONV2D": "cpu"}, "unknown operation"),
        ({"OP_BACKEND_PERMUTE": "cpu"}, "internal"),
        ({"OP_BACKEND_MAP": "one=cpu"}, "INDEX=DEVICE"),
    ],
)
def test_a_bad_pin_is_an_error(runtime, pins, message):
    with pytest.raises(BadInput, match=message):
        devices(runtime, pins)


def test_the_fallback_still_applies_to_a_pin(runtime):
    runtime.devices["hexagon"].state = DeviceStatus.OFFLINE
    result = runtime.run(chain(), X, devices="hta", pins={"TANH": "hexagon"})
    assert moves(result) == [("hexagon", "cpu", "partial")]


def test_a_plan_says_when_its_device_is_down(runtime):
    runtime.devices["hta"].state = DeviceStatus.OFFLINE
    with pytest.warns(HalWarning, match="hta is OFFLINE"):
        assert devices(runtime, {}, devices="hta") == ["hta"] * 3


def test_python_callers_are_not_affected_by_the_environment(runtime, monkeypatch):
    monkeypatch.setenv("OP_BACKEND_ALLOPS", "cpu")
    assert devices(runtime, {}) == ["adreno"] * 3
