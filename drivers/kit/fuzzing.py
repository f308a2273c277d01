"""Random graphs of what a driver claims, and the shrinking of one that fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from drivers.kit.blame import fewest_operations, operation_names
from drivers.kit.cases import Case, type_labels
from drivers.kit.combinations import COMMON_OPERATIONS
from drivers.kit.generation.choices import Unsuitable
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.graphs import random_graph_case
from drivers.kit.generation.recipes import case_count
from drivers.kit.generation.single import flavours_of, single_case, testable_operations
from drivers.kit.outcomes import Outcome, Verdict
from drivers.kit.running import claims, require_support, run_case, run_trial
from drivers.kit.traces import Trace
from hal.driver import Driver
from hal.errors import DeviceError, HalError
from hal.operations.table import Declaration, declaration_of

USUAL_TYPES = (
    *("float32", "relaxed", "float16", "quant8_asymm", "quant8_asymm_signed"),
    *("quant16_symm", "int32"),
)

Pools = dict[Flavour, list[Declaration]]


@dataclass(frozen=True)
class Finding:
    graph: int
    operations: int
    """How many the graph had before it was shrunk."""
    outcome: Outcome
    """That of the shrunk case, which it carries."""


@dataclass
class Fuzzing:
    passed: int = 0
    unsupported: int = 0
    operations_run: Counter[str] = field(default_factory=Counter)
    finding: Finding | None = None

    @property
    def problem(self) -> str | None:
        """Why the driver does not pass, if it does not."""
        if found := self.finding:
            blamed = "+".join(found.outcome.blamed)
            return (
                f"graph {found.graph} fails; its {found.operations} operations shrink to {blamed}"
            )
        return None if self.passed else "the driver takes no graph of two operations or more"


def fuzz(
    driver: Driver,
    *,
    graphs: int = 300,
    max_operations: int = 8,
    seed: int = 0,
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    types: Sequence[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Fuzzing:
    """Run random graphs until one fails."""
    pools = list(_claimed(driver, _operations(only, skip), types).items())
    fuzzing = Fuzzing()
    for number in range(graphs if pools else 0):
        flavour, operations = pools[number % len(pools)]
        if progress:
            progress(number, graphs)
        try:
            case = random_graph_case(
                f"fuzz/{seed}/{number}",
                flavour,
                number // len(pools),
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
            fuzzing.finding = Finding(
                number, len(operation_names(case)), shrink(case, outcome, driver)
            )
            break
        if outcome.verdict is Verdict.PASSED:
            fuzzing.passed += 1
            fuzzing.operations_run.update(operation_names(case))
        else:
            fuzzing.unsupported += 1
    return fuzzing


def shrink(case: Case, outcome: Outcome, driver: Driver) -> Outcome:
    """The failure of the fewest operations, on the smallest inputs, that still fail."""
    smallest = fewest_operations(case, driver)
    # Every further try would cost a restart or a timeout.
    while not outcome.fatal and (smaller := _failing_with_smaller_inputs(smallest, driver)):
        smallest = smaller
    again = run_case(smallest, driver)
    if again.verdict is not Verdict.FAILED:
        message = f"{outcome.message}\nthe failure does not happen every time"
        again, smallest = replace(outcome, message=message), case
    return replace(again, blamed=operation_names(smallest), case=smallest)


def _failing_with_smaller_inputs(case: Case, driver: Driver) -> Case | None:
    failing = (c for c in _halved(case) if run_case(c, driver).verdict is Verdict.FAILED)
    return next(failing, None)


def _halved(case: Case) -> Iterator[Case]:
    """The case with one axis cut to half in all the inputs that share it, where that is valid."""
    assert case.model
    inputs = [value for value in case.inputs if value is not None]
    axes = {(axis, size) for x in inputs for axis, size in enumerate(x.shape) if size > 1}
    for axis, size in sorted(axes):
        cut = [
            x.take(range((size + 1) // 2), axis) if x.shape[axis : axis + 1] == (size,) else x
            for x in inputs
        ]
        operands = [
            o.evolved(shape=None) if o.is_variable and o.is_tensor else o
            for o in case.model.operands
        ]
        for operand, value in zip(case.model.inputs, cut, strict=True):
            operands[operand.index] = operand.evolved(shape=value.shape)
        with suppress(HalError):
            model = replace(case.model, main=case.model.main.with_operands(operands))
            yield Trace(model, cut).case(case.name, range(len(model.operations)))


def _operations(only: Sequence[str], skip: Sequence[str]) -> list[Declaration]:
    chosen = [declaration_of(name) for name in only] or testable_operations()
    skipped = [declaration_of(name) for name in skip]
    return [declaration for declaration in chosen if declaration not in skipped]


def _claimed(driver: Driver, operations: Sequence[Declaration], types: Sequence[str]) -> Pools:
    known = {flavour.label for d in testable_operations() for flavour in flavours_of(d)}
    labels = type_labels(types, known) or USUAL_TYPES
    pools: Pools = {}
    for declaration in operations:
        for flavour in flavours_of(declaration):
            if flavour.label in labels and _takes(driver, declaration, flavour):
                pools.setdefault(flavour, []).append(declaration)
    for pool in pools.values():
        # Half of each graph is the layers that drivers fuse, however many others there are.
        common = [declaration for declaration in pool if declaration.name in COMMON_OPERATIONS]
        pool += common * (len(pool) // max(len(common), 1) - 1)
    return pools


def _takes(driver: Driver, declaration: Declaration, flavour: Flavour) -> bool:
    """Whether it takes one of the first generated cases; an operation of many forms gets more."""
    numbers = range(max(case_count(declaration) // 6, 1))
    with suppress(Unsuitable):
        probes = (single_case(declaration, flavour, number, seed=0) for number in numbers)
        for case in probes:
            outcome = run_trial(driver, require_support, case.model)
            if outcome.verdict is Verdict.FAILED:
                hint = f"fix that first, or pass `--skip {declaration.name}`"
                raise DeviceError(outcome.message, where=case.name, hint=hint)
            if outcome.verdict is Verdict.PASSED:
                return True
    return False
