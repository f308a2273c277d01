"""A run counts only what the driver did, and blames it only for that."""

import itertools
import json

import pytest

from drivers import CpuDriver, Fault, load_driver
from drivers.kit import compare, conform
from drivers.kit.judging import calls
from hal import BadInput, DeviceBusy, DeviceUnavailable, ModelBuilder, Supported, Unsupported
from tests.support.kit_cases import expecting, relu_case
from tests.support.kit_checks import run_all, run_default, verdicts
from tests.support.kit_drivers import Function, Idle


def run_file(tmp_path, driver, *cases, **keywords):
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    return conform(driver, cases=tmp_path / "cases.json", **keywords)


@pytest.mark.parametrize(
    "blind",
    [
        relu_case(outputs=expecting(0, 5, atol=100)),
        relu_case(inputs=expecting(-2, 5e-7), outputs=expecting(0, 5e-7)),
    ],
)
def test_a_case_that_wrong_outputs_would_pass_fails_only_a_strict_run(tmp_path, blind):
    report = run_file(tmp_path, CpuDriver(), relu_case(), blind)

    assert (verdicts(report), report.ok) == (["passed", "inconclusive"], True)
    assert "would pass too" in report.results[1].outcome.message
    assert run_file(tmp_path, CpuDriver(), relu_case(), blind, strict=True).problems == [
        "1 of 2 checks are inconclusive"
    ]
    assert run_file(tmp_path, CpuDriver(), blind).problems == ["no case passed"]


def test_a_model_that_validation_refuses_is_no_pass_of_the_drivers(tmp_path):
    invalid = relu_case(expect_failure=True)
    invalid["model"]["main"]["operations"][0]["inputs"] = [0, 0]

    assert verdicts(run_file(tmp_path, Idle(), invalid)) == ["not_applicable"]


def test_only_takes_in_the_combinations_of_an_operation_and_skip_does_not():
    def operations(**filters):
        return {result.operation for result in conform(Idle(), **filters).results}

    assert {"SUB", "CONV_2D+SUB"} <= operations(only="sub")
    assert "CONV_2D+SUB" in operations(only="SUB", skip="SUB")
    assert operations(only="SUB/float32") == {"SUB"}


class Intermittent(CpuDriver):
    def __init__(self, is_away):
        super().__init__()
        self._calls, self._is_away = itertools.count(), is_away

    def prepare_with(self, model, options):
        prepared = super().prepare_with(model, options)

        def run(inputs):
            if self._is_away(next(self._calls)):
                raise DeviceBusy("another process holds the accelerator")
            return prepared.execute(inputs)

        return Function(run)


def test_a_device_that_is_busy_now_and_then_is_waited_for():
    report = run_default(Intermittent(lambda call: call % 3), "NEG/float32/[01]", "NEG/threads")

    assert set(verdicts(report)) == {"passed"}


def test_a_simulated_outage_is_waited_out_in_virtual_time():
    driver = load_driver("npu", faults=[Fault(kind="offline", at="0 s", duration="5 s")])

    assert run_default(driver, "ADD/quant8_asymm/0").ok
    assert driver.clock.now_ns >= 5e9


def test_a_device_that_stays_away_stops_the_run_and_no_kernel_is_blamed(monkeypatch):
    monkeypatch.setattr(calls, "PATIENCE_S", 0.01)
    b = ModelBuilder()

    report = run_default(Intermittent(lambda call: call > 0), "NEG/float32/[0-2]")

    assert (verdicts(report), report.blamed) == (["passed", "not_run", "not_run"], {})
    assert report.problems == [
        "the device stayed unavailable for 0.01 s: another process holds the accelerator"
    ]
    with pytest.raises(DeviceUnavailable, match="stayed unavailable"):
        compare(b.build(b.neg(b.input([2]))), Intermittent(lambda call: True))


def test_a_failure_of_supports_during_the_search_for_forms_is_not_taken_for_a_refusal():
    class Fragile(CpuDriver):
        def supports(self, op):
            if op.inputs[0].shape[-1] == 32:
                raise RuntimeError("no tile")
            return Supported() if op.inputs[0].size < 10_000 else Unsupported("too large")

    [failure] = run_all(Fragile(), "RELU/float32/large-0").failures

    assert "no tile" in failure.outcome.message and "RELU(" in failure.outcome.message


def test_an_onnx_name_is_answered_with_the_operations_that_test_it():
    with pytest.raises(BadInput) as refusal:
        run_default(CpuDriver(), "MatMul")

    assert refusal.value.hint == "ONNX's `MatMul` is tested as FULLY_CONNECTED or BATCH_MATMUL"
