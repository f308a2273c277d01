import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hal import (
    BadInput,
    BadState,
    DeadObject,
    DeviceError,
    HalError,
    HalWarning,
    OutputInsufficientSize,
    Priority,
    ResultCode,
    Runtime,
    write_trace,
)
from tests.support.devices import CHAIN_ANSWER, MS, Scripted, X, chain, cpu

ALONE = {"devices": "npu", "fallback": "none"}
TOKEN = bytes(range(32))


def bound(npu=None, shape=(1, 4), room=(1, 4), **options):
    compilation = Runtime([npu or Scripted("npu"), cpu()]).compile(chain(shape), **options)
    execution = compilation.create_execution()
    x, y = X.copy(), np.zeros(room, np.float32)
    execution.set_input(0, x)
    execution.set_output(0, y)
    return execution, x, y


def unbound(**options):
    return Runtime([Scripted("npu"), cpu()]).compile(chain(), **options).create_execution()


def test_a_reusable_execution_reads_its_buffers_anew():
    execution, x, y = bound()
    execution.set_reusable()
    execution.compute()
    np.testing.assert_allclose(y, CHAIN_ANSWER, rtol=1e-6)
    x[:] = -1
    execution.start_compute().result()
    assert y.tolist() == [[0.5] * 4]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda e: e.compute(),
        lambda e: e.start_compute(),
        lambda e: e.set_reusable(),
        lambda e: e.set_timeout(1),
        lambda e: e.set_loop_timeout(1),
        lambda e: e.set_measure_timing(),
        lambda e: e.set_input(0, X),
        lambda e: e.duration_ns,
    ],
)
def test_misuse_after_computing_is_bad_state(misuse):
    execution, *_ = bound(**ALONE)
    execution.compute()
    with pytest.raises(BadState):
        misuse(execution)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda e: e.set_input(0, X),
        lambda e: e.set_output(0, None),
        lambda e: e.output_shape(0),
        lambda e: e.duration_ns,
    ],
)
def test_binding_twice_and_asking_early_are_bad_state(misuse):
    with pytest.raises(BadState):
        misuse(bound()[0])


def test_computing_while_running_is_bad_state():
    release = threading.Event()
    npu = Scripted("npu")
    execution, *_ = bound(npu)
    npu.status = lambda: release.wait() and 0
    execution.set_reusable()
    future = execution.start_compute()
    try:
        with pytest.raises(BadState, match="already computing"):
            execution.compute()
    finally:
        release.set()
    assert not future.result().fallbacks


@pytest.mark.parametrize(
    "misuse",
    [
        lambda e: e.set_input(1, X),
        lambda e: e.set_output(-1, None),
        lambda e: e.set_input(0, X[:, :2]),
        lambda e: e.set_input(0, X.astype(np.uint8)),
        lambda e: e.set_output(0, np.zeros(3, np.float32)),
        lambda e: e.set_output(0, [0.0] * 4),
        lambda e: e.set_timeout(1),
        lambda e: e.set_measure_timing(),
    ],
)
def test_bad_arguments_are_bad_data(misuse):
    with pytest.raises(BadInput):
        misuse(unbound())


def test_computing_with_an_unbound_argument_completes_the_execution():
    execution = unbound()
    with pytest.raises(BadInput, match="input 0, output 0"):
        execution.compute()
    with pytest.raises(BadState):
        execution.set_input(0, X)


def test_a_short_buffer_has_no_fallback_and_leaves_the_shapes_to_ask_for():
    npu = Scripted("npu")
    execution, *_ = bound(npu, shape=(None, None), room=3)
    with pytest.raises(OutputInsufficientSize) as caught:
        execution.compute()
    assert caught.value.code == 8
    assert (execution.output_shape(0), len(npu.executed)) == ((1, 4), 1)


def test_after_another_error_there_are_no_shapes_and_no_duration():
    execution, *_ = bound(Scripted("npu", execute_errors=[DeviceError("x")]), **ALONE)
    execution.set_measure_timing()
    with pytest.raises(DeviceError):
        execution.compute()
    for query in (lambda: execution.output_shape(0), lambda: execution.duration_ns):
        with pytest.raises(BadState):
            query()


def test_the_measured_duration_is_simulated_time():
    execution, *_ = bound(Scripted("npu", invoke_ns=7 * MS), **ALONE)
    execution.set_measure_timing()
    execution.compute()
    assert execution.duration_ns == 7 * MS


@pytest.mark.parametrize(
    ("compute", "code"),
    [(lambda e: e.compute(), 14), (lambda e: e.start_compute().result(), 5)],
)
def test_a_dead_driver_is_op_failed_through_start_compute(compute, code):
    execution, *_ = bound(Scripted("npu", execute_errors=[DeadObject("x")]), **ALONE)
    with pytest.raises(HalError) as caught:
        compute(execution)
    assert caught.value.code == code


