"""The conformance kit: `nnhal conform`, `compare` and `fuzz`, from Python."""

from drivers.kit.cases import Case, write_cases
from drivers.kit.checks import (
    CheckResult,
    Conformance,
    FailingGraph,
    FailureGroup,
    Fuzzing,
    conform,
    fuzz,
)
from drivers.kit.comparison import Comparison, OutputAgreement, Part, Share, compare
from drivers.kit.judging import Outcome, Verdict

__all__ = [
    "Case",
    "CheckResult",
    "Comparison",
    "Conformance",
    "FailingGraph",
    "FailureGroup",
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
