"""The pointers that a program holds. They are numbers, never reused, so a stale one is noticed."""

import itertools
import threading
from typing import TypeVar

from hal import BadInput

T = TypeVar("T")

_ALIGNMENT = 16

_numbers = itertools.count(1 << 20, _ALIGNMENT)
_objects: dict[int, object] = {}
_handles: dict[object, int] = {}
# The garbage collector may free a host's object while this is held.
_lock = threading.RLock()


def handle_of(owned: object) -> int:
    with _lock:
        if owned not in _handles:
            _handles[owned] = handle = next(_numbers)
            _objects[handle] = owned
        return _handles[owned]


def object_of(handle: int, expected: type[T], c_name: str) -> T:
    found = _objects.get(handle)
    if not isinstance(found, expected):
        raise BadInput(f"{handle:#x} is no {c_name}, or has been freed")
    return found


def free(owned: object) -> None:
    """End the program's hold. What other objects still use lives on."""
    with _lock:
        if owned in _handles:
            del _objects[_handles.pop(owned)]
