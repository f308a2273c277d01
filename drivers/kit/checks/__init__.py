"""The named checks that `conform` and `fuzz` put a driver through."""

from drivers.kit.checks.check import Check, CheckResult
from drivers.kit.checks.conformance import (
    SUPPORTS_NOTHING,
    Conformance,
    ConformanceRun,
    all_checks,
    conform,
)
from drivers.kit.checks.fuzzing import FailingGraph, Fuzzing, fuzz
from drivers.kit.checks.grouping import FailureGroup

__all__ = [
    "SUPPORTS_NOTHING",
    "Check",
    "CheckResult",
    "Conformance",
    "ConformanceRun",
    "FailingGraph",
    "FailureGroup",
    "Fuzzing",
    "all_checks",
    "conform",
    "fuzz",
]
