import threading

import numpy as np
import pytest

from hal import (
    DeadObject,
    DeviceBusy,
    DeviceError,
    DeviceStatus,
    DeviceUnavailable,
    ErrorStatus,
    HalError,
    LoopTimeout,
    ModelBuilder,
    OperandType,
    PreparedModel,
    ResultCode,
    Runtime,
)
from tests.support.devices import CHAIN_ANSWER, MS, Scripted, X, chain, cpu, moves, placed

WHOLE = [0, 1, 2]


def failure(status=ErrorStatus.GENERAL_FAILURE):
    return DeviceError("scripted", code=status)


def run(*drivers, **options):
    result = Runtime(drivers).run(chain(), X, **options)
    np.testing.assert_allclose(result.outputs[0], CHAIN_ANSWER, rtol=1e-6)
    return result


def error_of(*drivers, **options):
    with pytest.raises(HalError) as caught:
        run(*drivers, **options)
    return caught.value


class TestCompiling:
    def test_a_failure_moves_the_whole_model_to_the_cpu_never_to_the_second_best(self):
        best = Scripted("best", ["TANH"], speed=0.1, prepare_errors=[failure()])
        result = run(best, Scripted("second"), cpu())
        assert placed(result) == [("cpu", WHOLE)]
        assert moves(result) == [("best", "cpu", "compile")]

    @pytest.mark.parametrize("code", [ErrorStatus.INVALID_ARGUMENT, ResultCode.UNEXPECTED_NULL])
    def test_bad_data_has_no_fallback(self, code):
        error = error_of(Scripted("npu", prepare_errors=[failure(code)]), cpu())
        assert error.code is failure(code).code

    def test_a_model_with_an_extension_has_no_fallback(self):
        b = ModelBuilder()
        model = b.build(b.tensorflow_max_ex(b.input((3, 4)), 1))
        with pytest.raises(DeviceError, match="npu: scripted"):
            Runtime([Scripted("npu", prepare_errors=[failure()]), cpu()]).compile(model)

    def test_next_takes_the_next_listed_device(self):
        drivers = Scripted("npu", prepare_errors=[failure()]), Scripted("dsp"), cpu()
        result = run(*drivers, devices="npu,dsp", fallback="next")
        assert moves(result) == [("npu", "dsp", "compile")]

    @pytest.mark.parametrize(
        ("cause", "recovery", "later"),
        [
            (DeadObject("x"), "auto", "npu"),
            (DeviceBusy("x"), "auto", "npu"),
            (DeadObject("x"), "never", "dsp"),
            (failure(), "auto", "dsp"),
        ],
        ids=["crash", "busy", "never", "refusal"],
    )
    def test_next_returns_to_a_device_that_was_only_down(self, cause, recovery, later):
        runtime = Runtime([Scripted("npu", prepare_errors=[cause] * 3), Scripted("dsp"), cpu()])
        options = {"devices": "npu,dsp", "fallback": "next", "recovery": recovery}
        compilation = runtime.compile(chain(), **options)

        first, *_, last = (compilation.execute(X) for _ in range(4))

        assert [(event.target, event.cause.code) for event in first.fallbacks] == [
            ("dsp", cause.code)
        ]
        assert last.steps[0].device == later

    def test_none_fails(self):
        error = error_of(Scripted("npu", prepare_errors=[failure()]), cpu(), fallback="none")
        assert str(error) == "npu: scripted (OP_FAILED)"

    def test_a_dead_driver_is_reconnected_once(self):
        assert not run(Scripted("npu", prepare_errors=[DeadObject("x")]), cpu()).fallbacks
        twice = Scripted("npu", prepare_errors=[DeadObject("x"), DeadObject("x")])
        assert moves(run(twice, cpu())) == [("npu", "cpu", "compile")]


