"""The conformance kit: `nnhal conform`, `compare` and `fuzz`, from Python."""

from drivers.kit.cases import Case, write_cases
from drivers.kit.checks.conformance import CheckResult, Conformance, conform
from drivers.kit.checks.fuzzing import FailingGraph, Fuzzing, fuzz
from drivers.kit.comparison.agreement import OutputAgreement, Share
from drivers.kit.comparison.comparing import Comparison, Part, compare
from drivers.kit.judging import Outcome, Verdict

__all__ = [
    "Case",
    "CheckResult",
    "Comparison",
    "Conformance",
    "FailingGraph",
    "Fuzzing",
    "Outcome",
    "OutputAgreement",
    "Part",
    "Share",
    "Verdict",
    "compare",
    "conform",
    "fuzz",
    "write_cases",
]
