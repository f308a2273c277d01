from contextlib import ExitStack

import numpy as np
import pytest

from drivers import CpuDriver
from drivers.kit import compare, conform, fuzz, write_cases
from hal import BadInput, HalWarning, ModelBuilder, OperandType
from nnhal.pytest_plugin.conformance import conformance_cases
from tests.support.kit_checks import verdicts
from tests.support.planted_drivers import GivesFloat64
from tests.support.planted_kernels import BUGS_AT_EXTREMES


def test_conform_takes_the_commands_flags_and_gives_failures_that_can_be_replayed(tmp_path):
    known = {"EXP/float32/0": "gives doubles"}

    report = conform(GivesFloat64(), only="EXP/*/[01]", types="float32", known_failures=known)
    write_cases([result.outcome.case for result in report.failures], tmp_path / "failed.json")

    assert (verdicts(report), report.blamed) == (["known_failure", "failed"], {"EXP": 1})
    assert repr(report) == "<Conformance: 1 of 2 checks failed>"
    assert verdicts(conform(CpuDriver(), cases=tmp_path)) == ["passed"]


@pytest.mark.parametrize(("driver", "is_right"), [(CpuDriver(), True), (GivesFloat64(), False)])
def test_a_result_is_true_only_if_the_driver_passes(driver, is_right):
    b = ModelBuilder()

    assert bool(conform(driver, only="EXP/float32/0")) is is_right
    assert bool(compare(b.build(b.exp(b.input([2]))), driver)) is is_right
    assert bool(fuzz(driver, only="EXP", types="float32", graphs=3)) is is_right


def test_a_failure_in_an_early_execution_is_kept_through_later_ones():
    b = ModelBuilder()

    assert compare(b.build(b.exp(b.input([2]))), GivesFloat64(), samples=9).executions == 9


def test_compare_warns_of_a_layer_that_leans_within_its_tolerance():
    b = ModelBuilder()
    x = b.input([1, 2, 2, 64], OperandType.TENSOR_QUANT8_ASYMM_SIGNED, scale=1, zero_point=-128)
    model = b.build(b.average_pool_2d(x, size=2, stride=2))
    _, make_driver = BUGS_AT_EXTREMES["rounded_as_in_c-AVERAGE_POOL_2D"]

    with pytest.warns(HalWarning, match=r"\(AVERAGE_POOL_2D\) .* 1.00 steps too high"):
        assert compare(model, make_driver(), inputs=[[np.full((1, 2, 2, 64), -100, np.int8)]])


@pytest.mark.parametrize(
    ("name", "label"), [("int8", "quant8_asymm_signed"), ("UINT8", "quant8_asymm")]
)
def test_a_quantised_type_may_be_named_by_its_storage(name, label):
    report = conform(CpuDriver(), only="RELU/*/0", types=name)

    assert [result.type for result in report.results] == [label]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: conform(CpuDriver), "not an instance of `hal.Driver`"),
        (lambda model: fuzz("cpu"), "not an instance of `hal.Driver`"),
        (lambda model: fuzz(CpuDriver(), max_operations=1), "must be from 2 to 64"),
        (lambda model: fuzz(CpuDriver(), only="ADD", skip="add"), "leave no operation"),
        (lambda model: compare("a.tflite", CpuDriver()), "should be a `hal.Model`"),
        (lambda model: compare(model, CpuDriver(), inputs=[]), "no inputs"),
        (lambda model: compare(model, CpuDriver(), inputs=[np.ones(2)]), "a list of arrays"),
        (lambda model: compare(model, CpuDriver(), inputs=[[np.ones(3)]]), r"takes \[2\]"),
        (lambda model: compare(model, CpuDriver(), inputs="x.npy", samples=2), "cannot go with"),
    ],
)
def test_a_mistaken_argument_is_named(call, message):
    b = ModelBuilder()

    with pytest.raises(BadInput, match=message):
        call(b.build(b.relu(b.input([2]))))


def test_a_driver_class_becomes_pytest_cases_and_an_instance_is_refused():
    settings = {"only": "RELU/float32/0", "skip": (), "types": (), "cases": (), "seed": 0}
    settings |= {"known_failures": None, "exact": None, "timeout": "10 s", "allow_code": False}

    with ExitStack() as held:
        tests = conformance_cases(held, GivesFloat64, in_process=True, **settings)
        with pytest.raises(BadInput, match="has no name by which another process"):
            conformance_cases(held, GivesFloat64(), in_process=True, **settings)

    assert [test.id for test in tests] == ["RELU/float32/0", "passes-something"]
