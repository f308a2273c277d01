"""Checks of chains, in which the operations that a driver gets right follow each other."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from drivers.kit.cases import exact_case
from drivers.kit.checks.blocks import working_parts
from drivers.kit.checks.check import Check
from drivers.kit.checks.parcels import run_first_or_second, run_order
from drivers.kit.checks.series import Table
from drivers.kit.checks.workshop import Order
from drivers.kit.generation import LINKED_OPERATIONS, Flavour, Unsuitable, by_name
from drivers.kit.judging import Outcome, Verdict
from hal import Arithmetic, Driver

_COUNTS = {
    "float32": 750,
    "relaxed": 90,
    "float16": 90,
    "quant8_asymm": 120,
    "quant8_asymm_signed": 300,
}
"""A compiler's passes are mostly the same for all types."""
_LINKS_FOR_ALL = 36
"""A driver with fewer has fewer pairs of them, and needs fewer chains to get each as often."""
_LEAST_SHARE = 0.25
_THOROUGH_ROUNDS = 5
_FEWEST = 24


def chain_checks(
    table: Table, seed: int, exact: Arithmetic | None, *, thorough: bool
) -> Iterator[Check]:
    for flavour in (series.flavour for series in table["CONV_2D"]):
        count = _COUNTS.get(flavour.label, 0) * (_THOROUGH_ROUNDS if thorough else 1)
        column = _Column(table, flavour, count, seed, exact)
        for number in range(count):
            run, forecast = partial(column.run, number), partial(column.order, number)
            yield Check(
                f"chain/{flavour.label}/{number}", "", flavour.label, run, forecast=forecast
            )


class _Column:
    """The chains of one type. The fewer operations a driver has, the more often each pair comes."""

    def __init__(
        self, table: Table, flavour: Flavour, count: int, seed: int, exact: Arithmetic | None
    ) -> None:
        self._count = count
        self._table = table
        self._flavour = flavour
        self._seed = seed
        self._exact = exact
        self._driver: Driver | None = None
        self._working: frozenset[str] = frozenset()

    def run(self, number: int, driver: Driver) -> Outcome:
        if driver is not self._driver:
            working = frozenset(name for name in LINKED_OPERATIONS if self._works(name, driver))
            self._driver, self._working = driver, working
        chains = by_name.chains_of(self._working, self._flavour, self._seed)
        if not chains.links:
            return Outcome(Verdict.UNSUPPORTED, "the driver passes no operation that chains have")
        if not (order := self.order(number, driver)):
            return Outcome(Verdict.NOT_APPLICABLE, "earlier chains cover so few operations")
        with suppress(Unsuitable):
            # Most drivers take the whole chain, which saves asking about each operation.
            outcome = run_order(order, self._exact, driver)
            if outcome.verdict is not Verdict.UNSUPPORTED:
                return outcome
            case = chains.case(number, working_parts(self._table, driver))
            return run_first_or_second(exact_case(case, self._exact), driver)
        return Outcome(Verdict.NOT_APPLICABLE, "the driver's forms make no such chain")

    def order(self, number: int, driver: Driver) -> Order | None:
        subject = (self._working, self._flavour, self._seed)
        if driver is not self._driver or not (links := by_name.chains_of(*subject).links):
            return None
        share = max((len(links) / _LINKS_FOR_ALL) ** 2, _LEAST_SHARE)
        is_new = number < max(min(len(links) ** 3, share * self._count), _FEWEST)
        return Order(by_name.whole_chain, (*subject, number)) if is_new else None

    def _works(self, name: str, driver: Driver) -> bool:
        # What a chain quantises has just been dequantised.
        label = "float32" if name == "QUANTIZE" else self._flavour.label
        row = (series for series in self._table[name] if series.flavour.label == label)
        return any(series.works(driver) for series in row)
