"""What a check says of a driver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import StrEnum

from drivers.kit.cases import Case


class Verdict(StrEnum):
    """How a check ended. Each member equals its name in lower case."""

    PASSED = "passed"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"
    """The driver declined it, or it is newer than the driver's feature level."""
    KNOWN_FAILURE = "known_failure"
    NOT_RUN = "not_run"
    """An earlier failure made it pointless, or no valid case could be made."""
    NOT_APPLICABLE = "not_applicable"
    """There is nothing to look at, such as a bias in results that are not quantised."""


@dataclass(frozen=True)
class Outcome:
    """What came of running something on a driver."""

    verdict: Verdict
    """Whether it passed."""
    message: str = ""
    """Why it did not pass."""
    blamed: tuple[str, ...] = ()
    """The name of the operation at fault, or of several if only their combination fails."""
    case: Case | None = None
    """The case that failed, if one alone shows the fault."""
    fatal: bool = False
    """Whether the driver crashed or hung."""


PASSED = Outcome(Verdict.PASSED)


class Judgement(ABC):
    """What a whole run of the kit found."""

    @property
    def ok(self) -> bool:
        """Whether the driver passes."""
        return not self.problems

    def __bool__(self) -> bool:
        """The same as `ok`, so that the result itself can be asserted."""
        return self.ok

    @property
    @abstractmethod
    def problems(self) -> list[str]:
        """Why the driver does not pass; none if it does."""
