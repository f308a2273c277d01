"""Running random graphs of what a driver claims, until one fails."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice

from drivers.kit.arguments import Names, Progress, as_list, require_driver, type_labels
from drivers.kit.cases import Case
from drivers.kit.checks.combinations import COMMON_OPERATIONS
from drivers.kit.checks.hard import HardChecks
from drivers.kit.checks.series import Series, Table, series_of
from drivers.kit.generation import (
    LAYERS,
    USUAL_CASES,
    Block,
    Flavour,
    Forms,
    Kind,
    Unsuitable,
    block_case,
    blocks,
    random_graph_case,
    testable_operations,
)
from drivers.kit.judging import (
    Judgement,
    Outcome,
    Verdict,
    claims,
    run_case,
    shrink,
)
from hal import BadInput, Declaration, DeviceError, Driver, Model, declaration_of

USUAL_TYPES = (
    *("float32", "relaxed", "float16", "quant8_asymm", "quant8_asymm_signed"),
    *("quant16_symm", "int32"),
)

MAX_OPERATIONS = 64

_HARD_CASES_IN_A_ROUND = 4
_PAST_CONFORM = 100
"""Blocks are numbered from here."""
_NOT_FUZZED = (Kind.RANGE, Kind.SUBNORMAL, Kind.EMPTY)
"""A driver may have reasons to fail these, and `fuzz` has no way to skip a check."""
_KIND_WEIGHTS = {Kind.MIXED: 4.0, Kind.LARGE: 0.2, Kind.REAL: 0.3}


@dataclass(frozen=True)
class FailingGraph:
    """A random graph that a driver got wrong."""

    graph: int
    """Its number in the run, from 0."""
    shrunk_from: int
    """How many operations it had before it was shrunk."""
    outcome: Outcome
    """The failure of what is left of it, which is the outcome's `case`."""


@dataclass
class Fuzzing(Judgement):
    """What `fuzz` found."""

    passed: int = 0
    """How many graphs the driver got right."""
    unsupported: int = 0
    """How many it declined, or could not be made from what it takes."""
    operations_run: Counter[str] = field(default_factory=Counter)
    """How often each operation was in a graph that passed."""
    failure: FailingGraph | None = None
    """The graph that ended the run, if one did."""
    further_cases: int = 0
    """How many blocks and hard cases of one operation it got right between the graphs."""

    @property
    def problems(self) -> list[str]:
        """Why the driver does not pass; none if it does."""
        if self.failure:
            graph, size = self.failure.graph, self.failure.shrunk_from
            blamed = "+".join(self.failure.outcome.blamed)
            return [f"graph {graph} fails; its {size} operations shrink to {blamed}"]
        return [] if self.passed else ["the driver takes no graph of two operations or more"]


def fuzz(
    driver: Driver,
    *,
    graphs: int = 300,
    max_operations: int = 8,
    seed: int = 0,
    only: Names = (),
    skip: Names = (),
    types: Names = (),
    progress: Progress | None = None,
) -> Fuzzing:
    """Run random graphs on a driver and shrink the first that fails, as `nnhal fuzz` does.

    The keywords are that command's flags. `progress` is called with the number of graphs that are
    done, and of all.
    """
    require_driver(driver)
    if graphs < 1:
        raise BadInput(f"`graphs` must be at least 1, not {graphs}")
    if not 2 <= max_operations <= MAX_OPERATIONS:
        raise BadInput(f"`max_operations` must be from 2 to {MAX_OPERATIONS}, not {max_operations}")
    table = {d.name: series_of(d, seed=0, exact=None) for d in _operations(only, skip)}
    pools = _claimed(driver, _series_by_flavour(table, types))
    search = _Search(driver, seed, max_operations)
    for number, pool in enumerate(islice(cycle(pools), graphs)):
        if progress:
            progress(number, graphs)
        search.play_round(number, pool)
        if search.found.failure:
            break
    return search.found


@dataclass
class _Pool:
    """The operations that a driver takes in one type."""

    flavour: Flavour
    series: list[Series]
    """The layers that drivers fuse are half of it, however many others there are."""
    turn: int = 0
    forms: Forms = field(default_factory=Forms)
    hard: dict[Series, HardChecks] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)


