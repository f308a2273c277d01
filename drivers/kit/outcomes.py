"""What a check says of a driver."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from drivers.kit.cases import Case


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    KNOWN_FAILURE = "known_failure"
    NOT_RUN = "not_run"
    NOT_APPLICABLE = "not_applicable"
    """There is nothing to look at, such as a bias in results that are not quantised."""


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    message: str = ""
    """Why the check failed, or why the driver declined it."""
    blamed: tuple[str, ...] = ()
    """The operation at fault, or several if only their combination fails."""
    case: Case | None = field(default=None, repr=False)
    """The case that failed, if one alone shows the fault."""
    fatal: bool = False
    """Whether the driver crashed or hung."""


PASSED = Outcome(Verdict.PASSED)


def not_applicable(reason: str) -> Outcome:
    return Outcome(Verdict.NOT_APPLICABLE, reason)


def unsupported(reason: str) -> Outcome:
    return Outcome(Verdict.UNSUPPORTED, reason)
