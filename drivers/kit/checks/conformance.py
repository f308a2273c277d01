"""Running many checks on a driver, and what they come to."""

from __future__ import annotations

import os
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from drivers.kit.arguments import Names, Progress, arithmetic_mode, require_driver
from drivers.kit.checks.check import Check, CheckResult, file_checks, pattern_hint, select
from drivers.kit.checks.grouping import FailureGroup, group_failures
from drivers.kit.checks.suite import generated_checks
from drivers.kit.judging import BoolSupport, Judgement, Outcome, Verdict
from drivers.kit.known_failures import KnownFailures, read_known_failures
from hal import Arithmetic, DeviceUnavailable, Driver, HalWarning
from hal.io.files import StrPath
from hal.names import parse_enum

SUPPORTS_NOTHING = "the driver supports none of the cases"

# Each crash costs a restart, and each hang the whole timeout.
_MAX_RESTARTS_FOR_AN_OPERATION = 2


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
        self._driver = driver
        self._unfiltered = checks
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

    def finish(self, progress: Progress | None = None, *, strict: bool = False) -> Conformance:
        results = []
        for check in self.checks:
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
        _warn(results)
        return Conformance(
            results, problems, group_failures(results, None if self._halt else self._driver)
        )

    def result(self, check: Check) -> CheckResult:
        if check not in self._results:
            started_s = time.perf_counter()
            outcome = self._not_worth_running(check) or self._outcome(check)
            took_s = time.perf_counter() - started_s
            self._results[check] = CheckResult(
                check.name, check.operation, check.type, check.file, outcome, took_s
            )
        return self._results[check]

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

    def _outcome(self, check: Check) -> Outcome:
        try:
            outcome = check.run(self._driver)
        except BoolSupport as error:
            self._halt = "`supports` returns a bool"
            return Outcome(Verdict.FAILED, str(error))
        except DeviceUnavailable as error:
            self._halt = self.outage = str(error)
            return Outcome(Verdict.NOT_RUN, str(error))
        if outcome.verdict is not Verdict.FAILED:
            return outcome
        for pattern, reason in self.known_failures.items():
            if check.matches(pattern):
                message = f"{reason}\n{outcome.message}"
                return replace(outcome, verdict=Verdict.KNOWN_FAILURE, message=message)
        if outcome.fatal:
            self._restarts["+".join(outcome.blamed)] += 1
        return outcome

    def _not_worth_running(self, check: Check) -> Outcome | None:
        if self._halt:
            return Outcome(Verdict.NOT_RUN, self._halt)
        for operation in filter(None, [check.operation, *check.operation.split("+")]):
            if self._restarts[operation] >= _MAX_RESTARTS_FOR_AN_OPERATION:
                return Outcome(Verdict.NOT_RUN, f"{operation} keeps crashing or hanging the driver")
        return None


def _warn(results: Sequence[CheckResult]) -> None:
    """Once for each thing that checks have to say, however many say it."""
    names: defaultdict[str, list[str]] = defaultdict(list)
    for result in results:
        if result.outcome.warning:
            names[result.outcome.warning].append(result.name)
    for warning, (first, *others) in names.items():
        where = f"{first} and {len(others):,} more" if others else first
        warnings.warn(f"{where}: {warning}", HalWarning, stacklevel=4)
