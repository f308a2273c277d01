"""Running the cases that no other check builds on, which are most: hard cases, blocks and chains.

One that a helper has made goes to the driver's process unopened. It is only unpacked here if its
outputs are not plainly right.

Some are judged at their model's second execution. A sum that is not cleared, a border that is
zeroed only once and a stale intermediate result are all right the first time.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Sequence
from dataclasses import replace

from drivers.kit.cases import Case, exact_case, why_blind
from drivers.kit.checks.lookalikes import is_delicate
from drivers.kit.checks.workshop import Order
from drivers.kit.judging import (
    CaseTaker,
    Outcome,
    Verdict,
    Violation,
    answer_or_outcome,
    out_of_tolerance,
    outcome_with_witness,
    outputs_for,
    profile_of,
    run_and_blame,
    second_outputs_for,
    with_blame,
)
from hal import Arithmetic, Driver, Model
from hal.model import Array

_GRAPHS_APART = 2
_OPERATIONS_APART = 3


def run_order(order: Order, exact: Arithmetic | None, driver: Driver) -> Outcome:
    """Raises `Unsuitable` if there is no such case."""
    parcel = None if exact or isinstance(driver, CaseTaker) else order.parcel()
    if parcel is None:
        return run_first_or_second(exact_case(order.case(), exact), driver)
    reply = answer_or_outcome(driver, _outputs_unless_plainly_right, parcel.contents)
    if reply is None:
        return Outcome(Verdict.PASSED, profile=parcel.profile)
    return _concluded(parcel.case(), reply, driver)


def run_first_or_second(case: Case, driver: Driver) -> Outcome:
    """As `run_and_blame`. The case's name decides which execution is judged."""
    if isinstance(driver, CaseTaker):
        return run_and_blame(case, driver)
    reply = answer_or_outcome(driver, _outputs, case.model, case.inputs, _is_second(case))
    return _concluded(case, reply, driver)


def _is_second(case: Case) -> bool:
    every = _GRAPHS_APART if len(case.model.operations) > 1 else _OPERATIONS_APART
    return zlib.crc32(case.name.encode()) % every == 0 and not is_delicate(case)


def _outputs(
    model: Model, inputs: Sequence[Array | None], is_second: bool, driver: Driver
) -> list[Array]:
    return (second_outputs_for if is_second else outputs_for)(model, [inputs], driver)[0]


def _outputs_unless_plainly_right(contents: bytes, driver: Driver) -> list[Array] | None:
    case = pickle.loads(contents)
    outputs = _outputs(case.model, case.inputs, _is_second(case), driver)
    try:
        return outputs if out_of_tolerance(case, outputs) or why_blind(case, outputs) else None
    except Violation:
        return outputs


def _concluded(case: Case, reply: list[Array] | Outcome, driver: Driver) -> Outcome:
    outcome = reply if isinstance(reply, Outcome) else outcome_with_witness(case, reply, driver)
    if outcome.verdict is not Verdict.FAILED or not _is_second(case):
        return with_blame(case, outcome, driver)
    first = run_and_blame(case, driver)
    if first.verdict is Verdict.FAILED:
        return first
    # It gets no case, as a case file stands for a first execution.
    return replace(
        outcome,
        message=f"right at first, but after an execution on other inputs: {outcome.message}",
        blamed=tuple(dict.fromkeys(case.operation_names)),
        profile=profile_of(case),
    )
