"""Checks: the named things that the kit asks of a driver."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import translate
from pathlib import Path

from drivers.kit.arguments import Names, as_list, type_labels
from drivers.kit.cases import (
    Case,
    RefusedCase,
    exact_case,
    find_case_files,
    main_type,
    read_cases,
    type_label,
)
from drivers.kit.checks.onnx_names import onnx_hint
from drivers.kit.checks.workshop import Forecast
from drivers.kit.judging import Outcome, Verdict, run_and_blame
from hal import Arithmetic, BadInput, Driver
from hal.io.files import StrPath
from hal.names import suggest

_REFUSED = Outcome(Verdict.NOT_APPLICABLE, "validation refuses the model, so no driver sees it")


@dataclass(frozen=True, eq=False)
class Check:
    """One question to a driver. Making it is cheap: its cases are generated when it first runs."""

    name: str
    operation: str
    """What it tests: one operation, several joined by `+`, or none."""
    type: str
    trial: Callable[[Driver], Outcome] = field(repr=False)
    file: Path | None = None
    kind: str = ""
    """A word for all the checks of its sort, such as `range`, whatever their operation."""
    builds_on: Callable[[Driver], Iterable[object]] | None = field(default=None, repr=False)
    """For a check that is more than one execution, what picks its cases."""
    recall: Callable[[Outcome, Driver], None] | None = field(default=None, repr=False)
    """For a check that others build on, what tells them of an outcome that was found elsewhere."""
    forecast: Forecast | None = field(default=None, repr=False)
    """For a check whose case can be made ahead, what tells which it is."""

    def run(self, driver: Driver) -> Outcome:
        """Whatever the driver does is told in the outcome, but for `BoolSupport`."""
        outcome = self.trial(driver)
        if outcome.verdict is Verdict.FAILED and self.operation and not outcome.blamed:
            return replace(outcome, blamed=tuple(self.operation.split("+")))
        return outcome

    @property
    def is_long(self) -> bool:
        """Whether it may take seconds, and watch the memory of the driver's process."""
        return self.name.startswith("life/")

    def matches(self, pattern: str) -> bool:
        """Whether `pattern` is its kind, name or operation, a glob of those, or a name's folder."""
        matcher = _matcher(pattern)
        if self.kind:
            # `ADD/float32/large-2` is in the folder `ADD/float32/large`.
            folder = self.name.rpartition(f"/{self.kind}-")[0]
            is_inside = folder and matcher.match(f"{folder}/{self.kind}")
            if is_inside or pattern.strip().lower() == self.kind:
                return True
        return bool(matcher.match(self.name) or matcher.match(self.operation))

    def involves(self, pattern: str) -> bool:
        """Whether it `matches`, or tests several operations of which one does."""
        return self.matches(pattern) or any(map(_matcher(pattern).match, self.operation.split("+")))


@dataclass(frozen=True)
class CheckResult:
    """How a driver did on one check."""

    name: str
    """The check's name, such as `ADD/float32/3`, which `only` takes."""
    operation: str
    """What it tests: one operation, several joined by `+`, or none."""
    type: str
    """The type that it tests, such as `float32`, or none."""
    file: Path | None
    """The case file that it came from, unless it was generated."""
    outcome: Outcome
    """The verdict, and the reason for it."""
    duration_s: float
    """The wall time that it took, with the making of its cases."""


@functools.cache
def _matcher(pattern: str) -> re.Pattern[str]:
    glob = re.sub("(?i)^ANEURALNETWORKS_", "", pattern.strip().rstrip("/"))
    spellings = (rf"{re.escape(pattern)}\Z", translate(glob), translate(f"{glob}/*"))
    return re.compile("|".join(spellings), re.IGNORECASE)


def file_checks(path: StrPath, exact: Arithmetic | None = None) -> list[Check]:
    """A check for each case in a file or a folder."""
    return [
        _file_check(case, file, exact)
        for file in find_case_files(path)
        for case in read_cases(file)
    ]


def select(
    checks: Sequence[Check], *, only: Names = (), skip: Names = (), types: Names = ()
) -> list[Check]:
    """The checks that the filters leave. A filter that matches nothing is a mistake."""
    kept = _matching(checks, only, Check.involves) if only else set(checks)
    kept -= _matching(checks, skip, Check.matches)
    if not kept:
        raise BadInput("the filters leave no check to run")
    if types:
        wanted = type_labels(types, {check.type for check in kept if check.type})
        kept = {check for check in kept if check.type in wanted}
    return [check for check in checks if check in kept]


def _matching(
    checks: Sequence[Check], patterns: Names, fits: Callable[[Check, str], bool]
) -> set[Check]:
    found: set[Check] = set()
    for pattern in as_list(patterns):
        matches = {check for check in checks if fits(check, pattern)}
        if not matches:
            raise BadInput(f"no check matches `{pattern}`", hint=pattern_hint(pattern, checks))
        found |= matches
    return found


def pattern_hint(pattern: str, checks: Sequence[Check]) -> str:
    """The next step after a pattern that matches none of `checks`."""
    if "," in pattern:
        return "give each pattern on its own"
    if hint := onnx_hint(pattern):
        return hint
    names = {check.name if "/" in pattern else check.operation for check in checks} - {""}
    return suggest(pattern, sorted(names)) or "`nnhal conform DRIVER --list` prints their names"


def _file_check(case: Case | RefusedCase, file: Path, exact: Arithmetic | None) -> Check:
    if isinstance(case, RefusedCase):
        return Check(case.name, "", "", lambda driver: _REFUSED, file)
    # A file that is named for an operation tests that one; any others only feed it.
    stem = file.name.split(".json")[0]
    tested = [op for op in case.model.operations if op.type.name == stem] or case.model.operations
    operation = "+".join(dict.fromkeys(op.type.name for op in tested))
    label = type_label(main_type(tested[0]), case.model.relaxed)

    def run(driver: Driver) -> Outcome:
        return run_and_blame(exact_case(case, exact), driver)

    return Check(case.name, operation, label, run, file)