@pytest.mark.parametrize("choice", [{"devices": "NPU"}, {"custom": "Runtime:NPU,CPUFallback:true"}])
def test_priority_and_deadlines_reach_the_driver_but_not_the_fallback(choice):
    npu, oracle = Scripted("npu", execute_errors=[DeviceError("x")]), cpu()
    compilation = Runtime([npu, oracle]).compile(
        chain(), priority="high", compile_timeout_ns=9, **choice
    )
    compilation.execute(X, timeout_ns=5 * MS, loop_timeout_ns=10**12)
    assert (npu.prepared[0].priority, npu.prepared[0].timeout_ns) == (Priority.HIGH, 9)
    assert npu.executed[0][1].timeout_ns == 5 * MS
    assert npu.executed[0][1].loop_timeout_ns == 15 * 10**9
    assert (oracle.prepared[0].timeout_ns, oracle.executed[0][1].timeout_ns) == (None, None)


def test_a_deadline_that_has_already_passed_is_persistent():
    compilation = Runtime([cpu()]).compile(chain(), devices="cpu")
    with pytest.raises(HalError) as caught:
        compilation.execute(X, timeout_ns=-1)
    assert caught.value.code is ResultCode.MISSED_DEADLINE_PERSISTENT


def test_many_threads_share_one_compilation():
    compilation = Runtime([Scripted("npu", ["TANH"]), cpu()]).compile(chain((None, 4)))
    inputs = [np.full((1 + i % 3, 4), i / 50, np.float32) for i in range(100)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(compilation.execute, inputs))
    for x, result in zip(inputs, results, strict=True):
        np.testing.assert_allclose(result.outputs[0], 1 / (1 + np.exp(-np.tanh(x))), rtol=1e-6)
    assert compilation.start(X).result().outputs[0].shape == (1, 4)


class TestCache:
    def cached(self, folder, npu=None, token=TOKEN, **options):
        npu = npu or Scripted("npu")
        Runtime([npu, cpu()]).compile(chain(), cache_dir=folder, cache_token=token, **options)
        return [options.cached for options in npu.prepared]

    def test_the_second_compilation_gets_the_drivers_bytes(self, tmp_path):
        assert [self.cached(tmp_path), self.cached(tmp_path)] == [[None], [b"compiled"]]

    def test_the_key_covers_token_version_preference_priority_and_operations(self, tmp_path):
        self.cached(tmp_path)
        assert self.cached(tmp_path, token=bytes(32)) == [None]
        assert self.cached(tmp_path, Scripted("npu", version="2")) == [None]
        assert self.cached(tmp_path, Scripted("npu", ["RELU"])) == [None]
        assert self.cached(tmp_path, preference="sustained_speed") == [None]
        assert self.cached(tmp_path, priority="low") == [None]

    def test_one_model_run_at_two_sizes_has_two_entries(self, tmp_path):
        npu = Scripted("npu")
        for rows in (1, 2, 1):
            x = np.tile(X, (rows, 1))
            Runtime([npu]).run(chain((None, 4)), x, cache_dir=tmp_path, cache_token=TOKEN)
        assert [options.cached for options in npu.prepared] == [None, None, b"compiled"]

    @pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b"", lambda b: b[:-1] + b"!"])
    def test_a_damaged_entry_is_ignored_and_rebuilt(self, tmp_path, damage):
        self.cached(tmp_path)
        (entry,) = tmp_path.iterdir()
        entry.write_bytes(damage(entry.read_bytes()))
        assert [self.cached(tmp_path), self.cached(tmp_path)] == [[None], [b"compiled"]]

    def test_an_entry_that_the_driver_refuses_is_compiled_normally(self, tmp_path):
        self.cached(tmp_path)
        picky = Scripted("npu", prepare_errors=[DeviceError("stale")])
        assert self.cached(tmp_path, picky) == [b"compiled", None]

    def test_the_cpu_never_caches(self, tmp_path):
        self.cached(tmp_path, devices="cpu")
        assert not list(tmp_path.iterdir())

    def test_a_folder_that_cannot_be_written_only_warns(self, tmp_path):
        (tmp_path / "file").touch()
        with pytest.warns(HalWarning, match="not cached"):
            self.cached(tmp_path / "file")


def test_workloads_keep_their_ids_and_their_two_kinds_of_time_apart(tmp_path):
    npu = Scripted("npu", invoke_ns=MS, operation_ns={"RELU": 2 * MS, "TANH": 3 * MS})
    result = Runtime([npu, cpu()]).run(chain(), X)

    ids = ["npu/0/RELU", "npu/1/TANH", "npu/2/LOGISTIC"]
    assert [(e.phase, e.workload) for e in result.profile] == [
        (phase, workload) for phase in ("construct", "execute") for workload in ids
    ]
    assert [e.simulated_ns for e in result.profile[3:]] == [2 * MS, 3 * MS, 0]
    assert all(event.wall_ns > 0 for event in result.profile[3:])

    write_trace([result], tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"] == [
        ("step", 0, 6000),
        ("RELU", 1000, 2000),
        ("TANH", 3000, 3000),
        ("LOGISTIC", 6000, 0),
    ]
