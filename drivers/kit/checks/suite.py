"""The kit's own checks, which need no outside data."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from drivers.kit.cases import Case
from drivers.kit.checks import contract
from drivers.kit.checks.check import Check
from drivers.kit.checks.combinations import combination_checks
from drivers.kit.checks.series import Series, series_of
from drivers.kit.generation import testable_operations
from drivers.kit.judging import Outcome, Trial, Verdict, outcome_of, run_trial, try_bias
from hal import Arithmetic, Driver

Pick = Callable[[Driver], Iterable[Case]]
"""Chooses, among the cases that a driver passes, those that a trial needs."""

_CONTRACT: dict[str, Trial] = {
    "identity": contract.try_identity,
    "capabilities": contract.try_capabilities,
    "estimate": contract.try_estimate,
    "support": contract.try_support,
    "options": contract.try_options,
    "two-models": contract.try_two_models,
    "strided-inputs": contract.try_strided_inputs,
    "short-buffers": contract.try_short_buffers,
    "cache": contract.try_cache,
    "deadlines": contract.try_deadlines,
    "loop-timeout": contract.try_loop_timeout,
}
_NO_CASE = Outcome(Verdict.UNSUPPORTED, "the driver passes no case that this check could use")
_SAMPLES = 3
_CASES_OF_A_KIND = 4


def generated_checks(seed: int = 0, exact: Arithmetic | None = None) -> list[Check]:
    """Checks of every declared operation, of common combinations and of the contract."""
    table = {d.name: series_of(d, seed, exact) for d in testable_operations()}
    checks = [check for name, row in table.items() for check in _operation_checks(name, row)]
    checks += combination_checks(table, seed, exact)
    samples = functools.partial(
        _samples, [table[name] for name in dict.fromkeys(["CONV_2D", "FULLY_CONNECTED", *table])]
    )
    return checks + [
        _further_check(f"contract/{name}", "", "", trial, samples)
        for name, trial in _CONTRACT.items()
    ]


def _operation_checks(operation: str, row: Sequence[Series]) -> Iterator[Check]:
    for series in row:
        label = series.flavour.label
        for number in range(series.count):
            run = functools.partial(series.run, number)
            yield Check(f"{series.name}/{number}", operation, label, run)
        for name, trial, pick in _further_trials(series):
            yield _further_check(f"{series.name}/{name}", operation, label, trial, pick)
    largest = functools.partial(_largest_of_each_kind, row)
    yield _further_check(f"{operation}/threads", operation, "", contract.try_threads, largest)
    firsts = functools.partial(_first_of_each_kind, row)
    yield _further_check(f"{operation}/shapes", operation, "", contract.try_unknown_shapes, firsts)


def _further_trials(series: Series) -> Iterator[tuple[str, Trial, Pick]]:
    yield "reuse", contract.try_reuse, functools.partial(_for_reuse, series)
    declaration = series.declaration
    if not (series.flavour.is_quantized or declaration.name.endswith("QUANTIZE")):
        return
    if declaration.name.endswith("CONV_2D") and not declaration.twin_of:
        # Often separate code, whose lean the other half of the cases would water down.
        yield "bias", try_bias, functools.partial(_for_bias, series, per_channel=False)
        yield "bias-per-channel", try_bias, functools.partial(_for_bias, series, per_channel=True)
    else:
        yield "bias", try_bias, series.passed_by


def _further_check(name: str, operation: str, label: str, trial: Trial, pick: Pick) -> Check:
    def run(driver: Driver) -> Outcome:
        cases = list(pick(driver))
        if not cases:
            return _NO_CASE
        if trial is try_bias:
            # It runs many cases, each of which is to have the whole timeout.
            return outcome_of(lambda: try_bias(cases, driver))
        return run_trial(driver, trial, cases)

    return Check(name, operation, label, run)


def _for_reuse(series: Series, driver: Driver) -> Iterable[Case]:
    """The first case, and the one with the most inputs, any of which might be kept by mistake."""
    cases = list(series.passed_by(driver))
    return dict.fromkeys(cases[:1] + sorted(cases, key=lambda case: len(case.inputs))[-1:])


def _for_bias(series: Series, driver: Driver, *, per_channel: bool) -> Iterable[Case]:
    return (
        case
        for case in series.passed_by(driver)
        if bool(case.model.operations[0].args.filter.channel_scales) == per_channel
    )


def _one_of_each_kind(row: Sequence[Series], driver: Driver) -> list[list[Case]]:
    """A few cases of a quantised type and of another, which most drivers have separate code for."""
    found: dict[bool, list[Case]] = {True: [], False: []}
    for series in row:
        kind = series.flavour.is_quantized
        found[kind] = found[kind] or list(islice(series.passed_by(driver), _CASES_OF_A_KIND))
    return [cases for cases in found.values() if cases]


def _largest_of_each_kind(row: Sequence[Series], driver: Driver) -> list[Case]:
    def size(case: Case) -> int:
        return sum(value.size for value in case.inputs if value is not None)

    return [max(cases, key=size) for cases in _one_of_each_kind(row, driver)]


def _first_of_each_kind(row: Sequence[Series], driver: Driver) -> list[Case]:
    return [case for cases in _one_of_each_kind(row, driver) for case in cases[:2]]


def _samples(table: Sequence[Sequence[Series]], driver: Driver) -> Iterable[Case]:
    """A case each of the first few operations that the driver gets right."""
    firsts = (next((c for series in row for c in series.passed_by(driver)), None) for row in table)
    return islice(filter(None, firsts), _SAMPLES)
