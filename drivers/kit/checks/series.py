"""The generated cases of one operation and type, made when they are first needed."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from drivers.kit.cases import Case, exact_case
from drivers.kit.checks.workshop import Order
from drivers.kit.generation import Flavour, Unsuitable, by_name, case_count, flavours_of, sketch
from drivers.kit.judging import Outcome, Verdict, ask_support, blanket_refusal, run_and_blame
from hal import Arithmetic, Declaration, Driver


@dataclass
class _Experience:
    """How one driver has done on the cases of one operation."""

    driver: Driver | None = None
    passes: dict[str, bool] = field(default_factory=dict)
    answers: dict[str, Outcome | None] = field(default_factory=dict)
    """For each series, the refusal of all its cases, or None if it takes one."""
    refusals: dict[str, Outcome] = field(default_factory=dict)
    fatal: set[str] = field(default_factory=set)
    was_sketched: bool = False
    was_probed: bool = False
    refusal: Outcome | None = None
    """Its answer to every case, if it is known to decline them all."""


class _History:
    """The experience with the latest driver, which all the series of an operation share."""

    def __init__(self) -> None:
        self._latest = _Experience()

    def of(self, driver: Driver) -> _Experience:
        if driver is not self._latest.driver:
            self._latest = _Experience(driver)
        return self._latest


class Series:
    """The numbered cases of one operation and type."""

    def __init__(
        self,
        declaration: Declaration,
        flavour: Flavour,
        seed: int,
        exact: Arithmetic | None,
        history: _History,
    ) -> None:
        self.declaration = declaration
        self.flavour = flavour
        self.name = f"{declaration.name}/{flavour.label}"
        self.count = case_count(declaration)
        self._names = [f"{self.name}/{number}" for number in range(self.count)]
        self._seed = seed
        self._exact = exact
        self._history = history
        self._cases: dict[int, Case] = {}
        self._failure: Unsuitable | None = None

    def run(self, number: int, driver: Driver) -> Outcome:
        outcome = self._try(number, driver, run_and_blame)
        self.recall(number, outcome, driver)
        return outcome

    def recall(self, number: int, outcome: Outcome, driver: Driver) -> None:
        """Note how a case ended: here, in another job or in an earlier run."""
        experience, name = self._history.of(driver), f"{self.name}/{number}"
        experience.passes[name] = outcome.verdict is Verdict.PASSED
        if outcome.verdict is Verdict.UNSUPPORTED:
            experience.refusals[name] = outcome
        if outcome.fatal:
            experience.fatal.add(name)

    def order(self, number: int, driver: Driver) -> Order | None:
        """That of a case that is still to be made, once the driver is known to need them all."""
        experience = self._history.of(driver)
        is_needed = experience.passes and not experience.refusal and number not in self._cases
        return self._order(number) if is_needed else None

    def is_known_to_work(self, driver: Driver) -> bool:
        """Whether a case has passed so far. This makes no call on the driver."""
        passes = self._history.of(driver).passes
        return bool(passes) and any(map(passes.get, self._names))

    def is_settled(self, driver: Driver) -> bool:
        """Whether `works` would make no call on the driver."""
        experience = self._history.of(driver)
        is_tried = experience.refusal or all(name in experience.passes for name in self._names)
        return bool(is_tried) or self.is_known_to_work(driver)

    def works(self, driver: Driver) -> bool:
        """Whether the driver passes some case."""
        return self.is_known_to_work(driver) or next(self.passed_by(driver), None) is not None

    def ask(self, number: int, driver: Driver) -> Outcome:
        """Only ask whether the driver takes a case, which passes if it does."""
        return self._try(number, driver, lambda case, driver: ask_support(case.model, driver))

    def refusal_by(self, driver: Driver) -> Outcome | None:
        """Why the driver declines every case, or None if it takes one."""
        experience = self._history.of(driver)
        if self.name not in experience.answers:
            refusal = None
            for number in range(self.count):
                name = f"{self.name}/{number}"
                was_run = name in experience.passes
                answer = experience.refusals.get(name) if was_run else self.ask(number, driver)
                if answer is None or answer.verdict is not Verdict.UNSUPPORTED:
                    refusal = None
                    break
                refusal = refusal or answer
            experience.answers[self.name] = refusal
        return experience.answers[self.name]

    def is_refused_by_type(self, driver: Driver) -> bool:
        """Whether the driver is known to decline the operation in all its forms."""
        if not self.refusal_by(driver):
            return False
        experience = self._history.of(driver)
        if not experience.was_probed:
            self.ask(0, driver)
        return bool(experience.refusal)

    def passed_by(self, driver: Driver) -> Iterator[Case]:
        """The cases that the driver gets right, on which further checks can build."""
        experience, has_died = self._history.of(driver), False
        for number in range(0 if experience.refusal else self.count):
            name = f"{self.name}/{number}"
            if name not in experience.passes and not has_died:
                self.run(number, driver)
            has_died |= name in experience.fatal
            if experience.passes.get(name):
                yield self._case(number)

    def _try(
        self, number: int, driver: Driver, trial: Callable[[Case, Driver], Outcome]
    ) -> Outcome:
        experience = self._history.of(driver)
        if not experience.was_sketched and "." in self.name:
            # Few drivers take operations outside NNAPI, and for some the oracle loads a library.
            experience.was_sketched = True
            with suppress(Unsuitable):
                op = sketch(self.declaration, self.flavour, 0).operations[0]
                experience.refusal = blanket_refusal(op, driver)
                experience.was_probed = bool(experience.refusal)
        if experience.refusal:
            return experience.refusal
        try:
            case = self._case(number)
        except Unsuitable as cause:
            return Outcome(Verdict.NOT_RUN, f"the kit could make no valid case: {cause}")
        outcome = trial(case, driver)
        if outcome.verdict is Verdict.UNSUPPORTED and not experience.was_probed:
            experience.was_probed = True
            experience.refusal = blanket_refusal(case.model.operations[0], driver)
        return outcome

    def _order(self, number: int) -> Order:
        return Order(by_name.small_case, (self.declaration.name, self.flavour, number, self._seed))

    def _case(self, number: int) -> Case:
        """Raises `Unsuitable` for an operation that the generator or the oracle cannot handle."""
        if number not in self._cases:
            # Giving up takes hundreds of attempts, so a series that has had no luck stops trying.
            if self._failure and not self._cases:
                raise self._failure
            try:
                case = self._order(number).case()
            except Unsuitable as failure:
                self._failure = failure
                raise
            self._cases[number] = exact_case(case, self._exact)
        return self._cases[number]


Table = Mapping[str, Sequence[Series]]
"""The series of each operation, by its name."""


def series_of(declaration: Declaration, seed: int, exact: Arithmetic | None) -> list[Series]:
    history = _History()
    return [Series(declaration, f, seed, exact, history) for f in flavours_of(declaration)]
