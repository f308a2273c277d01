"""One stream's requests, from arrival to end: carrying the machine's commands out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from hal import HalError
from hal.runtime.machine import Branch, Branches
from sim.engine.calendar import ARRIVAL, Calendar
from sim.engine.dispatcher import Dispatcher
from sim.engine.host import VirtualHost
from sim.engine.jobs import Job
from sim.engine.log import RequestLog
from sim.engine.records import Ending
from sim.engine.station import Station
from sim.scenario import DropRule, Stream

_COMPLETED = Ending.COMPLETED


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
        self.arrived = self.ended = 0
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
        job = Job(self, index, index, now_ns, on_end)
        if trigger:
            job.key, log.origin_ns[index] = trigger
        if machine is None:
            log.end(index, Ending.FAILED, (), (), self.host.failure, now_ns)
            self._ended(job, now_ns)
            return
        if self._newest is not None:
            self._drop_stale(self._newest, job, now_ns)
        job.request = machine.request()
        branches = job.request.start()
        job.branch = branches[0]
        self._carry_out(job, branches, now_ns)

    def succeeded(self, job: Job, worked_ns: int, now_ns: int) -> None:
        branches = job.request.succeeded(job.branch)
        column = self.log.wasted_ns if job.branch.error else self.log.service_ns
        column[job.index] += worked_ns
        self._carry_out(job, branches, now_ns)

    def failed(self, job: Job, error: HalError, now_ns: int) -> None:
        self._waste_paused(job)
        job.setbacks += 1
        self._carry_out(job, job.request.failed(job.branch, error), now_ns)

    def drop(self, job: Job, reason: str, now_ns: int) -> None:
        self._waste_paused(job)
        self._carry_out(job, job.request.dropped(job.branch, reason), now_ns)

    def drop_if_late(self, job: Job, now_ns: int) -> bool:
        is_late = self.deadline_ns is not None and now_ns >= job.arrival_ns + self.deadline_ns
        if is_late:
            self.drop(job, "its deadline had passed", now_ns)
        return is_late

    def alternatives(self, job: Job) -> Branches:
        """A trial on each other device that could take the step now."""
        trials = job.request.alternatives(job.branch)
        return [trial for trial in trials if self.host.settle(job.request, trial) == "queue"]

    def send(self, job: Job, now_ns: int, instead: Branch | None = None) -> None:
        """Hand the step to its device, or to that of one of its `alternatives`."""
        if instead:
            job.request.move(job.branch, instead)
            job.task = self._tasks[job.branch.step]
        self._stations[job.task.step.device].submit(job, now_ns)

    def _carry_out(self, told: Job, branches: Branches, now_ns: int) -> None:
        """`prepare` and `run` follow on from `queue` at the device, and so never come here."""
        request = told.request
        for branch in branches:
            job = told if branch is told.branch else told.fork(branch)
            match branch.command:
                case "check":
                    job.task = self._tasks[branch.step]
                    station = self._stations[branch.step.device]
                    found = request.found(branch, station.status, station.restarts, now_ns)
                    self._carry_out(job, found, now_ns)
                case "queue":
                    if request.fallbacks and branch.starts_over:
                        self.log.start_over(job.index)
                    if self._dispatcher is None or branch.retries:
                        self._stations[branch.step.device].submit(job, now_ns)
                    else:
                        self._dispatcher.offer(job, now_ns)
                case "done":
                    self._end(job, now_ns)
                case "prepare ahead":
                    self._carry_out(job, self.host.prepare_ahead(request, branch), now_ns)
                case "wait" if branch.delay_ns:
                    self._calendar.at(now_ns + branch.delay_ns, ARRIVAL, partial(self._waited, job))
                case "wait":
                    self._waited(job, now_ns)

    def _waited(self, job: Job, now_ns: int) -> None:
        station = self._stations[job.branch.step.device]
        branches = job.request.waited(job.branch, station.status, station.restarts)
        self._carry_out(job, branches, now_ns)

    def _end(self, job: Job, now_ns: int) -> None:
        request = job.request
        cause = request.error.message if request.error else request.dropped_because
        ending = Ending.FAILED if request.error else Ending.DROPPED if cause else _COMPLETED
        self.log.end(job.index, ending, tuple(request.steps), request.fallbacks, cause, now_ns)
        self._ended(job, now_ns)
        if ending is _COMPLETED:
            for listener in self.on_completion:
                listener(job, now_ns)

    def _ended(self, job: Job, now_ns: int) -> None:
        self.ended += 1
        if job.on_end:
            job.on_end(job, now_ns)

    def _waste_paused(self, job: Job) -> None:
        if job.paused:
            self.log.wasted_ns[job.index] += job.paused.done_ns
            job.paused = None

    def _drop_stale(self, newest: list[Job], arrival: Job, now_ns: int) -> None:
        if newest and newest[0].arrival_ns < now_ns:
            for job in newest:
                unbegun = job.branch.command == "queue" and not job.request.steps
                if unbegun and self._withdraw(job):
                    self.drop(job, "a newer request had arrived", now_ns)
            newest.clear()
        newest.append(arrival)

    def _withdraw(self, job: Job) -> bool:
        held = self._dispatcher is not None and self._dispatcher.withdraw(job)
        return held or self._stations[job.branch.step.device].backlog.remove(job)
