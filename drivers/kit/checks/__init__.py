"""The named checks that `conform` and `fuzz` put a driver through."""

from drivers.kit.checks.check import Check, CheckResult, select
from drivers.kit.checks.collector import survivors_set_aside
from drivers.kit.checks.combinations import COMMON_OPERATIONS
from drivers.kit.checks.conformance import (
    OVER_BUDGET,
    SUPPORTS_NOTHING,
    Attempt,
    Conformance,
    ConformanceRun,
    all_checks,
    attempt_at,
    conform,
    given_up,
)
from drivers.kit.checks.fuzzing import FailingGraph, Fuzzing, fuzz
from drivers.kit.checks.grouping import FailureGroup

__all__ = [
    "COMMON_OPERATIONS",
    "OVER_BUDGET",
    "SUPPORTS_NOTHING",
    "Attempt",
    "Check",
    "CheckResult",
    "Conformance",
    "ConformanceRun",
    "FailingGraph",
    "FailureGroup",
    "Fuzzing",
    "all_checks",
    "attempt_at",
    "conform",
    "fuzz",
    "given_up",
    "select",
    "survivors_set_aside",
]
