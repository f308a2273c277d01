"""Running many checks on a driver, and what they come to."""

from __future__ import annotations

import math
import os
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from drivers.kit.arguments import Names, Progress, arithmetic_mode, require_driver
from drivers.kit.checks.check import Check, CheckResult, file_checks, pattern_hint, select
from drivers.kit.checks.collector import collector_paused, survivors_set_aside
from drivers.kit.checks.grouping import FailureGroup, group_failures
from drivers.kit.checks.suite import generated_checks
from drivers.kit.checks.workshop import making_ahead
from drivers.kit.judging import BoolSupport, Judgement, Outcome, Verdict
from drivers.kit.known_failures import KnownFailures, read_known_failures
from drivers.loading import IsolatedDriver
from hal import Arithmetic, DeadObject, DeviceUnavailable, Driver, HalWarning
from hal.io.files import StrPath
from hal.names import parse_enum

SUPPORTS_NOTHING = "the driver supports none of the cases"
OVER_BUDGET = Outcome(Verdict.NOT_RUN, "the budget ran out")

# Each crash costs a restart, and each hang the whole timeout.
_MAX_RESTARTS_FOR_AN_OPERATION = 2
_CHECKS_BETWEEN_SWEEPS = 500


class Attempt(NamedTuple):
    outcome: Outcome
    duration_s: float


@dataclass(frozen=True, repr=False)
class Conformance(Judgement):
    """What `conform` found."""

    results: Sequence[CheckResult]
    """One for each check, in the order that they ran."""
    run_problems: Sequence[str]
    """Internal: the problems that no failed check stands for."""
    groups: Sequence[FailureGroup] = ()
    """The failures by cause, each with one small case."""

    @property
    def problems(self) -> list[str]:
        """Why the driver does not pass; none if it does."""
        if not self.failures:
            return list(self.run_problems)
        return [
            *self.run_problems,
            f"{len(self.failures):,} of {len(self.results):,} checks failed",
        ]

    @property
    def failures(self) -> list[CheckResult]:
        """The checks that failed, without the known failures."""
        return self.with_verdict(Verdict.FAILED)

    @property
    def blamed(self) -> Counter[str]:
        """How many failures each operation, or combination such as `CONV_2D+ADD`, is blamed for."""
        culprits = (result.outcome.blamed for result in self.failures)
        return Counter("+".join(names) for names in culprits if names)

    def with_verdict(self, verdict: Verdict | str) -> list[CheckResult]:
        """The checks that ended so."""
        wanted = parse_enum(Verdict, verdict)
        return [result for result in self.results if result.outcome.verdict is wanted]

    def __repr__(self) -> str:
        summary = "; ".join(self.problems) or f"{len(self.with_verdict(Verdict.PASSED)):,} passed"
        return f"<Conformance: {summary}>"


def conform(
    driver: Driver,
    *,
    cases: StrPath | Sequence[StrPath] = (),
    only: Names = (),
    skip: Names = (),
    types: Names = (),
    exact: Arithmetic | str | None = None,
    seed: int = 0,
    known_failures: StrPath | Mapping[str, str] | None = None,
    strict: bool = False,
    thorough: bool = False,
    progress: Progress | None = None,
) -> Conformance:
    """Test a driver against the reference driver and the contract, as `nnhal conform` does.

    The keywords are that command's flags. `known_failures` is a file, or reasons by pattern.
    `progress` is called with the number of checks that are done, and of all.
    """
    return ConformanceRun(
        driver, all_checks(cases, seed, exact, thorough=thorough), only, skip, types, known_failures
    ).finish(progress, strict=strict)


def all_checks(
    cases: StrPath | Sequence[StrPath] | None,
    seed: int,
    exact: Arithmetic | str | None,
    *,
    thorough: bool = False,
) -> list[Check]:
    """The checks of these case files and folders, or without any, the kit's own."""
    mode = arithmetic_mode(exact)
    if not cases:
        with collector_paused():
            return generated_checks(seed, mode, thorough=thorough)
    paths = [cases] if isinstance(cases, str | os.PathLike) else cases
    return [check for path in paths for check in file_checks(path, mode)]


