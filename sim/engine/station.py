"""A device under load: its queue, its cores, and what an outage does to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from drivers import FaultKind, SimulatedDriver
from drivers.simulated.hardware import Fate, outage_error
from drivers.simulated.spec import FOREVER_NS
from hal import BadInput, DeviceStatus
from hal.runtime.machine import DeviceState
from hal.runtime.planning import Bus
from sim.engine.backlog import Backlog
from sim.engine.calendar import FAULT, STATUS, Calendar, Entry
from sim.engine.core import Core, Usage
from sim.engine.jobs import Job, Paused, Task
from sim.engine.records import Sample
from sim.engine.sharing import SharingCore
from sim.scenario import limits
from sim.scheduling import DeviceView

_AVAILABLE = DeviceStatus.AVAILABLE
_UNEVENTFUL = Fate(0)


class Station:
    def __init__(
        self,
        calendar: Calendar,
        driver: SimulatedDriver,
        where: str,
        bus: Bus[SharingCore] | None,
        *,
        traced: bool,
    ) -> None:
        self.where = where
        """Its place in the scenario's files, for messages."""
        self.driver = driver
        self.hardware = driver.hardware
        self.backlog = Backlog(driver.device.scheduling)
        self.usage = Usage([] if traced else None)
        self.state = DeviceState()
        self.on_change: Callable[[int], None] = lambda now_ns: None

        device = driver.device
        self._name = driver.name
        self._calendar = calendar
        self._cores = [
            SharingCore(self, number, calendar, bus) if bus else Core(self, number, calendar)
            for number in range(device.cores)
        ]
        self.idle = self._cores[::-1]
        self._submitted = 0
        self._queue_limit = device.queue_limit
        self._preempts = device.preemption
        self._outages_seen = 0
        self._watch: Entry = []
        driver.follow_compute()
        self.follow_faults(0)

    def submit(self, job: Job, now_ns: int) -> None:
        job.order = self._submitted = self._submitted + 1
        if self.state.status is not _AVAILABLE:
            kind = self.hardware.timeline.outage(now_ns) or FaultKind.OFFLINE
            job.owner.failed(job, outage_error(kind), now_ns)
        elif job.owner.drops_late and job.owner.drop_if_late(job, now_ns):
            return
        elif self.idle:
            self.idle.pop().start(job, now_ns)
        elif self._queue_limit is not None and len(self.backlog) >= self._queue_limit:
            job.owner.drop(job, f"the queue of {self.driver.name} was full", now_ns)
        else:
            job.queued_ns = now_ns
            self.backlog.push(job)
            if self._preempts:
                self._make_way(now_ns)

    def follow_faults(self, now_ns: int) -> None:
        """Catch up with the fault timeline, and wake for its next change."""
        timeline = self.hardware.timeline
        self.state.update(timeline.status(now_ns), timeline.restarts(now_ns))
        severest = timeline.severest_since(self._outages_seen)
        self._outages_seen = len(timeline.history)
        # Random crashes were allowed by their mean number, which chance may pass.
        if self._outages_seen > 2 * limits.MAX_OUTAGES:
            message = f"has had more outages than the limit of {limits.MAX_OUTAGES:,}"
            raise BadInput(message, where=self.where)
        if severest:
            self._calendar.at(now_ns, FAULT, partial(self._evacuate, severest, self._submitted))
        self._calendar.cancel(self._watch)
        if (change_ns := timeline.next_change_ns(now_ns)) < FOREVER_NS:
            self._watch = self._calendar.at(change_ns, STATUS, self.follow_faults)
        self.on_change(now_ns)

    def keeps_all(self, task: Task) -> bool:
        """Whether nothing can make it turn the task away, or give up on it."""
        availability, timeline = self.driver.device.availability, self.hardware.timeline
        has_faults = timeline.scripts or timeline.outages() or availability.mean_uptime
        watchdog_ns = self.hardware.watchdog_ns(task.watchdog_ns)
        in_time = not watchdog_ns or (task.nominal_ns <= watchdog_ns and not task.memory_ns)
        return in_time and not has_faults and self._queue_limit is None

    def refuse_endless_hang(self) -> None:
        if error := self.hardware.endless_hang:
            raise BadInput(error.message, where=self.where, hint=error.hint)

    def view(self, now_ns: int) -> DeviceView:
        wait_ns = 0
        if not self.idle:
            left_ns = [core.believed_left_ns(now_ns) for core in self._cores]
            wait_ns = min(left_ns) + self.backlog.believed_ns // len(left_ns)
        temperature_c, speed = self._warmth(now_ns)
        idle, queued = len(self.idle), len(self.backlog)
        return DeviceView(
            self.state.status, idle, queued, round(wait_ns / speed), temperature_c, speed
        )

    def sample(self, now_ns: int) -> Sample:
        working, usage = self._working(), self.usage
        busy_ns = usage.busy_ns + sum(now_ns - core.start_ns for core in working)
        steady_ns = usage.busy_ns - usage.unsteady_ns
        steady_ns += sum(now_ns - core.start_ns for core in working if core.is_steady)
        temperature_c, speed = self._warmth(now_ns)
        heat = self.hardware.heat
        return Sample(
            now_ns,
            busy_ns / len(self._cores),
            usage.steps,
            usage.failed_steps,
            len(self.backlog),
            heat.energy_j + heat.step_power_w * steady_ns * 1e-9 if heat else None,
            temperature_c,
            speed,
            heat.throttled_ns if heat else 0,
        )

    def fault_struck(self, now_ns: int) -> None:
        self.refuse_endless_hang()
        self.follow_faults(now_ns)

    def call_ended(self, core: Core, now_ns: int) -> None:
        job, fate = core.job, core.fate or _UNEVENTFUL
        done_ns = core.done_ns(now_ns) if core.is_yielding else None
        worked_ns = core.stop(now_ns, fate.error)
        if fate.error:
            self.hardware.settle(fate.error, now_ns)
            self.follow_faults(now_ns)
            self.release(core, now_ns)
            job.owner.failed(job, fate.error, now_ns)
        elif job.command == "prepare":
            job.compiling_ns += worked_ns
            job.request.prepared(job, self.state.restarts)
            core.call(job, now_ns)
            self._make_way(now_ns)
        elif done_ns is not None:
            job.paused, job.queued_ns = Paused(fate, done_ns, worked_ns), now_ns
            self.backlog.push(job)
            self.release(core, now_ns)
        else:
            if fate.memory_share:
                starved_ns = max(worked_ns - fate.duration_ns, 0) + fate.starved_ns
                job.bandwidth_ns += starved_ns
                worked_ns -= starved_ns
            job.overhead_ns += min(fate.overhead_ns, worked_ns)
            if fate.wrong_output:
                job.owner.log.spoil(job.index, job.task.step)
            self.usage.steps += 1
            self.release(core, now_ns)
            job.owner.succeeded(job, worked_ns, now_ns)
        self.on_change(now_ns)

    def release(self, core: Core, now_ns: int) -> None:
        """Give a core that has stopped its next job."""
        while self.backlog.heap and self.state.status is _AVAILABLE:
            job = self.backlog.pop()
            owner = job.owner
            if job.arrival_ns >= owner.counts_from_ns:
                owner.waited_ns[self._name] += now_ns - job.queued_ns
            if not (owner.drops_late and owner.drop_if_late(job, now_ns)):
                core.start(job, now_ns)
                return
        self.idle.append(core)

    def _make_way(self, now_ns: int) -> None:
        """Have one more core stop after its present operation, if a waiting job outranks it."""
        if not (self._preempts and self.backlog.heap):
            return
        running = [core for core in self._working() if not core.is_yielding]
        # The cores that are already stopping will take the first jobs in the queue.
        served = len(self._cores) - len(running)
        if served >= len(self.backlog):
            return
        rank, waiting_rank = self.backlog.rank, self.backlog.rank_at(served)
        outranked = [core for core in running if rank(core.job) > waiting_rank]
        for core in sorted(outranked, key=lambda core: -rank(core.job)):
            if core.yield_soon(now_ns):
                return

    def _warmth(self, now_ns: int) -> tuple[float | None, float]:
        if (heat := self.hardware.heat) is None:
            return None, 1.0
        heat.advance(now_ns)
        return heat.temperature_c if heat.is_thermal else None, heat.speed

    def _working(self) -> list[Core]:
        idle = set(self.idle)
        return [core for core in self._cores if core not in idle]

    def _evacuate(self, kind: FaultKind, last: int, now_ns: int) -> None:
        """Fail the steps in flight, which a busy device still finishes, then those queued.

        Those whose `order` is past `last` came once the device was back, in the same nanosecond.
        """
        error = outage_error(kind)
        stopped = [] if kind is FaultKind.BUSY else self._working()
        stopped = sorted((c for c in stopped if c.job.order <= last), key=lambda c: c.job.order)
        jobs = [core.job for core in stopped]
        for job in self.backlog.pop_all():
            if job.order <= last:
                jobs.append(job)
            else:
                self.backlog.push(job)
        for core in stopped:
            core.stop(now_ns, error)
        for core in stopped:
            self.release(core, now_ns)
        for job in jobs:
            job.owner.failed(job, error, now_ns)
        self.on_change(now_ns)
