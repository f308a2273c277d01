"""The generated cases of one operation and type, made when they are first needed."""

from __future__ import annotations

from collections.abc import Iterator

from drivers.kit.blame import run_and_blame
from drivers.kit.cases import Case, exact_case
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.recipes import case_count
from drivers.kit.generation.single import flavours_of, single_case
from drivers.kit.outcomes import Outcome, Verdict
from hal.driver import Driver
from hal.enums import Arithmetic
from hal.operations.table import Declaration


class History:
    """How the latest driver has done on the cases of one operation."""

    def __init__(self) -> None:
        self._driver: Driver | None = None
        self.passes: dict[str, bool] = {}
        self.was_fatal = False

    def of(self, driver: Driver) -> History:
        if driver is not self._driver:
            self._driver, self.passes, self.was_fatal = driver, {}, False
        return self


class Series:
    def __init__(
        self,
        declaration: Declaration,
        flavour: Flavour,
        seed: int,
        exact: Arithmetic | None,
        history: History,
    ) -> None:
        self.declaration = declaration
        self.flavour = flavour
        self.name = f"{declaration.name}/{flavour.label}"
        self.count = case_count(declaration)
        self._seed = seed
        self._exact = exact
        self._history = history
        self._cases: dict[int, Case] = {}
        self._failure: Unsuitable | None = None

    def case(self, number: int) -> Case:
        """Raises `Unsuitable` for an operation that the generator or the oracle cannot handle."""
        if number not in self._cases:
            if self._failure and not self._cases:
                raise self._failure
            try:
                case = single_case(self.declaration, self.flavour, number, self._seed)
            except Unsuitable as failure:
                self._failure = failure
                raise
            self._cases[number] = exact_case(case, self._exact) if self._exact else case
        return self._cases[number]

    def run(self, number: int, driver: Driver) -> Outcome:
        try:
            outcome = run_and_blame(self.case(number), driver)
        except Unsuitable as cause:
            outcome = Outcome(Verdict.NOT_RUN, f"the kit could make no valid case: {cause}")
        history = self._history.of(driver)
        history.passes[f"{self.name}/{number}"] = outcome.verdict is Verdict.PASSED
        history.was_fatal |= outcome.fatal
        return outcome

    def passed_by(self, driver: Driver) -> Iterator[Case]:
        """The cases that the driver gets right, on which further checks can build."""
        history = self._history.of(driver)
        for number in range(self.count):
            name = f"{self.name}/{number}"
            if name not in history.passes and not history.was_fatal:
                self.run(number, driver)
            if history.passes.get(name):
                yield self._cases[number]


def series_of(declaration: Declaration, seed: int, exact: Arithmetic | None) -> list[Series]:
    history = History()
    return [Series(declaration, f, seed, exact, history) for f in flavours_of(declaration)]
