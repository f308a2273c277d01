"""Checks that build on cases which a driver passes, so that one fault is reported once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from drivers.kit.cases import Case
from drivers.kit.checks.check import Check
from drivers.kit.checks.series import Series, Table
from drivers.kit.judging import Outcome, Trial, Verdict, outcome_of, run_trial
from hal import Driver

Pick = Callable[[Driver], Iterable[Case]]
"""Chooses, among the cases that a driver passes, those that a trial needs."""

NO_CASE = Outcome(Verdict.UNSUPPORTED, "the driver passes no case that this check could use")

_SAMPLES = 3
_CASES_OF_A_KIND = 4


def further_check(
    name: str,
    operation: str,
    label: str,
    trial: Trial,
    pick: Callable[[Driver], Iterable[object]],
    *,
    from_outside: bool = False,
) -> Check:
    """A trial that is run `from_outside` makes many calls, each of which has the whole timeout."""

    def run(driver: Driver) -> Outcome:
        cases = list(pick(driver))
        if not cases:
            return NO_CASE
        if from_outside:
            return outcome_of(lambda: trial(cases, driver))
        return run_trial(driver, trial, cases)

    return Check(name, operation, label, run, builds_on=pick)


def one_of_each_kind(
    row: Sequence[Series], driver: Driver, count: int = _CASES_OF_A_KIND
) -> list[list[Case]]:
    """A few cases of a quantised type and of another, which most drivers have separate code for."""
    found: dict[bool, list[Case]] = {True: [], False: []}
    for series in row:
        kind = series.flavour.is_quantized
        found[kind] = found[kind] or list(islice(series.passed_by(driver), count))
    return [cases for cases in found.values() if cases]


def largest_of_each_kind(row: Sequence[Series], driver: Driver) -> list[Case]:
    def size(case: Case) -> int:
        return sum(value.size for value in case.inputs if value is not None)

    return [max(cases, key=size) for cases in one_of_each_kind(row, driver)]


def first_of_each_kind(row: Sequence[Series], driver: Driver) -> list[Case]:
    return [case for cases in one_of_each_kind(row, driver) for case in cases[:2]]


def layers_first(table: Table) -> list[Sequence[Series]]:
    return [table[name] for name in dict.fromkeys(["CONV_2D", "FULLY_CONNECTED", *table])]


def samples_from(table: Table, driver: Driver) -> Iterable[Case]:
    """A case each of the first few operations that the driver gets right."""
    rows = layers_first(table)
    firsts = (next((c for series in row for c in series.passed_by(driver)), None) for row in rows)
    return islice(filter(None, firsts), _SAMPLES)
