"""The default run's checks. All tests share them, so that each case is generated once."""

import functools

from drivers.kit.checks.conformance import ConformanceRun
from drivers.kit.checks.suite import generated_checks

every_check = functools.cache(generated_checks)


@functools.cache
def default_checks():
    """The quick ones: without the hard cases, blocks, chains and the life of a driver."""
    checks = every_check()
    return [c for c in checks if not (c.kind or c.name.startswith(("block/", "chain/", "life/")))]


def run_default(driver, *only, types=()):
    return ConformanceRun(driver, default_checks(), only=only, types=types).finish()


def run_all(driver, *only, types=(), skip=()):
    return ConformanceRun(driver, every_check(), only=only, skip=skip, types=types).finish()


def failures(report):
    return {result.name: result.outcome.message for result in report.failures}


def verdicts(report):
    return [result.outcome.verdict for result in report.results]
