import shlex

import pytest

from drivers import CpuDriver
from drivers.kit import fuzz
from drivers.kit.cases.files import read_cases
from drivers.kit.checks.combinations import COMMON_OPERATIONS
from hal import Arithmetic, DeviceError
from tests.support.kit_drivers import Idle, Narrow
from tests.support.planted_drivers import ReusesALiveBuffer


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_fusion_bug_shrinks_to_its_two_operations_which_conform_replays(cli):
    result = cli("fuzz", "tests.support.planted_drivers:BadConvAddFusion", "--in-process", "--json")

    failure = result.json["failure"]
    assert (result.status, failure["blamed"]) == (1, ["CONV_2D", "ADD"])
    assert failure["shrunk_from"] > 2
    replay = cli(*shlex.split(result.json["rerun"])[1:], "--in-process", "--json")
    assert replay.json["blamed"] == {"CONV_2D+ADD": 1}
    [case] = read_cases("fuzz-failure.json")
    assert len(case.model.operations) == 2
    assert cli("conform", "cpu", "--cases", "fuzz-failure.json").status == 0


def test_a_memory_planning_bug_shrinks_to_two_operations_on_one_element():
    only = ["RELU", "NEG", "ADD"]

    outcome = fuzz(ReusesALiveBuffer(), only=only, types=["float32"]).failure.outcome

    assert (len(outcome.blamed), outcome.blamed[0]) == (2, "RELU")
    assert outcome.case.inputs[0].size <= 4


def test_other_rounding_is_no_finding():
    driver = CpuDriver(arithmetic=Arithmetic.XNNPACK, float16=True)

    result = fuzz(driver, graphs=40, only=COMMON_OPERATIONS, types=["relaxed", "quant8_asymm"])

    assert (result.problems, result.passed) == ([], 40)


def test_graphs_hold_only_what_the_driver_claims():
    result = fuzz(Narrow(), graphs=15, only=COMMON_OPERATIONS)

    assert (result.passed, set(result.operations_run)) == (15, {"CONV_2D", "ADD", "MAX_POOL_2D"})


def test_a_driver_that_claims_nothing_does_not_pass():
    result = fuzz(Idle(), only="ADD")

    assert result.problems == ["the driver takes no graph of two operations or more"]


def test_a_driver_whose_support_query_raises_is_told_so():
    class Broken(CpuDriver):
        def supports(self, op):
            raise KeyError(op.type.name)

    with pytest.raises(DeviceError, match="`supports` raised KeyError"):
        fuzz(Broken(), only=["ADD"])