class _Search:
    """Each round has a random graph, a block and a few hard cases of one operation."""

    def __init__(self, driver: Driver, seed: int, max_operations: int) -> None:
        self.found = Fuzzing()
        self._driver = driver
        self._seed = seed
        self._max_operations = max_operations
        self._random = random.Random(seed)

    def play_round(self, number: int, pool: _Pool) -> None:
        graph = self._graph(number, pool)
        if graph and self._passes(graph, number):
            self.found.passed += 1
            self.found.operations_run.update(graph.operation_names)
        elif not self.found.failure:
            self.found.unsupported += 1
        further = [self._block, *[self._hard_cases] * _HARD_CASES_IN_A_ROUND]
        for candidates in further:
            if not self.found.failure:
                with suppress(Unsuitable):
                    passes = any(self._passes(case, number) for case in candidates(pool))
                    self.found.further_cases += passes
        pool.turn += 1

    def _passes(self, case: Case, number: int) -> bool:
        if self.found.failure:
            return False
        outcome = run_case(case, self._driver)
        if outcome.verdict is Verdict.FAILED:
            shrunk = shrink(case, outcome, self._driver)
            self.found.failure = FailingGraph(number, len(case.model.operations), shrunk)
        return outcome.verdict is Verdict.PASSED

    def _graph(self, number: int, pool: _Pool) -> Case | None:
        operations = [series.declaration for series in pool.series]
        accepts = partial(claims, driver=self._driver)
        subject = (f"fuzz/{self._seed}/{number}", pool.flavour, pool.turn, self._seed)
        with suppress(Unsuitable):
            return random_graph_case(
                *subject, operations, accepts, self._max_operations, pool.forms
            )
        return None

    def _block(self, pool: _Pool) -> Iterator[Case]:
        """The next block. One that the driver declines, or that is too long, has no more turns."""
        names = {series.declaration.name for series in pool.series}

        def accepts(model: Model) -> bool:
            return model.operations[0].type.name in names and claims(model, self._driver)

        if not pool.turn:
            pool.blocks = [
                b for b in blocks() if b.suits(pool.flavour) and names >= {*b.operations}
            ]
            self._random.shuffle(pool.blocks)
        if pool.blocks:
            block = pool.blocks.pop(0)
            case = block_case(block, pool.flavour, _PAST_CONFORM + pool.turn, self._seed, accepts)
            if len(case.model.operations) <= self._max_operations:
                pool.blocks.append(block)
                yield case

    def _hard_cases(self, pool: _Pool) -> Iterator[Case]:
        """A hard case, and its stand-ins. No two rounds have the same, nor has `conform`."""
        series = self._random.choice(pool.series)
        if series not in pool.hard:
            pool.hard[series] = HardChecks(series, self._seed, None)
        hard = pool.hard[series]
        themes = [(name, t) for name, t in hard.cases.themes.items() if t.kind not in _NOT_FUZZED]
        if themes:
            weights = [_KIND_WEIGHTS.get(theme.kind, 1) for _, theme in themes]
            [(name, _)] = self._random.choices(themes, weights)
            turn = self._random.randrange(1, 10_000)
            yield from hard.candidates(name, self._driver, turn)


def _operations(only: Names, skip: Names) -> list[Declaration]:
    chosen = [declaration_of(name) for name in as_list(only)] or testable_operations()
    skipped = [declaration_of(name) for name in as_list(skip)]
    if left := [declaration for declaration in chosen if declaration not in skipped]:
        return left
    raise BadInput("the filters leave no operation to use")


def _series_by_flavour(table: Table, types: Names) -> dict[Flavour, list[Series]]:
    every = [series for row in table.values() for series in row]
    labels = type_labels(types, {series.flavour.label for series in every}) or USUAL_TYPES
    columns = defaultdict(list)
    for series in every:
        if series.flavour.label in labels:
            columns[series.flavour].append(series)
    return columns


def _claimed(driver: Driver, columns: Mapping[Flavour, Sequence[Series]]) -> Iterator[_Pool]:
    """What the driver takes in each type, asked for when that type's turn comes."""
    for flavour, column in columns.items():
        taken = [series for series in column if _takes(driver, series)]
        common = [series for series in taken if series.declaration.name in COMMON_OPERATIONS]
        repeats = len(taken) // max(len(common), 1) - 1
        if taken:
            yield _Pool(flavour, taken + common * repeats)


def _takes(driver: Driver, series: Series) -> bool:
    """Whether it takes one of the first cases; an operation of many forms gets more tries."""
    is_layer = series.declaration.name in LAYERS
    for number in range(series.count if is_layer else max(series.count // USUAL_CASES, 1)):
        outcome = series.ask(number, driver)
        if outcome.verdict is Verdict.FAILED:
            hint = f"fix that first, or pass `--skip {series.declaration.name}`"
            raise DeviceError(outcome.message, where=f"{series.name}/{number}", hint=hint)
        if outcome.verdict is Verdict.PASSED:
            return True
    return False
