"""When each step of a plan would start and end, under either executor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from heapq import heappop, heappush
from itertools import accumulate, pairwise
from typing import Protocol

from hal.driver import Estimate, Work
from hal.runtime.planning.bandwidth import Bus


class Executor(StrEnum):
    """How the steps of one request take turns."""

    SEQUENTIAL = "sequential"
    """One at a time, as on Android."""
    PARALLEL = "parallel"
    """Steps that do not depend on each other run at once, if they are on different devices."""


class Timed(Protocol):
    """A step, as a timetable sees it."""

    @property
    def device(self) -> str: ...

    @property
    def work(self) -> Work: ...

    @property
    def estimate(self) -> Estimate | None: ...


def dependencies(steps: Sequence[Timed]) -> tuple[tuple[int, ...], ...]:
    """For each step, the earlier steps whose results it reads."""
    writers = {o.index: i for i, step in enumerate(steps) for o in step.work.outputs}
    return tuple(
        tuple(sorted({writers[o.index] for o in step.work.inputs if o.index in writers}))
        for step in steps
    )


def timetable(steps: Sequence[Timed], executor: Executor) -> list[tuple[int, int]] | None:
    """The start and the end of each step, if every one has an estimate."""
    estimates = [step.estimate for step in steps if step.estimate]
    if len(estimates) < len(steps):
        return None
    if executor is Executor.SEQUENTIAL:
        return list(pairwise(accumulate((each.latency_ns for each in estimates), initial=0)))
    return _overlapped(steps, estimates)


def latency_ns(steps: Sequence[Timed], executor: Executor) -> int | None:
    times = timetable(steps, executor)
    return None if times is None else max((end_ns for _, end_ns in times), default=0)


def _overlapped(steps: Sequence[Timed], estimates: Sequence[Estimate]) -> list[tuple[int, int]]:
    """As in a `ParallelRequest`, each free device takes the first of its steps that is ready."""
    needs = [set(earlier) for earlier in dependencies(steps)]
    readers: dict[int, list[int]] = defaultdict(list)
    ready: dict[str, list[int]] = defaultdict(list)
    for index, step in enumerate(steps):
        for writer in needs[index]:
            readers[writer].append(index)
        if not needs[index]:
            ready[step.device].append(index)

    bus: Bus[int] = Bus()
    times = [(0, 0)] * len(steps)
    running: list[int] = []
    now_ns = 0
    for _ in steps:
        taken = {steps[index].device for index in running}
        for index in sorted(heappop(q) for device, q in ready.items() if q and device not in taken):
            alone_ns = estimates[index].latency_ns
            share = min(estimates[index].memory_ns / (alone_ns or 1), 1)
            running = _put_last(running, bus.join(index, alone_ns, share, now_ns))
            times[index] = (now_ns, now_ns)
        first = min(running, key=bus.end_ns)
        now_ns = bus.end_ns(first)
        times[first] = (times[first][0], now_ns)
        running.remove(first)
        running = _put_last(running, bus.leave(first, now_ns))
        for reader in readers[first]:
            needs[reader].remove(first)
            if not needs[reader]:
                heappush(ready[steps[reader].device], reader)
    return times


def _put_last(steps: list[int], moved: list[int]) -> list[int]:
    return [index for index in steps if index not in moved] + moved
