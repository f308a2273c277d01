"""Sending each part of a model once. The child keeps it until the parent's own is gone."""

from __future__ import annotations

import itertools
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

from drivers.isolated.wire import Pickler
from hal import Graph, Operand, Operation
from hal.model import Array

_LARGE_BYTES = 4096

kept: dict[int, Any] = {}
"""In the child: what it has been sent, by handle."""


class Sent:
    """In the parent: what one child has."""

    def __init__(self) -> None:
        self.released: deque[int] = deque()
        """The handles to free with the next question."""
        self._handles: dict[int, tuple[int, weakref.ref[Any]]] = {}
        self._numbers = itertools.count()
        self._latest: list[int] = []

    def encode(self, message: object, *, only_weights: bool) -> bytes:
        self._latest = []
        return _KeepingPickler(self, only_weights).encode(message)

    def forget_latest(self) -> None:
        """The child may not have read all of the last message."""
        for identity in self._latest:
            if entry := self._handles.pop(identity, None):
                self.released.append(entry[0])

    def reduced(self, value: object, make: Callable[[], tuple[Any, Any]]) -> tuple[Any, ...]:
        """How to pickle `value`. `make` gives a function that rebuilds it, and its arguments."""
        identity, handles, released = id(value), self._handles, self.released
        if identity in handles:
            return _recall, (handles[identity][0],)
        handle = next(self._numbers)

        # It can run in the middle of another call, so it only leaves word.
        def release(_: object) -> None:
            handles.pop(identity, None)
            released.append(handle)

        handles[identity] = handle, weakref.ref(value, release)
        self._latest.append(identity)
        return _keep, (handle, *make())


class _Weights:
    """Marks an array as a constant's. Any other, even a read-only one, may be refilled."""

    def __init__(self, array: Array) -> None:
        self.array = array


class _KeepingPickler(Pickler):
    def __init__(self, sent: Sent, only_weights: bool) -> None:
        super().__init__()
        self._sent = sent
        self._only_weights = only_weights

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _Weights):
            return self._sent.reduced(value.array, lambda: (_same, (value.array,)))
        if isinstance(value, Operand | Operation):
            if self._only_weights:
                return _as_record(value)
            return self._sent.reduced(value, lambda: _as_record(value))
        if isinstance(value, Graph) and not self._only_weights:
            return self._sent.reduced(value, lambda: value.__reduce__()[:2])  # type: ignore[arg-type, return-value]
        return super().reducer_override(value)


def _as_record(value: Operand | Operation) -> tuple[Any, Any]:
    fields = dict(vars(value))
    if isinstance(value, Operand) and value.value is not None and value.nbytes >= _LARGE_BYTES:
        fields["value"] = _Weights(value.value)
    return _record, (type(value), fields)


def _record(kind: type, fields: dict[str, Any]) -> object:
    record: object = object.__new__(kind)
    vars(record).update(fields)
    return record


def _same(array: Array) -> Array:
    return array


def _keep(handle: int, make: Callable[..., object], arguments: tuple[Any, ...]) -> object:
    kept[handle] = make(*arguments)
    return kept[handle]


def _recall(handle: int) -> object:
    return kept[handle]
