"""Calling a driver, and holding it to the contract of each call."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

from drivers.handover import ModelDeclined
from drivers.kit.cases import is_rounded
from drivers.kit.judging.outcomes import BoolSupport, Declined, Raised, Violation
from drivers.loading import IsolatedDriver
from hal import (
    DeadObject,
    DeviceUnavailable,
    Driver,
    ExecuteOptions,
    HalError,
    Hung,
    Model,
    PreparedModel,
    PrepareOptions,
    ResultCode,
    Support,
    Supported,
    Unsupported,
    VirtualClock,
)
from hal.model import Array
from hal.plugins import describe_exception
from hal.runtime.device import too_new

T = TypeVar("T")

PATIENCE_S = 10
"""How long a device may be unavailable before the run stops."""
_PATIENCE_IN_A_CALL_S = 0.25
"""Time that is spent beside the driver counts against its timeout."""
_FIRST_WAIT_S = 0.001
_LONGEST_WAIT_S = 0.5

_USUAL_PREPARATION = PrepareOptions()
_USUAL_EXECUTION = ExecuteOptions()


def call_beside(driver: Driver, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function(*arguments, driver)` in the process where the driver really is.

    While the device is unavailable it is called again, and in the end `DeviceUnavailable` says so.
    """
    bound = functools.partial(function, *arguments)

    def call() -> T:
        return driver.apply(bound) if isinstance(driver, IsolatedDriver) else bound(driver)

    def wait(duration_s: float) -> None:
        if isinstance(driver.clock, VirtualClock):
            driver.clock.advance(duration_s * 1e9)
        else:
            time.sleep(duration_s)

    try:
        return _patiently(call, PATIENCE_S, wait)
    except DeviceUnavailable as error:
        message = f"the device stayed unavailable for {PATIENCE_S:g} s: {error}"
        raise DeviceUnavailable(message, hint="run again when it is back") from error


def _patiently(
    call: Callable[[], T],
    patience_s: float = _PATIENCE_IN_A_CALL_S,
    wait: Callable[[float], None] = time.sleep,
) -> T:
    """A device that is busy or away has done nothing wrong with the model that it was given."""
    started_s, waited_s, pause_s = time.monotonic(), 0.0, _FIRST_WAIT_S
    while True:
        try:
            return call()
        except HalError as error:
            if error.code is not ResultCode.UNAVAILABLE_DEVICE:
                raise
            if max(waited_s, time.monotonic() - started_s) >= patience_s:
                raise DeviceUnavailable(error.message) from error
        wait(pause_s)
        waited_s, pause_s = waited_s + pause_s, min(2 * pause_s, _LONGEST_WAIT_S)


@contextmanager
def calling(method: str) -> Iterator[None]:
    """Blame the driver for whatever the block raises, unless its device is lost or away."""
    try:
        yield
    except (DeadObject, Hung):
        raise
    except ModelDeclined as refusal:
        raise Declined(refusal.message) from refusal
    except HalError as error:
        if error.code is ResultCode.UNAVAILABLE_DEVICE:
            raise
        raise Raised(f"{method} raised {type(error).__name__}: {error}") from error
    except (Exception, SystemExit) as error:
        raise Raised(f"{method} raised {describe_exception(error)}") from error


def refusals(model: Model, driver: Driver) -> list[str | None]:
    """For each operation, why the driver does not take it, or None if it does."""
    answers = support_answers(model, driver)
    return [str(answer.reason) if isinstance(answer, Unsupported) else None for answer in answers]


def support_answers(model: Model, driver: Driver) -> list[Support]:
    # As in the runtime, a driver is never shown an operation that is too new for it.
    reasons = [too_new(op, driver.feature_level) for op in model.operations]
    shown = [index for index, reason in enumerate(reasons) if reason is None]
    result: list[Support] = [Unsupported(reason or "") for reason in reasons]
    if not shown:
        return result
    part = model.extract(shown).model if any(reasons) else model
    with calling("`supports`"):
        answers = list(_patiently(lambda: driver.supported_operations(part)))
    if len(answers) != len(shown):
        raise Violation(f"{len(answers)} support answers came for {len(shown)} operations")
    for index, answer in zip(shown, answers, strict=True):
        if not isinstance(answer, Supported | Unsupported):
            message = f"`supports` returned {answer!r}, not Supported() or Unsupported(reason)"
            raise (
                BoolSupport(message) if isinstance(answer, bool | np.bool_) else Violation(message)
            )
        if isinstance(answer, Unsupported) and not answer.reason:
            raise Violation("`supports` declined the operation with an empty reason")
        result[index] = answer
    return result


def require_support(model: Model, driver: Driver) -> None:
    for reason in refusals(model, driver):
        if reason is not None:
            raise Declined(reason)


def prepare(
    model: Model, driver: Driver, options: PrepareOptions = _USUAL_PREPARATION
) -> PreparedModel:
    require_support(model, driver)
    with calling("the driver claims support, but `prepare`"):
        prepared = _patiently(lambda: driver.prepare_with(model, options))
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
        outputs = _patiently(lambda: prepared.execute_with(list(given), options))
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


def second_outputs_for(
    model: Model, inputs: Sequence[Sequence[Array | None]], driver: Driver
) -> list[list[Array]]:
    """The same, after an execution on the first inputs' real numbers in another order."""
    prepared = prepare(model, driver)
    others = [
        np.roll(x, x.size // 2 | 1) if x is not None and is_rounded(operand) else x
        for operand, x in zip(model.inputs, inputs[0], strict=True)
    ]
    # They need not be valid in that order.
    with suppress(Raised), np.errstate(all="ignore"):
        execute(prepared, others)
    return [[np.array(output) for output in execute(prepared, values)] for values in inputs]


def fresh_and_cached_outputs(
    model: Model, inputs: Sequence[Array | None], driver: Driver
) -> list[list[Array]]:
    """The model's outputs and, only if they differ, those that it gives from the driver's cache."""
    prepared = prepare(model, driver)
    fresh = [np.array(output) for output in execute(prepared, inputs)]
    try:
        with calling("`to_cache`"):
            cached = prepared.to_cache()
        if cached is None:
            return [fresh]
        restored = execute(prepare(model, driver, PrepareOptions(cached=bytes(cached))), inputs)
    except Violation as violation:
        raise Violation(f"on the way through its cache: {violation}") from None
    is_same = len(fresh) == len(restored) and all(map(np.array_equal, fresh, restored))
    return [fresh] if is_same else [fresh, restored]
