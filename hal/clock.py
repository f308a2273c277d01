"""Virtual time."""

import threading
from typing import Protocol


class Clock(Protocol):
    """Where devices and the runtime read the time."""

    @property
    def now_ns(self) -> int: ...


class VirtualClock:
    """A clock that moves only when simulated work is done, or when a test advances it."""

    def __init__(self) -> None:
        self._now_ns = 0
        self._lock = threading.Lock()

    @property
    def now_ns(self) -> int:
        return self._now_ns

    def advance(self, duration_ns: int) -> None:
        if duration_ns < 0:
            raise ValueError(f"time cannot go back (asked to advance by {duration_ns} ns)")
        with self._lock:
            self._now_ns += duration_ns

    def advance_to(self, time_ns: int) -> None:
        """Move to `time_ns`, unless another thread has already moved past it."""
        with self._lock:
            self._now_ns = max(self._now_ns, time_ns)
