"""Running random graphs of what a driver claims, until one fails."""

from __future__ import annotations

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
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
    Chains,
    Flavour,
    Forms,
    Kind,
    Unsuitable,
    block_case,
    blocks,
    random_graph_case,
    sketch,
    testable_operations,
)
from drivers.kit.judging import (
    Judgement,
    Outcome,
    Verdict,
    ask_support,
    blanket_refusal,
    claims,
    run_case,
    shrink,
)
from hal import BadInput, Declaration, DeviceError, Driver, Model, declaration_of
from hal.operations.type_sets import FLOAT, QUANT8, QUANT8_SIGNED

USUAL_TYPES = (
    *("float32", "relaxed", "float16", "quant8_asymm", "quant8_asymm_signed"),
    *("quant16_symm", "int32"),
)

MAX_OPERATIONS = 64

_HARD_CASES_IN_A_ROUND = 3
_MANY_REFUSALS = 4
_PAST_CONFORM = 300
"""Blocks are numbered from here."""
_NOT_FUZZED = (Kind.RANGE, Kind.SUBNORMAL, Kind.TIES, Kind.EMPTY)
"""A driver may have reasons to fail these, and `fuzz` has no way to skip a check."""
_KIND_WEIGHTS = {
    Kind.MIXED: 4.0,
    Kind.GRID: 0.5,
    Kind.LARGE: 0.05,
    Kind.REAL: 0.1,
    Kind.SIZES: 0.5,
    Kind.WIDTHS: 0.5,
}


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


class _HardCases:
    """Those of one operation and type that are still worth drawing, and how often."""

    def __init__(self, checks: HardChecks) -> None:
        self.checks = checks
        self.weights = {
            name: _KIND_WEIGHTS.get(theme.kind, 1)
            for name, theme in checks.cases.themes.items()
            if theme.kind not in _NOT_FUZZED
        }
        self.refusals_in_a_row = 0
        self.is_narrow = False
        """Whether the driver declines so many forms that only those it has taken are offered."""


@dataclass
class _Pool:
    """The operations that a driver takes in one type."""

    flavour: Flavour
    series: list[Series]
    """The layers that drivers fuse are half of it, however many others there are."""
    turn: int = 0
    forms: Forms = field(default_factory=Forms)
    hard: dict[Series, _HardCases] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    chains: Chains | None = None

    @cached_property
    def names(self) -> set[str]:
        return {series.declaration.name for series in self.series}


class _Search:
    """Each round has a random graph, a chain, a block and a few hard cases of one operation."""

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
        further = [self._chain, self._block, *[self._hard_cases] * _HARD_CASES_IN_A_ROUND]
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

    def _accepts(self, pool: _Pool, model: Model) -> bool:
        return model.operations[0].type.name in pool.names and claims(model, self._driver)

    def _chain(self, pool: _Pool) -> Iterator[Case]:
        pool.chains = pool.chains or Chains(pool.names, pool.flavour, f"fuzz/{self._seed}")
        if pool.chains.links and pool.flavour.type in FLOAT | QUANT8 | QUANT8_SIGNED:
            case = pool.chains.case(pool.turn, partial(self._accepts, pool))
            if len(case.model.operations) <= self._max_operations:
                yield case

    def _block(self, pool: _Pool) -> Iterator[Case]:
        """The next block. One that the driver declines, or that is too long, has no more turns."""
        accepts = partial(self._accepts, pool)
        if not pool.turn:
            pool.blocks = [
                b
                for b in blocks()
                if b.suits(pool.flavour) and not b.is_range and pool.names >= {*b.operations}
            ]
            self._random.shuffle(pool.blocks)
        if pool.blocks:
            block = pool.blocks.pop(0)
            case = block_case(block, pool.flavour, _PAST_CONFORM + pool.turn, self._seed, accepts)
            if len(case.model.operations) <= self._max_operations:
                pool.blocks.append(block)
                yield case

    def _hard_cases(self, pool: _Pool) -> Iterator[Case]:
        """A hard case, and its stand-ins. One that the driver wholly declines has no more turns."""
        series = self._random.choice(pool.series)
        if series not in pool.hard:
            pool.hard[series] = _HardCases(HardChecks(series, self._seed, None))
        hard = pool.hard[series]
        if not hard.weights:
            return
        [name] = self._random.choices(list(hard.weights), list(hard.weights.values()))
        turn = self._random.randrange(1, 10_000)
        cases = hard.checks.stand_ins if hard.is_narrow else hard.checks.candidates
        before, hard.refusals_in_a_row = hard.refusals_in_a_row, 0
        for case in cases(name, self._driver, turn):
            yield case
            hard.refusals_in_a_row = before + 1
            hard.is_narrow |= hard.refusals_in_a_row >= _MANY_REFUSALS
        del hard.weights[name]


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
    declined: set[Declaration] = set()
    for flavour, column in columns.items():
        taken = [series for series in column if _takes(driver, series, declined)]
        common = [series for series in taken if series.declaration.name in COMMON_OPERATIONS]
        repeats = len(taken) // max(len(common), 1) - 1
        if taken:
            yield _Pool(flavour, taken + common * repeats)


def _takes(driver: Driver, series: Series, declined: set[Declaration]) -> bool:
    """Whether it takes one of the first forms; an operation of many gets more tries.

    `declined` collects the operations that it takes in no form or type.
    """
    declaration = series.declaration
    tries = series.count if declaration.name in LAYERS else max(series.count // USUAL_CASES, 1)
    for number in range(0 if declaration in declined else tries):
        with suppress(Unsuitable):
            model = sketch(declaration, series.flavour, number)
            outcome = ask_support(model, driver)
            if outcome.verdict is Verdict.FAILED:
                hint = f"fix that first, or pass `--skip {declaration.name}`"
                raise DeviceError(outcome.message, where=f"{series.name}/{number}", hint=hint)
            if outcome.verdict is Verdict.PASSED:
                return True
            if not number and blanket_refusal(model.operations[0], driver):
                declined.add(declaration)
                break
    return False