class ConformanceRun:
    """One driver on the checks that the filters leave. Each runs once, when it is first needed."""

    def __init__(
        self,
        driver: Driver,
        checks: Sequence[Check],
        only: Names = (),
        skip: Names = (),
        types: Names = (),
        known_failures: StrPath | KnownFailures | None = None,
    ) -> None:
        require_driver(driver)
        self.checks = select(checks, only=only, skip=skip, types=types)
        if isinstance(known_failures, str | os.PathLike):
            known_failures = read_known_failures(known_failures)
        self.known_failures: KnownFailures = known_failures or {}
        self.driver = driver
        self._unfiltered = checks
        self.attempts: dict[Check, Attempt] = {}
        """What has been found, also by other jobs and earlier runs, before any rule is applied."""
        self.on_attempt: Callable[[Check, Attempt], None] = lambda check, attempt: None
        self.may_shrink = True
        self.may_make_ahead = True
        """Whether helpers may make cases on other cores. A number of jobs leaves them none."""
        self.deadline_s = math.inf
        """On the monotonic clock. No check starts after it."""
        self._results: dict[Check, CheckResult] = {}
        self._restarts: Counter[str] = Counter()
        self._halt: str | None = None
        self.outage: str | None = None
        """Why the device ended the run, if it did."""
        for pattern in self.known_failures:
            if not any(check.matches(pattern) for check in checks):
                hint = pattern_hint(pattern, checks)
                message = f"the known failure `{pattern}` matches no check; {hint}"
                warnings.warn(message, HalWarning, stacklevel=3)

    @property
    def is_halted(self) -> bool:
        return self._halt is not None

    def finish(self, progress: Progress | None = None, *, strict: bool = False) -> Conformance:
        results = []
        forecasts = [None if c in self.attempts else c.forecast for c in self.checks]
        ahead = making_ahead(forecasts if self.may_make_ahead else (), self.driver)
        with ahead as reach, survivors_set_aside() as set_aside:
            for position, check in enumerate(self.checks):
                if position % _CHECKS_BETWEEN_SWEEPS == _CHECKS_BETWEEN_SWEEPS - 1:
                    set_aside()
                if not (self._halt or self._why_stopped()):
                    reach(position, check.is_long)
                results.append(self.result(check))
                if progress:
                    progress(len(results), len(self.checks))
        fixed = filter(self.now_passes, self.known_failures)
        problems = [f"the known failure `{pattern}` now passes" for pattern in fixed]
        verdicts = Counter(result.outcome.verdict for result in results)
        if self.outage:
            problems.append(self.outage)
        elif Verdict.FAILED not in verdicts and not self.passes_something():
            tried = verdicts.keys() - {Verdict.UNSUPPORTED, Verdict.NOT_APPLICABLE}
            declined_all = Verdict.UNSUPPORTED in verdicts and not tried
            problems.append(SUPPORTS_NOTHING if declined_all else "no case passed")
        if strict and (count := verdicts[Verdict.INCONCLUSIVE]):
            problems.append(f"{count:,} of {len(results):,} checks are inconclusive")
        if strict and (count := sum(result.outcome is OVER_BUDGET for result in results)):
            problems.append(f"the budget left {count:,} of {len(results):,} checks")
        _warn(results)
        may_shrink = self.may_shrink and not (self._halt or self._why_stopped())
        return Conformance(
            results, problems, group_failures(results, self.driver if may_shrink else None)
        )

    def result(self, check: Check) -> CheckResult:
        """The rules are applied in the order of asking, wherever and whenever the checks ran."""
        if check not in self._results:
            outcome, took_s = self._not_worth_running(check), 0.0
            if outcome is None:
                outcome, took_s = self.attempt(check)
                if blamed := self.restart_blamed_on(check, outcome):
                    self._restarts[blamed] += 1
            if check.recall:
                check.recall(outcome, self.driver)
            self._results[check] = CheckResult(
                check.name,
                check.operation,
                check.type,
                check.file,
                self._excused(check, outcome),
                took_s,
            )
        return self._results[check]

    def attempt(self, check: Check) -> Attempt:
        """Run the check here, unless it has been run or the run has stopped."""
        if check in self.attempts:
            return self.attempts[check]
        if stopped := self._why_stopped():
            return Attempt(stopped, 0)
        try:
            attempt = attempt_at(check, self.driver)
        except BoolSupport as error:
            self._halt = "`supports` returns a bool"
            self.attempts[check] = Attempt(Outcome(Verdict.FAILED, str(error)), 0)
            return self.attempts[check]
        except DeviceUnavailable as error:
            self.outage = str(error)
            return Attempt(Outcome(Verdict.NOT_RUN, self.outage), 0)
        self.record(check, attempt)
        return attempt

    def record(self, check: Check, attempt: Attempt) -> None:
        self.attempts[check] = attempt
        self.on_attempt(check, attempt)

    def restart_blamed_on(self, check: Check, outcome: Outcome) -> str:
        """The operations that have crashed or hung the driver, unless that is a known failure."""
        is_news = outcome.fatal and self._excused(check, outcome).verdict is Verdict.FAILED
        return "+".join(outcome.blamed) if is_news else ""

    def passes_something(self) -> bool:
        return self._any_is(Verdict.PASSED, self.checks)

    def still_fails(self, pattern: str) -> bool:
        return self._any_is(Verdict.KNOWN_FAILURE, [c for c in self.checks if c.matches(pattern)])

    def now_passes(self, pattern: str) -> bool:
        """Whether a known failure is gone, which only a run of all its checks can show."""
        covered = [check for check in self._unfiltered if check.matches(pattern)]
        if not set(covered) <= set(self.checks):
            return False
        verdicts = {self.result(check).outcome.verdict for check in covered}
        return Verdict.PASSED in verdicts and not verdicts & {
            Verdict.KNOWN_FAILURE,
            Verdict.NOT_RUN,
        }

    def _any_is(self, verdict: Verdict, checks: Sequence[Check]) -> bool:
        return any(self.result(check).outcome.verdict is verdict for check in checks)

    def _excused(self, check: Check, outcome: Outcome) -> Outcome:
        if outcome.verdict is not Verdict.FAILED or self._halt:
            return outcome
        for pattern, reason in self.known_failures.items():
            if check.matches(pattern):
                message = f"{reason}\n{outcome.message}"
                return replace(outcome, verdict=Verdict.KNOWN_FAILURE, message=message)
        return outcome

    def _not_worth_running(self, check: Check) -> Outcome | None:
        if self._halt:
            return Outcome(Verdict.NOT_RUN, self._halt)
        return given_up(check, self._restarts)

    def _why_stopped(self) -> Outcome | None:
        if self.outage:
            return Outcome(Verdict.NOT_RUN, self.outage)
        return OVER_BUDGET if time.monotonic() >= self.deadline_s else None