class TestAndroidExecuting:
    def test_a_single_step_runs_whole_on_the_cpu(self):
        result = run(Scripted("npu", execute_errors=[failure()]), cpu())
        assert (placed(result), moves(result)) == ([("cpu", WHOLE)], [("npu", "cpu", "full")])

    def test_a_single_step_on_the_cpu_is_an_error(self):
        assert error_of(cpu(execute_errors=[failure()])).code is ResultCode.OP_FAILED

    def test_one_step_of_several_falls_back_and_the_rest_go_on(self):
        first = Scripted("dsp", ["RELU"], execute_errors=[failure()])
        result = run(first, Scripted("npu", ["TANH", "LOGISTIC"]), cpu())
        assert placed(result) == [("cpu", [0]), ("npu", [1, 2])]
        assert moves(result) == [("dsp", "cpu", "partial")]

    def test_a_fenced_execution_only_falls_back_whole(self):
        dsp = Scripted("dsp", ["RELU"], execute_errors=[failure()])
        result = Runtime([dsp, cpu()]).compile(chain()).execute(X, fenced=True)
        assert (placed(result), moves(result)) == ([("cpu", WHOLE)], [("dsp", "cpu", "full")])

    def test_a_failed_cpu_step_starts_over(self):
        result = run(Scripted("dsp", ["RELU"]), cpu(execute_errors=[failure()]))
        assert (placed(result), moves(result)) == ([("cpu", WHOLE)], [("cpu", "cpu", "full")])

    def test_a_failed_partial_fallback_starts_over(self):
        dsp = Scripted("dsp", ["RELU"], execute_errors=[failure()])
        result = run(dsp, cpu(execute_errors=[failure()]))
        assert moves(result) == [("dsp", "cpu", "partial"), ("cpu", "cpu", "full")]

    def test_an_empty_tensor_between_steps_starts_over(self):
        b = ModelBuilder()
        model = b.build(b.tanh(b.relu(b.input((None, 4)))))
        compilation = Runtime([Scripted("dsp", ["RELU"]), cpu()]).compile(model)
        result = compilation.execute(np.zeros((0, 4), np.float32))
        assert moves(result) == [("dsp", "cpu", "full")]
        assert result.outputs[0].shape == (0, 4)

    def test_a_temporary_of_unknown_size_passes_between_steps_at_any_size(self):
        compilation = Runtime([Scripted("dsp", ["RELU"]), cpu()]).compile(chain((None, 4)))
        for rows in (1, 50):
            result = compilation.execute(np.tile(X, (rows, 1)))
            assert (result.outputs[0].shape, result.fallbacks) == ((rows, 4), ())

    def test_the_fallback_is_compiled_each_time_and_not_remembered(self):
        oracle = cpu()
        npu = Scripted("npu", execute_errors=[failure(), failure()])
        compilation = Runtime([npu, oracle]).compile(chain())
        devices = [compilation.execute(X).steps[0].device for _ in range(3)]
        assert (devices, len(oracle.prepared)) == (["cpu", "cpu", "npu"], 2)

    def test_a_loop_timeout_has_no_fallback(self):
        error = error_of(Scripted("npu", execute_errors=[LoopTimeout("endless")]), cpu())
        assert error.code is ResultCode.MISSED_DEADLINE_TRANSIENT

    @pytest.mark.parametrize(
        ("status", "code"), [(1, 9), (2, 5), (3, 5), (4, 4), (5, 10), (6, 11), (7, 12), (8, 13)]
    )
    def test_an_explicit_list_reports_the_drivers_status(self, status, code):
        npu = Scripted("npu", execute_errors=[failure(ErrorStatus(status))])
        assert error_of(npu, cpu(), devices="npu", placement="nnapi", fallback="none").code == code


