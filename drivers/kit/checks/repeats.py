"""Judging some cases at their model's second execution.

A sum that is not cleared, a border that is zeroed only once and a stale intermediate result are
all right the first time.
"""

from __future__ import annotations

import zlib
from dataclasses import replace

from drivers.kit.cases import Case
from drivers.kit.checks.lookalikes import is_delicate
from drivers.kit.judging import Outcome, Verdict, profile_of, run_and_blame, run_case
from hal import Driver

_GRAPHS_APART = 2
_OPERATIONS_APART = 3


def run_first_or_second(case: Case, driver: Driver) -> Outcome:
    """As `run_and_blame`. The case's name decides which execution is judged."""
    every = _GRAPHS_APART if len(case.model.operations) > 1 else _OPERATIONS_APART
    if zlib.crc32(case.name.encode()) % every or is_delicate(case):
        return run_and_blame(case, driver)
    second = run_case(case, driver, after_other_inputs=True)
    if second.verdict is Verdict.PASSED:
        return replace(second, profile=profile_of(case))
    if second.verdict is not Verdict.FAILED:
        return second
    first = run_and_blame(case, driver)
    if first.verdict is Verdict.FAILED:
        return first
    # It gets no case, as a case file stands for a first execution.
    return replace(
        second,
        message=f"right at first, but after an execution on other inputs: {second.message}",
        blamed=tuple(dict.fromkeys(case.operation_names)),
        profile=profile_of(case),
    )
