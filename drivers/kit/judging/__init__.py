"""Running a case on a driver, and deciding what its answer shows."""

from drivers.kit.judging.bias import is_lean, lean_on_real_data, try_bias
from drivers.kit.judging.blame import narrow_down, run_and_blame, shrink, symptom_of
from drivers.kit.judging.calls import (
    call_beside,
    calling,
    execute,
    outputs_for,
    prepare,
    refusals,
    support_answers,
)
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
from drivers.kit.judging.outputs import Finding, Measure, judge
from drivers.kit.judging.probing import blanket_refusal
from drivers.kit.judging.running import (
    SHORT_LOOP_TIMEOUT_NS,
    Trial,
    ask_support,
    claims,
    outcome_of,
    outcome_of_outputs,
    outputs_or_outcome,
    run_case,
    run_trial,
)
from drivers.kit.judging.witness import Witness

__all__ = [
    "PASSED",
    "SHORT_LOOP_TIMEOUT_NS",
    "BoolSupport",
    "Caution",
    "Declined",
    "Finding",
    "Inconclusive",
    "Judgement",
    "Measure",
    "NotApplicable",
    "Outcome",
    "Raised",
    "Trial",
    "Verdict",
    "Violation",
    "Witness",
    "ask_support",
    "blanket_refusal",
    "call_beside",
    "calling",
    "claims",
    "execute",
    "is_lean",
    "judge",
    "lean_on_real_data",
    "narrow_down",
    "outcome_of",
    "outcome_of_outputs",
    "outputs_for",
    "outputs_or_outcome",
    "prepare",
    "refusals",
    "run_and_blame",
    "run_case",
    "run_trial",
    "shrink",
    "support_answers",
    "symptom_of",
    "try_bias",
]
