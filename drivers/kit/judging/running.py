"""Running one case on a driver, and judging what it gives."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from drivers.kit.cases import Case, why_blind
from drivers.kit.judging.calls import (
    call_beside,
    execute,
    outputs_for,
    prepare,
    require_support,
)
from drivers.kit.judging.outcomes import (
    PASSED,
    BoolSupport,
    Caution,
    Declined,
    Inconclusive,
    NotApplicable,
    Outcome,
    Raised,
    Verdict,
    Violation,
)
from drivers.kit.judging.outputs import Finding, judge
from drivers.kit.judging.witness import Witness
from hal import (
    DeadObject,
    Driver,
    ExecuteOptions,
    Hung,
    Model,
)
from hal.model import Array

T = TypeVar("T")
Trial = Callable[..., None]

SHORT_LOOP_TIMEOUT_NS = 50_000_000
_ENDINGS = (Declined, NotApplicable, Inconclusive, Caution, Violation, DeadObject, Hung)


def outcome_of(trial: Callable[[], Outcome | None]) -> Outcome:
    """Call `trial`, and turn the exception that ends it, if any, into a verdict."""
    try:
        return trial() or PASSED
    except _ENDINGS as cause:
        return _outcome_for(cause)


def _outcome_for(cause: Exception) -> Outcome:
    match cause:
        case Declined():
            return Outcome(Verdict.UNSUPPORTED, str(cause))
        case NotApplicable():
            return Outcome(Verdict.NOT_APPLICABLE, str(cause))
        case Inconclusive():
            return Outcome(Verdict.INCONCLUSIVE, str(cause))
        case Caution():
            return Outcome(Verdict.PASSED, warning=str(cause))
        case Violation():
            return Outcome(Verdict.FAILED, str(cause))
    return Outcome(Verdict.FAILED, f"{type(cause).__name__}: {cause}", fatal=True)


def run_trial(driver: Driver, trial: Trial, *arguments: Any) -> Outcome:
    """The outcome of `trial(*arguments, driver)`, which passes by returning."""
    return answer_or_outcome(driver, trial, *arguments) or PASSED


def answer_or_outcome(driver: Driver, function: Callable[..., T], *arguments: Any) -> T | Outcome:
    """What `function` gives beside the driver, or the verdict that ended it."""
    try:
        reply: T | Outcome | BoolSupport = call_beside(driver, _answer_here, function, arguments)
    except (DeadObject, Hung) as error:
        return _outcome_for(error)
    if isinstance(reply, BoolSupport):
        raise reply
    return reply


def _answer_here(
    function: Callable[..., T], arguments: Sequence[Any], driver: Driver
) -> T | Outcome | BoolSupport:
    try:
        return function(*arguments, driver)
    except _ENDINGS as cause:
        return _outcome_for(cause)
    except BoolSupport as error:
        # Raised in a child process, it would arrive as a plain DeviceError.
        return error


class CaseTaker(Driver):
    """Stands in for a driver that is elsewhere, and so is given each case whole."""

    @abstractmethod
    def take(self, case: Case) -> Outcome: ...


def run_case(case: Case, driver: Driver) -> Outcome:
    if isinstance(driver, CaseTaker):
        return driver.take(case)
    if case.expect_failure:
        return run_trial(driver, _try_to_fail, case.model, case.inputs)
    # Judging is done here, so that its time does not count against the driver's.
    outcome, results = outputs_or_outcome(case.model, [case.inputs], driver)
    return outcome_with_witness(case, results[0], driver) if outcome is PASSED else outcome


def outcome_with_witness(case: Case, outputs: Sequence[Array], driver: Driver) -> Outcome:
    """The verdict on a driver's outputs, for which it may be asked to show its steps."""
    return _outcome_of(lambda: Witness([case], driver).judge(0, outputs), case, outputs)


def outcome_of_outputs(case: Case, outputs: Sequence[Array]) -> Outcome:
    """The verdict on a case that has been run, here or elsewhere."""
    return _outcome_of(lambda: judge(case, outputs), case, outputs)


def _outcome_of(find: Callable[[], Finding], case: Case, outputs: Sequence[Array]) -> Outcome:
    try:
        doubt = find().doubt or why_blind(case, outputs)
    except Violation as violation:
        return _outcome_for(violation)
    return Outcome(Verdict.INCONCLUSIVE, doubt) if doubt else PASSED


def outputs_or_outcome(
    model: Model, inputs: Sequence[Sequence[Array | None]], driver: Driver
) -> tuple[Outcome, list[list[Array]]]:
    """`PASSED` and the outputs of each execution, or why there are none."""
    reply = answer_or_outcome(driver, outputs_for, model, inputs)
    return (reply, []) if isinstance(reply, Outcome) else (PASSED, reply)


def ask_support(model: Model, driver: Driver) -> Outcome:
    return run_trial(driver, require_support, model)


def claims(model: Model, driver: Driver) -> bool:
    return ask_support(model, driver).verdict is Verdict.PASSED


def _try_to_fail(model: Model, inputs: Sequence[Array | None], driver: Driver) -> None:
    # An exception in `supports` is not the error that the case expects.
    require_support(model, driver)
    try:
        options = ExecuteOptions(loop_timeout_ns=SHORT_LOOP_TIMEOUT_NS)
        execute(prepare(model, driver), inputs, options)
    except Raised:
        return
    raise Violation("the execution succeeded, where the case expects an error")
