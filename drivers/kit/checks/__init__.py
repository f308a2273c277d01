"""The named checks that `conform` and `fuzz` put a driver through."""

from drivers.kit.checks.check import Check
from drivers.kit.checks.conformance import (
    SUPPORTS_NOTHING,
    CheckResult,
    Conformance,
    ConformanceRun,
    all_checks,
    conform,
)
from drivers.kit.checks.fuzzing import FailingGraph, Fuzzing, fuzz

__all__ = [
    "SUPPORTS_NOTHING",
    "Check",
    "CheckResult",
    "Conformance",
    "ConformanceRun",
    "FailingGraph",
    "Fuzzing",
    "all_checks",
    "conform",
    "fuzz",
]
