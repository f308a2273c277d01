"""One stream's requests, from arrival to end: carrying the machine's commands out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from hal import HalError
from hal.runtime.machine import Trial
from sim.engine.calendar import ARRIVAL, Calendar
from sim.engine.dispatcher import Dispatcher
from sim.engine.host import VirtualHost
from sim.engine.jobs import Job
from sim.engine.log import RequestLog
from sim.engine.records import Ending
from sim.engine.station import Station
from sim.scenario import DropRule, Stream


class Flow:
    def __init__(
        self,
        calendar: Calendar,
        name: str,
        stream: Stream,
        host: VirtualHost,
        stations: Mapping[str, Station],
        dispatcher: Dispatcher | None,
        check_size: Callable[[], None],
    ) -> None:
        self.name = name
        self.stream = stream
        self.host = host
        self.log = RequestLog(triggered=stream.arrival.after is not None)
        self.arrived = 0
        self.priority = stream.priority
        self.priority_rank: int = -int(stream.priority)
        self.deadline_ns: int | None = stream.deadline
        self.drops_late = stream.drop is DropRule.LATE
        self.on_completion: list[Callable[[Job, int], None]] = []
        self._calendar = calendar
        self._stations = stations
        self._tasks = host.tasks
        self._dispatcher = dispatcher
        self._check_size = check_size
        self._newest: list[Job] | None = [] if stream.drop is DropRule.STALE else None
        """Under `drop: stale`, the requests that the next arrival would make stale."""

    def arrive(
        self,
        now_ns: int,
        on_end: Callable[[Job, int], None] | None = None,
        trigger: tuple[int, int] | None = None,
    ) -> None:
        """Start a request. One that another set off has a `trigger`: its key and origin."""
        log, index, machine = self.log, self.arrived, self.host.machine
        self.arrived = index + 1
        if index == log.capacity:
            self._check_size()
            log.grow()
        log.arrival_ns[index] = now_ns
        job = Job(self, index, now_ns, on_end)
        if trigger:
            job.key, log.origin_ns[index] = trigger
        if machine is None:
            log.end(index, now_ns, [], (), Ending.FAILED, self.host.failure)
            if on_end:
                on_end(job, now_ns)
            return
        if self._newest is not None:
            self._drop_stale(self._newest, job, now_ns)
        job.request = request = machine.request()
        self._carry_out(request.start(job), now_ns)

    def succeeded(self, job: Job, worked_ns: int, now_ns: int) -> None:
        jobs = job.request.succeeded(job)
        (self.log.wasted_ns if job.error else self.log.service_ns)[job.index] += worked_ns
        if job.command == "queue" and len(jobs) == 1 and not self._dispatcher:
            job.task = task = self._tasks[job.step]
            task.submit(job, now_ns)  # As `_carry_out` would, without the cost of a call.
        else:
            self._carry_out(jobs, now_ns)

    def failed(self, job: Job, error: HalError, now_ns: int) -> None:
        self._waste_paused(job)
        job.setbacks += 1
        self._carry_out(job.request.failed(job, error), now_ns)

    def drop(self, job: Job, reason: str, now_ns: int) -> None:
        self._waste_paused(job)
        self._carry_out(job.request.dropped(job, reason), now_ns)

    def drop_if_late(self, job: Job, now_ns: int) -> bool:
        is_late = self.deadline_ns is not None and now_ns >= job.arrival_ns + self.deadline_ns
        if is_late:
            self.drop(job, "its deadline had passed", now_ns)
        return is_late

    def alternatives(self, job: Job, now_ns: int) -> list[Trial]:
        """A trial on each other device that could take the step now."""
        trials = job.request.alternatives(job)
        return [each for each in trials if self.host.settle(job.request, each, now_ns) == "queue"]

    def send(self, job: Job, now_ns: int, instead: Trial | None = None) -> None:
        """Hand the step to its device, or to that of one of its `alternatives`."""
        if instead:
            job.request.move(job, instead)
            job.task = self._tasks[job.step]
        job.task.submit(job, now_ns)

    def _carry_out(self, jobs: Sequence[Job], now_ns: int) -> None:
        """`prepare` and `run` follow on from `queue` at the device, and so never come here."""
        for job in jobs:
            if job.command == "queue":
                job.task = task = self._tasks[job.step]
                if self._dispatcher and not job.retries:
                    self._dispatcher.offer(job, now_ns)
                else:
                    task.submit(job, now_ns)
            elif job.command == "done":
                self._end(job, now_ns)
            elif job.command != "wait":
                self._resume(job, self.host.answer(job.request, job, now_ns), now_ns)
            elif job.delay_ns:
                self._calendar.at(now_ns + job.delay_ns, ARRIVAL, partial(self._waited, job))
            else:
                self._waited(job, now_ns)

    def _resume(self, job: Job, jobs: Sequence[Job], now_ns: int) -> None:
        if job.command == "queue" and job.starts_over:
            self.log.start_over(job.index)
        self._carry_out(jobs, now_ns)

    def _waited(self, job: Job, now_ns: int) -> None:
        self._resume(job, job.request.waited(job, self._stations[job.step.device].state), now_ns)

    def _end(self, job: Job, now_ns: int) -> None:
        request = job.request
        if request.error or request.dropped_because:
            ending = Ending.FAILED if request.error else Ending.DROPPED
            cause = request.error.message if request.error else request.dropped_because
            self.log.end(job.index, now_ns, request.steps, request.fallbacks, ending, cause)
            listeners = []
        else:
            self.log.end(job.index, now_ns, request.steps, request.fallbacks)
            listeners = self.on_completion
        if job.on_end:
            job.on_end(job, now_ns)
        for listener in listeners:
            listener(job, now_ns)

    def _waste_paused(self, job: Job) -> None:
        if job.paused:
            self.log.wasted_ns[job.index] += job.paused.done_ns
            job.paused = None

    def _drop_stale(self, newest: list[Job], arrival: Job, now_ns: int) -> None:
        if newest and newest[0].arrival_ns < now_ns:
            for job in newest:
                unbegun = job.command == "queue" and not job.request.steps
                if unbegun and self._withdraw(job):
                    self.drop(job, "a newer request had arrived", now_ns)
            newest.clear()
        newest.append(arrival)

    def _withdraw(self, job: Job) -> bool:
        held = self._dispatcher is not None and self._dispatcher.withdraw(job)
        return held or self._stations[job.step.device].backlog.remove(job)
