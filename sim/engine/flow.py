"""One stream's requests, from arrival to end: carrying the machine's commands out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from hal import HalError
from hal.runtime.machine import DeviceState, Machine, Rehearsal, Request, Trial
from sim.engine.calendar import ARRIVAL, Calendar
from sim.engine.dispatcher import Dispatcher
from sim.engine.host import VirtualHost
from sim.engine.jobs import Job, Stage
from sim.engine.log import RequestLog
from sim.engine.records import Ending
from sim.engine.station import Station
from sim.scenario import DropRule, Stream


class Flow:
    # With a thousand streams, most of the time goes on fetching each one's objects from memory.
    __slots__ = (
        *("log", "arrived", "_first_stage", "drops_late", "priority_rank", "counts_from_ns"),
        *("waited_ns", "_rehearsal", "on_completion", "deadline_ns", "priority", "name", "stream"),
        *("host", "_calendar", "_stations", "_tasks", "_dispatcher", "_check_size", "_newest"),
    )
    _COLUMNS: tuple[str, ...] = ()
    """The optional ones that it fills in."""

    def __init__(
        self,
        calendar: Calendar,
        name: str,
        stream: Stream,
        host: VirtualHost,
        stations: Mapping[str, Station],
        dispatcher: Dispatcher | None,
        check_size: Callable[[int], None],
    ) -> None:
        self.name = name
        self.stream = stream
        self.host = host
        is_shared = any(station.hardware.memory_bandwidth for station in stations.values())
        columns = self._COLUMNS + ("bandwidth_ns",) * is_shared
        self.log = RequestLog(columns, triggered=stream.arrival.after is not None)
        self.arrived = 0
        self.priority = stream.priority
        self.priority_rank: int = -int(stream.priority)
        self.deadline_ns: int | None = stream.deadline
        self.drops_late = stream.drop is DropRule.LATE
        self.waited_ns: defaultdict[str, int] = defaultdict(int)
        self.counts_from_ns = host.warm_up_ns
        self.on_completion: list[Callable[[Job, int], None]] = []
        self._calendar = calendar
        self._stations = stations
        self._tasks = host.tasks
        self._dispatcher = dispatcher
        self._check_size = check_size
        self._newest: list[Sequence[Job]] | None = [] if stream.drop is DropRule.STALE else None
        """Under `drop: stale`, the branches of the requests that the next arrival makes stale."""
        self._first_stage: Stage | None = None
        # Schedulers and the search for stale requests need each request's own account.
        if host.machine and not (dispatcher or stream.generate) and self._newest is None:
            self._rehearsal = Rehearsal(host.machine)
            for position, cue in reversed(list(enumerate(self._rehearsal.cues))):
                self._first_stage = Stage(
                    self._tasks[cue.step], cue.preparation, cue.device, position, self._first_stage
                )

    @property
    def pending(self) -> int:
        """The requests that have arrived and not ended."""
        return self.arrived - self.log.ended

    def arrive(
        self,
        now_ns: int,
        on_end: Callable[[Job, int], None] | None = None,
        trigger: tuple[int, int] | None = None,
    ) -> None:
        """Start a request. One that another set off has a `trigger`: its key and origin."""
        log, index, stage = self.log, self.arrived, self._first_stage
        self.arrived = index + 1
        if index == log.capacity:
            log.grow()
            self._check_size(log.capacity - index)
        log.arrival_ns[index] = now_ns
        job = Job(self, index, now_ns, on_end)
        if trigger:
            job.key, log.origin_ns[index] = trigger
        if stage is not None and stage.preparation.life == stage.device.life:
            job.stage = stage
            job.task = task = stage.task
            job.command = "queue"
            task.station.submit(job, now_ns)
        elif (machine := self.host.machine) is None:
            log.end(index, now_ns, [], (), Ending.FAILED, self.host.failure)
            if on_end:
                on_end(job, now_ns)
        elif self._newest is None:
            self._carry_out(self._start(job, machine), now_ns)
        else:
            self._drop_stale(self._newest, now_ns)
            self._newest.append(jobs := self._start(job, machine))
            self._carry_out(jobs, now_ns)

    def granted(self, job: Job, device: DeviceState) -> str:
        return self._request_of(job).granted(job, device)

    def succeeded(self, job: Job, worked_ns: int, now_ns: int) -> None:
        job.service_ns += worked_ns
        if job.stage is not None:
            if (stage := job.stage.following) is None:
                job.request = self._rehearsal.outcome
                return self._end(job, now_ns)
            if stage.preparation.life == stage.device.life:
                job.stage = stage
                job.task = task = stage.task
                job.command = "queue"
                return task.station.submit(job, now_ns)
        jobs = self._request_of(job).succeeded(job)
        if job.error:
            for each in jobs:
                each.service_ns -= worked_ns
                each.wasted_ns += worked_ns
        return self._carry_out(jobs, now_ns)

    def failed(self, job: Job, error: HalError, now_ns: int) -> None:
        self._waste_paused(job)
        job.setbacks += 1
        self._carry_out(self._request_of(job).failed(job, error), now_ns)

    def drop(self, job: Job, reason: str, now_ns: int) -> None:
        self._waste_paused(job)
        self._carry_out(self._request_of(job).dropped(job, reason), now_ns)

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
        job.task.station.submit(job, now_ns)

    def _start(self, job: Job, machine: Machine) -> Sequence[Job]:
        job.request = request = machine.request()
        return request.start(job)

    def _request_of(self, job: Job) -> Request:
        """A job that follows the rehearsal leaves it here."""
        if job.stage is not None:
            job.request = self._rehearsal.catch_up(job, job.stage.position)
            job.stage = None
        return job.request

    def _carry_out(self, jobs: Sequence[Job], now_ns: int) -> None:
        """`prepare` and `run` follow on from `queue` at the device, and so never come here."""
        for job in jobs:
            if job.command == "queue":
                job.task = task = self._tasks[job.step]
                if self._dispatcher and not job.retries:
                    self._dispatcher.offer(job, now_ns)
                else:
                    task.station.submit(job, now_ns)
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
            job.start_over()
        self._carry_out(jobs, now_ns)

    def _waited(self, job: Job, now_ns: int) -> None:
        self._resume(job, job.request.waited(job, self._stations[job.step.device].state), now_ns)

    def _end(self, job: Job, now_ns: int) -> None:
        request, log, index = job.request, self.log, job.index
        log.service_ns[index] = job.service_ns
        if job.overhead_ns or job.compiling_ns or job.wasted_ns:
            log.overhead_ns[index], log.wasted_ns[index] = job.overhead_ns, job.wasted_ns
            log.compiling_ns[index] = job.compiling_ns
        if job.bandwidth_ns:
            log.optional["bandwidth_ns"][index] = job.bandwidth_ns
        if request.error or request.dropped_because:
            ending = Ending.FAILED if request.error else Ending.DROPPED
            cause = request.error.message if request.error else request.dropped_because
            log.end(index, now_ns, request.steps, request.fallbacks, ending, cause)
            listeners = []
        else:
            log.end(index, now_ns, request.steps, request.fallbacks)
            listeners = self.on_completion
        if job.on_end:
            job.on_end(job, now_ns)
        for listener in listeners:
            listener(job, now_ns)

    def _waste_paused(self, job: Job) -> None:
        if job.paused:
            job.wasted_ns += job.paused.worked_ns
            job.paused = None

    def _drop_stale(self, newest: list[Sequence[Job]], now_ns: int) -> None:
        if newest and newest[0][0].arrival_ns < now_ns:
            for jobs in newest:
                if all(self._is_unbegun(job) for job in jobs):
                    for job in jobs:
                        self._withdraw(job)
                        self.drop(job, "a newer request had arrived", now_ns)
            newest.clear()

    def _is_unbegun(self, job: Job) -> bool:
        is_held = self._dispatcher is not None and self._dispatcher.holds(job)
        return job.command == "queue" and not job.request.steps and (is_held or job.is_queued)

    def _withdraw(self, job: Job) -> None:
        if not (self._dispatcher and self._dispatcher.withdraw(job)):
            self._stations[job.step.device].backlog.remove(job)
