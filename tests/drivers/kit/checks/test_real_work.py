"""The hard cases, the blocks and the life of a driver catch what is wrong, and only that."""

import pytest

from drivers import CpuDriver, load_driver
from drivers.kit import Verdict, conform, fuzz
from drivers.kit.checks import endurance
from drivers.kit.checks.check import select
from drivers.kit.checks.further import samples_from
from drivers.kit.checks.series import series_of
from drivers.kit.generation import flavours_of
from drivers.kit.generation.single import single_case
from drivers.kit.judging import Violation, outcome_of_outputs
from hal import declaration_of
from tests.support import planted_at_work as planted
from tests.support.kit_checks import every_check, failures, run_all
from tests.support.plain_driver import Float64, RunningSums


def named(prefix):
    return [check for check in every_check() if check.name.startswith(prefix)]


def names(**filters):
    return [check.name for check in select(named("MEAN/relaxed"), **filters)]


@pytest.mark.parametrize("name", planted.BUGS_AT_WORK)
def test_a_bug_is_caught_by_the_checks_that_are_there_for_its_kind(name):
    prefix, make_driver = planted.BUGS_AT_WORK[name]
    driver = make_driver()

    outcomes = (check.run(driver) for check in named(prefix))
    failure = next(outcome for outcome in outcomes if outcome.verdict is Verdict.FAILED)

    assert " raised " not in failure.message or name == "HasSixtyFourSlots"


def test_a_float16_accumulator_fails_range_and_nothing_else():
    driver, only = RunningSums(), ("MEAN/relaxed", "L2_NORMALIZATION/float16")

    failed = failures(run_all(driver, *only))

    assert len(failed) == 5 and all("/range-" in name for name in failed)


def test_a_float32_sum_that_starts_from_the_bias_passes_range():
    only = ("CONV_2D/relaxed/range", "FULLY_CONNECTED/relaxed/range")
    outcomes = [check.run(load_driver("litert-xnnpack")) for n in only for check in named(n)]
    assert {outcome.verdict for outcome in outcomes} == {Verdict.PASSED}


@pytest.mark.parametrize(("row", "verdict"), [(-1, Verdict.PASSED), (0, Verdict.FAILED)])
def test_only_the_rows_that_litert_writes_of_a_detection_are_judged(row, verdict):
    declaration = declaration_of("litert.DETECTION_POSTPROCESS")
    case = single_case(declaration, flavours_of(declaration)[0], 0, 0)
    outputs = [expected.value.copy() for expected in case.outputs]
    assert not case.model.operations[0].args.regular_nms and 0 < outputs[3] < outputs[1].size
    for table in outputs[:3]:
        table[0, row] = 7
    assert outcome_of_outputs(case, outputs).verdict is verdict


def test_a_kind_can_be_chosen_or_skipped_and_older_patterns_match_no_more_than_they_did():
    ranges = [f"MEAN/relaxed/range-{number}" for number in range(3)]

    assert (
        names(only="range") == names(only="*/range") == names(only="MEAN/relaxed/range") == ranges
    )
    assert set(names()) - set(names(skip="range")) == set(ranges)
    assert names(only="MEAN/*/[01]") == ["MEAN/relaxed/0", "MEAN/relaxed/1"]


@pytest.mark.parametrize("multiple", [1, 32])
def test_a_narrow_driver_gets_the_large_cases_in_its_own_form(multiple):
    driver = planted.OnlyThreeByThree(multiple)
    kinds = ("large", "deep", "scales")

    outcomes = [c.run(driver) for k in kinds for c in named(f"CONV_2D/quant8_asymm_signed/{k}")]

    assert {outcome.verdict for outcome in outcomes} == {Verdict.PASSED}
    assert max(op.args.x.nbytes for op in driver.prepared) > 2**20
    assert max(op.args.filter.dims[3] for op in driver.prepared) > 4096
    assert min(min(op.args.filter.channel_scales, default=1) for op in driver.prepared) < 1e-9


def test_a_case_does_not_depend_on_the_checks_before_it():
    first, second = planted.OnlyThreeByThree(), planted.OnlyThreeByThree()
    checks = named("CONV_2D/quant8_asymm_signed/mixed")[:4]

    for check in checks:
        check.run(first)
    checks[-1].run(second)

    assert (
        first.prepared[-1].args.filter.data.tolist()
        == second.prepared[-1].args.filter.data.tolist()
    )


def test_a_thorough_run_adds_cases_and_keeps_the_others():
    def models(**flags):
        driver = planted.KeepsModels(1000)
        driver.wrap = lambda run, model: driver.kept.setdefault(model.name, (model, run))[1]
        assert conform(driver, only="FLOOR/float32/sizes", **flags)
        return {name: model.inputs[0].shape for name, (model, _) in driver.kept.items()}

    usual, thorough = models(), models(thorough=True)

    assert usual.items() < thorough.items()
    assert {shape[-1] for shape in thorough.values()} > {15, 16, 17, 2047, 2048, 2049}


def test_fuzz_finds_what_only_a_hard_case_shows():
    _, make_driver = planted.BUGS_AT_WORK["argument_clamped"]

    assert fuzz(make_driver(), only="EXP", types="float32").failure.outcome.blamed == ("EXP",)


def test_fuzz_gives_a_narrow_driver_graphs_of_its_one_form():
    result = fuzz(planted.OnlyThreeByThree(), graphs=3, only="CONV_2D", types="int8")

    assert result.passed and result.further_cases


def test_results_that_vary_in_their_last_bit_pass_with_a_warning():
    [check] = named("EXP/same-bits")

    outcome = check.run(planted.AddsInAnyOrder())

    assert outcome.verdict is Verdict.PASSED
    assert "change from run to run" in outcome.warning
    assert not check.run(CpuDriver()).warning


@pytest.fixture(scope="module")
def cases():
    table = {
        name: series_of(declaration_of(name), 0, None) for name in ("CONV_2D", "FULLY_CONNECTED")
    }
    return list(samples_from(table, CpuDriver()))


def test_memory_that_grows_with_each_call_is_a_leak(cases):
    with pytest.raises(Violation, match="bytes with each execution"):
        endurance.try_executions(cases, 300, planted.KeepsEveryInput())
    with pytest.raises(Violation, match="bytes with each preparation"):
        endurance.try_preparations(cases, 150, planted.KeepsModels(1000))


def test_a_cache_that_fills_and_then_stays_level_is_no_leak(cases):
    driver = planted.KeepsModels(100)

    endurance.try_preparations(cases[:1], 300, driver)

    assert len(driver.kept) == 100


@pytest.mark.parametrize("fuses", [False, True])
def test_a_driver_that_computes_in_float64_passes_attention_and_extreme_scales(fuses):
    only = ("block/attention/*/[0-2]", "FULLY_CONNECTED/*/scales", "SOFTMAX/float32/values")

    report = run_all(Float64(fuses), *only, types=["float32", "int8"])

    assert (failures(report), len(report.with_verdict(Verdict.PASSED)) > 20) == ({}, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_driver", "types"),
    [(Float64, ["float32", "float16", "int8"]), (lambda: load_driver("npu"), ["relaxed", "uint8"])],
    ids=["float64", "npu"],
)
def test_a_correct_driver_passes_every_check(make_driver, types):
    report = run_all(make_driver(), types=types)

    assert (failures(report), report.problems) == ({}, [])
    assert not report.with_verdict(Verdict.INCONCLUSIVE)
