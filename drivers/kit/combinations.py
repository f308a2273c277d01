"""Checks of the operations that drivers fuse, and of small random graphs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from drivers.kit.blame import run_and_blame
from drivers.kit.cases import Case, exact_case
from drivers.kit.checks import Check
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.graphs import Accepts, chain_case, random_graph_case
from drivers.kit.outcomes import Outcome, Verdict, unsupported
from drivers.kit.running import claims
from drivers.kit.series import Series
from hal.driver import Driver
from hal.enums import Arithmetic
from hal.operations.table import Declaration

COMMON_OPERATIONS = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
    *("ADD", "MUL", "SUB", "RELU", "RELU6", "LOGISTIC", "TANH"),
    *("CONCATENATION", "RESHAPE", "PAD", "TRANSPOSE"),
)

_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
_WINDOWS = ("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D")
_FUSIONS = (
    # Each of these, followed by each of those, in so many cases.
    (("CONV_2D",), ("ADD",), 12),
    (("DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MUL"), ("ADD",), 4),
    (_LAYERS, ("MUL", "RELU", "RELU6"), 3),
    (("CONV_2D",), ("SUB", "RELU1", "PRELU", "LOGISTIC", "CONCATENATION", *_WINDOWS), 2),
    (("PAD",), _WINDOWS, 3),
    (("ADD",), ("ADD", "MUL", "RELU", "RELU6"), 2),
    (("DEPTHWISE_CONV_2D",), ("CONV_2D",), 2),
    (("RESHAPE",), ("RESHAPE", "FULLY_CONNECTED"), 2),
    (("TRANSPOSE",), ("TRANSPOSE",), 2),
)
_GRAPHS = 8
_OPERATIONS_IN_A_GRAPH = 7

Generate = Callable[[Sequence[Declaration], Accepts], Case]


class _Combination:
    """One case for all drivers, and for a driver that declines it, one from what that takes."""

    def __init__(
        self, parts: Sequence[Series], needed: int, generate: Generate, exact: Arithmetic | None
    ) -> None:
        self._parts = parts
        self._needed = needed
        self._generate = generate
        self._exact = exact

    def run(self, driver: Driver) -> Outcome:
        working = [s.declaration for s in self._parts if next(s.passed_by(driver), None)]
        if len(working) < self._needed:
            return unsupported("the driver does not pass these operations one by one")
        if len(working) == len(self._parts) and self._usual_case:
            outcome = run_and_blame(self._usual_case, driver)
            if outcome.verdict is not Verdict.UNSUPPORTED:
                return outcome
        case = self._case(working, lambda model: claims(model, driver))
        if case is None:
            return unsupported("the forms that the driver takes make no such graph")
        return run_and_blame(case, driver)

    @functools.cached_property
    def _usual_case(self) -> Case | None:
        return self._case([series.declaration for series in self._parts], lambda model: True)

    def _case(self, operations: Sequence[Declaration], accepts: Accepts) -> Case | None:
        with suppress(Unsuitable):
            case = self._generate(operations, accepts)
            return exact_case(case, self._exact) if self._exact else case
        return None


def combination_checks(
    table: Mapping[str, Sequence[Series]], seed: int, exact: Arithmetic | None
) -> Iterator[Check]:
    for flavour in (series.flavour for series in table["CONV_2D"]):
        column = {name: s for name, row in table.items() for s in row if s.flavour == flavour}
        for pair, number in _pairs():
            operation = "+".join(pair)
            generate = _chain_maker(flavour, number, seed)
            combination = _Combination([column[name] for name in pair], 2, generate, exact)
            name = f"{operation}/{flavour.label}/{number}"
            yield Check(name, operation, flavour.label, combination.run)
        for number in range(_GRAPHS):
            name = f"graph/{flavour.label}/{number}"
            generate = _graph_maker(name, flavour, number, seed)
            combination = _Combination([column[n] for n in COMMON_OPERATIONS], 1, generate, exact)
            yield Check(name, "", flavour.label, combination.run)


def _pairs() -> Iterator[tuple[tuple[str, str], int]]:
    for firsts, seconds, count in _FUSIONS:
        for first, second, number in itertools.product(firsts, seconds, range(count)):
            yield (first, second), number


def _chain_maker(flavour: Flavour, number: int, seed: int) -> Generate:
    return lambda operations, accepts: chain_case(operations, flavour, number, seed, accepts)


def _graph_maker(name: str, flavour: Flavour, number: int, seed: int) -> Generate:
    return lambda operations, accepts: random_graph_case(
        name, operations, flavour, number, seed, accepts, _OPERATIONS_IN_A_GRAPH
    )
