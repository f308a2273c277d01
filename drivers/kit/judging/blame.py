"""Narrowing the failure of a graph down to the operations and the inputs that cause it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from drivers.kit.cases import Case, Recording
from drivers.kit.judging.outcomes import Outcome, Verdict
from drivers.kit.judging.running import run_case
from hal import Driver, HalError

_MAX_OPERATIONS_TO_NARROW = 32


def run_and_blame(case: Case, driver: Driver) -> Outcome:
    """Run a case. A failure carries the case, and blames as few of its operations as it can."""
    outcome = run_case(case, driver)
    if outcome.verdict is not Verdict.FAILED:
        return outcome
    culprits = case
    if len(case.model.operations) <= _MAX_OPERATIONS_TO_NARROW and not case.expect_failure:
        culprits = _fewest_operations(case, driver)
    return replace(outcome, blamed=culprits.operation_names, case=case)


def _fewest_operations(case: Case, driver: Driver) -> Case:
    """A part of a failing case that fails too, and from which no operation can be dropped."""
    kept = list(range(len(case.model.operations)))
    if len(kept) == 1:
        return case
    try:
        recording = Recording(case.model, case.inputs)
    except HalError:
        # A case file may hold an operation that only the driver knows.
        return case
    while len(kept) > 1:
        for part in _smaller_parts(kept):
            smaller = recording.case(case.name, part)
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


def shrink(case: Case, outcome: Outcome, driver: Driver) -> Outcome:
    """The failure of the fewest operations, on the smallest inputs, that still fail."""
    smallest = _fewest_operations(case, driver)
    # Every further try would cost a restart or a timeout.
    while not outcome.fatal and (smaller := _failing_with_smaller_inputs(smallest, driver)):
        smallest = smaller
    again = run_case(smallest, driver)
    if again.verdict is not Verdict.FAILED:
        message = f"{outcome.message}\nthe failure does not happen every time"
        again, smallest = replace(outcome, message=message), case
    return replace(again, blamed=smallest.operation_names, case=smallest)


def _failing_with_smaller_inputs(case: Case, driver: Driver) -> Case | None:
    failing = (c for c in _halved(case) if run_case(c, driver).verdict is Verdict.FAILED)
    return next(failing, None)


def _halved(case: Case) -> Iterator[Case]:
    """The case with one axis cut to half in all the inputs that share it, where that is valid."""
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
            yield Recording(model, cut).case(case.name, range(len(model.operations)))
