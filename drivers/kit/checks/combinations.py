"""Checks of the operations that drivers fuse, and of small random graphs."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from drivers.kit.cases import Case, exact_case
from drivers.kit.checks.check import Check
from drivers.kit.checks.series import Series, Table
from drivers.kit.checks.workshop import Order
from drivers.kit.generation import LAYERS, Accepts, Unsuitable, chain_case, random_graph_case
from drivers.kit.judging import Outcome, Verdict, claims, run_and_blame
from hal import Arithmetic, Declaration, Driver

COMMON_OPERATIONS = (
    *("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "AVERAGE_POOL_2D", "MAX_POOL_2D"),
    *("ADD", "MUL", "SUB", "RELU", "RELU6", "LOGISTIC", "TANH"),
    *("CONCATENATION", "RESHAPE", "PAD", "TRANSPOSE"),
)

_WINDOWS = ("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D")
_FUSIONS = (
    # First operations, second operations, and the number of cases for each pair of them.
    (("CONV_2D",), ("ADD",), 12),
    (("DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "MUL"), ("ADD",), 4),
    (LAYERS, ("MUL", "RELU", "RELU6"), 3),
    (("CONV_2D",), ("SUB", "RELU1", "PRELU", "LOGISTIC", "CONCATENATION", *_WINDOWS), 2),
    (("PAD",), _WINDOWS, 3),
    (("ADD",), ("ADD", "MUL", "RELU", "RELU6"), 2),
    (("DEPTHWISE_CONV_2D",), ("CONV_2D",), 2),
    (("RESHAPE",), ("RESHAPE", "FULLY_CONNECTED"), 2),
    (("TRANSPOSE",), ("TRANSPOSE",), 2),
)
_IN_PLACE = ("ADD", "MUL", "RELU", "RELU6", "LOGISTIC", "TANH", "SOFTMAX", "RESHAPE")
"""Operations that may overwrite their input, which in these checks a later one still reads."""
_GRAPHS = 8
_GRAPH = functools.partial(random_graph_case, max_operations=7)

Generate = Callable[[Sequence[Declaration], Accepts], Case]


class _Combination:
    """One case for all drivers, and for a driver that declines it, one from what that takes."""

    def __init__(
        self, parts: Sequence[Series], needed: int, generate: Generate, exact: Arithmetic | None
    ) -> None:
        """`needed` is how many of the `parts` a driver must pass alone to be given the graph."""
        self._parts = parts
        self._needed = needed
        self._generate = generate
        self._exact = exact

    def run(self, driver: Driver) -> Outcome:
        working = [s.declaration for s in self._parts if s.works(driver)]
        if len(working) < self._needed:
            return Outcome(
                Verdict.UNSUPPORTED, "the driver does not pass these operations one by one"
            )
        if len(working) == len(self._parts) and self._usual_case:
            outcome = run_and_blame(self._usual_case, driver)
            if outcome.verdict is not Verdict.UNSUPPORTED:
                return outcome
        case = self._case(working, lambda model: claims(model, driver))
        if case is None:
            return Outcome(
                Verdict.NOT_APPLICABLE, "the forms that the driver takes make no such graph"
            )
        return run_and_blame(case, driver)

    def forecast(self, driver: Driver) -> Order | None:
        return self._order() if all(s.is_known_to_work(driver) for s in self._parts) else None

    @functools.cached_property
    def _usual_case(self) -> Case | None:
        with suppress(Unsuitable):
            return exact_case(self._order().case(), self._exact)
        return None

    def _order(self) -> Order:
        return Order(_whole, (self._generate, tuple(series.declaration for series in self._parts)))

    def _case(self, operations: Sequence[Declaration], accepts: Accepts) -> Case | None:
        with suppress(Unsuitable):
            return exact_case(self._generate(operations, accepts), self._exact)
        return None


def _whole(generate: Generate, operations: Sequence[Declaration]) -> Case:
    return generate(list(operations), lambda model: True)


def combination_checks(table: Table, seed: int, exact: Arithmetic | None) -> Iterator[Check]:
    for flavour in (series.flavour for series in table["CONV_2D"]):
        column = {name: s for name, row in table.items() for s in row if s.flavour == flavour}
        for title, names, count, shape in _plans():
            parts = [column[name] for name in names]
            needed = 1 if shape is _GRAPH else len(parts)
            for number in range(count):
                name = f"{title}/{flavour.label}/{number}"
                generate = functools.partial(shape, name, flavour, number, seed)
                operation = "" if shape is _GRAPH else "+".join(names)
                check = _Combination(parts, needed, generate, exact)
                yield Check(name, operation, flavour.label, check.run, forecast=check.forecast)


def _plans() -> Iterator[tuple[str, Sequence[str], int, Callable[..., Case]]]:
    """The title of each kind of graph, its operations, its number of cases, and its shape."""
    for firsts, seconds, count in _FUSIONS:
        for pair in itertools.product(firsts, seconds):
            yield "+".join(pair), pair, count, chain_case
    for name in _IN_PLACE:
        yield f"fork/{name}", ("ADD", name, "ADD"), 1, functools.partial(chain_case, fork=True)
    yield "graph", COMMON_OPERATIONS, _GRAPHS, _GRAPH
