import ctypes
import os
import time

import numpy as np
import pytest

from hal import OperandType, OperationType, ResultCode
from nnhal.hosts import handles
from tests.support.ndk import Draft, operand_type, unary_model

MS = 1_000_000


@pytest.fixture
def x():
    return np.array([-1, 2], np.float32)


@pytest.fixture
def y():
    return np.zeros(2, np.float32)


@pytest.fixture
def fence():
    """An event, and the function that signals it."""
    descriptor = os.eventfd(0)
    yield descriptor, lambda: os.eventfd_write(descriptor, 1)
    os.close(descriptor)


def negation(nn, *devices):
    return nn.compile(unary_model(nn, OperationType.NEG, 2), *devices)


def start_after(nn, execution, *events, timeout_ns=0):
    listed = np.array(events, np.uintp)
    name = "Execution_startComputeWithDependencies"
    return nn.get(name, execution, listed, len(events), timeout_ns)


def test_a_reusable_execution_reads_its_buffers_anew_however_it_is_started(nn, x, y):
    compilation = negation(nn)
    execution, burst = nn.execution(compilation, [x], [y]), nn.get("Burst_create", compilation)
    nn.Execution_setReusable(execution, True)
    ways = [
        lambda: nn.Execution_compute(execution),
        lambda: nn.Execution_burstCompute(execution, burst),
        lambda: nn.Event_wait(nn.get("Execution_startCompute", execution)),
        lambda: nn.Event_free(start_after(nn, execution)),
    ]
    for number, compute in enumerate(ways):
        x[0] = number
        compute()
        assert y.tolist() == [-number, -2]


def test_objects_outlive_the_handles_of_what_they_were_made_from(nn, x, y):
    model = unary_model(nn, OperationType.NEG, 2)
    compilation = nn.compile(model)
    execution = nn.execution(compilation, [x], [y])
    nn.Model_free(model)
    nn.Compilation_free(compilation)

    event = nn.get("Execution_startCompute", execution)
    nn.Execution_free(execution)
    nn.Event_wait(event)

    assert y.tolist() == [1, -2]


def test_an_output_may_overwrite_the_input_of_which_another_is_a_view(nn, x, y):
    draft = Draft(nn)
    source, negated, same = (draft.floats(2) for _ in range(3))
    shape = draft.set(draft.operand(OperandType.TENSOR_INT32, [1]), np.array([2], np.int32))
    draft.operation(OperationType.NEG, [source], [negated])
    draft.operation(OperationType.RESHAPE, [source, shape], [same])
    compilation = nn.compile(draft.finish([source], [negated, same]), "cpu")

    nn.Execution_compute(nn.execution(compilation, [x], [x, y]))

    assert (x.tolist(), y.tolist()) == ([1, -2], [-1, 2])


def test_only_the_short_one_of_two_outputs_is_reported_insufficient(nn, x):
    draft = Draft(nn)
    source, first, second = draft.floats(2), draft.floats(0), draft.floats()
    draft.operation(OperationType.NEG, [source], [first])
    draft.operation(OperationType.ABS, [source], [second])
    short, roomy, size = np.zeros(1, "f"), np.zeros(5, "f"), np.zeros(1, np.uint32)
    execution = nn.execution(nn.compile(draft.finish([0], [1, 2])), [x], [short, roomy])

    assert nn.code("Execution_compute", execution) == ResultCode.OUTPUT_INSUFFICIENT_SIZE
    for name, expected in (("Rank", 1), ("Dimensions", 2)):
        code = nn.code(f"Execution_getOutputOperand{name}", execution, 0, size)
        assert (code, size[0]) == (ResultCode.OUTPUT_INSUFFICIENT_SIZE, expected)
    assert nn.output_shape(execution, 1) == (2,)


@pytest.mark.parametrize(("stated", "code"), [(2, ResultCode.NO_ERROR), (3, ResultCode.OP_FAILED)])
def test_an_output_must_have_the_dimensions_stated_for_it(nn, x, stated, code):
    execution, y = (
        nn.execution(nn.compile(unary_model(nn, OperationType.NEG))),
        np.zeros(stated, "f"),
    )
    nn.Execution_setInput(execution, 0, operand_type(OperandType.TENSOR_FLOAT32, [2]), x, 8)
    nn.Execution_setOutput(
        execution, 0, operand_type(OperandType.TENSOR_FLOAT32, [stated]), y, y.nbytes
    )

    assert nn.code("Execution_compute", execution) == code


