"""The kit's own checks, which need no outside data."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence

from drivers.kit.cases import Case
from drivers.kit.checks import contract
from drivers.kit.checks.blocks import block_checks
from drivers.kit.checks.chains import chain_checks
from drivers.kit.checks.check import Check
from drivers.kit.checks.combinations import combination_checks
from drivers.kit.checks.further import (
    Pick,
    first_of_each_kind,
    further_check,
    largest_of_each_kind,
    samples_from,
)
from drivers.kit.checks.hard import HardChecks
from drivers.kit.checks.life_checks import life_checks, long_life_checks
from drivers.kit.checks.series import Series, series_of
from drivers.kit.generation import testable_operations
from drivers.kit.judging import Trial, try_bias
from hal import Arithmetic, Driver

_CONTRACT: dict[str, Trial] = {
    "identity": contract.try_identity,
    "capabilities": contract.try_capabilities,
    "estimate": contract.try_estimate,
    "support": contract.try_support,
    "options": contract.try_options,
    "two-models": contract.try_two_models,
    "strided-inputs": contract.try_strided_inputs,
    "short-buffers": contract.try_short_buffers,
    "cache": contract.try_cache,
    "deadlines": contract.try_deadlines,
    "loop-timeout": contract.try_loop_timeout,
}


def generated_checks(
    seed: int = 0, exact: Arithmetic | None = None, *, thorough: bool = False
) -> list[Check]:
    """Checks of every declared operation, of combinations, of the contract and of a long life."""
    table = {d.name: series_of(d, seed, exact) for d in testable_operations()}
    checks: list[Check] = []
    for name, row in table.items():
        checks += _operation_checks(name, row)
        for series in row:
            checks += HardChecks(series, seed, exact, thorough=thorough).checks()
        checks += life_checks(row, thorough=thorough)
    checks += combination_checks(table, seed, exact)
    # The blocks are made while these keep the driver busy.
    checks += long_life_checks(table, seed, thorough=thorough)
    checks += block_checks(table, seed, exact, thorough=thorough)
    checks += chain_checks(table, seed, exact, thorough=thorough)
    samples = functools.partial(samples_from, table)
    return checks + [
        further_check(f"contract/{n}", "", "", t, samples) for n, t in _CONTRACT.items()
    ]


def _operation_checks(operation: str, row: Sequence[Series]) -> Iterator[Check]:
    for series in row:
        label = series.flavour.label
        for number in range(series.count):
            run = functools.partial(series.run, number)
            recall = functools.partial(series.recall, number)
            order = functools.partial(series.order, number)
            name = f"{series.name}/{number}"
            yield Check(name, operation, label, run, recall=recall, forecast=order)
        for name, trial, pick in _further_trials(series):
            yield further_check(
                f"{series.name}/{name}",
                operation,
                label,
                trial,
                pick,
                from_outside=trial is try_bias,
            )
    largest = functools.partial(largest_of_each_kind, row)
    yield further_check(f"{operation}/threads", operation, "", contract.try_threads, largest)
    firsts = functools.partial(first_of_each_kind, row)
    yield further_check(f"{operation}/shapes", operation, "", contract.try_unknown_shapes, firsts)


def _further_trials(series: Series) -> Iterator[tuple[str, Trial, Pick]]:
    yield "reuse", contract.try_reuse, functools.partial(_for_reuse, series)
    declaration = series.declaration
    if not (series.flavour.is_quantized or declaration.name.endswith("QUANTIZE")):
        return
    if declaration.name.endswith("CONV_2D") and not declaration.twin_of:
        # Often separate code, whose lean the other half of the cases would water down.
        yield "bias", try_bias, functools.partial(_for_bias, series, per_channel=False)
        yield "bias-per-channel", try_bias, functools.partial(_for_bias, series, per_channel=True)
    else:
        yield "bias", try_bias, series.passed_by


def _for_reuse(series: Series, driver: Driver) -> Iterable[Case]:
    """The first case, and the one with the most inputs, any of which might be kept by mistake."""
    cases = list(series.passed_by(driver))
    return dict.fromkeys(cases[:1] + sorted(cases, key=lambda case: len(case.inputs))[-1:])


def _for_bias(series: Series, driver: Driver, *, per_channel: bool) -> Iterable[Case]:
    return (
        case
        for case in series.passed_by(driver)
        if bool(case.model.operations[0].args.filter.channel_scales) == per_channel
    )
