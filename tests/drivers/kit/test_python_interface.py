from contextlib import ExitStack

import numpy as np
import pytest

from drivers import CpuDriver
from drivers.kit import compare, conform, fuzz, write_cases
from hal import BadInput, ModelBuilder
from nnhal.pytest_conformance import conformance_cases
from tests.support.kit_checks import verdicts
from tests.support.planted_drivers import GivesFloat64


def test_conform_takes_the_commands_flags_and_gives_failures_that_can_be_replayed(tmp_path):
    known = {"EXP/float32/0": "gives doubles"}

    report = conform(GivesFloat64(), only="EXP/*/[01]", types="float32", known_failures=known)
    write_cases([result.outcome.case for result in report.failures], tmp_path / "failed.json")

    assert (verdicts(report), report.blamed) == (["known_failure", "failed"], {"EXP": 1})
    assert repr(report) == "<Conformance: 1 of 2 checks failed>"
    assert verdicts(conform(CpuDriver(), cases=tmp_path)) == ["passed"]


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
