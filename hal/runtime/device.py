"""The runtime's side of the contract: whatever a driver does becomes an answer or an error."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property
from typing import TypeVar

import numpy as np

from hal.driver import (
    Capabilities,
    Driver,
    Estimate,
    ExecuteOptions,
    PreparedModel,
    PrepareOptions,
    Support,
    Supported,
    Unsupported,
    Work,
)
from hal.enums import DeviceStatus, DeviceType, FeatureLevel, describe_status
from hal.errors import BadInput, DeadObject, DeviceError, HalError, HalWarning, Hung
from hal.model import Array, Model, Operation, format_shape, with_inner_operations
from hal.plugins import describe_exception

T = TypeVar("T")


class GuardedDriver:
    """A driver as the runtime sees it. Every method returns, or raises a `HalError`."""

    def __init__(self, driver: Driver, *, declines_when_down: bool = False) -> None:
        """If it `declines_when_down`, as on Android, no plan waits for the device to be back."""
        if not isinstance(driver, Driver) or not isinstance(getattr(driver, "name", None), str):
            raise BadInput(f"{driver!r} is not an instance of `hal.Driver` with a `name`")
        self.driver = driver
        self.name = driver.name
        self._declines_when_down = declines_when_down
        self._identity = self._current_identity()

    @property
    def type(self) -> DeviceType:
        """As in the NDK, a type that is negative, or otherwise unknown, is an error."""
        if self.driver.type not in list(DeviceType):
            raise DeviceError(f"reports the device type {self.driver.type}", where=self.name)
        # HAL 1.0 and 1.1 have no way to tell.
        if self.driver.feature_level == FeatureLevel.FEATURE_LEVEL_1:
            return DeviceType.OTHER
        if self.driver.feature_level == FeatureLevel.FEATURE_LEVEL_2:
            return DeviceType.UNKNOWN
        return DeviceType(self.driver.type)

    @property
    def status(self) -> DeviceStatus:
        try:
            with _blaming_driver():
                # A driver that comes back as something else is not the one that was planned for.
                if self._current_identity() != self._identity:
                    return DeviceStatus.OFFLINE
                return DeviceStatus(self.driver.status())
        except HalError:
            return DeviceStatus.UNKNOWN

    @property
    def restarts(self) -> int:
        """A driver that cannot tell has had none; its next call will fail if it has."""
        try:
            with _blaming_driver():
                return self.driver.restarts()
        except HalError:
            return 0

    @cached_property
    def capabilities(self) -> Capabilities:
        """A driver that gives no proper answer has declared nothing, and so costs the most."""
        try:
            answer = _reconnecting(self.driver.capabilities)
        except HalError as error:
            problem = f"failed: {error}"
        else:
            if isinstance(answer, Capabilities):
                return answer
            problem = f"returned {type(answer).__name__}, not a Capabilities"
        message = f"{self.name} counts as slower than the CPU, as `capabilities` {problem}"
        warnings.warn(message, HalWarning, stacklevel=2)
        return Capabilities()

    def support(self, model: Model) -> list[Support]:
        """The answer for each operation. The driver is not shown those that are too new for it."""
        answers: dict[int, Support] = {
            op.index: Unsupported(reason)
            for op in model.operations
            if (reason := too_new(op, self.driver.feature_level))
        }
        shown = [op.index for op in model.operations if op.index not in answers]
        if shown:
            part = model.extract(shown).model if answers else model
            answers |= zip(shown, self._ask(part), strict=True)
        # Asked last, as the query itself may have crashed the driver.
        if self._declines_when_down and (status := self.status) is not DeviceStatus.AVAILABLE:
            return [Unsupported(f"the device is {describe_status(status)}")] * len(answers)
        return [answers[op.index] for op in model.operations]

    def estimate(self, work: Work) -> Estimate | None:
        try:
            answer = self.driver.estimate(work)
        except HalError:
            raise
        except Exception as error:
            message = f"`estimate` raised {describe_exception(error)}"
            raise DeviceError(message, where=self.name) from error
        if answer is not None and not isinstance(answer, Estimate):
            message = f"`estimate` returned {type(answer).__name__}, not an Estimate or None"
            raise DeviceError(message, where=self.name)
        return answer

    def prepare(self, model: Model, options: PrepareOptions) -> PreparedModel:
        with _blaming_driver():
            prepared = self.driver.prepare_with(model, options)
        if not isinstance(prepared, PreparedModel):
            raise DeviceError(f"`prepare` returned {type(prepared).__name__}, not a PreparedModel")
        return prepared

    def to_cache(self, prepared: PreparedModel) -> bytes | None:
        with _blaming_driver():
            payload = prepared.to_cache()
            return None if payload is None else bytes(payload)

    def execute(
        self,
        prepared: PreparedModel,
        model: Model,
        inputs: Sequence[Array | None],
        options: ExecuteOptions,
    ) -> list[Array]:
        def call() -> list[Array]:
            with _blaming_driver():
                return prepared.execute_with(inputs, options)

        # A simulated device runs its watchdog in virtual time.
        if options.watchdog_ns and self.driver.clock is None:
            return _checked_outputs(model, _watched(call, options.watchdog_ns))
        return _checked_outputs(model, call())

    def _current_identity(self) -> tuple[object, ...]:
        return self.driver.version, self.driver.type, self.driver.feature_level

    def _ask(self, model: Model) -> list[Support]:
        count = len(model.operations)
        try:
            answers = _reconnecting(lambda: list(self.driver.supported_operations(model)))
        except HalError as error:
            reason = f"the support query failed: {error}"
            warnings.warn(f"{self.name} gets no operation: {reason}", HalWarning, stacklevel=2)
            return [Unsupported(reason)] * count
        if len(answers) != count:
            return [Unsupported(f"the driver gave {len(answers)} answers for {count}")] * count
        return [
            answer
            if isinstance(answer, Supported | Unsupported)
            else Unsupported(f"`supports` returned {answer!r}, not Supported() or Unsupported(why)")
            for answer in answers
        ]


def too_new(op: Operation, level: FeatureLevel) -> str | None:
    """Why a driver of this feature level must not be shown the operation."""
    needed = max(each.level for each in with_inner_operations(op))
    if needed > level:
        return f"needs feature level {needed.value}; the device has {int(level)}"
    if level < FeatureLevel.FEATURE_LEVEL_3 and not all(o.is_sized for o in op.outputs):
        return "an output of unknown shape needs feature level 29"
    return None


def _reconnecting(call: Callable[[], T]) -> T:
    """Make a call on a device, and as Android does, once more if it found the driver dead."""
    try:
        with _blaming_driver():
            return call()
    except DeadObject:
        with _blaming_driver():
            return call()


def in_background(call: Callable[[], T]) -> Future[T]:
    """Run `call` on a daemon thread, so that a call that never returns cannot block the exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _watched(call: Callable[[], T], watchdog_ns: int) -> T:
    try:
        return in_background(call).result(timeout=watchdog_ns / 1e9)
    except TimeoutError:
        raise Hung(f"no answer within the watchdog's {watchdog_ns / 1e6:g} ms") from None


@contextmanager
def _blaming_driver() -> Iterator[None]:
    try:
        yield
    except HalError:
        raise
    except (Exception, SystemExit) as error:
        raise DeviceError(f"the driver raised {describe_exception(error)}") from error


def _checked_outputs(model: Model, outputs: object) -> list[Array]:
    if not isinstance(outputs, list | tuple):
        raise DeviceError(f"the driver returned {type(outputs).__name__}, not a list of arrays")
    if len(outputs) != len(model.outputs):
        raise DeviceError(f"the driver returned {len(outputs)} outputs for {len(model.outputs)}")
    for position, (operand, output) in enumerate(zip(model.outputs, outputs, strict=True)):
        if not isinstance(output, np.ndarray | np.generic):
            raise DeviceError(f"the driver's output {position} is {type(output).__name__}")
        if output.dtype != operand.dtype or not operand.accepts_shape(output.shape):
            raise DeviceError(
                f"the driver's output {position} is {output.dtype} {format_shape(output.shape)}, "
                f"where {operand} is needed"
            )
    return [np.asarray(output) for output in outputs]
