"""A device under load: its queue, its cores, and what an outage does to them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from simpy import Environment

from drivers.simulated.driver import SimulatedDriver
from drivers.simulated.hardware import LOSES_MODELS, outage_error
from drivers.simulated.spec import FOREVER_NS, SEVERITY, FaultKind
from hal import BadInput, DeviceStatus
from sim.engine.alarm import FAULT, STATUS, Alarm, call_after
from sim.engine.backlog import Backlog
from sim.engine.core import Core
from sim.engine.jobs import Job
from sim.engine.records import Sample, Span
from sim.scenario.limits import MAX_OUTAGES
from sim.scheduling import DeviceView

_AVAILABLE = DeviceStatus.AVAILABLE


class Station:
    """To the router, this is the device's `DeviceState`."""

    def __init__(
        self, env: Environment, driver: SimulatedDriver, where: str, *, traced: bool
    ) -> None:
        self.env = env
        self.name = driver.name
        self.where = where
        """Its place in the scenario's files, for messages."""
        self.driver = driver
        self.hardware = driver.hardware
        self.backlog = Backlog(driver.device.scheduling)
        self.status = _AVAILABLE
        self.restarts = 0
        self.busy_ns = self.steps = self.failed_steps = 0
        self.unsteady_ns = 0
        """The part of `busy_ns` that went through the hardware, which has counted its energy."""
        self.spans: list[Span] | None = [] if traced else None
        self.on_change: Callable[[], None] = lambda: None

        device = driver.device
        self._cores = [Core(self, number) for number in range(device.cores)]
        self.idle = self._cores[::-1]
        self._submitted = 0
        self._queue_limit = device.queue_limit
        self._preempts = device.preemption
        self._outages_seen = 0
        self._watch = Alarm(env, STATUS, lambda _: self.follow_faults(int(env.now)))
        self.follow_faults(0)

    def submit(self, job: Job, now_ns: int) -> None:
        job.order = self._submitted = self._submitted + 1
        if self.status is not _AVAILABLE:
            kind = self.hardware.timeline.outage(now_ns) or FaultKind.OFFLINE
            job.flow.step_failed(job, outage_error(kind), now_ns)
        elif job.flow.drops_late and job.flow.drop_if_late(job, now_ns):
            return
        elif self.idle:
            self.idle.pop().start(job, now_ns)
        elif self._queue_limit is not None and len(self.backlog) >= self._queue_limit:
            job.flow.drop(job, f"the queue of {self.name} was full", now_ns)
        else:
            self.backlog.push(job)
            if self._preempts:
                self.make_way(now_ns)

    def release(self, core: Core, now_ns: int) -> None:
        """Give a core that has stopped its next job."""
        while self.backlog.heap and self.status is _AVAILABLE:
            job = self.backlog.pop()
            if not (job.flow.drops_late and job.flow.drop_if_late(job, now_ns)):
                core.start(job, now_ns)
                return
        self.idle.append(core)

    def make_way(self, now_ns: int) -> None:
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
            if (break_ns := core.next_break_ns(now_ns)) is not None:
                core.yield_at(break_ns, now_ns)
                return

    def follow_faults(self, now_ns: int) -> None:
        """Catch up with the fault timeline, and wake for its next change."""
        timeline = self.hardware.timeline
        self.status, self.restarts = timeline.status(now_ns), timeline.restarts(now_ns)
        begun, self._outages_seen = timeline.history[self._outages_seen :], len(timeline.history)
        # Random crashes were allowed by their mean number, which chance may pass.
        if self._outages_seen > 2 * MAX_OUTAGES:
            message = f"has had more outages than the limit of {MAX_OUTAGES:,}"
            raise BadInput(message, where=self.where)
        if kinds := [w.kind for w in begun if w.end_ns > w.start_ns or w.kind in LOSES_MODELS]:
            severest = max(kinds, key=SEVERITY.__getitem__)
            call_after(self.env, 0, FAULT, partial(self._evacuate, severest))
        back_ns = timeline.down_until_ns if timeline.down_until_ns > now_ns else FOREVER_NS
        self._watch = self._watch.cancelled()
        if (change_ns := min(timeline.next_start_ns, back_ns)) < FOREVER_NS:
            self._watch.set(change_ns - now_ns)
        self.on_change()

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
        return DeviceView(self.status, idle, queued, round(wait_ns / speed), temperature_c, speed)

    def sample(self, now_ns: int) -> Sample:
        working = self._working()
        busy_ns = self.busy_ns + sum(now_ns - core.start_ns for core in working)
        steady_ns = self.busy_ns - self.unsteady_ns
        steady_ns += sum(now_ns - core.start_ns for core in working if core.is_steady)
        temperature_c, speed = self._warmth(now_ns)
        heat = self.hardware.heat
        return Sample(
            now_ns,
            busy_ns / len(self._cores),
            self.steps,
            self.failed_steps,
            len(self.backlog),
            heat.energy_j + heat.step_power_w * steady_ns * 1e-9 if heat else None,
            temperature_c,
            speed,
            heat.throttled_ns if heat else 0,
        )

    def _warmth(self, now_ns: int) -> tuple[float | None, float]:
        if (heat := self.hardware.heat) is None:
            return None, 1.0
        heat.advance(now_ns)
        return heat.temperature_c if self.driver.device.thermal else None, heat.speed

    def _working(self) -> list[Core]:
        idle = set(self.idle)
        return [core for core in self._cores if core not in idle]

    def _evacuate(self, kind: FaultKind, now_ns: int) -> None:
        """Fail the steps in flight, which a busy device still finishes, then those queued."""
        error = outage_error(kind)
        stopped = [] if kind is FaultKind.BUSY else self._working()
        stopped.sort(key=lambda core: core.job.order)
        jobs = [core.job for core in stopped] + self.backlog.pop_all()
        for core in stopped:
            core.abort(error, now_ns)
            self.idle.append(core)
        for job in jobs:
            job.flow.step_failed(job, error, now_ns)
        self.on_change()
