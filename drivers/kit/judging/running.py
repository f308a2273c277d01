"""Running one case on a driver, and judging what it gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from drivers.kit.cases import Case, Expected, Recording, describe_mismatch
from drivers.kit.judging.outcomes import PASSED, Outcome, Verdict
from drivers.loading import IsolatedDriver
from hal import (
    DeadObject,
    DeviceError,
    Driver,
    ExecuteOptions,
    HalError,
    Hung,
    Model,
    Operand,
    PreparedModel,
    PrepareOptions,
    Supported,
    Unsupported,
)
from hal.model import Array, format_shape
from hal.plugins import describe_exception
from hal.runtime.device import too_new

T = TypeVar("T")
Trial = Callable[..., None]

SHORT_LOOP_TIMEOUT_NS = 50_000_000
_USUAL_PREPARATION = PrepareOptions()
_USUAL_EXECUTION = ExecuteOptions()


class Violation(Exception):
    """The driver broke the contract."""


class Raised(Violation):
    """The driver raised an exception, which is this one's cause."""


class BoolSupport(DeviceError):
    """`supports` answers with a bool. It will do so for every case, so this ends the run."""


class Declined(Exception):
    """The driver does not claim what the check needs."""


class NotApplicable(Exception):
    """The check has nothing to look at."""


