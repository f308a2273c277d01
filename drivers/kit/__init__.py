"""The conformance kit: `nnhal conform`, `compare` and `fuzz`, from Python."""

from drivers.kit.agreement import OutputAgreement, Share
from drivers.kit.case_files import write_cases
from drivers.kit.cases import Case
from drivers.kit.comparison import Comparison, Part, compare
from drivers.kit.conformance import CheckResult, Conformance, conform
from drivers.kit.fuzzing import FailingGraph, Fuzzing, fuzz
from drivers.kit.outcomes import Outcome, Verdict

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
