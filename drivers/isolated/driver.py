"""The parent's side: a driver that passes each call on to a child process."""

from __future__ import annotations

import functools
import math
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from drivers.isolated import wire
from drivers.isolated.connection import Call, Connection, call_of, sendable
from drivers.isolated.named import NamedCode
from drivers.isolated.server import IDENTITY, CallOptions, Server
from drivers.isolated.wire import Reply
from hal import (
    BadInput,
    BadState,
    Capabilities,
    DeadObject,
    DeviceStatus,
    Driver,
    Estimate,
    ExecuteOptions,
    HalError,
    HalWarning,
    Hung,
    MissedDeadline,
    Model,
    Operation,
    PreparedModel,
    PrepareOptions,
    Support,
    VirtualClock,
    Work,
)
from hal.model import Array
from hal.operations import declarations

T = TypeVar("T")

_LONGEST_TIMEOUT_S = 1e9
# A restart loses every prepared model, so a driver gets this long to report a miss by itself.
_GRACE_S = 0.25


class ChildDriver(Driver):
    """Stands for the driver that a picklable function makes in a child process."""

    def __init__(self, create: Callable[[], Driver], code: NamedCode, *, timeout_s: float) -> None:
        if not timeout_s > 0:
            raise BadInput(f"`timeout_s` must be more than zero, not {timeout_s}")
        self._timeout_s = min(timeout_s, _LONGEST_TIMEOUT_S)
        with sendable():
            opening = wire.encode((Server.open, (create,)))
        self._new_connection = functools.partial(
            Connection, opening, code, Path.cwd(), self._timeout_s
        )
        self._lock = threading.Lock()
        self._closed = False
        self._start(restarts=0)
        self.clock = VirtualClock() if self._connection.greeting.is_simulated else None
        self._learn_operations(code)

    def apply(self, function: Callable[[Driver], T]) -> T:
        """Call a picklable `function` on the real driver, in the child, and give its result.

        The result must be data: numbers, text, arrays, and collections or objects of those.
        """
        return cast(T, self._call(Server.apply, function))

    def status(self) -> DeviceStatus:
        if self._closed:
            return DeviceStatus.OFFLINE
        connection = self._polled()
        return connection.status if connection.child.is_alive else DeviceStatus.AVAILABLE

    def restarts(self) -> int:
        return self._polled().restarts

    def capabilities(self) -> Capabilities:
        return cast(Capabilities, self._call(Server.query, "capabilities"))

    def supports(self, op: Operation) -> Support:
        return cast(Support, self._call(Server.query, "supports", op))

    def supported_operations(self, model: Model) -> list[Support]:
        return cast(list[Support], self._call(Server.query, "supported_operations", model))

    def estimate(self, work: Work) -> Estimate | None:
        # Planning asks often.
        if not self._connection.greeting.has_estimates:
            return None
        return cast(Estimate | None, self._call(Server.query, "estimate", work))

    def prepare(self, model: Model) -> PreparedModel:
        return self.prepare_with(model, PrepareOptions())

    def prepare_with(self, model: Model, options: PrepareOptions) -> PreparedModel:
        call = call_of(Server.prepare, model, _without_listeners(options))
        with self._turn(options.timeout_ns) as left_s:
            connection = self._live_connection()
            reply = self._ask(connection, call, left_s)
        return _ChildModel(self, connection, _replayed(reply, model, options), model)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        # A call that is still running on another thread is ended, not waited for.
        if self._lock.acquire(blocking=False):
            try:
                with suppress(HalError):
                    self._ask(self._connection, call_of(Server.close))
                self._connection.child.stop()
            finally:
                self._lock.release()
        self._connection.child.kill()

    def _start(self, restarts: int) -> None:
        self._connection = self._new_connection(restarts)
        vars(self).update({key: self._connection.greeting.identity[key] for key in IDENTITY})

    def _learn_operations(self, code: NamedCode) -> None:
        """Declare here those that the driver's own code has declared in the child."""
        for name, (module, file) in self._connection.greeting.operations.items():
            if not _is_declared(name):
                code.load(str(module), str(file))
            if not _is_declared(name):
                message = f"only the driver's process knows {name}; to use it, import `{module}`"
                warnings.warn(message, HalWarning, stacklevel=4)

    def _live_connection(self) -> Connection:
        if not (self._closed or self._connection.child.is_alive):
            try:
                self._start(self._connection.restarts)
            except HalError as error:
                raise DeadObject(f"the driver cannot be restarted: {error}") from error
        if self._closed:
            # Another thread may have closed the driver while this one started a child.
            self._connection.child.kill()
            raise BadState("the driver is closed", where=self.name)
        return self._connection

    def _polled(self) -> Connection:
        """The connection, with the driver's state as of now or, if it is busy, as last seen."""
        if self._lock.acquire(blocking=False):
            try:
                with suppress(DeadObject, Hung):
                    state = self._ask(self._connection, call_of(Server.state)).result()
                    self._connection.status, self._connection.own_restarts = state
            finally:
                self._lock.release()
        return self._connection

    def _call(self, method: Callable[..., object], *arguments: object) -> object:
        call = call_of(method, *arguments)
        with self._turn(None):
            return self._ask(self._live_connection(), call).result()

    def _ask(self, connection: Connection, call: Call, limit_s: float = math.inf) -> Reply:
        if not connection.child.is_alive:
            raise DeadObject("the prepared model was lost in a restart")
        now_ns = self.clock.now_ns if self.clock else 0
        return connection.ask(call, min(limit_s, self._timeout_s), now_ns)

    @contextmanager
    def _turn(self, timeout_ns: int | None) -> Iterator[float]:
        """Wait until the child is free, and give the seconds that the deadline then leaves."""
        allowed_s = self._wall_s(timeout_ns) + _GRACE_S
        deadline_s = time.monotonic() + allowed_s
        if not self._lock.acquire(timeout=min(allowed_s, _LONGEST_TIMEOUT_S)):
            raise MissedDeadline("the time ran out while the driver was busy with another call")
        try:
            yield max(deadline_s - time.monotonic(), _GRACE_S)
        finally:
            self._lock.release()

    def _wall_s(self, limit_ns: int | None) -> float:
        """A simulated driver's limits are in virtual time, which it keeps by itself."""
        return math.inf if limit_ns is None or self.clock else max(limit_ns, 0) / 1e9