def test_padding_allows_longer_buffers_and_is_left_alone(nn):
    compilation = negation(nn)
    name = "Compilation_getPreferredMemoryPaddingForOutput"
    size = nn.get(name, compilation, 0, type=ctypes.c_uint32)
    execution, x, y = nn.execution(compilation), np.ones(size // 4, "f"), np.zeros(size // 4, "f")
    nn.Execution_enableInputAndOutputPadding(execution, True)
    nn.Execution_setInput(execution, 0, None, x, size)
    nn.Execution_setOutput(execution, 0, None, y, size)

    nn.Execution_compute(execution)

    assert y.tolist() == [-1, -1] + [0] * 14


@pytest.mark.parametrize("code", range(4))
def test_durations_are_in_simulated_time(nn, platform, x, y, code):
    platform({"kind": "slowdown", "factor": 3})
    execution = nn.execution(negation(nn, "npu"), [x], [y])
    nn.Execution_setMeasureTiming(execution, True)

    nn.Execution_compute(execution)

    assert nn.get("Execution_getDuration", execution, code, type=ctypes.c_uint64) == 6 * MS


@pytest.mark.parametrize(
    ("timeout_ns", "code"),
    [(MS, ResultCode.MISSED_DEADLINE_TRANSIENT), (3 * MS, 0), (0, 0), (2**64 - 1, 0)],
)
def test_timeouts_are_in_simulated_time(nn, platform, x, y, timeout_ns, code):
    platform()
    compilation = negation(nn, "npu")
    plain, fenced = (nn.execution(compilation, [x], [y]) for _ in range(2))
    nn.Execution_setTimeout(plain, timeout_ns)

    assert nn.code("Execution_compute", plain) == code
    assert nn.code("Event_wait", start_after(nn, fenced, timeout_ns=timeout_ns)) == code


def test_a_compilation_can_miss_its_deadline_and_meet_it_with_a_cache(nn, platform, tmp_path):
    platform(latency={"compile": {"per_model": "100 ms"}}, cached_compile="10%")
    model, token = unary_model(nn, OperationType.NEG, 2), np.arange(32, dtype=np.uint8)

    def finish(timeout_ns):
        compilation = nn.compilation(model, "npu")
        nn.Compilation_setCaching(compilation, bytes(tmp_path / "cache"), token)
        nn.Compilation_setTimeout(compilation, timeout_ns)
        return nn.code("Compilation_finish", compilation)

    assert [finish(50 * MS), finish(0), finish(50 * MS)] == [
        ResultCode.MISSED_DEADLINE_TRANSIENT,
        0,
        0,
    ]


@pytest.mark.parametrize(("preference", "uses_npu"), [(0, False), (1, True), (2, True)])
def test_the_preference_steers_the_placement(nn, platform, capsys, x, y, preference, uses_npu):
    platform({"kind": "error"}, capabilities={"exec_time": 0.5, "power_usage": 2})
    compilation = nn.compilation(unary_model(nn, OperationType.NEG, 2))
    nn.Compilation_setPreference(compilation, preference)
    nn.Compilation_setPriority(compilation, 110)
    nn.Compilation_finish(compilation)

    nn.Execution_compute(nn.execution(compilation, [x], [y]))

    assert ("fell back from npu to cpu" in capsys.readouterr().err) == uses_npu


def test_a_fenced_execution_waits_and_cannot_be_started_again_meanwhile(nn, fence, x, y):
    descriptor, signal = fence
    compilation, z = negation(nn), np.zeros(2, "f")
    first, second = nn.execution(compilation, [x], [y]), nn.execution(compilation, [y], [z])
    nn.Execution_setReusable(first, True)
    gate = nn.get("Event_createFromSyncFenceFd", descriptor)
    last = start_after(nn, second, start_after(nn, first, gate))
    nn.Event_free(gate)

    assert nn.code("Execution_compute", first) == ResultCode.BAD_STATE
    x[0] = 7
    signal()
    nn.Event_wait(last)
    assert z.tolist() == [7, 2]


@pytest.mark.parametrize(("fenced", "kind"), [(False, "partial"), (True, "full")])
def test_a_fenced_execution_only_falls_back_whole(nn, platform, x, y, fenced, kind):
    platform({"kind": "error"}, supports={"operations": ["NEG"]})
    draft = Draft(nn)
    first, second, third = (draft.floats(2) for _ in range(3))
    draft.operation(OperationType.NEG, [first], [second])
    draft.operation(OperationType.RELU, [second], [third])
    execution = nn.execution(nn.compile(draft.finish([first], [third])), [x], [y])

    event = start_after(nn, execution) if fenced else nn.get("Execution_startCompute", execution)
    nn.Event_wait(event)

    (fallback,) = handles.object_of(event, object, "")._future.result().fallbacks
    assert (fallback.kind, y.tolist()) == (kind, [1, 0])


def test_a_failed_dependency_fails_the_execution(nn, platform, x, y):
    platform({"kind": "error", "status": "RESOURCE_EXHAUSTED_PERSISTENT"})
    failing = nn.get("Execution_startCompute", nn.execution(negation(nn, "npu"), [x], [y]))

    dependent = start_after(nn, nn.execution(negation(nn, "cpu"), [x], [y]), failing)

    assert nn.code("Event_wait", failing) == ResultCode.RESOURCE_EXHAUSTED_PERSISTENT
    assert nn.code("Event_wait", dependent) == ResultCode.OP_FAILED
    assert not y.any()


def test_only_an_event_made_from_a_fence_has_one(nn, fence, x, y):
    given, signal = fence
    computing = nn.get("Execution_startCompute", nn.execution(negation(nn), [x], [y]))
    nn.Event_wait(computing)
    missing = np.zeros(1, np.int32)
    copy = nn.get(
        "Event_getSyncFenceFd", nn.get("Event_createFromSyncFenceFd", given), type=ctypes.c_int
    )
    signal()

    assert (nn.code("Event_getSyncFenceFd", computing, missing), missing[0]) == (
        ResultCode.BAD_DATA,
        -1,
    )
    assert os.eventfd_read(copy) == 1
    os.close(copy)


@pytest.mark.parametrize(("setting", "paced"), [("1", True), ("0", False)])
def test_pacing_makes_an_execution_last_its_simulated_time(
    nn, platform, monkeypatch, x, y, setting, paced
):
    # Without pacing, an hour passes at once.
    latency_s = 0.2 if paced else 3600
    platform(latency={"per_invoke": f"{latency_s} s"})
    monkeypatch.setenv("NNHAL_PACE", setting)
    execution = nn.execution(negation(nn, "npu"), [x], [y])
    start_s = time.perf_counter()

    nn.Execution_compute(execution)

    assert (time.perf_counter() - start_s >= latency_s) == paced
