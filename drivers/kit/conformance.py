"""Running many checks on a driver, and what they come to."""

from __future__ import annotations

import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from drivers.kit.checks import Check
from drivers.kit.known_failures import KnownFailures, known_reason
from drivers.kit.outcomes import Outcome, Verdict
from hal.driver import Driver
from hal.errors import HalWarning

# Each crash costs a restart, and each hang the whole timeout.
MAX_RESTARTS_FOR_AN_OPERATION = 2


class Result(NamedTuple):
    check: Check
    outcome: Outcome
    seconds: float


@dataclass(frozen=True)
class Report:
    results: Sequence[Result]
    fixed: Sequence[str]
    """The known failures that no longer fail."""

    def with_verdict(self, verdict: Verdict) -> list[Result]:
        return [result for result in self.results if result.outcome.verdict is verdict]

    @property
    def blamed(self) -> Counter[str]:
        """How many failures each operation, or combination of them, is blamed for."""
        failures = (result.outcome for result in self.with_verdict(Verdict.FAILED))
        return Counter("+".join(outcome.blamed) for outcome in failures if outcome.blamed)

    @property
    def problems(self) -> list[str]:
        """Why the driver does not pass; none if it does."""
        problems = [f"the known failure `{pattern}` now passes" for pattern in self.fixed]
        if failures := len(self.with_verdict(Verdict.FAILED)):
            problems.append(f"{failures:,} of {len(self.results):,} checks failed")
        elif not any(result.check.reaches_driver for result in self.with_verdict(Verdict.PASSED)):
            known = self.with_verdict(Verdict.KNOWN_FAILURE)
            problems.append("no case passed" if known else "the driver supports none of the cases")
        return problems


def run_checks(
    checks: Sequence[Check],
    driver: Driver,
    *,
    known: KnownFailures | None = None,
    left_out: Sequence[Check] = (),
    restarts: Counter[str] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Report:
    """Run `checks`. `left_out` are those that filters removed, to which `known` may also refer.

    `restarts` carries the count of crashes and hangs, by operation, from one call to the next.
    """
    known = known or {}
    restarts = Counter() if restarts is None else restarts
    results = []
    for check in checks:
        started = time.perf_counter()
        outcome = _not_worth_running(check, restarts) or check.run(driver)
        if outcome.verdict is Verdict.FAILED and (reason := known_reason(check, known)):
            message = f"{reason}\n{outcome.message}"
            outcome = replace(outcome, verdict=Verdict.KNOWN_FAILURE, message=message)
        elif outcome.fatal:
            restarts["+".join(outcome.blamed)] += 1
        results.append(Result(check, outcome, time.perf_counter() - started))
        if progress:
            progress(len(results), len(checks))
    return Report(
        results, [pattern for pattern in known if _now_passes(pattern, results, left_out)]
    )


def _not_worth_running(check: Check, restarts: Counter[str]) -> Outcome | None:
    for operation in {check.operation, *check.operation.split("+")} - {""}:
        if restarts[operation] >= MAX_RESTARTS_FOR_AN_OPERATION:
            return Outcome(Verdict.NOT_RUN, f"{operation} keeps crashing or hanging the driver")
    return None


def _now_passes(pattern: str, results: Sequence[Result], left_out: Sequence[Check]) -> bool:
    # The check that fails may be among those that the filters left out.
    if any(check.matches(pattern) for check in left_out):
        return False
    verdicts = {result.outcome.verdict for result in results if result.check.matches(pattern)}
    if not verdicts:
        warnings.warn(f"the known failure `{pattern}` matches no check", HalWarning, stacklevel=2)
    return Verdict.PASSED in verdicts and not verdicts & {Verdict.KNOWN_FAILURE, Verdict.NOT_RUN}
