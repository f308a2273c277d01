"""The default run's checks. All tests share them, so that each case is generated once."""

import functools

from drivers.kit.checks.conformance import ConformanceRun
from drivers.kit.checks.suite import generated_checks

default_checks = functools.cache(generated_checks)


def run_default(driver, *only, types=()):
    return ConformanceRun(driver, default_checks(), only=only, types=types).finish()


def failures(report):
    return {result.name: result.outcome.message for result in report.failures}


def verdicts(report):
    return [result.outcome.verdict for result in report.results]
