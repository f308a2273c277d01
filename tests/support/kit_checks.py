"""The default run's checks. All tests share them, so that each case is generated once."""

import functools

from drivers.kit.checks import select
from drivers.kit.conformance import run_checks
from drivers.kit.outcomes import Verdict
from drivers.kit.suite import generated_checks

default_checks = functools.cache(generated_checks)


def run_default(driver, *only, types=(), **options):
    return run_checks(select(default_checks(), only, types=types), driver, **options)


def failures(report):
    return {
        check.name: outcome.message for check, outcome, _ in report.with_verdict(Verdict.FAILED)
    }
