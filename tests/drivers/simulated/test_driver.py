import gc
from contextlib import suppress

import numpy as np
import pytest

from drivers.loading import load_driver, load_platform
from hal.driver import ExecuteOptions, PrepareOptions
from hal.enums import DeviceStatus, OperandType, ResultCode
from hal.errors import BadInput, DeadObject, DeviceError, DeviceUnavailable, Hung, MissedDeadline
from hal.model.builder import ModelBuilder
from tests.support.scenarios import MS, chain_model, dense_model, device

X = np.linspace(-2, 2, 16, dtype=np.float32).reshape(1, 16)
Y = 1 / (1 + np.exp(-np.tanh(np.maximum(X, 0))))


def timed_call(prepared, **options):
    """How long an execution took in milliseconds, and the type of its error."""
    times_ns = []
    try:
        prepared.execute_with([X], ExecuteOptions(report_time=times_ns.append, **options))
    except DeviceError as error:
        return sum(times_ns) / MS, type(error)
    return sum(times_ns) / MS, None


def test_it_returns_real_tensors_and_leaves_the_clock_to_the_runtime():
    npu = load_driver(device(2))
    prepared = npu.prepare(chain_model())

    np.testing.assert_allclose(prepared.execute([X])[0], Y, rtol=1e-6)
    assert (timed_call(prepared), npu.clock.now_ns) == ((2, None), 0)


@pytest.mark.parametrize(
    ("fault", "options", "expected"),
    [
        ({"kind": "offline", "at": "1 ms"}, {}, (1, DeviceUnavailable)),
        ({"kind": "crash", "at": "1 ms"}, {}, (1, DeadObject)),
        ({"kind": "crash", "at": "2 ms"}, {}, (2, None)),
        ({"kind": "busy", "at": "1 ms"}, {}, (2, None)),
        ({"kind": "crash", "nth": 1}, {}, (0, DeadObject)),
        ({"kind": "error"}, {}, (2, DeviceError)),
        ({"kind": "hang"}, {}, (50, Hung)),
        ({"kind": "hang"}, {"watchdog_ns": 9 * MS}, (9, Hung)),
        ({"kind": "hang"}, {"timeout_ns": 7 * MS}, (7, MissedDeadline)),
        ({"kind": "slowdown", "factor": 3}, {}, (6, None)),
        ({"kind": "slowdown", "factor": 30}, {}, (50, Hung)),
    ],
)
def test_a_fault_decides_when_and_how_a_call_ends(fault, options, expected):
    npu = load_driver(device(2, availability={"watchdog": "50 ms"}), faults=[fault])

    assert timed_call(npu.prepare(chain_model()), **options) == expected


def test_a_wrong_output_is_silent_and_of_the_right_form():
    prepared = load_driver({}, faults=[{"kind": "wrong_output", "nth": 1}]).prepare(chain_model())

    (wrong,), (right,) = prepared.execute([X]), prepared.execute([X])

    assert (wrong.dtype, wrong.shape) == (right.dtype, right.shape)
    assert (abs(wrong - Y) > 1).all() and np.allclose(right, Y)


def test_a_test_can_crash_and_restore_a_device_by_hand():
    npu = load_driver({})
    prepared = npu.prepare(chain_model())

    npu.crash()
    assert (npu.status(), npu.restarts()) == (DeviceStatus.OFFLINE, 1)
    npu.restore()

    assert npu.status() is DeviceStatus.AVAILABLE
    assert timed_call(prepared) == (0, DeadObject)
    assert timed_call(npu.prepare(chain_model())) == (0, None)


def test_a_crash_by_hand_can_end_by_itself():
    npu = load_driver({})
    npu.crash(duration_ns=2e6)
    seen = []
    for _ in range(3):
        seen.append(npu.status().name)
        npu.clock.advance(MS)

    assert seen == ["OFFLINE", "OFFLINE", "AVAILABLE"]


def test_the_seed_decides_which_calls_a_flaky_device_fails():
    def errors(seed):
        npu = load_driver({}, faults=[{"kind": "error", "probability": "50%"}], seed=seed)
        prepared = npu.prepare(chain_model())
        return [timed_call(prepared)[1] for _ in range(20)]

    assert errors(1) == errors(1) != errors(2)


@pytest.mark.parametrize(
    ("settings", "runtime", "device_type"),
    [
        ({"name": "gpu"}, "GPU", "GPU"),
        ({"name": "adreno", "type": "gpu"}, "GPU", "GPU"),
        ({"name": "hta", "runtime": "aip"}, "NPU", "ACCELERATOR"),
        ({"name": "tpu"}, None, "ACCELERATOR"),
    ],
)
def test_the_runtime_and_the_type_follow_from_what_is_given(settings, runtime, device_type):
    driver = load_driver(settings)

    assert (driver.runtime, driver.type.name) == (runtime, device_type)


def test_the_severest_of_overlapping_outages_holds_until_all_have_ended():
    offline = {"kind": "offline", "at": "2 ms", "duration": "1 ms"}
    npu = load_driver({}, faults=[{"kind": "busy", "at": "1 ms", "duration": "4 ms"}, offline])
    seen = []
    for _ in range(6):
        seen.append(npu.status().name)
        npu.clock.advance(MS)

    assert seen == ["AVAILABLE", "BUSY", "OFFLINE", "OFFLINE", "OFFLINE", "AVAILABLE"]


def test_it_lists_the_faults_that_have_not_fired():
    npu = load_driver({}, faults=[{"kind": "crash", "at": "1 s"}, {"kind": "error", "nth": 1}])

    timed_call(npu.prepare(chain_model()))

    assert [str(fault) for fault in npu.unfired_faults()] == ["crash (at: 1 s)"]


