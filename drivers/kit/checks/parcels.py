"""Running the cases that no other check builds on, which are most: hard cases, blocks and chains.

One that a helper has made goes to the driver's process unopened. It is only unpacked here if its
outputs are not plainly right.

Some are judged at their model's second execution. A sum that is not cleared, a border that is
zeroed only once and a stale intermediate result are all right the first time. Others are also
prepared again from the driver's cache, if it keeps one.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from enum import IntEnum

from drivers.kit.cases import Case, exact_case, why_blind
from drivers.kit.checks.lookalikes import is_delicate
from drivers.kit.checks.workshop import Order
from drivers.kit.judging import (
    CaseTaker,
    Outcome,
    Verdict,
    Violation,
    answer_or_outcome,
    fresh_and_cached_outputs,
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

Results = list[list[Array]]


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
    reply = answer_or_outcome(driver, _outputs, case.model, case.inputs, _occasion_of(case))
    return _concluded(case, reply, driver)


class _Occasion(IntEnum):
    SECOND_EXECUTION = 0
    ALSO_FROM_THE_CACHE = 1
    PLAIN = 2


def _occasion_of(case: Case) -> _Occasion:
    """Graphs, which are fewer and have more to lose, get no plain turn."""
    turns = len(_Occasion) - (len(case.model.operations) > 1)
    occasion = _Occasion(zlib.crc32(case.name.encode()) % turns)
    is_unfair = occasion is _Occasion.SECOND_EXECUTION and is_delicate(case)
    return _Occasion.PLAIN if is_unfair else occasion


def _outputs(
    model: Model, inputs: Sequence[Array | None], occasion: _Occasion, driver: Driver
) -> Results:
    if occasion is _Occasion.ALSO_FROM_THE_CACHE:
        return fresh_and_cached_outputs(model, inputs, driver)
    run = second_outputs_for if occasion is _Occasion.SECOND_EXECUTION else outputs_for
    return run(model, [inputs], driver)


def _outputs_unless_plainly_right(contents: bytes, driver: Driver) -> Results | None:
    case = pickle.loads(contents)
    results = _outputs(case.model, case.inputs, _occasion_of(case), driver)
    with suppress(Violation):
        if not any(out_of_tolerance(case, each) or why_blind(case, each) for each in results):
            return None
    return results


def _concluded(case: Case, reply: Results | Outcome, driver: Driver) -> Outcome:
    outcome = reply if isinstance(reply, Outcome) else outcome_with_witness(case, reply[0], driver)
    if outcome.verdict is Verdict.FAILED and _occasion_of(case) is _Occasion.SECOND_EXECUTION:
        first = run_and_blame(case, driver)
        if first.verdict is Verdict.FAILED:
            return first
        return _wrong_only("after an execution on other inputs", case, outcome)
    if outcome.verdict is Verdict.PASSED and not isinstance(reply, Outcome) and len(reply) > 1:
        restored = outcome_with_witness(case, reply[1], driver)
        if restored.verdict is Verdict.FAILED:
            return _wrong_only("prepared from its cache", case, restored)
    return with_blame(case, outcome, driver)


def _wrong_only(when: str, case: Case, outcome: Outcome) -> Outcome:
    """It gets no case, as a case file stands for the first execution of a new model."""
    return replace(
        outcome,
        message=f"right at first, but {when}: {outcome.message}",
        blamed=tuple(dict.fromkeys(case.operation_names)),
        profile=profile_of(case),
    )
