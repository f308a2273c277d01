"""Checks of the blocks that drivers fuse, and of graphs that strain a memory planner."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import suppress

from drivers.kit.cases import exact_case, main_type
from drivers.kit.checks.check import Check
from drivers.kit.checks.series import Table
from drivers.kit.generation import Accepts, Block, Flavour, Refused, Unsuitable, block_case, blocks
from drivers.kit.judging import Outcome, Verdict, claims, run_and_blame
from hal import Arithmetic, Driver, Model

_THOROUGH_ROUNDS = 4
_FEWEST_CASES = 4


def block_checks(
    table: Table, seed: int, exact: Arithmetic | None, *, thorough: bool
) -> Iterator[Check]:
    for block in blocks():
        for flavour in filter(block.suits, (series.flavour for series in table["CONV_2D"])):
            for number in range(_count(block, flavour, thorough)):
                run = functools.partial(_run, table, block, flavour, number, seed, exact)
                name = f"block/{block.name}/{flavour.label}/{number}"
                yield Check(name, "+".join(block.operations), flavour.label, run)


def _count(block: Block, flavour: Flavour, thorough: bool) -> int:
    """A compiler's passes are mostly the same for all types, so only two get every case."""
    if thorough:
        return block.cases * _THOROUGH_ROUNDS
    is_usual = flavour.label in ("float32", "quant8_asymm_signed")
    return block.cases if is_usual else min(block.cases, _FEWEST_CASES)


def working_parts(table: Table, driver: Driver, *, ask: bool = True) -> Accepts:
    """Accepts what the driver claims, of operations that it passes some case of.

    Unless it is to `ask`, it takes the claim for granted.
    """

    def accepts(model: Model) -> bool:
        [op] = model.operations
        row = (s for s in table[op.type.name] if s.flavour.type is main_type(op))
        is_working = any(next(series.passed_by(driver), None) for series in row)
        return is_working and (not ask or claims(model, driver))

    return accepts


def _run(
    table: Table,
    block: Block,
    flavour: Flavour,
    number: int,
    seed: int,
    exact: Arithmetic | None,
    driver: Driver,
) -> Outcome:
    if driver.fused_operations:
        # It may take the block, although it declines the parts.
        with suppress(Unsuitable):
            case = block_case(block, flavour, number, seed, lambda model: True)
            if claims(case.model, driver):
                return run_and_blame(exact_case(case, exact), driver)
    try:
        case = block_case(block, flavour, number, seed, working_parts(table, driver))
    except Refused as refusal:
        return Outcome(Verdict.UNSUPPORTED, str(refusal))
    except Unsuitable as cause:
        return Outcome(Verdict.NOT_APPLICABLE, f"there is no such case: {cause}")
    return run_and_blame(exact_case(case, exact), driver)
