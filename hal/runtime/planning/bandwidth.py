"""Sharing memory bandwidth max-min fairly among the steps that run at one time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic, TypeVar

K = TypeVar("K")


@dataclass(slots=True)
class _Rider:
    share: float
    left_ns: float
    """The work that was left at `since_ns`, as the time that it would take alone."""
    since_ns: int
    pace: float = 1.0


class Bus(Generic[K]):
    """Each step asks for a share of the bandwidth. One that gets half of that runs at half pace.

    Plans, real execution and the simulator all time their steps on one of these. Of steps that end
    at once, they take first the one whose end has stood longest.
    """

    def __init__(self) -> None:
        self._riders: dict[K, _Rider] = {}

    def join(self, key: K, alone_ns: float, share: float, now_ns: int) -> list[K]:
        """Start a step, and return it with those whose ends have moved."""
        self._riders[key] = _Rider(share, alone_ns, now_ns)
        if len(self._riders) == 1 and share <= 1:
            return [key]
        moved = self._divide(now_ns)
        return moved if key in moved else [*moved, key]

    def leave(self, key: K, now_ns: int) -> list[K]:
        """End a step, and return those whose ends have moved."""
        del self._riders[key]
        return self._divide(now_ns) if self._riders else []

    def left_ns(self, key: K, now_ns: int) -> float:
        """How much longer the step would take if it were alone from now on."""
        rider = self._riders[key]
        return max(rider.left_ns - (now_ns - rider.since_ns) * rider.pace, 0)

    def end_ns(self, key: K) -> int:
        """When the step will end, unless another starts or ends first."""
        rider = self._riders[key]
        return rider.since_ns + round(rider.left_ns / rider.pace)

    def _divide(self, now_ns: int) -> list[K]:
        """The modest get all that they ask for, and the others equal parts of what is left."""
        moved, free = [], 1.0
        by_share = sorted(self._riders.items(), key=lambda pair: pair[1].share)
        for position, (key, rider) in enumerate(by_share):
            given = min(rider.share, free / (len(by_share) - position))
            free -= given
            pace = given / rider.share if rider.share else 1.0
            if pace != rider.pace:
                rider.left_ns, rider.since_ns = self.left_ns(key, now_ns), now_ns
                rider.pace = pace
                moved.append(key)
        return moved
