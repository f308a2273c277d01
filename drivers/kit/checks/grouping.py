"""Failures that have one cause, with what they share and one small case that shows it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from drivers.kit.cases import MAX_DESCRIBED, Features
from drivers.kit.checks.check import CheckResult
from drivers.kit.checks.conditions import by_cause, condition_for
from drivers.kit.judging import Outcome, Verdict, shrink, symptom_of
from hal import DeviceError, Driver

_MAX_SHRUNK = 20
"""A driver with more causes than this has some that will be mended first."""


@dataclass(frozen=True)
class FailureGroup:
    """Failures that seem to have one cause."""

    failures: Sequence[CheckResult]
    """The checks, with the one that was shrunk first."""
    condition: str
    """What they all share and passing cases lack, such as `channels > 64`; empty if not known."""
    outcome: Outcome
    """The failure of the smallest case that was found to show it."""


def group_failures(results: Sequence[CheckResult], driver: Driver | None) -> list[FailureGroup]:
    """Without the driver, nothing is shrunk."""
    failed: defaultdict[tuple[object, str], list[CheckResult]] = defaultdict(list)
    passed: defaultdict[object, list[Features]] = defaultdict(list)
    for result in results:
        if result.outcome.verdict is Verdict.FAILED:
            symptom = symptom_of(result.outcome) if result.outcome.case else ""
            failed[_subject(result), symptom].append(result)
        elif result.outcome.verdict is Verdict.PASSED:
            passed[_subject(result)].append(_features(result))
    groups: list[FailureGroup] = []
    for (subject, _), failures in failed.items():
        for positions in by_cause(list(map(_features, failures)), passed[subject]):
            alike = [failures[position] for position in positions]
            groups.append(
                _group(alike, passed[subject], driver if len(groups) < _MAX_SHRUNK else None)
            )
    return groups


def _subject(result: CheckResult) -> object:
    """What a check is to be held against: others of the same operations, or of the same trial."""
    if profile := result.outcome.profile:
        return profile.operations if len(profile.operations) <= MAX_DESCRIBED else "graph"
    return result.operation, re.sub(r"[/-]\d+$", "", result.name).rpartition("/")[2]


def _features(result: CheckResult) -> Features:
    profile = result.outcome.profile
    return profile.features if profile else {"type": result.type} if result.type else {}


def _group(
    failures: Sequence[CheckResult], passing: Sequence[Features], driver: Driver | None
) -> FailureGroup:
    first = min(failures, key=_bulk)
    smallest = first.outcome
    tried: list[Outcome] = []
    if driver and smallest.case and not smallest.fatal:
        with suppress(DeviceError):
            smallest = shrink(smallest.case, smallest, driver, tried.append)
    shrunk, overshrunk = (
        [o.profile.features for o in tried if o.profile and o.verdict is verdict]
        for verdict in (Verdict.FAILED, Verdict.PASSED)
    )
    condition = condition_for(list(map(_features, failures)), passing, shrunk, overshrunk)
    others = [result for result in failures if result is not first]
    return FailureGroup([first, *others], str(condition), smallest)


def _bulk(result: CheckResult) -> tuple[int, int]:
    case = result.outcome.case
    if case is None:
        return 0, 0
    return len(case.model.operations), sum(operand.size for operand in case.model.operands)
