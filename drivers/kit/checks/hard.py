"""Checks of one operation on hard cases, in whatever forms a driver takes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from drivers.kit.cases import Case, exact_case, listing
from drivers.kit.checks.check import Check
from drivers.kit.checks.parcels import run_first_or_second, run_order
from drivers.kit.checks.series import Series
from drivers.kit.checks.workshop import Order
from drivers.kit.generation import HardSeries, Theme, Unsuitable, by_name
from drivers.kit.judging import Outcome, Verdict, ask_support
from hal import Arithmetic, Driver, Model

_MANY_FORMS = 18
"""An operation with so many ordinary cases may be taken in a form that none of them has."""


class HardChecks:
    """The hard cases beside one series. What a driver is given depends only on what it claims."""

    def __init__(
        self, series: Series, seed: int, exact: Arithmetic | None, *, thorough: bool = False
    ) -> None:
        self.series = series
        self.cases = HardSeries(series.declaration, series.flavour, seed, thorough=thorough)
        self._subject = (series.declaration.name, series.flavour, seed, thorough)
        self._exact = exact
        self._driver: Driver | None = None
        self._forms: dict[object, list[int]] = {}
        self._faults: dict[object, Outcome] = {}
        """How `supports` failed while the forms were sought."""

    def checks(self) -> Iterator[Check]:
        operation, label = self.series.declaration.name, self.series.flavour.label
        for name, theme in self.cases.themes.items():
            run = functools.partial(self.run, name)
            forecast = functools.partial(self._forecast, name)
            yield Check(name, operation, label, run, kind=theme.kind, forecast=forecast)

    def run(self, name: str, driver: Driver) -> Outcome:
        outcome = self.series.refusal_by(driver)
        if outcome and self.series.is_refused_by_type(driver):
            return outcome
        try:
            for outcome in self._outcomes(name, driver):
                if outcome.verdict is not Verdict.UNSUPPORTED:
                    break
        except Unsuitable as cause:
            return Outcome(Verdict.NOT_APPLICABLE, f"there is no such case: {cause}")
        if outcome and outcome.verdict is not Verdict.UNSUPPORTED:
            return outcome
        fault = (
            self._faults.get(_key_of(self.cases.themes[name])) if driver is self._driver else None
        )
        return fault or outcome or Outcome(Verdict.UNSUPPORTED, "the driver takes no such weights")

    def candidates(self, name: str, driver: Driver, turn: int = 0) -> Iterator[Case]:
        """The case for any driver and then, for as long as this one declines, its stand-ins."""
        if self._is_worth_making(name, driver):
            yield self.cases.case(name, turn) if turn else self._order(name).case()
            yield from self.stand_ins(name, driver, turn)

    def _outcomes(self, name: str, driver: Driver) -> Iterator[Outcome]:
        """Those of the `candidates`."""
        if self._is_worth_making(name, driver):
            yield run_order(self._order(name), self._exact, driver)
            for case in self.stand_ins(name, driver):
                yield run_first_or_second(exact_case(case, self._exact), driver)

    def _is_worth_making(self, name: str, driver: Driver) -> bool:
        theme = self.cases.themes[name]
        if self.series.is_refused_by_type(driver):
            return False
        is_taken = self.series.refusal_by(driver) is None
        # No ordinary case has narrow weights, so those say nothing of them.
        has_other_forms = self.series.count >= _MANY_FORMS
        is_hopeful = is_taken or "weights" in theme.settings
        return is_hopeful or (has_other_forms and bool(self._forms_taken(theme, driver)))

    def stand_ins(self, name: str, driver: Driver, turn: int = 0) -> Iterator[Case]:
        forms = self._forms_taken(self.cases.themes[name], driver)
        return self.cases.fitted_cases(name, forms, turn)

    def _order(self, name: str) -> Order:
        return Order(by_name.hard_case, (*self._subject, name))

    def _forecast(self, name: str, driver: Driver) -> Order | None:
        return self._order(name) if self.series.is_known_to_work(driver) else None

    def _forms_taken(self, theme: Theme, driver: Driver) -> list[int]:
        if driver is not self._driver:
            self._driver, self._forms, self._faults = driver, {}, {}
        if (key := _key_of(theme)) not in self._forms:
            search = "weights" not in theme.settings and self.series.refusal_by(driver) is None
            accepts = functools.partial(self._claims, key, driver)
            self._forms[key] = self.cases.forms_taken(theme, accepts, search=search)
        return self._forms[key]

    def _claims(self, key: object, driver: Driver, model: Model) -> bool:
        """A crash is no refusal. It ends the search, as each costs a restart."""
        if key in self._faults:
            return False
        answer = ask_support(model, driver)
        if answer.verdict is Verdict.FAILED:
            message = f"{answer.message}\nthe driver was asked whether it takes {listing(model)}"
            self._faults[key] = replace(answer, message=message)
        return answer.verdict is Verdict.PASSED


def _key_of(theme: Theme) -> object:
    """Themes that share it have the same forms."""
    return theme.recipe, theme.settings.get("weights")
