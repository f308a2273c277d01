"""The growing columns in which a stream's requests are recorded."""

from __future__ import annotations

from array import array

import numpy as np

from hal import Fallback
from sim.engine.jobs import Trail
from sim.engine.records import Column, Ending, Requests, Route

_BLOCK = 4096


class RequestLog:
    """A request's row is its number in the stream."""

    def __init__(self, *, triggered: bool) -> None:
        self.capacity = 0
        self.route = array("i")
        self.arrival_ns = array("q")
        self.end_ns = array("q")
        self.origin_ns = array("q") if triggered else self.arrival_ns
        self.service_ns = array("q")
        self.overhead_ns = array("q")
        self.compiling_ns = array("q")
        self.wasted_ns = array("q")
        self._routes: list[Route] = []
        self._numbers: dict[object, int] = {}

    def grow(self) -> None:
        self.capacity += _BLOCK
        for column in (self.route, *self._times().values()):
            column.frombytes(bytes((self.capacity - len(column)) * column.itemsize))

    def route_number(
        self, ending: Ending, trail: Trail, fallbacks: tuple[Fallback, ...], cause: str
    ) -> int:
        events = tuple(
            (f.source, f.target, f.operations[0], f.kind, f.cause.code, f.cause.message)
            for f in fallbacks
        )
        key = (ending, trail.steps, trail.spoiled, events, cause)
        if key not in self._numbers:
            self._numbers[key] = len(self._routes)
            self._routes.append(Route(ending, trail.steps, fallbacks, cause, trail.spoiled))
        return self._numbers[key]

    def requests(self, count: int) -> Requests:
        """The first `count` rows, which share the log's memory."""
        columns: dict[str, Column] = {
            name: np.frombuffer(column, np.int64)[:count] for name, column in self._times().items()
        }
        if self.origin_ns is self.arrival_ns:
            columns["origin_ns"] = columns["arrival_ns"]
        return Requests(self._routes, np.frombuffer(self.route, np.int32)[:count], **columns)

    def _times(self) -> dict[str, array[int]]:
        return {name: column for name, column in vars(self).items() if name.endswith("_ns")}