class _ChildModel(PreparedModel):
    def __init__(
        self, driver: ChildDriver, connection: Connection, handle: int, model: Model
    ) -> None:
        self._driver = driver
        self._connection = connection
        self._handle = handle
        self._model = model
        # A finalizer can run in the middle of another call, so it only leaves word.
        weakref.finalize(self, connection.released.append, handle)

    def execute(self, inputs: Sequence[Array | None]) -> list[Array]:
        return self.execute_with(inputs, ExecuteOptions())

    def execute_with(self, inputs: Sequence[Array | None], options: ExecuteOptions) -> list[Array]:
        driver = self._driver
        call = call_of(Server.execute, self._handle, list(inputs), _without_listeners(options))
        watchdog_s = driver._wall_s(options.watchdog_ns or None)
        with driver._turn(options.timeout_ns) as left_s:
            reply = driver._ask(self._connection, call, min(left_s, watchdog_s))
        return cast(list[Array], _replayed(reply, self._model, options))

    def to_cache(self) -> bytes | None:
        with self._driver._turn(None):
            reply = self._driver._ask(self._connection, call_of(Server.to_cache, self._handle))
        return cast(bytes | None, reply.result())


def _is_declared(name: str) -> bool:
    return any(declaration.name == name for declaration in declarations())


def _without_listeners(options: CallOptions) -> CallOptions:
    local = ("observer", "report_time", "leave_open", "planned")
    cleared: dict[str, Any] = {name: None for name in local if hasattr(options, name)}
    return replace(options, **cleared)


def _replayed(reply: Reply, model: Model, options: PrepareOptions | ExecuteOptions) -> Any:
    """The result, after telling the listeners what those in the child heard, tensors apart."""
    if options.observer:
        # Indices differ in the child, if its driver fuses operations.
        by_origin = {op.origin: op for op in model.operations}
        for origin, took_ns in reply.observed:
            options.observer(by_origin[origin], took_ns, ())
    if options.report_time:
        for took_ns in reply.reported_ns:
            options.report_time(took_ns)
    return reply.result()
