"""A stream's compilation in virtual time: its machine, and the true costs of its steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from drivers import SimulatedDriver
from drivers.simulated.hardware import KeyedDraws, Program, derive_seed
from hal import BadInput, DeviceError, Estimate, Plan, Step, Work
from hal.enums import CPU
from hal.io.units import DURATION
from hal.runtime.device import GuardedDriver
from hal.runtime.machine import B, Machine, Request, Trial
from hal.runtime.planning import Planner
from sim.engine.jobs import Task
from sim.engine.station import Station
from sim.scenario import Study

_FIRST_PREPARATION_KEY = 1 << 56
"""Far past the keys that pick the random numbers of requests."""


class MisjudgedDevice(GuardedDriver):
    """A device whose every estimate is out by one factor."""

    def __init__(self, driver: SimulatedDriver, factor: float) -> None:
        super().__init__(driver)
        self._factor = factor

    def estimate(self, work: Work) -> Estimate | None:
        true = super().estimate(work)
        if true is None or self._factor == 1:
            return true
        return replace(
            true,
            dispatch_ns=true.dispatch_ns * self._factor,
            operations_ns=tuple(time_ns * self._factor for time_ns in true.operations_ns),
            transfer_ns=true.transfer_ns * self._factor,
        )


class _Tasks(dict[Step, Task]):
    def __init__(self, make: Callable[[Step], Task]) -> None:
        self._make = make

    def __missing__(self, step: Step) -> Task:
        task = self[step] = self._make(step)
        return task


class VirtualHost:
    def __init__(
        self,
        study: Study,
        name: str,
        seed: int,
        stations: Mapping[str, Station],
        *,
        watched: bool,
    ) -> None:
        """If `watched`, something needs to hear of every step, so none takes the short cut."""
        self.machine: Machine | None = None
        """None if the model could not be compiled, for the reason in `failure`."""
        self.failure = ""
        self.tasks: Mapping[Step, Task] = _Tasks(self._task)
        self._study = study
        self._name = name
        self._seed = seed
        self._stream = study.scenario.streams[name]
        self._stations = stations
        self._watched = watched
        self._programs: dict[tuple[str, tuple[int, ...]], Program] = {}
        self._calls = itertools.count(_FIRST_PREPARATION_KEY)

    @property
    def plan(self) -> Plan | None:
        return self.machine.plan if self.machine else None

    def compile(self, *, scheduled: bool) -> None:
        """Plan the stream's model and, unless it starts cold, prepare it."""
        devices = {
            name: MisjudgedDevice(station.driver, self._error_factor(name))
            for name, station in self._stations.items()
        }
        model, cold = self._study.models[self._name].model, self._stream.cold_start
        try:
            planner = Planner(model, devices, self._study.options_of(self._name))
            states = {name: station.state for name, station in self._stations.items()}
            self._model, machine = planner.model, Machine(planner, states)
            for station in self._stations.values():
                station.follow_faults(0)  # Asking what they support may have set some off.
            if not (self._study.scenario.cold_start if cold is None else cold):
                for trial in machine.compile(scheduled=scheduled):
                    self.settle(machine, trial, 0)
            self.machine = machine
        except DeviceError as error:
            self.failure = str(error)

    def settle(self, asker: Machine | Request, trial: Trial, now_ns: int) -> str:
        """Carry out a trial's commands, and return the one that it ends at."""
        while trial.command in ("check", "prepare ahead"):
            self.answer(asker, trial, now_ns)
        return trial.command

    def answer(self, asker: Machine | Request, branch: B, now_ns: int) -> Sequence[B]:
        """Carry out a command that takes no time. `prepare ahead` takes no core either."""
        station = self._stations[branch.step.device]
        if branch.command == "check":
            station.hardware.timeline.is_wanted = True
            return asker.found(branch, station.state, now_ns)
        task, hardware, key = self.tasks[branch.step], station.hardware, next(self._calls)
        fate = hardware.prepare(
            task.program, task.compile_ns, now_ns, task.salt + key, cached=task.cached
        )
        hardware.conclude(fate, now_ns, None, interruptible=False)
        if fate.error:
            station.follow_faults(now_ns)
            return asker.failed(branch, fate.error)
        return asker.prepared(branch, station.state.restarts, now_ns + fate.duration_ns)

    def _task(self, step: Step) -> Task:
        station, watchdog_ns = self._stations[step.device], self._stream.watchdog
        estimate = station.driver.estimate(step.work) or Estimate()
        if max(estimate.latency_ns, estimate.compile_ns) > DURATION.largest:
            hint = "check the units in its `latency`"
            raise BadInput(f"a step on {step.device} would take over a year", hint=hint)
        if (program := self._programs.get((step.device, step.operations))) is None:
            program = station.hardware.program(self._study.models[self._name].sha256, step.work)
            program.refusal = station.driver.compute_refusal(self._model, step.operations)
            self._programs[step.device, step.operations] = program
        preempts = station.driver.device.preemption
        steady = station.hardware.is_steady(program, estimate.latency_ns, watchdog_ns)
        return Task(
            step,
            station.submit,
            program,
            estimate.latency_ns,
            step.latency_ns or 0,
            estimate.compile_ns,
            cached=self._study.scenario.compile_cache and step.device != CPU,
            watchdog_ns=watchdog_ns,
            breaks=_breaks(estimate) if preempts else (),
            steady=steady and not preempts and not self._watched,
            salt=derive_seed(0, self._name, step.operations[0]),
        )

    def _error_factor(self, device: str) -> float:
        """Log-normal with median 1, so that an estimate is as likely too high as too low."""
        draw = KeyedDraws(self._seed, "estimate", self._name, device).normal(0)
        return math.exp(math.sqrt(math.log1p(self._study.scenario.estimate_error**2)) * draw)


def _breaks(estimate: Estimate) -> tuple[float, ...]:
    """Dispatch and transfer come before the first operation."""
    total_ns = estimate.latency_ns
    before_ns = estimate.dispatch_ns + estimate.transfer_ns
    ends_ns = (before_ns + done for done in itertools.accumulate(estimate.operations_ns[:-1]))
    return tuple(end_ns / total_ns for end_ns in ends_ns if end_ns <= total_ns - 1)
