"""Running random graphs of what a driver claims, until one fails."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

from drivers.kit.arguments import Names, Progress, as_list, require_driver, type_labels
from drivers.kit.checks.combinations import COMMON_OPERATIONS
from drivers.kit.checks.series import Series, series_of
from drivers.kit.generation import (
    USUAL_CASES,
    Flavour,
    Unsuitable,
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
from hal import BadInput, Declaration, DeviceError, Driver, declaration_of

USUAL_TYPES = (
    *("float32", "relaxed", "float16", "quant8_asymm", "quant8_asymm_signed"),
    *("quant16_symm", "int32"),
)

MAX_OPERATIONS = 64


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
    pools = _claimed(driver, _series_by_flavour(_operations(only, skip), types))
    fuzzing = Fuzzing()
    turns: Counter[Flavour] = Counter()
    for number, (flavour, operations) in enumerate(islice(cycle(pools), graphs)):
        if progress:
            progress(number, graphs)
        turn = turns[flavour]
        turns[flavour] += 1
        try:
            case = random_graph_case(
                f"fuzz/{seed}/{number}",
                flavour,
                turn,
                seed,
                operations,
                lambda model: claims(model, driver),
                max_operations,
            )
        except Unsuitable:
            fuzzing.unsupported += 1
            continue
        outcome = run_case(case, driver)
        if outcome.verdict is Verdict.FAILED:
            size = len(case.model.operations)
            fuzzing.failure = FailingGraph(number, size, shrink(case, outcome, driver))
            break
        if outcome.verdict is Verdict.PASSED:
            fuzzing.passed += 1
            fuzzing.operations_run.update(case.operation_names)
        else:
            fuzzing.unsupported += 1
    return fuzzing


def _operations(only: Names, skip: Names) -> list[Declaration]:
    chosen = [declaration_of(name) for name in as_list(only)] or testable_operations()
    skipped = [declaration_of(name) for name in as_list(skip)]
    if left := [declaration for declaration in chosen if declaration not in skipped]:
        return left
    raise BadInput("the filters leave no operation to use")


def _series_by_flavour(
    operations: Sequence[Declaration], types: Names
) -> dict[Flavour, list[Series]]:
    every = [s for declaration in operations for s in series_of(declaration, seed=0, exact=None)]
    labels = type_labels(types, {series.flavour.label for series in every}) or USUAL_TYPES
    columns = defaultdict(list)
    for series in every:
        if series.flavour.label in labels:
            columns[series.flavour].append(series)
    return columns


def _claimed(
    driver: Driver, columns: Mapping[Flavour, Sequence[Series]]
) -> Iterator[tuple[Flavour, list[Declaration]]]:
    """The operations that the driver takes in each type, asked for when that type's turn comes."""
    for flavour, column in columns.items():
        taken = [series.declaration for series in column if _takes(driver, series)]
        # Half of each graph is the layers that drivers fuse, however many others there are.
        common = [declaration for declaration in taken if declaration.name in COMMON_OPERATIONS]
        repeats = len(taken) // max(len(common), 1) - 1
        if taken:
            yield flavour, taken + common * repeats


def _takes(driver: Driver, series: Series) -> bool:
    """Whether it takes one of the first cases; an operation of many forms gets more tries."""
    for number in range(max(series.count // USUAL_CASES, 1)):
        outcome = series.ask(number, driver)
        if outcome.verdict is Verdict.FAILED:
            hint = f"fix that first, or pass `--skip {series.declaration.name}`"
            raise DeviceError(outcome.message, where=f"{series.name}/{number}", hint=hint)
        if outcome.verdict is Verdict.PASSED:
            return True
    return False
