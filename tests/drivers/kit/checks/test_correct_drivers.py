"""Drivers that are right pass the default run, however they round and whatever they leave out."""

import numpy as np
import pytest

from drivers import CpuDriver, load_driver
from drivers.kit.generation.single import flavours_of
from drivers.kit.generation.single import testable_operations as operations_with_cases
from drivers.kit.judging.outcomes import Outcome, Verdict
from drivers.kit.reports import matrix
from hal import (
    Arithmetic,
    FeatureLevel,
    OperationType,
    Supported,
    Unsupported,
)
from tests.support.kit_checks import failures, run_default, verdicts
from tests.support.kit_drivers import Altered, Idle, Narrow, RoundsOnce, sums_one_by_one

EIGHT_BIT = ("quant8_asymm", "quant8_asymm_signed")
ROUNDING_OPERATIONS = (
    "ADD SUB MUL CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D TRANSPOSE_CONV_2D FULLY_CONNECTED "
    "AVERAGE_POOL_2D MEAN LOGISTIC TANH SOFTMAX HARD_SWISH PRELU RESIZE_BILINEAR "
    "L2_NORMALIZATION CONCATENATION MAXIMUM RSQRT BATCH_MATMUL ROI_ALIGN"
)


@pytest.mark.slow
def test_every_operation_and_type_has_valid_cases_which_the_shipped_cpu_passes():
    report = run_default(load_driver("cpu"))

    unexpected = {
        result.name: result.outcome
        for result in report.results
        if result.outcome.verdict not in (Verdict.PASSED, Verdict.NOT_APPLICABLE)
    }
    assert unexpected == {}
    cells = matrix(report)
    assert {t.name for t in OperationType} - cells.keys() == {"OEM_OPERATION"}
    for declaration in operations_with_cases():
        for flavour in flavours_of(declaration):
            assert cells[declaration.name][flavour.label][Verdict.PASSED] >= 2


@pytest.mark.slow
@pytest.mark.parametrize("device", ["gpu", "dsp", "npu"])
def test_a_shipped_accelerator_passes(device):
    report = run_default(load_driver(device))

    assert (failures(report), report.problems) == ({}, [])
    assert len(report.with_verdict(Verdict.PASSED)) > 1000
    assert report.with_verdict(Verdict.UNSUPPORTED)


@pytest.mark.parametrize(
    "driver",
    [CpuDriver(arithmetic=Arithmetic.XNNPACK), RoundsOnce(ROUNDING_OPERATIONS)],
    ids=["xnnpack", "floats-rounded-to-even"],
)
def test_other_rounding_passes(driver):
    report = run_default(driver, *ROUNDING_OPERATIONS.split(), "*+*", "graph", types=EIGHT_BIT)

    assert (failures(report), report.problems) == ({}, [])


def test_a_running_sum_in_the_tensors_own_precision_passes():
    report = run_default(Altered("FULLY_CONNECTED", sums_one_by_one), "*FULLY_CONNECTED*")

    assert (failures(report), report.problems) == ({}, [])


def test_a_driver_for_plain_signed_8_bit_tensors_passes_and_gets_graphs_that_it_takes():
    report = run_default(Narrow(), "CONV_2D", "CONV_2D+ADD", "graph", "contract")

    passed = report.with_verdict(Verdict.PASSED)
    assert report.problems == []
    assert {check.type for check in passed} == {"quant8_asymm_signed", ""}
    assert sum(check.operation == "CONV_2D" for check in passed) >= 16
    assert sum(check.operation == "CONV_2D+ADD" for check in passed) == 12
    assert sum(check.name.startswith("graph/") for check in passed) == 8


def test_a_driver_that_supports_nothing_does_not_pass():
    report = run_default(Idle(), "ADD", "contract")

    assert set(verdicts(report)) == {Verdict.UNSUPPORTED}
    assert report.problems == ["the driver supports none of the cases"]


def test_an_operation_that_is_too_new_is_withheld():
    class Old(CpuDriver):
        feature_level = FeatureLevel.FEATURE_LEVEL_1

    report = run_default(Old(), "ADD/float32/0", "ADD/float16/0")

    assert verdicts(report) == ["passed", "unsupported"]


def test_an_operation_that_is_declined_by_its_type_alone_is_not_asked_about_case_by_case():
    asked = []

    class OnlyAdd(CpuDriver):
        def supports(self, op):
            asked.append(op.type)
            return Supported() if op.type is OperationType.ADD else Unsupported("only ADD")

    report = run_default(OnlyAdd(), "MUL/*/?")

    assert {result.outcome for result in report.results} == {
        Outcome(Verdict.UNSUPPORTED, "only ADD")
    }
    assert (len(report.results), len(asked)) == (60, 2)


def test_the_one_form_that_a_driver_takes_is_found_among_those_that_it_declines():
    class OnlyDilated(CpuDriver):
        def supports(self, op):
            if op.output.dtype == np.int8 and getattr(op.args, "dilation", None) == (3, 1):
                return Supported()
            return Unsupported("only one form")

    assert run_default(OnlyDilated(), "CONV_2D").ok
