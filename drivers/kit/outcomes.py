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


def unsupported(reason: str) -> Outcome:
    return Outcome(Verdict.UNSUPPORTED, reason)
