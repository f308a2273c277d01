"""What runs in the child: the real driver, answering one question at a time."""

from __future__ import annotations

import itertools
import pickle
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from drivers.isolated import data, keeping, wire
from hal import (
    BadInput,
    DeviceError,
    DeviceStatus,
    Driver,
    ExecuteOptions,
    HalError,
    Model,
    PreparedModel,
    PrepareOptions,
    VirtualClock,
)
from hal.model import Array
from hal.plugins import describe_exception

T = TypeVar("T")
CallOptions = TypeVar("CallOptions", PrepareOptions, ExecuteOptions)

_OUR_ERRORS = ("hal.", "drivers.handover")
IDENTITY = ("name", "version", "type", "feature_level", "runtime", "layout", "fused_operations")


class Greeting(NamedTuple):
    identity: dict[str, Any]
    is_simulated: bool
    has_estimates: bool
    operations: dict[str, tuple[str, str]]
    """Those that the driver's code has declared, each with its module and that one's file."""


class Server:
    """A question names one of its methods, which `answer` calls."""

    def __init__(self) -> None:
        self._driver: Driver
        self._clock = VirtualClock()
        self._prepared: dict[int, PreparedModel] = {}
        self._handles = itertools.count()
        self._observed: list[tuple[int, int]] = []
        self._reported_ns: list[int] = []

    def open(self, create: Callable[[], Driver]) -> Greeting:
        driver = self._driver = create()
        if not isinstance(driver, Driver) or not isinstance(getattr(driver, "name", None), str):
            raise BadInput(f"{driver!r} is not an instance of `hal.Driver` with a `name`")
        if driver.clock is not None:
            driver.clock = self._clock
        return Greeting(
            {key: _as_data(getattr(driver, key)) for key in IDENTITY},
            is_simulated=driver.clock is not None,
            has_estimates=type(driver).estimate is not Driver.estimate,
            operations=wire.vendor_operations(),
        )

    def apply(self, function: Callable[[Driver], T]) -> T:
        return function(self._driver)

    def query(self, method: str, *arguments: object) -> object:
        return getattr(self._driver, method)(*arguments)

    def state(self) -> tuple[DeviceStatus, int]:
        return self._driver.status(), self._driver.restarts()

    def prepare(self, model: Model, options: PrepareOptions) -> int:
        prepared = self._driver.prepare_with(model, self._listening(options))
        if not isinstance(prepared, PreparedModel):
            raise DeviceError(f"`prepare` returned {type(prepared).__name__}, not a PreparedModel")
        handle = next(self._handles)
        self._prepared[handle] = prepared
        return handle

    def execute(
        self, handle: int, inputs: Sequence[Array | None], options: ExecuteOptions
    ) -> list[Array]:
        return self._prepared[handle].execute_with(inputs, self._listening(options))

    def to_cache(self, handle: int) -> bytes | None:
        cached = self._prepared[handle].to_cache()
        return None if cached is None else bytes(cached)

    def close(self) -> None:
        self._prepared.clear()
        self._driver.close()

    def _listening(self, options: CallOptions) -> CallOptions:
        return replace(
            options,
            observer=lambda op, took_ns, _: self._observed.append((op.origin, took_ns)),
            report_time=self._reported_ns.append,
        )

    def answer(self, question: wire.Question) -> bytes:
        self._clock.advance_to(question.now_ns)
        for handle in question.released:
            del self._prepared[handle]
        for handle in question.forgotten:
            keeping.kept.pop(handle, None)
        self._observed, self._reported_ns = [], []
        method = None
        try:
            method, arguments = _decoded(question.call)
            return self._result(method(self, *arguments), is_applied=method is Server.apply)
        except (Exception, SystemExit) as error:
            # The caller of `apply` knows its function's exceptions, and may want to catch them.
            if method is Server.apply and not isinstance(error, HalError | SystemExit):
                with suppress(Exception):
                    return self._reply(None, _with_traceback(error, error), keep_classes=True)
            return self._reply(None, _with_traceback(_portable(error), error))

    def _result(self, value: object, *, is_applied: bool) -> bytes:
        try:
            return self._reply(value, None, keep_classes=is_applied)
        except data.NotData as error:
            hint = "give numbers, text, arrays, and collections or plain objects of them"
            raise DeviceError(f"the driver's answer cannot be sent: {error}", hint=hint) from None

    def _reply(
        self, value: object, error: BaseException | None, *, keep_classes: bool = False
    ) -> bytes:
        reply = wire.Reply(value, error, self._observed, self._reported_ns)
        return data.encode(reply, keep_classes=keep_classes)


_server = Server()


def answer(message: bytearray) -> bytes:
    """A child has one driver, and so one server."""
    return _server.answer(pickle.loads(message))


def _as_data(value: object) -> object:
    """A version, for one, may be an object of some library's."""
    try:
        data.encode(value)
    except data.NotData:
        return str(value)
    return value


def _decoded(call: bytes) -> Any:
    try:
        return pickle.loads(call)
    except (ImportError, AttributeError) as error:
        raise BadInput(
            f"the driver's process cannot import what it was sent: {error}",
            hint="define it in a module, not in the main script",
        ) from error


def _portable(error: BaseException) -> HalError:
    """The error in a class that the parent has."""
    if not isinstance(error, HalError):
        return DeviceError(f"the driver raised {describe_exception(error)}")
    kind: type[HalError] = next(
        k for k in type(error).__mro__ if k.__module__.startswith(_OUR_ERRORS)
    )
    return kind(str(error.message), where=error.where, hint=error.hint, code=error.code)


def _with_traceback(sent: BaseException, raised: BaseException) -> BaseException:
    sent.add_note("".join(["In the driver's process:\n", *traceback.format_exception(raised)]))
    return sent
