"""The default run's checks catch each planted bug, and blame the operation that has it."""

import numpy as np
import pytest

from drivers.kit.checks.conformance import ConformanceRun
from drivers.kit.checks.suite import generated_checks
from drivers.kit.judging.outcomes import Verdict
from drivers.kit.subjects import driver_under_test
from hal import DeadObject
from tests.support import planted_drivers as planted
from tests.support.kit_checks import default_checks, failures, run_default, verdicts
from tests.support.kit_drivers import Altered, RoundsOnce
from tests.support.planted_kernels import BUGS_AT_EXTREMES, KERNEL_BUGS

DRIVER_BUGS = {
    "bad_conv_add_fusion": ("CONV_2D+ADD", planted.BadConvAddFusion),
    "output_buffer_reused": ("SUB", planted.ReusesItsOutputBuffer),
    "first_shape_kept": ("ABS", planted.KeepsTheFirstShape),
    "claims_what_it_cannot_prepare": ("TILE", planted.ClaimsWhatItCannotPrepare),
    "gives_float64": ("EXP", planted.GivesFloat64),
    "shift_truncates": ("CONV_2D", lambda: RoundsOnce("CONV_2D", np.floor)),
    "cast_truncates": ("AVERAGE_POOL_2D", lambda: RoundsOnce("AVERAGE_POOL_2D", np.trunc)),
}
BUGS = KERNEL_BUGS | BUGS_AT_EXTREMES | DRIVER_BUGS


def first_failure(driver, operation):
    """The other operations' checks come first in a real run, and only take time here."""
    outcomes = (check.run(driver) for check in default_checks() if check.operation == operation)
    return next(outcome for outcome in outcomes if outcome.verdict is Verdict.FAILED)


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught_and_its_operation_blamed(name):
    operation, make_driver = BUGS[name]

    failure = first_failure(make_driver(), operation)

    assert "+".join(failure.blamed) == operation
    # A planted kernel that merely raised would prove nothing about the cases.
    assert " raised " not in failure.message or name == "claims_what_it_cannot_prepare"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
def test_bugs_at_extremes_are_caught_at_other_seeds_in_signed_8_bits_alone(seed):
    checks = generated_checks(seed)

    def passes(operation, make_driver):
        return ConformanceRun(make_driver(), checks, only=operation, types="int8").finish().ok

    assert [name for name, bug in BUGS_AT_EXTREMES.items() if passes(*bug)] == []


def test_a_bug_in_a_layer_blames_no_operation_that_it_shares_a_graph_with():
    _, make_driver = KERNEL_BUGS["same_padding_on_the_wrong_side"]

    report = run_default(make_driver(), "*CONV_2D+*", "*+CONV_2D", "graph", types=["float32"])

    assert report.blamed.keys() == {"CONV_2D"}


def test_a_buffer_that_is_overwritten_while_it_is_still_needed_is_caught():
    report = run_default(planted.ReusesALiveBuffer(), "RELU", "fork", types=["float32"])

    assert report.blamed == {"RELU+ADD": 1}


def test_truncation_on_one_path_of_an_operation_is_caught():
    class TruncatesPointwise(RoundsOnce):
        def prepare(self, model):
            is_pointwise = model.operations[0].args.filter.dims[1:3] == (1, 1)
            return RoundsOnce("CONV_2D", np.floor if is_pointwise else np.rint).prepare(model)

    report = run_default(TruncatesPointwise("CONV_2D"), "CONV_2D/*/bias*")

    assert failures(report)
    assert all("steps too low" in message for message in failures(report).values())


@pytest.mark.parametrize(
    ("driver", "check"),
    [
        (planted.ReadsRawMemory, "contract/strided-inputs"),
        (planted.CachesByShape, "contract/two-models"),
        (planted.ForgetsWeightsInItsCache, "contract/cache"),
        (planted.FailsWhenLate, "contract/deadlines"),
        (planted.DeclaresZeroCost, "contract/capabilities"),
        (planted.HasNoVersion, "contract/identity"),
        (planted.IsWrongAtLowPower, "contract/options"),
        (planted.EndsLoopsQuietly, "contract/loop-timeout"),
        (planted.RunsOutOfSlots, "contract/support"),
    ],
)
def test_a_breach_of_the_contract_is_caught(driver, check):
    assert list(failures(run_default(driver(), check))) == [check]


@pytest.mark.parametrize(
    ("supports", "complaint"),
    [
        (lambda op: None, "`supports` returned None, not Supported() or Unsupported(reason)"),
        (lambda op: 1 / 0, "`supports` raised ZeroDivisionError"),
    ],
)
def test_a_bad_support_answer_is_a_failure_not_a_refusal(supports, complaint):
    driver = Altered("", None)
    driver.supports = supports

    assert complaint in failures(run_default(driver, "ADD/float32/0"))["ADD/float32/0"]


@pytest.mark.parametrize("only", ["ADD", "contract"])
def test_a_bool_from_supports_is_named_and_ends_the_run(only):
    with driver_under_test(f"{planted.__file__}:AnswersWithBools", timeout_s=10) as driver:
        report = run_default(driver, only)

    assert list(failures(report).values()) == [
        "`supports` returned True, not Supported() or Unsupported(reason)"
    ]
    assert set(verdicts(report)[1:]) == {"not_run"}


def test_a_bad_estimate_fails_its_own_check_and_no_other():
    report = run_default(planted.EstimatesInSeconds(), "contract")

    assert failures(report) == {
        "contract/estimate": "`estimate` returned float, not an Estimate or None"
    }


@pytest.mark.parametrize(("name", "symptom"), [("Crashes", "SIGSEGV"), ("Hangs", "no answer")])
def test_a_crash_or_a_hang_fails_its_case_and_the_run_goes_on(name, symptom):
    with driver_under_test(f"{planted.__file__}:{name}", timeout_s=2) as driver:
        report = run_default(driver, "NEG/float32/0", "SIN/float32/0")

    assert verdicts(report) == ["failed", "passed"]
    assert symptom in failures(report)["NEG/float32/0"]
    assert report.blamed == {"NEG": 1}


def test_an_operation_that_keeps_crashing_is_given_up():
    def dies(op, reference):
        raise DeadObject("gone")

    report = run_default(Altered("NEG", dies), "NEG/float32/[0-3]", "SIN/float32/0")

    assert verdicts(report) == ["failed", "failed", "not_run", "not_run", "passed"]
