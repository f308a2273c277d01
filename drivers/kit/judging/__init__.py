"""Running a case on a driver, and deciding what its answer shows."""

from drivers.kit.judging.bias import is_lean, try_bias
from drivers.kit.judging.blame import run_and_blame, shrink
from drivers.kit.judging.calls import call_beside, calling, execute, outputs_for, prepare, refusals
from drivers.kit.judging.outcomes import (
    PASSED,
    BoolSupport,
    Caution,
    Declined,
    Inconclusive,
    Judgement,
    NotApplicable,
    Outcome,
    Raised,
    Verdict,
    Violation,
)
from drivers.kit.judging.outputs import judge
from drivers.kit.judging.probing import blanket_refusal
from drivers.kit.judging.running import (
    SHORT_LOOP_TIMEOUT_NS,
    Trial,
    ask_support,
    claims,
    outcome_of,
    outcome_of_outputs,
    run_case,
    run_trial,
)

__all__ = [
    "PASSED",
    "SHORT_LOOP_TIMEOUT_NS",
    "BoolSupport",
    "Caution",
    "Declined",
    "Inconclusive",
    "Judgement",
    "NotApplicable",
    "Outcome",
    "Raised",
    "Trial",
    "Verdict",
    "Violation",
    "ask_support",
    "blanket_refusal",
    "call_beside",
    "calling",
    "claims",
    "execute",
    "is_lean",
    "judge",
    "outcome_of",
    "outcome_of_outputs",
    "outputs_for",
    "prepare",
    "refusals",
    "run_and_blame",
    "run_case",
    "run_trial",
    "shrink",
    "try_bias",
]
