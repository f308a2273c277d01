"""Narrowing the failure of a graph down to the operations that cause it."""

from __future__ import annotations

from dataclasses import replace

from drivers.kit.cases import Case
from drivers.kit.outcomes import Outcome, Verdict
from drivers.kit.running import run_case
from drivers.kit.traces import Trace
from hal.driver import Driver
from hal.errors import HalError

_MAX_OPERATIONS_TO_NARROW = 32


def run_and_blame(case: Case, driver: Driver) -> Outcome:
    """Run a case. A failure carries the case, and blames as few of its operations as it can."""
    outcome = run_case(case, driver)
    if outcome.verdict is not Verdict.FAILED or case.model is None:
        return outcome
    culprits = case
    if len(case.model.operations) <= _MAX_OPERATIONS_TO_NARROW and not case.expect_failure:
        culprits = fewest_operations(case, driver)
    return replace(outcome, blamed=operation_names(culprits), case=case)


def operation_names(case: Case) -> tuple[str, ...]:
    assert case.model
    return tuple(op.type.name for op in case.model.operations)


def fewest_operations(case: Case, driver: Driver) -> Case:
    """A part of a failing case that fails too, and from which no operation can be dropped."""
    assert case.model
    kept = list(range(len(case.model.operations)))
    if len(kept) == 1:
        return case
    try:
        trace = Trace(case.model, case.inputs)
    except HalError:
        # A case file may hold an operation that only the driver knows.
        return case
    while len(kept) > 1:
        for part in _smaller_parts(kept):
            smaller = trace.case(case.name, part)
            if run_case(smaller, driver).verdict is Verdict.FAILED:
                case, kept = smaller, part
                break
        else:
            break
    return case


def _smaller_parts(operations: list[int]) -> list[list[int]]:
    """Each operation alone, each two in a row, and all but one."""
    count = len(operations)
    runs = [operations[i : i + n] for n in (1, 2) if n < count for i in range(count - n + 1)]
    others = [operations[:i] + operations[i + 1 :] for i in reversed(range(count))]
    return runs + [part for part in others if part not in runs]
