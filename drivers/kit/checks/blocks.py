"""Checks of the blocks that drivers fuse, and of graphs that strain a memory planner."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from drivers.kit.cases import exact_case, main_type
from drivers.kit.checks.check import Check
from drivers.kit.checks.parcels import run_first_or_second, run_order
from drivers.kit.checks.series import Table
from drivers.kit.checks.workshop import Order
from drivers.kit.generation import (
    Accepts,
    Block,
    Flavour,
    Kind,
    Refused,
    Unsuitable,
    Variant,
    block_case,
    blocks,
    by_name,
)
from drivers.kit.judging import Outcome, Verdict, claims
from hal import Arithmetic, Driver, Model, Operand, declaration_of
from hal.operations import twin_of

_THOROUGH_ROUNDS = 4
_FEWEST_CASES = 4
_LONGEST_OPTION = 7


def block_checks(
    table: Table, seed: int, exact: Arithmetic | None, *, thorough: bool
) -> Iterator[Check]:
    working = _Working(table)
    for block in blocks():
        for flavour in filter(block.suits, (series.flavour for series in table["CONV_2D"])):
            for number in _numbers(block, flavour, thorough):
                check = _BlockCheck(working, block, flavour, number, seed, exact)
                name = f"block/{block.name}/{flavour.label}/{number}"
                operations = "+".join(block.operations)
                kind = Kind.RANGE if block.is_range else ""
                yield Check(
                    name, operations, flavour.label, check.run, kind=kind, forecast=check.forecast
                )


def _numbers(block: Block, flavour: Flavour, thorough: bool) -> list[int]:
    """Those of its plain cases, and in the usual types those of its variants."""
    shares = {"float32": block.cases // 2, "quant8_asymm_signed": 1}
    varied = shares.get(flavour.label, 0) * (block.cases >= _FEWEST_CASES)
    variants = (Variant.VIEWS, Variant.BROADCASTS) if _has_broadcasts(block) else (Variant.VIEWS,)
    further = [variant + number for variant in variants for number in range(varied)]
    return [*range(_count(block, flavour, thorough)), *further]


def _has_broadcasts(block: Block) -> bool:
    return not {"MUL", "SOFTMAX"}.isdisjoint(block.operations)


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
        if not _works(table, driver, model):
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


def _works(table: Table, driver: Driver, model: Model) -> bool:
    """Whether the driver passes some case of the model's operation, in its type."""
    op = model.operations[0]
    return any(s.works(driver) for s in table[op.type.name] if s.flavour.type is main_type(op))


class _Working:
    """The operations and types that the latest driver passes, once all have been tried."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._driver: Driver | None = None
        self._known: by_name.Parts = frozenset()

    def known(self, driver: Driver) -> by_name.Parts | None:
        if driver is not self._driver:
            if not all(series.is_settled(driver) for series in chain(*self.table.values())):
                return None
            working = (s for s in chain(*self.table.values()) if s.is_known_to_work(driver))
            self._known = frozenset((s.declaration.name, int(s.flavour.type)) for s in working)
            self._driver = driver
        return self._known


class _BlockCheck(NamedTuple):
    working: _Working
    block: Block
    flavour: Flavour
    number: int
    seed: int
    exact: Arithmetic | None

    def run(self, driver: Driver) -> Outcome:
        """Most drivers take every form of an operation, which saves asking about each."""
        try:
            outcome = self._run_without_asking(driver)
            if outcome.verdict is Verdict.UNSUPPORTED:
                outcome = self._run_of(working_parts(self.working.table, driver), driver)
        except Refused as refusal:
            return Outcome(Verdict.UNSUPPORTED, str(refusal))
        except Unsuitable as cause:
            return Outcome(Verdict.NOT_APPLICABLE, f"there is no such case: {cause}")
        return outcome

    def forecast(self, driver: Driver) -> Order | None:
        subject = (self.block.name, self.flavour, self.number, self.seed)
        if driver.fused_operations:
            # It may take a whole block, and none of its operations alone.
            return Order(by_name.whole_block, subject)
        parts = self.working.known(driver)
        if parts is None or self._lacking(driver):
            return None
        return Order(by_name.whole_block, (*subject, parts))

    def _run_without_asking(self, driver: Driver) -> Outcome:
        if order := self.forecast(driver):
            return run_order(order, self.exact, driver)
        if lacking := self._lacking(driver):
            raise Refused(f"the driver takes no {lacking} that this block needs")
        return self._run_of(partial(_works, self.working.table, driver), driver)

    def _run_of(self, accepts: Accepts, driver: Driver) -> Outcome:
        case = block_case(self.block, self.flavour, self.number, self.seed, accepts)
        return run_first_or_second(exact_case(case, self.exact), driver)

    def _lacking(self, driver: Driver) -> str | None:
        """An operation of the block's that the driver passes in no type."""
        for declaration in map(declaration_of, self.block.operations):
            forms = filter(None, (declaration, twin_of(declaration)))
            if not any(s.works(driver) for form in forms for s in self.working.table[form.name]):
                return declaration.name
        return None
