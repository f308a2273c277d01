"""The conversation with one child, from its start to its death."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from drivers.isolated import data, server, wire
from drivers.isolated.child import Child
from drivers.isolated.keeping import Sent
from drivers.isolated.named import NamedCode
from hal import BadInput, DeviceError, DeviceStatus

_START_TIME_S = 60.0
_CONTRACT_MODULES = ("builtins", "drivers.handover", wire.__name__, server.__name__)


class Call(NamedTuple):
    """A call to a method of the server."""

    method: Callable[..., object]
    arguments: tuple[Any, ...]


def call_of(method: Callable[..., object], *arguments: object) -> Call:
    return Call(method, arguments)


class Connection:
    """Only one thread at a time may `ask`."""

    def __init__(
        self, opening: bytes, code: NamedCode, folder: Path, timeout_s: float, restarts: int
    ) -> None:
        self.child = Child(server.answer, folder)
        self.released: deque[int] = deque()
        """The prepared models to free with the next question."""
        self.status = DeviceStatus.AVAILABLE
        self.own_restarts = 0
        """What the driver itself last said."""
        self._earlier_restarts = restarts
        self._sent = Sent()
        self._code = code
        try:
            reply = self._exchange(opening, max(timeout_s, _START_TIME_S), 0, is_applied=False)
            self.greeting: server.Greeting = reply.result()
        except BaseException:
            self.child.kill()
            raise

    @property
    def restarts(self) -> int:
        return self._earlier_restarts + self.own_restarts + (not self.child.is_alive)

    def ask(self, call: Call, limit_s: float, now_ns: int = 0) -> wire.Reply:
        # The kit applies functions to thousands of small models that it holds, each used once.
        is_applied = call.method is server.Server.apply
        reply = None
        try:
            with sendable():
                encoded = self._sent.encode(tuple(call), only_weights=is_applied)
            reply = self._exchange(encoded, limit_s, now_ns, is_applied=is_applied)
        finally:
            if reply is None or reply.error:
                self._sent.forget_latest()
        return reply

    def _exchange(
        self, call: bytes, limit_s: float, now_ns: int, *, is_applied: bool
    ) -> wire.Reply:
        question = wire.Question(
            call, _drained(self.released), _drained(self._sent.released), now_ns
        )
        answer = self.child.exchange(wire.encode(question), limit_s)
        try:
            if is_applied:
                reply = data.decode(answer, bool, self._code.load)
            else:
                reply = data.decode(answer, _is_of_the_contract)
        except Exception as error:
            # Bytes that are no message can go wrong in any way.
            raise DeviceError(f"the driver's answer cannot be read: {error}") from error
        if not isinstance(reply, wire.Reply) or not isinstance(reply.error, Exception | None):
            raise DeviceError("the driver's answer cannot be read: it is no reply")
        return reply


@contextmanager
def sendable() -> Iterator[None]:
    try:
        yield
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise BadInput(
            f"cannot be sent to the driver's process: {error}",
            hint="name the driver as `module:Class`, or define this at the top of a module",
        ) from error


def _is_of_the_contract(module: str) -> bool:
    return module.startswith("hal.") or module in _CONTRACT_MODULES


def _drained(handles: deque[int]) -> list[int]:
    return [handles.popleft() for _ in range(len(handles))]
