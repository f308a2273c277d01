"""One core of a device, which prepares and executes one step at a time."""

from __future__ import annotations

from bisect import bisect_left
from typing import TYPE_CHECKING

from drivers.simulated.hardware import Outcome
from drivers.simulated.spec import FOREVER_NS
from hal import DeviceError
from sim.engine.alarm import COMPLETION, Alarm
from sim.engine.jobs import Job, Paused
from sim.engine.records import Span
from sim.scenario.limits import MAX_TRACE_SPANS

if TYPE_CHECKING:
    from sim.engine.station import Station


class Core:
    """A steady task takes a short cut here, which is most of the simulator's speed."""

    job: Job
    """What it works on, unless it is idle."""

    def __init__(self, station: Station, number: int) -> None:
        self.start_ns = self.end_ns = 0
        self._station = station
        self._number = number
        self._alarm = Alarm(station.env, COMPLETION, self._ring)
        self._outcome: Outcome | None = None
        """None for a steady task."""
        self._preparing = False
        self._earlier_ns = 0
        """How much of the execution was done before a pre-emption."""

    @property
    def is_steady(self) -> bool:
        """Whether its work takes the short cut, of which the hardware hears nothing."""
        return self._outcome is None

    @property
    def is_yielding(self) -> bool:
        """Whether it will stop before the end of the execution."""
        outcome = self._outcome
        worked_ns = self._earlier_ns + self.end_ns - self.start_ns
        return outcome is not None and worked_ns < outcome.duration_ns

    def start(self, job: Job, now_ns: int) -> None:
        self.job = job
        self.start_ns = now_ns
        task = job.trail.task
        if job.request.must_prepare and job.paused is None:
            self._prepare(now_ns)
        elif task.steady:
            self.end_ns = now_ns + task.nominal_ns
            self._alarm.set(task.nominal_ns)
        else:
            self._execute(now_ns)

    def believed_left_ns(self, now_ns: int) -> int:
        return max(self.job.trail.task.believed_ns - self._earlier_ns - (now_ns - self.start_ns), 0)

    def next_break_ns(self, now_ns: int) -> int | None:
        """When the operation in hand ends, if more follow it."""
        outcome = self._outcome
        if outcome is None or self._preparing or outcome.error or not outcome.duration_ns:
            return None
        began_ns = self.start_ns - self._earlier_ns
        breaks = self.job.trail.task.breaks
        position = bisect_left(breaks, (now_ns - began_ns) / outcome.duration_ns)
        if position == len(breaks):
            return None
        return max(began_ns + round(breaks[position] * outcome.duration_ns), now_ns)

    def yield_at(self, break_ns: int, now_ns: int) -> None:
        self._alarm = self._alarm.cancelled()
        self.end_ns = break_ns
        self._alarm.set(break_ns - now_ns)

    def abort(self, error: DeviceError, now_ns: int) -> None:
        """Stop at once. The work is wasted."""
        self._alarm = self._alarm.cancelled()
        self._station.failed_steps += 1
        self.job.flow.log.wasted_ns[self.job.index] += self._stop(now_ns, error)

    def _ring(self, _: object) -> None:
        if self._outcome is not None:
            self._end_call(self._outcome)
            return
        job, station, now_ns = self.job, self._station, self.end_ns
        worked_ns = now_ns - self.start_ns
        station.busy_ns += worked_ns
        station.steps += 1
        if station.backlog.heap:
            station.release(self, now_ns)
        else:
            station.idle.append(self)  # As `release` would, without the cost of a call.
        job.flow.step_succeeded(job, worked_ns, now_ns)

    def _prepare(self, now_ns: int) -> None:
        task, hardware = self.job.trail.task, self._station.hardware
        outcome = hardware.prepare(
            task.program, task.compile_ns, now_ns, self.job.call_key, cached=task.cached
        )
        self._preparing = True
        self._begin_call(outcome, now_ns)

    def _execute(self, now_ns: int) -> None:
        job, hardware = self.job, self._station.hardware
        if job.paused:
            outcome, self._earlier_ns, job.paused = job.paused.outcome, job.paused.done_ns, None
            hardware.resume(outcome, now_ns)
        else:
            task = job.trail.task
            outcome = hardware.execute(
                task.program, task.nominal_ns, now_ns, job.call_key, task.watchdog_ns
            )
        self._begin_call(outcome, now_ns)

    def _begin_call(self, outcome: Outcome, now_ns: int) -> None:
        if outcome.duration_ns == FOREVER_NS:
            self._station.refuse_endless_hang()
        self._outcome = outcome
        self.start_ns, self.end_ns = now_ns, now_ns + outcome.duration_ns - self._earlier_ns
        self._alarm.set(self.end_ns - now_ns)
        if outcome.error:
            self._station.follow_faults(now_ns)

    def _end_call(self, outcome: Outcome) -> None:
        job, station, now_ns = self.job, self._station, self.end_ns
        log, prepared, yielding = job.flow.log, self._preparing, self.is_yielding
        worked_ns = self._stop(now_ns, outcome.error)
        if outcome.error:
            log.wasted_ns[job.index] += worked_ns
            station.failed_steps += 1
            station.hardware.settle(outcome.error, now_ns)
            station.follow_faults(now_ns)
            station.release(self, now_ns)
            job.flow.step_failed(job, outcome.error, now_ns)
        elif prepared:
            log.compiling_ns[job.index] += worked_ns
            job.request.prepared()
            self._execute(now_ns)
            station.make_way(now_ns)
        elif yielding:
            job.paused = Paused(outcome, worked_ns)
            station.backlog.push(job)
            station.release(self, now_ns)
        else:
            log.overhead_ns[job.index] += min(outcome.overhead_ns, worked_ns)
            if outcome.wrong_output:
                job.trail = job.trail.with_wrong_output()
            station.steps += 1
            station.release(self, now_ns)
            job.flow.step_succeeded(job, worked_ns, now_ns)
        station.on_change()

    def _stop(self, now_ns: int, error: DeviceError | None) -> int:
        """Account for the call in hand, and return how long it has been worked on in all."""
        station = self._station
        station.busy_ns += now_ns - self.start_ns
        if self._outcome is not None:
            station.unsteady_ns += now_ns - self.start_ns
            if not self._preparing:
                station.hardware.finish(self._outcome, now_ns)
        if station.spans is not None and len(station.spans) <= MAX_TRACE_SPANS:
            station.spans.append(self._span(now_ns, error))
        worked_ns = self._earlier_ns + now_ns - self.start_ns
        self._outcome, self._preparing, self._earlier_ns = None, False, 0
        return worked_ns

    def _span(self, now_ns: int, error: DeviceError | None) -> Span:
        return Span(
            self._number,
            self.start_ns,
            now_ns,
            self.job.flow.name,
            self.job.index,
            self.job.trail.task.step,
            "prepare" if self._preparing else "execute",
            error.message if error else None,
        )
