"""Checks of the blocks that drivers fuse, and of graphs that strain a memory planner."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from drivers.kit.cases import Case, exact_case, main_type
from drivers.kit.checks.check import Check
from drivers.kit.checks.repeats import run_first_or_second
from drivers.kit.checks.series import Series, Table
from drivers.kit.checks.workshop import Order
from drivers.kit.generation import (
    Accepts,
    Block,
    Flavour,
    Kind,
    Refused,
    Unsuitable,
    block_case,
    blocks,
    by_name,
)
from drivers.kit.judging import Outcome, Verdict, claims
from hal import Arithmetic, Driver, Model, Operand, Operation, declaration_of
from hal.operations import twin_of

_THOROUGH_ROUNDS = 4
_FEWEST_CASES = 4
_LONGEST_OPTION = 7


def block_checks(
    table: Table, seed: int, exact: Arithmetic | None, *, thorough: bool
) -> Iterator[Check]:
    for block in blocks():
        for flavour in filter(block.suits, (series.flavour for series in table["CONV_2D"])):
            for number in range(_count(block, flavour, thorough)):
                check = _BlockCheck(table, block, flavour, number, seed, exact)
                name = f"block/{block.name}/{flavour.label}/{number}"
                operations = "+".join(block.operations)
                kind = Kind.RANGE if block.is_range else ""
                yield Check(
                    name, operations, flavour.label, check.run, kind=kind, forecast=check.forecast
                )


def _count(block: Block, flavour: Flavour, thorough: bool) -> int:
    """A compiler's passes are mostly the same for all types, so only two get every case."""
    if thorough:
        return block.cases * _THOROUGH_ROUNDS
    is_usual = flavour.label in ("float32", "quant8_asymm_signed")
    return block.cases if is_usual else min(block.cases, _FEWEST_CASES)


def working_parts(table: Table, driver: Driver) -> Accepts:
    """Accepts what the driver claims, of operations that it passes some case of."""

    answers: dict[Hashable, bool] = {}

    def accepts(model: Model) -> bool:
        if not any(_works(driver, series) for series in _series_for(table, model.operations[0])):
            return False
        if (form := _form_of(model)) not in answers:
            answers[form] = claims(model, driver)
        return answers[form]

    return accepts


def _form_of(model: Model) -> Hashable:
    """All of an operation but its weights. A long graph has the same few again and again."""
    return model.operations[0].type, *(
        (o.type, o.shape, o.scale, o.zero_point, o.channel_scales, o.lifetime, _option_in(o))
        for o in model.operands
    )


def _option_in(operand: Operand) -> bytes | None:
    is_option = operand.value is not None and operand.size <= _LONGEST_OPTION
    return operand.data.tobytes() if is_option else None


def _series_for(table: Table, op: Operation) -> Iterator[Series]:
    return (series for series in table[op.type.name] if series.flavour.type is main_type(op))


def _works(driver: Driver, series: Series) -> bool:
    return next(series.passed_by(driver), None) is not None


class _BlockCheck(NamedTuple):
    table: Table
    block: Block
    flavour: Flavour
    number: int
    seed: int
    exact: Arithmetic | None

    def run(self, driver: Driver) -> Outcome:
        if case := self._usual_case(driver):
            outcome = run_first_or_second(exact_case(case, self.exact), driver)
            if outcome.verdict is not Verdict.UNSUPPORTED:
                return outcome
        if lacking := next((n for n in self.block.operations if self._lacks(n, driver)), None):
            return Outcome(
                Verdict.UNSUPPORTED, f"the driver takes no {lacking} that this block needs"
            )
        accepts = working_parts(self.table, driver)
        try:
            case = block_case(self.block, self.flavour, self.number, self.seed, accepts)
        except Refused as refusal:
            return Outcome(Verdict.UNSUPPORTED, str(refusal))
        except Unsuitable as cause:
            return Outcome(Verdict.NOT_APPLICABLE, f"there is no such case: {cause}")
        return run_first_or_second(exact_case(case, self.exact), driver)

    def forecast(self, driver: Driver) -> Order | None:
        is_needed = self._has_parts(lambda series: series.is_known_to_work(driver))
        return self._order() if is_needed else None

    def _usual_case(self, driver: Driver) -> Case | None:
        """The case for any driver, if this one passes its operations one by one, or fuses them."""
        works = partial(_works, driver)
        if driver.fused_operations or self._has_parts(works):
            with suppress(Unsuitable):
                case = self._order().case()
                rows = (_series_for(self.table, op) for op in case.model.operations)
                if driver.fused_operations or all(any(map(works, row)) for row in rows):
                    return case
        return None

    def _lacks(self, name: str, driver: Driver) -> bool:
        """Whether it passes the operation in no type, so that no block need be begun."""
        forms = filter(None, (declaration_of(name), twin_of(declaration_of(name))))
        return not any(_works(driver, series) for form in forms for series in self.table[form.name])

    def _has_parts(self, works: Callable[[Series], bool]) -> bool:
        """A block that names no operations is made of whichever the driver takes."""
        rows = [self.table[name] for name in self.block.operations]
        type = self.flavour.type
        return bool(rows) and all(
            any(works(series) for series in row if series.flavour.type is type) for row in rows
        )

    def _order(self) -> Order:
        return Order(by_name.whole_block, (self.block.name, self.flavour, self.number, self.seed))
