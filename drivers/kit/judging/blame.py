"""Narrowing the failure of a graph down to the operations and the inputs that cause it."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from drivers.kit.cases import Case, Recording, features_of
from drivers.kit.judging.outcomes import Outcome, Profile, Verdict
from drivers.kit.judging.running import run_case
from drivers.kit.judging.shrinking import with_smallest_tensors
from hal import Driver, HalError

Operations = tuple[int, ...]

_MAX_OPERATIONS_TO_DROP_FROM = 32
_WRONG_VALUES = re.compile("elements are wrong|no element is far off|samples")


def run_and_blame(case: Case, driver: Driver) -> Outcome:
    """Run a case. A failure carries the case, and blames as few of its operations as it can."""
    return with_blame(case, run_case(case, driver), driver)


def with_blame(case: Case, outcome: Outcome, driver: Driver) -> Outcome:
    """The same for a case that has been run."""
    if outcome.verdict is Verdict.PASSED:
        return replace(outcome, profile=profile_of(case))
    if outcome.verdict is not Verdict.FAILED:
        return outcome
    culprits = _fewest_operations(case, outcome, driver)
    return replace(
        outcome, blamed=culprits.operation_names, case=case, profile=profile_of(culprits)
    )


def profile_of(case: Case) -> Profile:
    return Profile(case.operation_names, features_of(case))


def symptom_of(outcome: Outcome) -> str:
    """A failure's message without what differs from case to case."""
    headline = outcome.message.partition("\n")[0]
    if _WRONG_VALUES.search(headline):
        return "wrong values"
    return re.sub(r"\[.*?\]|\(.*?\)|[-+]?\d[\d.,e]*", "", headline)


def _fewest_operations(case: Case, outcome: Outcome, driver: Driver) -> Case:
    """A part of a failing case that fails too, and from which no operation can be dropped."""
    kept = tuple(range(len(case.model.operations)))
    if len(kept) == 1 or case.expect_failure:
        return case
    try:
        recording = Recording(case.model, case.inputs)
    except HalError:
        # A case file may hold an operation that only the driver knows.
        return case

    def fails(part: Operations) -> bool:
        nonlocal case, kept
        smaller = recording.case(case.name, part)
        if is_failure := run_case(smaller, driver).verdict is Verdict.FAILED:
            case, kept = smaller, part
        return is_failure

    if len(kept) > _MAX_OPERATIONS_TO_DROP_FROM and not outcome.fatal:
        narrow_down(kept, fails)
    while 1 < len(kept) <= _MAX_OPERATIONS_TO_DROP_FROM and any(map(fails, _smaller_parts(kept))):
        pass
    return case


def _smaller_parts(operations: Operations) -> list[Operations]:
    """Each operation alone, each two in a row, and all but one."""
    count = len(operations)
    runs = [operations[i : i + n] for n in (1, 2) if n < count for i in range(count - n + 1)]
    others = [operations[:i] + operations[i + 1 :] for i in reversed(range(count))]
    return runs + [part for part in others if part not in runs]


def narrow_down(operations: Operations, fails: Callable[[Operations], bool]) -> None:
    """Ask about ever shorter runs of failing operations, by moving in first one end, then both."""

    def fewest(run_of: Callable[[int], Operations], failing: int) -> int:
        passing = 0
        while failing - passing > 1:
            middle = (passing + failing) // 2
            passing, failing = (passing, middle) if fails(run_of(middle)) else (middle, failing)
        return failing

    start = operations[: fewest(lambda length: operations[:length], len(operations))]
    fewest(lambda length: start[-length:], len(start))


def shrink(
    case: Case,
    outcome: Outcome,
    driver: Driver,
    on_try: Callable[[Outcome], None] = lambda outcome: None,
) -> Outcome:
    """The failure of the fewest operations, on the smallest tensors, that still fail."""
    smallest = _fewest_operations(case, outcome, driver)
    again = run_case(smallest, driver)
    if again.verdict is not Verdict.FAILED:
        message = f"{outcome.message}\nthe failure does not happen every time"
        return replace(outcome, message=message, blamed=case.operation_names, case=case)
    has_died = again.fatal

    def fails(smaller: Case) -> bool:
        nonlocal again, has_died
        # Every further try might cost a restart or a timeout.
        if has_died:
            return False
        tried = run_case(smaller, driver)
        has_died = tried.fatal
        is_alike = tried.verdict is Verdict.FAILED and symptom_of(tried) == symptom_of(again)
        if is_alike or tried.verdict is Verdict.PASSED:
            on_try(replace(tried, profile=profile_of(smaller)))
        again = tried if is_alike else again
        return is_alike

    if not has_died:
        smallest = with_smallest_tensors(smallest, fails)
    return replace(again, blamed=smallest.operation_names, case=smallest)
