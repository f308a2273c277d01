"""The kit's checks as the cases of a parametrised test."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

import pytest

from drivers.kit.arguments import Names
from drivers.kit.checks import Check, ConformanceRun, all_checks
from drivers.kit.judging import Verdict
from drivers.kit.reports import Rerun, explanation
from hal import BadInput, Driver, HalWarning
from hal.io.files import StrPath
from nnhal.cli.flags.kit import DriverFlags, exact_mode


def conformance_cases(
    held: ExitStack,
    driver: str | Callable[[], Driver],
    *,
    only: Names,
    skip: Names,
    types: Names,
    cases: StrPath | Sequence[StrPath] | None,
    known_failures: StrPath | None,
    exact: str | None,
    seed: int,
    in_process: bool,
    timeout: str,
    allow_code: bool,
    strict: bool = False,
    thorough: bool = False,
) -> list[object]:
    """A `pytest.param` of a function for each test. `held` keeps the driver open.

    Each test runs the checks that it needs, so any selection, order or worker will do.
    """
    mode = exact_mode(exact)
    tested = DriverFlags(_spec_of(driver), in_process, timeout, allow_code)
    subject = held.enter_context(tested.open())
    run = ConformanceRun(
        subject, all_checks(cases, seed, mode, thorough=thorough), only, skip, types, known_failures
    )
    rerun = tested.rerun(seed, mode, thorough=thorough)
    tests = [(check.name, partial(_test_check, run, check, rerun, strict)) for check in run.checks]
    tests += [(f"still-fails/{p}", partial(_test_still_fails, run, p)) for p in run.known_failures]
    tests.append(("passes-something", partial(_test_passes_something, run)))
    return [pytest.param(test, id=name) for name, test in tests]


def _spec_of(driver: str | Callable[[], Driver]) -> str:
    """The driver as the command line names it, which the child process and `rerun` both need."""
    if isinstance(driver, str):
        return driver
    name = getattr(driver, "__qualname__", "")
    if not name.isidentifier():
        raise BadInput(
            f"{driver!r} has no name by which another process could import it",
            hint="pass a class or a function that makes the driver, from the top of a module",
        )
    return f"{driver.__module__}:{name}"


def _test_check(run: ConformanceRun, check: Check, rerun: Rerun, strict: bool) -> None:
    result = run.result(check)
    outcome = result.outcome
    if outcome.warning:
        warnings.warn(outcome.warning, HalWarning, stacklevel=1)
    if outcome.verdict is Verdict.NOT_RUN and outcome.message == run.outage:
        pytest.fail(outcome.message, pytrace=False)
    if outcome.verdict is Verdict.FAILED or (strict and outcome.verdict is Verdict.INCONCLUSIVE):
        pytest.fail(f"{explanation(outcome)}\n\nrerun: {rerun(result)}", pytrace=False)
    if outcome.verdict is Verdict.KNOWN_FAILURE:
        pytest.xfail(outcome.message.partition("\n")[0])
    if outcome.verdict is not Verdict.PASSED:
        pytest.skip(f"{outcome.verdict.replace('_', ' ')}: {outcome.message}")


def _test_still_fails(run: ConformanceRun, pattern: str) -> None:
    if run.still_fails(pattern):
        return
    if run.now_passes(pattern):
        pytest.fail(f"the known failure `{pattern}` now passes", pytrace=False)
    pytest.skip("not all of the checks that it covers were run")


def _test_passes_something(run: ConformanceRun) -> None:
    if not run.passes_something():
        pytest.fail("the driver passes none of the cases", pytrace=False)
