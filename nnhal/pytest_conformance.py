"""The kit's checks as the cases of a parametrised test."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import pytest

from drivers.kit.checks import Check, file_checks, select
from drivers.kit.conformance import run_checks
from drivers.kit.known_failures import KnownFailures, read_known_failures
from drivers.kit.outcomes import Outcome, Verdict
from drivers.kit.suite import generated_checks
from hal.driver import Driver
from hal.files import StrPath
from nnhal import kit_flags as flags


def conformance_cases(
    held: ExitStack,
    driver: str,
    *,
    cases: StrPath | None,
    known_failures: StrPath | None,
    exact: str | None,
    seed: int,
    in_process: bool,
    timeout: str,
    allow_code: bool,
    **filters: str | Sequence[str],
) -> list[Any]:
    """A `pytest.param` of a function for each test. `held` keeps the driver open."""
    mode = flags.arithmetic_mode(exact)
    known = read_known_failures(known_failures) if known_failures else {}
    # The driver comes first, because its module may declare operations.
    subject = held.enter_context(flags.open_driver(driver, in_process, timeout, allow_code))
    every = file_checks(cases, mode) if cases else generated_checks(seed, mode)
    checks = select(every, **{k: [v] if isinstance(v, str) else v for k, v in filters.items()})

    rerun = flags.rerun_of(driver, seed, mode, timeout, allow_code)
    run = _Run(subject, checks, list(set(every) - set(checks)), known, rerun)
    return [
        *(pytest.param(partial(run.test_check, check), id=check.name) for check in checks),
        *(pytest.param(partial(run.test_still_fails, p), id=f"still-fails/{p}") for p in known),
        pytest.param(run.test_passes_something, id="passes-something"),
    ]


class _Run:
    """Each test runs the checks that it needs, once, so any selection, order or worker will do."""

    def __init__(
        self,
        driver: Driver,
        checks: Sequence[Check],
        left_out: Sequence[Check],
        known: KnownFailures,
        rerun: Callable[[Check], str],
    ) -> None:
        self._driver = driver
        self._checks = checks
        self._left_out = left_out
        self._known = known
        self._rerun = rerun
        self._outcomes: dict[Check, Outcome] = {}
        self._restarts: Counter[str] = Counter()

    def test_check(self, check: Check) -> None:
        outcome = self._outcome(check)
        if outcome.verdict is Verdict.FAILED:
            pytest.fail(f"{outcome.message}\n\nrerun: {self._rerun(check)}", pytrace=False)
        if outcome.verdict is Verdict.KNOWN_FAILURE:
            pytest.xfail(outcome.message.partition("\n")[0])
        if outcome.verdict is not Verdict.PASSED:
            pytest.skip(f"{outcome.verdict.replace('_', ' ')}: {outcome.message}")

    def test_still_fails(self, pattern: str) -> None:
        """As in `conform`, an entry is stale when none of the checks that it covers fails."""
        covered = [check for check in self._checks if check.matches(pattern)]
        if self._any_is(Verdict.KNOWN_FAILURE, covered):
            return
        known = {pattern: self._known[pattern]}
        if run_checks(covered, self._driver, known=known, left_out=self._left_out).fixed:
            pytest.fail(f"the known failure `{pattern}` now passes", pytrace=False)
        pytest.skip("not all of the checks that it covers were run")

    def test_passes_something(self) -> None:
        if not self._any_is(Verdict.PASSED, [c for c in self._checks if c.reaches_driver]):
            pytest.fail("the driver passes none of the cases", pytrace=False)

    def _any_is(self, verdict: Verdict, checks: Sequence[Check]) -> bool:
        return any(self._outcome(check).verdict is verdict for check in checks)

    def _outcome(self, check: Check) -> Outcome:
        if check not in self._outcomes:
            known = {pattern: why for pattern, why in self._known.items() if check.matches(pattern)}
            report = run_checks([check], self._driver, known=known, restarts=self._restarts)
            self._outcomes[check] = report.results[0].outcome
        return self._outcomes[check]