def test_a_failed_support_query_leaves_the_model_to_the_cpu():
    faults = [{"device": "npu", "kind": "error", "call": "supports"}]

    runtime = load_platform({"devices": {"npu": {}, "cpu": {}}}, faults=faults)

    with pytest.warns(UserWarning, match="npu gets no operation"):
        plan = runtime.plan(chain_model())

    assert [step.device for step in plan.steps] == ["cpu"]
    assert "supports failed" in plan.refusals["npu"][0]


@pytest.mark.parametrize(("damage", "compile_ms"), [(b"", 5), (b"?", 50)])
def test_only_its_own_cache_shortens_compiling(damage, compile_ms):
    npu, times_ns = load_driver({"latency": {"compile": {"per_model": "50 ms"}}}), []
    cached = damage + npu.prepare(chain_model()).to_cache()

    npu.prepare_with(chain_model(), PrepareOptions(cached=cached, report_time=times_ns.append))

    assert times_ns == [compile_ms * MS]


def test_memory_is_held_until_the_prepared_model_is_released():
    npu = load_driver({"memory_limit": "150 kB"})
    first = npu.prepare(dense_model("a", 100))

    with pytest.raises(DeviceError, match=r"need 100 kB, and 49\.6 kB of 150 kB are free") as full:
        npu.prepare(dense_model("b", 100))
    del first

    assert full.value.code is ResultCode.RESOURCE_EXHAUSTED_TRANSIENT
    assert npu.prepare(dense_model("b", 100)).execute([np.ones((1, 250), "f")])[0][0, 0] == 250


@pytest.mark.parametrize("fallback", ["cpu", "none"])
def test_a_failure_does_not_keep_its_compilation_in_the_devices_memory(fallback):
    faults = [{"device": "npu", "kind": "error", "nth": 1}]
    runtime = load_platform({"devices": {"npu": {"memory_limit": "150 kB"}}}, faults=faults)
    model, x = dense_model("a", 100), np.ones((1, 250), "f")
    kept = []

    gc.disable()
    try:
        for _ in range(2):
            with suppress(DeviceError):
                kept.append(runtime.run(model, x, devices="npu", fallback=fallback))
    finally:
        gc.enable()

    assert [[step.device for step in result.steps] for result in kept][-1:] == [["npu"]]


def test_a_model_of_unknown_size_is_costed_at_the_size_it_is_given():
    builder = ModelBuilder()
    model = builder.build(builder.relu(builder.input((1, None))))

    assert timed_call(load_driver({"latency": {"rates": "8 kOPS"}}).prepare(model)) == (2, None)


def test_capabilities_follow_from_costs_unless_declared():
    def performance(**npu):
        cpu = device(8, power={"active": "2 W"})
        driver = load_platform({"devices": {"npu": npu, "cpu": cpu}}).devices["npu"]
        return driver.capabilities().performance(OperandType.TENSOR_FLOAT32, relaxed=False)

    assert performance(**device(2, power={"active": "1 W"})) == (0.25, 0.125)
    assert performance(**device(2), capabilities={"exec_time": 3}) == (3, 1)


def strided_convolution(*, relaxed=False):
    builder = ModelBuilder()
    weights, bias = np.ones((1, 5, 3, 1), np.float32), np.zeros(1, np.float32)
    x = builder.conv_2d(builder.input((1, 32, 32, 1)), weights, bias, stride=3)
    return builder.build(builder.max_pool_2d(x, size=7), relaxed=relaxed)


@pytest.mark.parametrize(
    ("supports", "reasons"),
    [
        ({"operations": "conv_2d"}, [None, "MAX_POOL_2D is not implemented"]),
        ({"except": ["ANEURALNETWORKS_CONV_2D"]}, ["CONV_2D is not implemented", None]),
        ({"types": ["tensor_float16"]}, ["TENSOR_FLOAT32 is not supported"] * 2),
        ({"float32": "relaxed"}, ["float32 is supported only in relaxed models"] * 2),
        ({"max_rank": 3}, ["rank 4 is over the limit of 3"] * 2),
        ({"max_kernel": 5}, [None, "a kernel of 7 is over the limit of 5"]),
        ({"max_stride": 2}, ["a stride of 3 is over the limit of 2", None]),
        ({"max_tensor": "4 kB"}, ["a tensor of 4.1 kB is over the limit of 4 kB", None]),
    ],
)
def test_each_refusal_has_its_reason(supports, reasons):
    answers = load_driver({"supports": supports}).supported_operations(strided_convolution())

    assert [getattr(answer, "reason", None) for answer in answers] == reasons


def test_a_float16_device_takes_and_rounds_only_relaxed_models():
    npu = load_driver({"supports": {"float32": "relaxed"}, "compute": {"float16": True}})
    relaxed, x = strided_convolution(relaxed=True), np.full((1, 32, 32, 1), 0.1, np.float32)

    (y,) = npu.prepare(relaxed).execute([x])

    assert np.array_equal(y, y.astype(np.float16)) and y.max() == pytest.approx(1.5, abs=1e-3)
    with pytest.raises(DeviceError, match="only in relaxed models"):
        npu.prepare(strided_convolution())


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"kind": "ofline"}, "unknown fault kind `ofline`"),
        ({"kind": "slowdown"}, "needs a `factor`"),
        ({"kind": "crash", "status": "general_failure"}, "only a fault of kind `error`"),
        ({"kind": "busy", "every": "1 s"}, "needs a `duration` shorter"),
        ({"kind": "wrong_output", "call": "prepare"}, "only `execute` has an output"),
        ({"kind": "crash", "device": "gpu"}, "unknown device `gpu`"),
    ],
)
def test_a_fault_that_makes_no_sense_is_refused(fault, message):
    with pytest.raises(BadInput, match=message):
        load_driver({}, faults=[fault])
