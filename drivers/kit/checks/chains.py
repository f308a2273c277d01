"""Checks of chains, in which the operations that a driver gets right follow each other."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from drivers.kit.cases import exact_case
from drivers.kit.checks.blocks import working_parts
from drivers.kit.checks.check import Check
from drivers.kit.checks.series import Table
from drivers.kit.generation import LINKED_OPERATIONS, Accepts, Chains, Flavour, Unsuitable
from drivers.kit.judging import Outcome, Verdict, run_and_blame
from hal import Arithmetic, Driver

_COUNTS = {
    "float32": 400,
    "relaxed": 80,
    "float16": 80,
    "quant8_asymm": 120,
    "quant8_asymm_signed": 200,
}
"""A compiler's passes are mostly the same for all types."""
_THOROUGH_ROUNDS = 5
_FEWEST = 24


def chain_checks(
    table: Table, seed: int, exact: Arithmetic | None, *, thorough: bool
) -> Iterator[Check]:
    for flavour in (series.flavour for series in table["CONV_2D"]):
        column = _Column(table, flavour, seed, exact)
        for number in range(_COUNTS.get(flavour.label, 0) * (_THOROUGH_ROUNDS if thorough else 1)):
            name = f"chain/{flavour.label}/{number}"
            yield Check(name, "", flavour.label, functools.partial(column.run, name, number))


class _Column:
    """The chains of one type. The fewer operations a driver has, the more often each pair comes."""

    def __init__(self, table: Table, flavour: Flavour, seed: int, exact: Arithmetic | None) -> None:
        self._table = table
        self._flavour = flavour
        self._seed = seed
        self._exact = exact
        self._latest: tuple[Driver, Chains] | None = None

    def run(self, name: str, number: int, driver: Driver) -> Outcome:
        chains = self._chains(driver)
        if not chains.links:
            return Outcome(Verdict.UNSUPPORTED, "the driver passes no operation that chains have")
        if number >= max(len(chains.links) ** 3, _FEWEST):
            return Outcome(Verdict.NOT_APPLICABLE, "the earlier chains have every sequence")
        # Most drivers take the whole chain, which saves asking about each operation.
        judges: list[Accepts] = [
            working_parts(self._table, driver, ask=ask) for ask in (False, True)
        ]
        for accepts in judges:
            try:
                case = chains.case(name, number, accepts)
            except Unsuitable:
                return Outcome(Verdict.NOT_APPLICABLE, "the driver's forms make no such chain")
            outcome = run_and_blame(exact_case(case, self._exact), driver)
            if outcome.verdict is not Verdict.UNSUPPORTED:
                break
        return outcome

    def _chains(self, driver: Driver) -> Chains:
        if not self._latest or self._latest[0] is not driver:
            working = [name for name in LINKED_OPERATIONS if self._works(name, driver)]
            self._latest = driver, Chains(working, self._flavour, self._seed)
        return self._latest[1]

    def _works(self, name: str, driver: Driver) -> bool:
        row = (series for series in self._table[name] if series.flavour == self._flavour)
        return any(next(series.passed_by(driver), None) for series in row)