class TestNext:
    def test_it_goes_down_the_list_trying_each_device_once(self):
        npu, dsp = (Scripted(name, execute_errors=[failure()]) for name in ("npu", "dsp"))
        result = run(npu, dsp, Scripted("gpu"), cpu(), devices="npu,dsp,gpu", fallback="next")
        assert moves(result) == [("npu", "dsp", "next"), ("dsp", "gpu", "next")]
        assert (len(npu.executed), len(dsp.executed)) == (1, 1)

    def test_it_splits_a_step_that_no_one_device_can_take(self):
        drivers = Scripted("npu", execute_errors=[failure()]), Scripted("dsp", ["RELU"]), cpu()
        result = run(*drivers, devices="npu,dsp", fallback="next")
        assert placed(result) == [("dsp", [0]), ("cpu", [1, 2])]
        assert [event.operations for event in result.fallbacks] == [(0,), (1, 2)]

    def test_without_a_list_the_policy_chooses_again(self):
        best = Scripted("best", speed=0.1, execute_errors=[failure()])
        result = run(Scripted("slow", speed=0.9), Scripted("good"), best, cpu(), fallback="next")
        assert moves(result) == [("best", "good", "next")]

    def test_with_nothing_left_every_cause_is_listed(self):
        npu = Scripted("npu", state=DeviceStatus.OFFLINE)
        oracle = cpu(execute_errors=[failure(ErrorStatus.RESOURCE_EXHAUSTED_PERSISTENT)])
        error = error_of(npu, oracle, devices="npu", fallback="next")
        assert str(error) == (
            "no device is left; npu: the device is OFFLINE (UNAVAILABLE_DEVICE); "
            "cpu: scripted (RESOURCE_EXHAUSTED_PERSISTENT)"
        )


def test_a_failed_execution_tells_what_ran_until_then():
    npu, dsp = Scripted("npu", ["RELU"]), Scripted("dsp", execute_errors=[failure()])
    oracle = cpu(execute_errors=[failure()])

    result = error_of(npu, dsp, oracle, devices="npu,dsp", fallback="next").result

    assert (result.outputs, placed(result)) == ([], [("npu", [0])])
    assert moves(result) == [("dsp", "cpu", "next")]
    assert [(attempt.step.device, bool(attempt.error)) for attempt in result.attempts] == [
        ("npu", False),
        ("dsp", True),
        ("cpu", True),
    ]


def test_a_drivers_own_kind_of_error_reaches_the_caller():
    class Overheated(DeviceError):
        def __init__(self, degrees):
            super().__init__(f"at {degrees} C")
            self.degrees = degrees

    error = error_of(Scripted("npu", execute_errors=[Overheated(95)]), fallback="none")
    assert (type(error), error.degrees, str(error)) == (Overheated, 95, "npu: at 95 C (OP_FAILED)")


def test_a_busy_device_is_unavailable():
    error = error_of(Scripted("npu", state=DeviceStatus.BUSY), fallback="none")
    assert isinstance(error, DeviceBusy) and isinstance(error, DeviceUnavailable)


