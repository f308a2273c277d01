"""What a check says of a driver."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from drivers.kit.cases import Case, Features
from hal import DeviceError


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
    INCONCLUSIVE = "inconclusive"
    """The driver did no wrong, but plainly wrong outputs would have passed too."""


class Profile(NamedTuple):
    operations: tuple[str, ...]
    features: Features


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
    warning: str = ""
    """What the driver's authors should know of a pass."""
    profile: Profile | None = field(default=None, compare=False, repr=False)
    """Internal: what the case was like, or of a failure, the part that is blamed."""


PASSED = Outcome(Verdict.PASSED)


class Violation(Exception):
    """The driver broke the contract."""


class Raised(Violation):
    """The driver raised an exception, which is this one's cause."""


class BoolSupport(DeviceError):
    """`supports` answers with a bool. It will do so for every case, so this ends the run."""


class Declined(Exception):
    """The driver does not claim what the check needs."""


class NotApplicable(Exception):
    """The check has nothing to look at."""


class Inconclusive(Exception):
    """The driver did no wrong, but a wrong driver would have done as well."""


class Caution(Exception):
    """The driver passes, with something that its authors should know."""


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
