"""Virtual time."""

import math
import threading
from numbers import Real
from typing import Protocol

from hal.errors import BadInput


def _is_duration(value: object) -> bool:
    # A fraction of a nanosecond is most likely meant as seconds.
    return isinstance(value, Real) and (value == 0 or 1 <= float(value) < math.inf)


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
        """Move on by this many nanoseconds: `advance(2e9)` lets two seconds pass."""
        if not _is_duration(duration_ns):
            raise BadInput(
                f"a clock advances by a number of nanoseconds, not by {duration_ns!r}",
                hint="half a second is `500_000_000` or `0.5e9`",
            )
        with self._lock:
            self._now_ns += round(duration_ns)

    def advance_to(self, time_ns: int) -> None:
        """Move to `time_ns`, unless the clock is already past it."""
        with self._lock:
            self._now_ns = max(self._now_ns, time_ns)
