"""One stream's requests, from arrival to end, each led by the runtime's own `Request`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from simpy import Environment

from hal import HalError
from hal.runtime.machine.routing import Router
from sim.engine.alarm import ARRIVAL, call_after
from sim.engine.host import VirtualHost
from sim.engine.jobs import Job, Trail
from sim.engine.log import RequestLog
from sim.engine.records import Ending
from sim.scenario.spec import DropRule, Stream

if TYPE_CHECKING:
    from sim.engine.dispatcher import Dispatcher


class Flow:
    """The router says which step is next, and this takes the request to that step's device."""

    def __init__(
        self,
        env: Environment,
        name: str,
        stream: Stream,
        host: VirtualHost,
        router: Router | HalError,
        dispatcher: Dispatcher | None,
        check_size: Callable[[], None],
    ) -> None:
        """`router` is an error if the model could not be compiled; every request then fails."""
        self.name = name
        self.stream = stream
        self.host = host
        self.router = router if isinstance(router, Router) else None
        self.log = RequestLog(triggered=stream.arrival.after is not None)
        self.arrived = self.ended = 0
        self.no_steps = Trail(host.task_of)
        self.priority_rank: int = -int(stream.priority)
        self.deadline_ns: int | None = stream.deadline
        self.drops_late = stream.drop is DropRule.LATE
        self.on_completion: list[Callable[[Job, int], None]] = []
        self._env = env
        self._compile_failure = "" if self.router else str(router)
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
        log, index = self.log, self.arrived
        self.arrived = index + 1
        if index == log.capacity:
            self._check_size()
            log.grow()
        log.arrival_ns[index] = now_ns
        job = Job(self, index, index, now_ns, on_end)
        if trigger:
            job.key, log.origin_ns[index] = trigger
        if self.router is None:
            route = log.route_number(Ending.FAILED, job.done, (), self._compile_failure)
            self._record(job, route, now_ns)
            return
        if self._newest is not None:
            self._drop_stale(self._newest, job, now_ns)
        job.request = self.router.begin()
        self._advance(job, now_ns)

    def step_succeeded(self, job: Job, worked_ns: int, now_ns: int) -> None:
        job.service_ns += worked_ns
        job.done = job.trail
        job.request.succeeded()
        self._advance(job, now_ns)

    def step_failed(self, job: Job, error: HalError, now_ns: int) -> None:
        self._waste_paused(job)
        job.setbacks += 1
        request, fallbacks = job.request, job.request.fallbacks
        request.failed(error)
        # The router replaces the tuple when it falls back, so the same one means another try.
        is_retry = request.step is not None and request.fallbacks is fallbacks
        self._advance(job, now_ns, is_retry)

    def send(self, job: Job, now_ns: int) -> None:
        """Hand the request's step to its device."""
        assert job.request.step is not None
        job.trail = job.done[job.request.step]
        job.trail.task.station.submit(job, now_ns)

    def drop(self, job: Job, reason: str, now_ns: int) -> None:
        self._waste_paused(job)
        route = self.log.route_number(Ending.DROPPED, job.done, job.request.fallbacks, reason)
        self._record(job, route, now_ns)

    def drop_if_late(self, job: Job, now_ns: int) -> bool:
        is_late = self.deadline_ns is not None and now_ns >= job.arrival_ns + self.deadline_ns
        if is_late:
            self.drop(job, "its deadline had passed", now_ns)
        return is_late

    def _advance(self, job: Job, now_ns: int, is_retry: bool = False) -> None:
        request = job.request
        step = request.step
        if step is None:
            self._end(job, now_ns)
            return
        if request.fallbacks and request.starts_over:
            self._start_over(job)
        trail = job.trail = job.done[step]
        if request.delay_ns:
            call_after(self._env, request.delay_ns, ARRIVAL, partial(self.send, job))
        elif self._dispatcher is None or is_retry:
            trail.task.station.submit(job, now_ns)
        else:
            self._dispatcher.offer(job, now_ns)

    def _end(self, job: Job, now_ns: int) -> None:
        request, trail = job.request, job.done
        if request.error:
            cause = request.error.message
            route = self.log.route_number(Ending.FAILED, trail, request.fallbacks, cause)
            self._record(job, route, now_ns)
            return
        if request.fallbacks:
            route = self.log.route_number(Ending.COMPLETED, trail, request.fallbacks, "")
        elif trail.completed_route is None:
            route = trail.completed_route = self.log.route_number(Ending.COMPLETED, trail, (), "")
        else:
            route = trail.completed_route
        self._record(job, route, now_ns)
        for listener in self.on_completion:
            listener(job, now_ns)

    def _record(self, job: Job, route: int, now_ns: int) -> None:
        log, index = self.log, job.index
        log.route[index] = route
        log.end_ns[index] = now_ns
        log.service_ns[index] = job.service_ns
        self.ended += 1
        if job.on_end:
            job.on_end(job, now_ns)

    def _start_over(self, job: Job) -> None:
        self.log.wasted_ns[job.index] += job.service_ns
        self.log.overhead_ns[job.index] = job.service_ns = 0
        job.done = self.no_steps

    def _waste_paused(self, job: Job) -> None:
        if job.paused:
            self.log.wasted_ns[job.index] += job.paused.done_ns
            job.paused = None

    def _drop_stale(self, newest: list[Job], arrival: Job, now_ns: int) -> None:
        if newest and newest[0].arrival_ns < now_ns:
            for job in newest:
                waiting = job.request.step and job.done is self.no_steps and not job.paused
                if waiting and self._withdraw(job):
                    self.drop(job, "a newer request had arrived", now_ns)
            newest.clear()
        newest.append(arrival)

    def _withdraw(self, job: Job) -> bool:
        held = self._dispatcher is not None and self._dispatcher.withdraw(job)
        return held or job.trail.task.station.backlog.remove(job)
