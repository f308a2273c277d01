"""One core of a device, which prepares and executes one step at a time."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from heapq import heappush
from typing import Protocol

from drivers.simulated.hardware import Fate, Hardware
from hal import HalError
from hal.runtime.machine import DeviceState
from sim.engine.backlog import Backlog
from sim.engine.calendar import COMPLETION, Calendar, Entry
from sim.engine.jobs import Job
from sim.engine.records import Span
from sim.scenario import limits


@dataclass(slots=True)
class Usage:
    """What a device's cores have done so far."""

    spans: list[Span] | None
    """None unless the run is traced."""
    busy_ns: int = 0
    unsteady_ns: int = 0
    """The part of `busy_ns` that went through the hardware, which has counted its energy."""
    steps: int = 0
    failed_steps: int = 0


class Supervisor(Protocol):
    """The device of a core."""

    hardware: Hardware
    usage: Usage
    state: DeviceState
    backlog: Backlog
    idle: list[Core]

    def release(self, core: Core, now_ns: int) -> None: ...

    def call_ended(self, core: Core, now_ns: int) -> None: ...

    def fault_struck(self, now_ns: int) -> None: ...


class Core:
    """It times one call, and then tells its device, which must `stop` it.

    A steady task takes a short cut instead, which is most of the simulator's speed.
    """

    job: Job
    """What it works on, unless it is idle."""

    def __init__(self, device: Supervisor, number: int, calendar: Calendar) -> None:
        self.start_ns = self.end_ns = 0
        self.fate: Fate | None = None
        """None for a steady task, of which the hardware hears nothing."""
        self._number = number
        self._calendar = calendar
        self._device = device
        self._hardware = device.hardware
        self._usage = device.usage
        self._ring = partial(device.call_ended, self)
        self._ring_steady = self._end_steady if device.usage.spans is None else self._ring
        self._entry: Entry = []
        self._earlier_ns = 0
        """How much of the execution was done before a pre-emption."""

    @property
    def is_yielding(self) -> bool:
        """Whether it will stop before the end of the execution."""
        worked_ns = self._earlier_ns + self.end_ns - self.start_ns
        return self.fate is not None and worked_ns < self.fate.duration_ns

    def start(self, job: Job, now_ns: int) -> None:
        """Take a job from the queue."""
        task = job.task
        if job.paused or job.request.granted(job, self._device.state) != "run" or not task.steady:
            self.call(job, now_ns)
            return
        self.job = job
        self.start_ns = now_ns
        calendar, end_ns = self._calendar, now_ns + task.nominal_ns
        self._entry = entry = [end_ns, COMPLETION, next(calendar.numbers), self._ring_steady]
        heappush(calendar.entries, entry)  # As `Calendar.at` would, without the cost of a call.

    def call(self, job: Job, now_ns: int) -> None:
        """Ask the hardware for what the job is waiting for."""
        task, hardware = job.task, self._hardware
        if job.paused:
            fate, self._earlier_ns, job.paused = job.paused.fate, job.paused.done_ns, None
            hardware.resume(fate, now_ns)
        elif job.command == "prepare":
            fate = hardware.prepare(
                task.program, task.compile_ns, now_ns, job.call_key, cached=task.cached
            )
        else:
            fate = hardware.execute(
                task.program, task.nominal_ns, now_ns, job.call_key, task.watchdog_ns
            )
        self.job, self.fate = job, fate
        self.start_ns, self.end_ns = now_ns, now_ns + fate.duration_ns - self._earlier_ns
        self._entry = self._calendar.at(self.end_ns, COMPLETION, self._ring)
        if fate.error:
            self._device.fault_struck(now_ns)

    def stop(self, now_ns: int, error: HalError | None) -> int:
        """Account for the call in hand, and return how long it has been worked on in all."""
        usage, worked_ns = self._usage, now_ns - self.start_ns
        usage.busy_ns += worked_ns
        if usage.spans is not None and len(usage.spans) <= limits.MAX_TRACE_SPANS:
            usage.spans.append(self._span(now_ns, error))
        if self.fate is not None:
            usage.unsteady_ns += worked_ns
            if self.job.command == "run":
                self._hardware.finish(self.fate, now_ns)
            worked_ns += self._earlier_ns
            self.fate, self._earlier_ns = None, 0
        if error:
            self._calendar.cancel(self._entry)
            usage.failed_steps += 1
            self.job.owner.log.wasted_ns[self.job.index] += worked_ns
        return worked_ns

    def believed_left_ns(self, now_ns: int) -> int:
        return max(self.job.task.believed_ns - self._earlier_ns - (now_ns - self.start_ns), 0)

    def next_break_ns(self, now_ns: int) -> int | None:
        """When the operation in hand ends, if more follow it."""
        fate = self.fate
        if fate is None or self.job.command != "run" or fate.error or not fate.duration_ns:
            return None
        began_ns, breaks = self.start_ns - self._earlier_ns, self.job.task.breaks
        position = bisect_left(breaks, (now_ns - began_ns) / fate.duration_ns)
        if position == len(breaks):
            return None
        return max(began_ns + round(breaks[position] * fate.duration_ns), now_ns)

    def yield_at(self, break_ns: int) -> None:
        self._calendar.cancel(self._entry)
        self.end_ns = break_ns
        self._entry = self._calendar.at(break_ns, COMPLETION, self._ring)

    def _end_steady(self, now_ns: int) -> None:
        """What the device would do with the call, without the cost of the calls."""
        job, device, usage = self.job, self._device, self._usage
        worked_ns = now_ns - self.start_ns
        usage.busy_ns += worked_ns
        usage.steps += 1
        if device.backlog.heap:
            device.release(self, now_ns)
        else:
            device.idle.append(self)
        job.owner.succeeded(job, worked_ns, now_ns)

    def _span(self, now_ns: int, error: HalError | None) -> Span:
        job = self.job
        activity = "execute" if job.command == "run" else "prepare"
        work = (job.owner.name, job.index, job.task.step, activity)
        return Span(self._number, self.start_ns, now_ns, *work, error.message if error else None)
