"""One core of a device, which prepares and executes one step at a time."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass
from functools import partial
from heapq import heappush
from typing import Protocol

from drivers.simulated.hardware import Fate, Hardware
from drivers.simulated.spec import Call
from hal import HalError
from hal.runtime.machine import DeviceState
from sim.engine.backlog import Backlog
from sim.engine.calendar import COMPLETION, Calendar, Entry
from sim.engine.jobs import Job, Paused
from sim.engine.records import Span
from sim.scenario import limits


@dataclass(slots=True)
class Usage:
    """What a device's cores have done so far."""

    spans: list[Span] | None
    """None unless the run is traced."""
    busy_ns: int = 0
    unsteady_ns: int = 0
    """The part of `busy_ns` whose energy the hardware has counted."""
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

    A plain execution, which only noise and heat can change, takes a short cut instead. That is
    most of the simulator's speed.
    """

    job: Job
    """What it works on, unless it is idle."""

    def __init__(self, device: Supervisor, number: int, calendar: Calendar) -> None:
        self.start_ns = 0
        self.fate: Fate | None = None
        """None on the short cut."""
        self._number = number
        self._calendar = calendar
        self._device = device
        self._hardware = hardware = device.hardware
        self._heat = hardware.heat
        power = hardware.device.power
        self._idle_w = power.idle / hardware.device.cores if power else 0
        """Its share of the device's."""
        self._ambush = hardware.timeline.ambushes[Call.EXECUTE]
        self._usage = device.usage
        self._ring = partial(device.call_ended, self)
        self._ring_plain = self._end_plain if device.usage.spans is None else self._ring
        self._entry: Entry = []
        self._plain_w: float | None = None
        """The power that the short cut has told the hardware of."""
        self._earlier: Paused | None = None
        self._goal_ns = 0
        """How much of the fate's duration will be done when it stops."""

    @property
    def is_steady(self) -> bool:
        """Whether the hardware has heard nothing of the work in hand."""
        return self.fate is None and self._plain_w is None

    @property
    def is_yielding(self) -> bool:
        """Whether it will stop before the end of the execution."""
        return self.fate is not None and self._goal_ns < self.fate.duration_ns

    def start(self, job: Job, now_ns: int) -> None:
        """Take a job from the queue."""
        task, stage = job.task, job.stage
        if stage is not None and stage.preparation.life == stage.device.life:
            job.command = "run"
        elif job.paused or job.owner.granted(job, self._device.state) != "run":
            return self.call(job, now_ns)
        duration_ns = task.nominal_ns
        if not task.steady:
            if task.plain_up_to_ns < 0 or job.setbacks or now_ns >= self._ambush.calm_until_ns:
                return self.call(job, now_ns)
            noisy_ns = duration_ns if task.noise is None else duration_ns * task.noise[job.key]
            if noisy_ns > task.plain_up_to_ns:
                return self.call(job, now_ns)
            if heat := self._heat:
                self._plain_w = heat.advance(now_ns, 0.0, True)
                noisy_ns /= heat.speed
            duration_ns = round(noisy_ns)
        self.job = job
        self.start_ns = now_ns
        calendar = self._calendar
        self._entry = entry = [
            now_ns + duration_ns,
            COMPLETION,
            next(calendar.numbers),
            self._ring_plain,
        ]
        return heappush(calendar.entries, entry)  # As `Calendar.at`, without the cost of a call.

    def call(self, job: Job, now_ns: int) -> None:
        """Ask the hardware for what the job is waiting for."""
        task, hardware = job.task, self._hardware
        self._earlier, job.paused = job.paused, None
        if self._earlier:
            fate = self._earlier.fate
            hardware.resume(fate, now_ns)
        elif job.command == "prepare":
            fate = hardware.prepare(
                task.program, task.compile_ns, now_ns, job.call_key, cached=task.cached
            )
        else:
            times_ns = task.nominal_ns, task.memory_ns
            fate = hardware.execute(task.program, *times_ns, now_ns, job.call_key, task.watchdog_ns)
        self.job, self.fate, self.start_ns, self._goal_ns = job, fate, now_ns, fate.duration_ns
        self._work_for(fate.duration_ns - (self._earlier.done_ns if self._earlier else 0), now_ns)
        if fate.error:
            self._device.fault_struck(now_ns)

    def stop(self, now_ns: int, error: HalError | None) -> int:
        """Account for the call in hand, and return how long it has been worked on in all."""
        usage, worked_ns = self._usage, now_ns - self.start_ns
        usage.busy_ns += worked_ns
        if usage.spans is not None and len(usage.spans) <= limits.MAX_TRACE_SPANS:
            usage.spans.append(self._span(now_ns, error))
        if self._heat and self._plain_w is not None:
            self._heat.advance(now_ns, self._plain_w)
            usage.unsteady_ns += worked_ns
            self._plain_w = None
        if (fate := self.fate) is not None:
            usage.unsteady_ns += worked_ns
            if self.job.command == "run":
                self._hardware.finish(fate, now_ns)
                self.job.energy_nj += (self._idle_w + fate.power_w) * worked_ns
            worked_ns += self._earlier.worked_ns if self._earlier else 0
            self.fate = self._earlier = None
        if error:
            self._calendar.cancel(self._entry)
            usage.failed_steps += 1
            self.job.wasted_ns += worked_ns
        return worked_ns

    def done_ns(self, now_ns: int) -> int:
        """How much of the call's duration is done."""
        return now_ns - self.start_ns + (self._earlier.done_ns if self._earlier else 0)

    def believed_left_ns(self, now_ns: int) -> int:
        return max(self.job.task.believed_ns - self.done_ns(now_ns), 0)

    def yield_soon(self, now_ns: int) -> bool:
        """Stop when the operation in hand ends, if more follow it."""
        fate = self.fate
        if fate is None or self.job.command != "run" or fate.error or not fate.duration_ns:
            return False
        done_ns, breaks = self.done_ns(now_ns), self.job.task.breaks
        position = bisect_left(breaks, done_ns / fate.duration_ns)
        if position == len(breaks):
            return False
        self._goal_ns = max(round(breaks[position] * fate.duration_ns), done_ns)
        self._calendar.cancel(self._entry)
        self._work_for(self._goal_ns - done_ns, now_ns)
        return True

    def _work_for(self, duration_ns: int, now_ns: int) -> None:
        self._entry = self._calendar.at(now_ns + duration_ns, COMPLETION, self._ring)

    def _end_plain(self, now_ns: int) -> None:
        """What the device would do with the call, without the cost of the calls."""
        job, device, usage = self.job, self._device, self._usage
        worked_ns = now_ns - self.start_ns
        usage.busy_ns += worked_ns
        usage.steps += 1
        if self._plain_w is not None and self._heat:
            self._heat.advance(now_ns, self._plain_w)
            usage.unsteady_ns += worked_ns
            self._plain_w = None
        if device.backlog.heap:
            device.release(self, now_ns)
        else:
            device.idle.append(self)
        job.owner.succeeded(job, worked_ns, now_ns)

    def _span(self, now_ns: int, error: HalError | None) -> Span:
        job = self.job
        activity = job.activity if job.command == "run" else "prepare"
        work = (job.owner.name, job.index, job.task.step, activity)
        return Span(self._number, self.start_ns, now_ns, *work, error.message if error else None)
