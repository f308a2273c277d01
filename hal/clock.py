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
        """The time, which starts at 0."""
        return self._now_ns

    def advance(self, duration_ns: float) -> None:
        """Move on by this many nanoseconds, rounded: `advance(2e9)` lets two seconds pass."""
        if duration_ns < 0:
            raise ValueError(f"time cannot go back (asked to advance by {duration_ns} ns)")
        with self._lock:
            self._now_ns += round(duration_ns)

    def advance_to(self, time_ns: int) -> None:
        """Move to `time_ns`, unless the clock is already past it."""
        with self._lock:
            self._now_ns = max(self._now_ns, time_ns)
