"""The growing columns in which a stream's requests are recorded."""

from __future__ import annotations

from array import array
from collections.abc import Iterable
from dataclasses import fields

import numpy as np

from hal import Fallback, Step
from sim.engine.records import Column, Ending, Requests, Route

_FIRST_BLOCK, _BLOCK = 64, 4096
_TIMES = [f.name for f in fields(Requests) if f.name.endswith("_ns") and f.default is not None]


class RequestLog:
    """A request's row is its number in the stream."""

    __slots__ = (
        *("capacity", "ended", "route", "optional", "_routes", "_spoiled", "_usual_steps"),
        *("_usual_route", "_numbers", *_TIMES),
    )

    def __init__(self, optional: Iterable[str], *, triggered: bool) -> None:
        """`optional` names those of the columns that only some streams have."""
        self.capacity = self.ended = 0
        self.route = array("i")
        self.arrival_ns = array("q")
        self.end_ns = array("q")
        self.origin_ns = array("q") if triggered else self.arrival_ns
        self.service_ns = array("q")
        self.overhead_ns = array("q")
        self.compiling_ns = array("q")
        self.wasted_ns = array("q")
        self.optional = {name: array("q") for name in optional}
        self._routes: list[Route] = []
        self._spoiled: dict[int, set[Step]] = {}
        self._usual_steps: list[Step] | None = None
        self._usual_route = 0
        self._numbers: dict[object, int] = {}

    def grow(self) -> None:
        self.capacity += min(max(self.capacity, _FIRST_BLOCK), _BLOCK)
        for column in (self.route, *self._times().values()):
            column.frombytes(bytes((self.capacity - len(column)) * column.itemsize))

    def spoil(self, index: int, step: Step) -> None:
        """Note that a step of the request gave a wrong output."""
        self._spoiled.setdefault(index, set()).add(step)

    def end(
        self,
        index: int,
        now_ns: int,
        steps: list[Step],
        fallbacks: tuple[Fallback, ...],
        ending: Ending = Ending.COMPLETED,
        cause: str = "",
    ) -> None:
        self.end_ns[index] = now_ns
        self.ended += 1
        # Nearly every request goes just as the last untroubled one did.
        if not (fallbacks or cause or self._spoiled) and steps == self._usual_steps:
            self.route[index] = self._usual_route
            return
        wrong = self._spoiled.pop(index, ())
        spoiled = tuple(position for position, step in enumerate(steps) if step in wrong)
        events = [
            (f.source, f.target, f.operations[0], f.kind, f.cause.code, f.cause.message)
            for f in fallbacks
        ]
        key = (ending, spoiled, cause, *steps, *events)
        number = self.route[index] = self._numbers.setdefault(key, len(self._routes))
        if number == len(self._routes):
            self._routes.append(Route(ending, tuple(steps), fallbacks, cause, spoiled))
        if not (fallbacks or cause or spoiled):
            self._usual_steps, self._usual_route = steps, number

    def requests(self, count: int) -> Requests:
        """The first `count` rows, which share the log's memory."""
        columns: dict[str, Column] = {
            name: np.frombuffer(column, np.int64)[:count] for name, column in self._times().items()
        }
        if self.origin_ns is self.arrival_ns:
            columns["origin_ns"] = columns["arrival_ns"]
        return Requests(self._routes, np.frombuffer(self.route, np.int32)[:count], **columns)

    def _times(self) -> dict[str, array[int]]:
        return {name: getattr(self, name) for name in _TIMES} | self.optional
