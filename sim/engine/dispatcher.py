"""Putting ready steps to a scheduler, and carrying out what it decides."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Real

from hal import BadInput, DeviceStatus
from hal.plugins import describe_exception
from hal.runtime.machine import Trial
from sim.engine.calendar import ARRIVAL, Calendar
from sim.engine.jobs import Job
from sim.engine.station import Station
from sim.scenario import limits
from sim.scheduling import Dispatch, Drop, ReadyStep, Scheduler, Wait


class Dispatcher:
    """Serves all the streams that share one scheduler."""

    def __init__(
        self, calendar: Calendar, name: str, scheduler: Scheduler, stations: Mapping[str, Station]
    ) -> None:
        self._calendar = calendar
        self._where = f"scheduler {name}"
        self._scheduler = scheduler
        self._stations = stations
        self._until_change: dict[Job, None] = {}
        """A set that keeps its order, so that runs repeat."""
        self._until_time: set[Job] = set()
        self._is_waking = False

    def offer(self, job: Job, now_ns: int) -> None:
        owner = job.owner
        if owner.drops_late and owner.drop_if_late(job, now_ns):
            return
        others = {trial.step.device: trial for trial in owner.alternatives(job, now_ns)}
        step = _describe(job, others.values())
        match self._decide(step, now_ns):
            case Dispatch(device) if isinstance(device, str) and device in step.estimates_ns:
                owner.send(job, now_ns, others.get(device))
            case Wait(duration_ns) if duration_ns is None or _is_duration(duration_ns):
                self._hold(job, duration_ns, now_ns)
            case Drop():
                owner.drop(job, "the scheduler dropped it", now_ns)
            case other:
                choices = ", ".join(f"Dispatch({name!r})" for name in step.estimates_ns)
                hint = f"return {choices}, Drop(), Wait(), or Wait with a positive time"
                raise BadInput(f"decided {other!r}", where=self._where, hint=hint)

    def holds(self, job: Job) -> bool:
        return job in self._until_change or job in self._until_time

    def withdraw(self, job: Job) -> bool:
        """Stop holding `job`, if it is held."""
        held = self.holds(job)
        self._until_change.pop(job, None)
        self._until_time.discard(job)
        return held

    def notice_change(self, now_ns: int) -> None:
        """Offer the waiting jobs again, once the rest of this nanosecond has happened."""
        if self._until_change and not self._is_waking:
            self._is_waking = True
            self._calendar.at(now_ns, ARRIVAL, self._wake_all)

    def _decide(self, step: ReadyStep, now_ns: int) -> object:
        devices = {name: station.view(now_ns) for name, station in self._stations.items()}
        try:
            return self._scheduler.decide(step, now_ns, devices)
        except Exception as error:
            raise BadInput(f"raised {describe_exception(error)}", where=self._where) from error

    def _hold(self, job: Job, duration_ns: int | None, now_ns: int) -> None:
        job.waits += 1
        if job.waits > limits.MAX_WAITS:
            message = f"put off request {job.index} of {job.owner.name} {limits.MAX_WAITS:,} times"
            raise BadInput(message, where=self._where, hint="dispatch it or drop it in the end")
        if duration_ns is None:
            self._until_change[job] = None
        else:
            self._until_time.add(job)
            self._calendar.at(now_ns + round(duration_ns), ARRIVAL, partial(self._wake, job))

    def _wake(self, job: Job, now_ns: int) -> None:
        if not self.withdraw(job):
            return
        if self._stations[job.task.step.device].state.status is DeviceStatus.AVAILABLE:
            self.offer(job, now_ns)
        else:
            job.owner.send(job, now_ns)  # It fails there, and the machine decides what follows.

    def _wake_all(self, now_ns: int) -> None:
        self._is_waking = False
        for job in list(self._until_change):
            self._wake(job, now_ns)


def _describe(job: Job, others: Iterable[Trial]) -> ReadyStep:
    """Every device is priced without its permutes."""
    owner, planned = job.owner, job.leg.step
    return ReadyStep(
        owner.name,
        job.index,
        job.arrival_ns,
        owner.deadline_ns and job.arrival_ns + owner.deadline_ns,
        owner.priority,
        planned.device,
        {step.device: step.latency_ns or 0 for step in (planned, *(o.step for o in others))},
    )


def _is_duration(value: object) -> bool:
    return isinstance(value, Real) and 1 <= float(value) < float("inf")