class TestRecovery:
    def compile(self, **options):
        self.npu = Scripted("npu", invoke_ns=MS, compile_ns=10 * MS)
        self.runtime = Runtime([self.npu, Scripted("dsp", invoke_ns=4 * MS), cpu(invoke_ns=8 * MS)])
        return self.runtime.compile(chain(), devices="npu,dsp", **options)

    def test_a_device_known_to_be_down_costs_nothing_and_keeps_its_models(self):
        compilation = self.compile(fallback="next")
        self.npu.state = DeviceStatus.OFFLINE
        assert compilation.execute(X).latency_ns == 4 * MS
        self.npu.state = DeviceStatus.AVAILABLE
        assert compilation.execute(X).latency_ns == MS
        assert (len(self.npu.prepared), len(self.npu.executed)) == (1, 1)
        assert self.runtime.clock.now_ns == 5 * MS

    def test_after_a_crash_it_prepares_again_while_the_fallback_serves(self):
        compilation = self.compile(fallback="next")
        self.npu.crashes += 1
        # Preparing takes 10 ms, and each execution on the DSP takes 4.
        devices = [compilation.execute(X).steps[0].device for _ in range(5)]
        assert devices == ["dsp", "dsp", "dsp", "npu", "npu"]
        assert len(self.npu.prepared) == 2

    def test_without_a_fallback_the_request_waits_for_the_preparation(self):
        compilation = self.compile(fallback="none")
        self.npu.execute_errors = [DeadObject("crashed")]
        with pytest.raises(DeadObject):
            compilation.execute(X)
        assert [compilation.execute(X).latency_ns for _ in range(2)] == [11 * MS, MS]

    def test_recovery_never_stays_dead_until_compiled_again(self):
        compilation = self.compile(fallback="none", recovery="never")
        self.npu.crashes += 1
        for _ in range(2):
            with pytest.raises(DeadObject):
                compilation.execute(X)
        assert not self.runtime.run(chain(), X, devices="npu", recovery="never").fallbacks

    def test_a_driver_that_comes_back_as_another_version_is_not_used(self):
        compilation = self.compile(fallback="none")
        self.npu.version = "2"
        with pytest.raises(DeviceUnavailable):
            compilation.execute(X)

    def test_transient_errors_are_retried_with_doubling_back_off(self):
        compilation = self.compile(retries=2, backoff_ns=3e6)
        self.npu.execute_errors = [failure(ErrorStatus.RESOURCE_EXHAUSTED_TRANSIENT)] * 2
        result = compilation.execute(X)
        assert (result.fallbacks, result.latency_ns) == ((), (3 + 6 + 1) * MS)
        assert [attempt.backoff_ns for attempt in result.attempts] == [0, 3 * MS, 6 * MS]

    @pytest.mark.parametrize(
        ("retries", "status"),
        [(0, ErrorStatus.MISSED_DEADLINE_TRANSIENT), (3, ErrorStatus.MISSED_DEADLINE_PERSISTENT)],
    )
    def test_nothing_else_is_retried(self, retries, status):
        compilation = self.compile(retries=retries)
        self.npu.execute_errors = [failure(status)]
        assert moves(compilation.execute(X)) == [("npu", "cpu", "full")]


class Broken(PreparedModel):
    def __init__(self, execute):
        self.misbehave = execute

    def execute(self, inputs):
        return self.misbehave(inputs[0])


@pytest.mark.parametrize(
    ("execute", "reason"),
    [
        (lambda x: [x[:, :2]], "float32 [1, 2], where TENSOR_FLOAT32 [1, 4]"),
        (lambda x: [x.astype(np.float64)], "is float64"),
        (lambda x: [x, x], "2 outputs for 1"),
        (lambda x: None, "NoneType, not a list"),
        (lambda x: [x.tolist()], "output 0 is list"),
        (lambda x: {}["key"], "raised KeyError"),
        (lambda x: x.fill(0), "read-only"),
    ],
)
def test_a_driver_that_breaks_its_contract_is_a_failed_step(execute, reason):
    result = run(Scripted("npu", prepare=lambda model: Broken(execute)), cpu())
    assert reason in str(result.fallbacks[0].cause)
    assert result.fallbacks[0].cause.code is ResultCode.OP_FAILED


def test_the_watchdog_gives_up_on_a_driver_that_hangs():
    released = threading.Event()
    stuck = Scripted("npu", prepare=lambda model: Broken(lambda x: released.wait()))
    try:
        error = error_of(stuck, devices="npu", fallback="none", watchdog_ns=MS)
    finally:
        released.set()
    assert "watchdog" in str(error)


def test_state_is_committed_only_when_an_execution_succeeds():
    b = ModelBuilder()
    total = b.state([0], OperandType.TENSOR_INT32)
    b.update(total, updated := b.add(total, b.input((1,), OperandType.TENSOR_INT32)))
    model = b.build(b.neg(updated))
    npu = Scripted("npu", ["NEG"], execute_errors=[None, failure()])
    compilation = Runtime([npu, cpu()]).compile(model, fallback="none")

    assert compilation.execute([1]).outputs[0].tolist() == [-1]
    with pytest.raises(DeviceError):
        compilation.execute([10])
    assert compilation.execute([100]).outputs[0].tolist() == [-101]
    compilation.reset_state()
    assert compilation.execute([5]).outputs[0].tolist() == [-5]