def call_beside(driver: Driver, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function(*arguments, driver)` in the process where the driver really is."""
    bound = functools.partial(function, *arguments)
    return driver.apply(bound) if isinstance(driver, IsolatedDriver) else bound(driver)


def outcome_of(trial: Callable[[], Outcome | None]) -> Outcome:
    """Call `trial`, and turn the exception that ends it, if any, into a verdict."""
    try:
        return trial() or PASSED
    except Declined as refusal:
        return Outcome(Verdict.UNSUPPORTED, str(refusal))
    except NotApplicable as cause:
        return Outcome(Verdict.NOT_APPLICABLE, str(cause))
    except Violation as violation:
        return Outcome(Verdict.FAILED, str(violation))
    except (DeadObject, Hung) as error:
        return Outcome(Verdict.FAILED, f"{type(error).__name__}: {error}", fatal=True)


def run_trial(driver: Driver, trial: Trial, *arguments: Any) -> Outcome:
    """The outcome of `trial(*arguments, driver)`, which passes by returning."""

    def answer() -> Outcome:
        reply = call_beside(driver, _outcome_here, trial, arguments)
        if isinstance(reply, BoolSupport):
            raise reply
        return reply

    return outcome_of(answer)


def _outcome_here(trial: Trial, arguments: Sequence[Any], driver: Driver) -> Outcome | BoolSupport:
    try:
        return outcome_of(lambda: trial(*arguments, driver))
    except BoolSupport as error:
        # Raised in a child process, it would arrive as a plain DeviceError.
        return error


def run_case(case: Case, driver: Driver) -> Outcome:
    return run_trial(driver, try_case, case)


def try_case(case: Case, driver: Driver) -> None:
    if case.expect_failure:
        _try_to_fail(case.model, case.inputs, driver)
    else:
        judge(case, execute(prepare(case.model, driver), case.inputs))


@contextmanager
def calling(method: str) -> Iterator[None]:
    """Blame the driver for whatever the block raises."""
    try:
        yield
    except (DeadObject, Hung):
        raise
    except HalError as error:
        raise Raised(f"{method} raised {type(error).__name__}: {error}") from error
    except (Exception, SystemExit) as error:
        raise Raised(f"{method} raised {describe_exception(error)}") from error


def refusals(model: Model, driver: Driver) -> list[str | None]:
    """For each operation, why the driver does not take it, or None if it does."""
    # As in the runtime, a driver is never shown an operation that is too new for it.
    reasons = [too_new(op, driver.feature_level) for op in model.operations]
    shown = [index for index, reason in enumerate(reasons) if reason is None]
    if not shown:
        return reasons
    part = model.extract(shown).model if any(reasons) else model
    with calling("`supports`"):
        answers = list(driver.supported_operations(part))
    if len(answers) != len(shown):
        raise Violation(f"{len(answers)} support answers came for {len(shown)} operations")
    for index, answer in zip(shown, answers, strict=True):
        if not isinstance(answer, Supported | Unsupported):
            message = f"`supports` returned {answer!r}, not Supported() or Unsupported(reason)"
            raise (
                BoolSupport(message) if isinstance(answer, bool | np.bool_) else Violation(message)
            )
        if isinstance(answer, Unsupported):
            if not answer.reason:
                raise Violation("`supports` declined the operation with an empty reason")
            reasons[index] = str(answer.reason)
    return reasons


def ask_support(model: Model, driver: Driver) -> Outcome:
    return run_trial(driver, require_support, model)


def claims(model: Model, driver: Driver) -> bool:
    return ask_support(model, driver).verdict is Verdict.PASSED


def require_support(model: Model, driver: Driver) -> None:
    for reason in refusals(model, driver):
        if reason is not None:
            raise Declined(reason)


def prepare(
    model: Model, driver: Driver, options: PrepareOptions = _USUAL_PREPARATION
) -> PreparedModel:
    require_support(model, driver)
    with calling("the driver claims support, but `prepare`"):
        prepared = driver.prepare_with(model, options)
    if not isinstance(prepared, PreparedModel):
        raise Violation(f"`prepare` returned {type(prepared).__name__}, not a PreparedModel")
    return prepared


def execute(
    prepared: PreparedModel,
    inputs: Sequence[Array | None],
    options: ExecuteOptions = _USUAL_EXECUTION,
) -> list[Array]:
    """Execute on copies of the inputs, which must come back as they went in."""
    given = [None if value is None else np.array(value, order="C") for value in inputs]
    with calling("`execute`"):
        outputs = prepared.execute_with(list(given), options)
    for position, (before, after) in enumerate(zip(inputs, given, strict=True)):
        if before is not None and after is not None and before.tobytes() != after.tobytes():
            raise Violation(f"the execution changed input {position}")
    if not isinstance(outputs, list | tuple):
        raise Violation(f"`execute` returned {type(outputs).__name__}, not a list of arrays")
    for position, output in enumerate(outputs):
        if not isinstance(output, np.ndarray | np.generic):
            raise Violation(f"output {position} is {type(output).__name__}, not an array")
    return [np.asarray(output) for output in outputs]


def outputs_for(
    model: Model, inputs: Sequence[Sequence[Array | None]], driver: Driver
) -> list[list[Array]]:
    """Prepare once, and execute on each set of inputs."""
    prepared = prepare(model, driver)
    return [[np.array(output) for output in execute(prepared, values)] for values in inputs]


def judge(case: Case, outputs: Sequence[Array], occasion: str = "") -> None:
    """Raise a `Violation`, which begins with `occasion`, unless the case expects these outputs."""
    operands = case.model.outputs
    if len(outputs) != len(operands):
        raise Violation(
            f"{occasion}{len(outputs)} outputs came from a model that has {len(operands)}"
        )
    for position, expected in enumerate(case.outputs):
        if expected and (fault := _fault(case, operands[position], expected, outputs[position])):
            raise Violation(f"{occasion}output {position}: {fault}")


def _fault(case: Case, operand: Operand, expected: Expected, actual: Array) -> str | None:
    if actual.dtype != operand.dtype:
        return f"holds {actual.dtype}, not {operand.dtype}"
    if actual.shape != expected.shape:
        return f"has shape {format_shape(actual.shape)}, not {format_shape(expected.shape)}"
    if case.distribution_tolerance:
        return _distribution_fault(case, actual)
    if expected.value is None:
        return None
    return describe_mismatch(expected.value, actual, expected.tolerance)


def _distribution_fault(case: Case, samples: Array) -> str | None:
    operand = case.model.operations[-1].inputs[0]
    tensors = Recording(case.model, case.inputs).tensors
    logits = tensors[operand.index] if operand.is_variable else operand.data
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=-1, keepdims=True))
    wanted = weights / weights.sum(axis=-1, keepdims=True)
    classes = wanted.shape[-1]
    if samples.min() < 0 or samples.max() >= classes:
        return f"has samples outside the {classes} classes"
    shares = np.array([np.bincount(row, minlength=classes) / len(row) for row in samples])
    row, worst = np.unravel_index(np.argmax(abs(shares - wanted)), wanted.shape)
    if abs(shares - wanted).max() <= case.distribution_tolerance:
        return None
    return (
        f"class {worst} has {shares[row, worst]:.3f} of row {row}'s samples, "
        f"where {wanted[row, worst]:.3f} ± {case.distribution_tolerance} is expected"
    )


def _try_to_fail(model: Model, inputs: Sequence[Array | None], driver: Driver) -> None:
    # An exception in `supports` is not the error that the case expects.
    require_support(model, driver)
    try:
        options = ExecuteOptions(loop_timeout_ns=SHORT_LOOP_TIMEOUT_NS)
        execute(prepare(model, driver), inputs, options)
    except Raised:
        return
    raise Violation("the execution succeeded, where the case expects an error")
