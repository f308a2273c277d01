"""The steps that wait for one device."""

from __future__ import annotations

import heapq
from collections.abc import Callable

from drivers.simulated.device import Scheduling
from drivers.simulated.faults import FOREVER_NS
from sim.engine.jobs import Job

_RANKS: dict[Scheduling, Callable[[Job], int]] = {
    Scheduling.FIFO: lambda job: 0,
    Scheduling.PRIORITY: lambda job: job.flow.priority_rank,
    Scheduling.DEADLINE: lambda job: job.arrival_ns + (job.flow.deadline_ns or FOREVER_NS),
}


class Backlog:
    """Jobs by rank, the lowest first, and then by `order`. Nothing here scans them all."""

    def __init__(self, scheduling: Scheduling) -> None:
        self.rank = _RANKS[scheduling]
        self.length = 0
        self.believed_ns = 0
        """How long they are all thought to take."""
        self._heap: list[tuple[int, int, Job]] = []

    def push(self, job: Job, order: int) -> None:
        job.is_queued = True
        self.length += 1
        self.believed_ns += job.trail.task.believed_ns
        heapq.heappush(self._heap, (self.rank(job), order, job))

    def pop(self) -> tuple[Job, int]:
        """The first job, and the order that it was pushed with."""
        while True:
            _, order, job = heapq.heappop(self._heap)
            if self.remove(job):
                return job, order

    def remove(self, job: Job) -> bool:
        """Take out `job`, if it waits. It keeps its entry in the heap, so it must not return."""
        if not job.is_queued:
            return False
        job.is_queued = False
        self.length -= 1
        self.believed_ns -= job.trail.task.believed_ns
        return True

    def pop_all(self) -> list[Job]:
        return [self.pop()[0] for _ in range(self.length)]

    def rank_at(self, position: int) -> int:
        """The rank of the job that has `position` others before it."""
        first = [self.pop() for _ in range(position + 1)]
        for job, order in first:
            self.push(job, order)
        return self.rank(first[-1][0])
