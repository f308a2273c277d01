"""The steps that wait for one device."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from operator import attrgetter

from drivers.simulated.spec import FOREVER_NS, Scheduling
from sim.engine.jobs import Job

_RANKS: dict[Scheduling, Callable[[Job], int]] = {
    Scheduling.FIFO: lambda job: 0,
    Scheduling.PRIORITY: attrgetter("owner.priority_rank"),
    Scheduling.DEADLINE: lambda job: job.arrival_ns + (job.owner.deadline_ns or FOREVER_NS),
}


class Backlog:
    """Jobs by rank, the lowest first, and then by `Job.order`. Nothing here scans them all."""

    def __init__(self, scheduling: Scheduling) -> None:
        self.rank = _RANKS[scheduling]
        self.believed_ns = 0
        """How long they are all thought to take."""
        self.heap: list[tuple[int, int, Job]] = []
        """A removed job stays here until it comes to the top. It is empty if no job waits."""
        self._removed = 0

    def __len__(self) -> int:
        return len(self.heap) - self._removed

    def push(self, job: Job) -> None:
        job.is_queued = True
        self.believed_ns += job.task.believed_ns
        heappush(self.heap, (self.rank(job), job.order, job))

    def pop(self) -> Job:
        job = heappop(self.heap)[2]
        job.is_queued = False
        self.believed_ns -= job.task.believed_ns
        if self._removed:
            self._clear_top()
        return job

    def remove(self, job: Job) -> None:
        """Take out a job that waits, for good."""
        job.is_queued = False
        self.believed_ns -= job.task.believed_ns
        self._removed += 1
        self._clear_top()

    def pop_all(self) -> list[Job]:
        return [self.pop() for _ in range(len(self))]

    def rank_at(self, position: int) -> int:
        """The rank of the job that has `position` others before it."""
        first = [self.pop() for _ in range(position + 1)]
        for job in first:
            self.push(job)
        return self.rank(first[-1])

    def _clear_top(self) -> None:
        while self.heap and not self.heap[0][2].is_queued:
            heappop(self.heap)
            self._removed -= 1
