"""The conversation with one child, from its start to its death."""

from __future__ import annotations

import pickle
from collections import deque
from collections.abc import Callable
from pathlib import Path

from drivers.isolated import server, wire
from drivers.isolated.child import Child
from hal import BadInput, DeviceError, DeviceStatus

_START_TIME_S = 60.0


class Connection:
    """Only one thread at a time may `ask`."""

    def __init__(self, opening: bytes, folder: Path, timeout_s: float, restarts: int) -> None:
        self.child = Child(server.answer, folder)
        self.released: deque[int] = deque()
        """The prepared models to free with the next question."""
        self.status = DeviceStatus.AVAILABLE
        self.own_restarts = 0
        """What the driver itself last said."""
        self._earlier_restarts = restarts
        try:
            reply = self.ask(opening, max(timeout_s, _START_TIME_S))
            self.greeting: server.Greeting = reply.result()
        except BaseException:
            self.child.kill()
            raise

    @property
    def restarts(self) -> int:
        return self._earlier_restarts + self.own_restarts + (not self.child.is_alive)

    def ask(self, call: bytes, limit_s: float, now_ns: int = 0) -> wire.Reply:
        released = [self.released.popleft() for _ in range(len(self.released))]
        answer = self.child.exchange(wire.encode(wire.Question(call, released, now_ns)), limit_s)
        try:
            reply: wire.Reply = pickle.loads(answer)
        except (ImportError, AttributeError, TypeError) as error:
            raise DeviceError(f"the driver's answer cannot be read: {error}") from error
        return reply


def call_of(method: Callable[..., object], *arguments: object) -> bytes:
    """A call to a method of the server."""
    try:
        return wire.encode((method, arguments))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise BadInput(
            f"cannot be sent to the driver's process: {error}",
            hint="name the driver as `module:Class`, or define this at the top of a module",
        ) from error