def given_up(check: Check, restarts: Counter[str]) -> Outcome | None:
    """The outcome of a check whose operations have cost too many restarts, if they have."""
    for operation in filter(None, [check.operation, *check.operation.split("+")]):
        if restarts[operation] >= _MAX_RESTARTS_FOR_AN_OPERATION:
            return Outcome(Verdict.NOT_RUN, f"{operation} keeps crashing or hanging the driver")
    return None


def attempt_at(check: Check, driver: Driver) -> Attempt:
    """Raises `BoolSupport` or `DeviceUnavailable`, either of which ends a run."""
    started_s = time.perf_counter()
    outcome = check.run(driver)
    if outcome.fatal and isinstance(driver, IsolatedDriver):
        try:
            driver.apply(bool)
        except DeadObject as error:
            # It is as when a board is unplugged, for which no kernel is to blame.
            raise DeviceUnavailable(f"the device was lost during {check.name}: {error}") from error
    return Attempt(outcome, time.perf_counter() - started_s)


def _warn(results: Sequence[CheckResult]) -> None:
    """Once for each thing that checks have to say, however many say it."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for result in results:
        if result.outcome.warning:
            names[result.outcome.warning].append(result.name)
    for warning, (first, *others) in names.items():
        where = f"{first} and {len(others):,} more" if others else first
        warnings.warn(f"{where}: {warning}", HalWarning, stacklevel=4)
