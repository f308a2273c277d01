"""Shortcuts that only repay their making in a kernel that runs again."""

from collections.abc import Callable
from typing import Generic, TypeVar

from hal.model import Array

T = TypeVar("T")
Function = Callable[[Array, Array], T]


class FasterOnceReused(Generic[T]):
    """`plain` at the first call, and from the second its equal, which takes time to make.

    Tests run thousands of small models once each. Two threads may both make it, which is harmless.
    """

    def __init__(self, plain: Function[T], make_faster: Callable[[], Function[T]]) -> None:
        self._plain = plain
        self._make_faster = make_faster
        self._faster: Function[T] | None = None
        self._was_called = False

    def __call__(self, x: Array, y: Array) -> T:
        if self._faster is None:
            if not self._was_called:
                self._was_called = True
                return self._plain(x, y)
            self._faster = self._make_faster()
        return self._faster(x, y)
