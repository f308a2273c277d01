"""The checks of a driver's life, and which cases each builds on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

from drivers.kit.cases import Case
from drivers.kit.checks import contract, endurance, life
from drivers.kit.checks.blocks import working_parts
from drivers.kit.checks.check import Check
from drivers.kit.checks.further import (
    NO_CASE,
    Pick,
    first_of_each_kind,
    further_check,
    largest_of_each_kind,
    layers_first,
    one_of_each_kind,
    samples_from,
)
from drivers.kit.checks.hard import HardChecks
from drivers.kit.checks.late import listed_options, try_late_options, with_late_options
from drivers.kit.checks.layouts import has_layout, in_both_layouts
from drivers.kit.checks.lookalikes import as_siblings, is_delicate, lookalikes, resized_lookalikes
from drivers.kit.checks.series import Series, Table
from drivers.kit.generation import (
    USUAL_CASES,
    Kind,
    Unsuitable,
    block_case,
    long_graph,
    short_graph,
    single_case,
)
from drivers.kit.judging import Outcome, Trial, Verdict, claims, run_and_blame, run_case, run_trial
from hal import Driver

_LIFE = "life"
_SEARCHED = 12
_RESIZED = 2
_LONG_WEIGHTS = 2_000
_LAYER_TWINS = ("litert.CONV_2D", "litert.FULLY_CONNECTED", "litert.BATCH_MATMUL")


def life_checks(row: Sequence[Series], *, thorough: bool) -> Iterator[Check]:
    """Those of one operation. A twin mostly lives as its original does."""
    declaration = row[0].declaration if row else None
    if not declaration or (
        declaration.twin_of and not thorough and declaration.name not in _LAYER_TWINS
    ):
        return
    operation = declaration.name
    trials: dict[str, tuple[Trial, Pick]] = {
        "refill": (life.try_refill, partial(_with_each_input, row)),
        "unaligned": (life.try_unaligned, partial(_first_and_largest, row)),
        "same-bits": (life.try_same_bits, partial(largest_of_each_kind, row)),
        "two-threads": (life.try_two_threads, partial(first_of_each_kind, row)),
        "cache": (contract.try_cache, partial(first_of_each_kind, row)),
        "growing": (life.try_growing, partial(_firsts, row)),
    }
    for name, (trial, pick) in trials.items():
        yield replace(further_check(f"{operation}/{name}", operation, "", trial, pick), kind=_LIFE)
    if listed_options(declaration):
        late = partial(with_late_options, row)
        check = further_check(f"{operation}/late-options", operation, "", try_late_options, late)
        yield replace(check, kind=_LIFE)
    if has_layout(declaration):
        both = partial(in_both_layouts, row)
        check = further_check(f"{operation}/layouts", operation, "", life.try_lookalikes, both)
        yield replace(check, kind=_LIFE)
    families = _Families(row)
    for name, run in (("lookalikes", families.try_apart), ("siblings", families.try_together)):
        yield Check(f"{operation}/{name}", operation, "", run, kind=_LIFE, builds_on=families.pick)


def long_life_checks(table: Table, seed: int, *, thorough: bool) -> Iterator[Check]:
    factor = endurance.THOROUGH_FACTOR if thorough else 1

    def check(name: str, trial: Callable[..., None], count: int, pick: Pick) -> Check:
        def counted(cases: Sequence[Case], driver: Driver) -> None:
            trial(cases, count, driver)

        return further_check(f"life/{name}", "", "", counted, pick, from_outside=True)

    for name, is_quantized in (("float", False), ("quantized", True)):
        graph = partial(_short_graph, table, seed, is_quantized)
        count = endurance.EXECUTIONS * factor
        yield check(f"executions/{name}", endurance.try_executions, count, graph)
    weighty = partial(_smaller_half, table)
    yield check(
        "preparations", endurance.try_preparations, endurance.PREPARATIONS * factor, weighty
    )
    many = partial(_many, table)
    yield check("many-models", endurance.try_many_models, endurance.MODELS_HELD, many)
    for name in ("CONV_2D", "FULLY_CONNECTED", "ADD", "RELU"):
        large = partial(_large_case, table[name], seed)
        yield further_check(f"life/large-buffers/{name}", name, "", life.try_large_buffers, large)
    samples = partial(samples_from, table)
    yield further_check("life/two-threads", "", "", life.try_two_threads, samples)
    graphs = partial(_long_graphs, table, seed)
    yield further_check("life/two-graphs", "", "", life.try_graphs_at_once, graphs)
    unseen = partial(_unseen_strict_cases, table, seed)
    yield further_check("life/precisions", "", "", life.try_precisions, unseen)


class _Families:
    """A few cases of one operation, each with its lookalikes."""

    def __init__(self, row: Sequence[Series]) -> None:
        self._row = row
        self._lookalikes: dict[Case, list[tuple[str, Case]]] = {}

    def try_apart(self, driver: Driver) -> Outcome:
        families = [
            (case, [*others, *islice(resized_lookalikes(case), _RESIZED)])
            for case, others in self.pick(driver)
        ]
        return run_trial(driver, life.try_lookalikes, families) if families else NO_CASE

    def try_together(self, driver: Driver) -> Outcome:
        families = self.pick(driver)
        outcome = (
            Outcome(Verdict.NOT_APPLICABLE, "it has no option to vary") if families else NO_CASE
        )
        for case, others in families:
            taken = [other for _, other in others if claims(other.model, driver)]
            if not is_delicate(case) and (graph := as_siblings(case, taken)):
                outcome = run_and_blame(graph, driver)
                if outcome.verdict is Verdict.FAILED:
                    break
        return outcome

    def pick(self, driver: Driver) -> life.Lookalikes:
        # The more options an operation has, the more cases it takes for each to matter.
        count = min(self._row[0].count // (2 * USUAL_CASES) + 1, 3)
        cases = [case for kind in one_of_each_kind(self._row, driver, count) for case in kind]
        # A fingerprint of long weights may not read to their end.
        every = (c for kind in one_of_each_kind(self._row, driver, _SEARCHED) for c in kind)
        heaviest = max(every, key=_weight, default=None)
        if heaviest and heaviest not in cases and _weight(heaviest) > _LONG_WEIGHTS:
            cases.append(heaviest)
        for case in cases:
            if case not in self._lookalikes:
                self._lookalikes[case] = lookalikes(case)
        return [(case, self._lookalikes[case]) for case in cases]


def _weight(case: Case) -> int:
    return max((o.size for o in case.model.operands if o.is_constant), default=0)


def _firsts(row: Sequence[Series], driver: Driver) -> list[Case]:
    return [cases[0] for cases in one_of_each_kind(row, driver, 1)]


def _first_and_largest(row: Sequence[Series], driver: Driver) -> list[Case]:
    return list(dict.fromkeys(_firsts(row, driver) + largest_of_each_kind(row, driver)))


def _with_each_input(row: Sequence[Series], driver: Driver) -> list[Case]:
    """The largest cases, and one in which each operand is an input, be it weights or indices."""
    chosen = dict.fromkeys(largest_of_each_kind(row, driver))
    for cases in one_of_each_kind(row, driver, row[0].count):
        seen: set[int] = set()
        for case in cases:
            fed = {n for n, o in enumerate(case.model.operations[0].inputs) if o.is_variable}
            if not fed <= seen:
                seen |= fed
                chosen[case] = None
    return list(chosen)


def _large_case(row: Sequence[Series], seed: int, driver: Driver) -> Iterator[Case]:
    """One of over a megabyte, in the first type that the driver gets right."""
    for series in row:
        if next(series.passed_by(driver), None):
            hard = HardChecks(series, seed, None)
            with suppress(Unsuitable):
                for case in hard.candidates(f"{series.name}/{Kind.LARGE}-0", driver):
                    if run_case(case, driver).verdict is Verdict.PASSED:
                        yield case
                        return


def _short_graph(table: Table, seed: int, is_quantized: bool, driver: Driver) -> list[Case]:
    """A few operations of the first such type that the driver takes, or else one."""
    for series in table["CONV_2D"]:
        if series.flavour.is_quantized == is_quantized:
            with suppress(Unsuitable):
                case = block_case(
                    short_graph, series.flavour, 0, seed, working_parts(table, driver)
                )
                if run_case(case, driver).verdict is Verdict.PASSED:
                    return [case]
    every = (
        s for row in layers_first(table) for s in row if s.flavour.is_quantized == is_quantized
    )
    return list(islice((case for series in every for case in series.passed_by(driver)), 1))


def _long_graphs(table: Table, seed: int, driver: Driver) -> list[Case]:
    """Two that the driver gets right, in the first type in which there are two."""
    for series in table["CONV_2D"]:
        with suppress(Unsuitable):
            accepts = working_parts(table, driver)
            cases = [block_case(long_graph, series.flavour, n, seed, accepts) for n in (0, 4)]
            if all(run_case(case, driver).verdict is Verdict.PASSED for case in cases):
                return cases
    return []


def _many(table: Table, driver: Driver) -> list[Case]:
    """The cases of the first operation that the driver gets right, in a type of each kind."""
    kinds = (one_of_each_kind(row, driver, 24) for row in layers_first(table) if row)
    return [case for cases in next(filter(None, kinds), []) for case in cases]


def _smaller_half(table: Table, driver: Driver) -> list[Case]:
    """Small cases, which are quick to run."""
    cases = _many(table, driver)
    return sorted(cases, key=lambda case: sum(o.size for o in case.model.operands))[
        : len(cases) // 2 + 1
    ]


def _unseen_strict_cases(table: Table, seed: int, driver: Driver) -> Iterator[Case]:
    """Cases that no other check has, so that the driver meets each as a relaxed model first."""
    for name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "ADD", "MUL", "TANH"):
        series = table[name][0]
        if next(series.passed_by(driver), None):
            case = single_case(series.declaration, series.flavour, 24 * series.count, seed)
            if claims(case.model, driver) and claims(replace(case.model, relaxed=True), driver):
                yield case
