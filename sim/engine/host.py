"""A stream's compilation in virtual time: its machine, and the true costs of its steps."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from drivers.simulated.hardware import KeyedDraws, NoiseAhead, Program, derive_seed
from drivers.simulated.spec import Call
from hal import BadInput, DeviceError, Estimate, Model, Options, Plan, Step
from hal.enums import CPU
from hal.io.units import DURATION
from hal.plugins import names_class
from hal.runtime.machine import B, Machine, Request, Trial
from hal.runtime.planning import Planner
from sim.engine.estimates import JudgedDevice, TimedDevice, UntimedDevice
from sim.engine.jobs import Task
from sim.engine.station import Station
from sim.scenario import Study

_FIRST_PREPARATION_KEY = 1 << 56
"""Far past the keys that pick the random numbers of requests."""


@dataclass
class Setting:
    """What the hosts of one run have in common."""

    study: Study
    seed: int
    stations: Mapping[str, Station]
    is_watched: bool
    """Whether something needs to hear of every step, so that none takes the short cut."""
    planners: dict[object, tuple[Planner, list[warnings.WarningMessage]]] = field(
        default_factory=dict
    )
    """Streams that ask the same of the same model have it planned once."""
    programs: dict[Step, Program] = field(default_factory=dict)
    """Each stream holds a copy."""


class _Tasks(dict[Step, Task]):
    def __init__(self, make: Callable[[Step], Task]) -> None:
        self._make = make

    def __missing__(self, step: Step) -> Task:
        task = self[step] = self._make(step)
        return task


class VirtualHost:
    def __init__(self, setting: Setting, name: str) -> None:
        self.machine: Machine | None = None
        """None if the model could not be compiled, for the reason in `failure`."""
        self.failure = ""
        self.tasks: Mapping[Step, Task] = _Tasks(self._task)
        self.warm_up_ns = setting.study.scenario.warm_up
        self._setting = setting
        self._study = setting.study
        self._stations = setting.stations
        self._name = name
        self._stream = self._study.scenario.streams[name]
        self._programs: dict[tuple[str, tuple[int, ...]], Program] = {}
        self._calls = itertools.count(_FIRST_PREPARATION_KEY)

    @property
    def plan(self) -> Plan | None:
        return self.machine.plan if self.machine else None

    @property
    def latency_ns(self) -> int | None:
        """What a request is expected to take alone."""
        return self.plan.latency_ns if self.plan else None

    def compile(self, *, scheduled: bool) -> None:
        """Plan the stream's model and, unless it starts cold, prepare it."""
        model, options = self._study.models[self._name].model, self._study.options_of(self._name)
        self.machine = self._machine(model, options, scheduled=scheduled)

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

    def _machine(self, model: Model, options: Options, *, scheduled: bool) -> Machine | None:
        cold = self._stream.cold_start
        try:
            self._planner = self._plan(model, options)
            states = {name: station.state for name, station in self._stations.items()}
            machine = Machine(self._planner, states)
            if not (self._study.scenario.cold_start if cold is None else cold):
                for trial in machine.compile(scheduled=scheduled):
                    self.settle(machine, trial, 0)
        except DeviceError as error:
            self.failure = str(error)
            return None
        return machine

    def _plan(self, model: Model, options: Options) -> Planner:
        planners = self._setting.planners
        key = (id(model), repr(options), repr(self._stream.takes), self._is_unique and self._name)
        if key not in planners:
            devices = {name: self._device(name, model) for name in self._stations}
            with warnings.catch_warnings(record=True, action="always") as caught:
                planner = Planner(model, devices, options)
                planner.warn_of_idle_devices()
            planners[key] = planner, caught or []
            for station in self._stations.values():
                station.follow_faults(0)  # Asking what they support may have set some off.
        planner, doubts = planners[key]
        for doubt in doubts:
            warnings.warn(doubt.message, stacklevel=1)
        return planner

    @property
    def _is_unique(self) -> bool:
        """Whether its plan could differ from that of another stream which asks the same."""
        placement, timelines = self._stream.placement or "", self._stations.values()
        is_ambushed = any(s.hardware.timeline.ambushes[Call.SUPPORTS].scripts for s in timelines)
        is_users = placement.startswith("<") or names_class(placement)
        return bool(self._study.scenario.estimate_error) or is_users or is_ambushed

    def _device(self, name: str, model: Model) -> JudgedDevice:
        driver, factor = self._stations[name].driver, self._error_factor(name)
        if (takes_ns := self._study.scenario.known_times_ns(self._name).get(name)) is not None:
            return TimedDevice(driver, factor, model, takes_ns)
        return (JudgedDevice if self._stream.model else UntimedDevice)(driver, factor)

    def _judged(self, step: Step) -> JudgedDevice:
        device = self._planner.platform[step.device]
        assert isinstance(device, JudgedDevice)
        return device

    def _true_estimate(self, step: Step) -> Estimate:
        device = self._judged(step)
        estimate = step.estimate if device.factor == 1 else device.true_estimate(step.work)
        return estimate or Estimate()

    def _program(self, step: Step) -> Program:
        if step not in (programs := self._setting.programs):
            station, sha256 = self._stations[step.device], self._study.models[self._name].sha256
            programs[step] = program = station.hardware.program(sha256, step.work)
            if self._stream.model:
                program.refusal = station.driver.compute_refusal(
                    self._planner.model, step.operations
                )
        return replace(programs[step])

    def _task(self, step: Step) -> Task:
        station, watchdog_ns = self._stations[step.device], self._stream.watchdog
        hardware, estimate = station.hardware, self._true_estimate(step)
        if max(estimate.latency_ns, estimate.compile_ns) > DURATION.largest:
            hint = "check the units in its `latency`"
            raise BadInput(f"a step on {step.device} would take over a year", hint=hint)
        if (program := self._programs.get((step.device, step.operations))) is None:
            program = self._programs[step.device, step.operations] = self._program(step)
        preempts = station.driver.device.preemption
        is_followed = preempts or estimate.memory_ns or self._setting.is_watched
        plain_ns = -1 if is_followed else hardware.plain_up_to_ns(program, watchdog_ns)
        salt = derive_seed(0, self._name, step.operations[0])
        return Task(
            step,
            station,
            program,
            round(estimate.own_ns),
            estimate.memory_ns,
            step.latency_ns or 0,
            estimate.compile_ns,
            cached=self._study.scenario.compile_cache and step.device != CPU,
            watchdog_ns=watchdog_ns,
            breaks=_breaks(estimate) if preempts else (),
            plain_up_to_ns=plain_ns,
            steady=hardware.is_steady and estimate.latency_ns <= plain_ns,
            salt=salt,
            noise=NoiseAhead(hardware.jitter, salt) if hardware.jitter else None,
        )

    def _error_factor(self, device: str) -> float:
        """Log-normal with median 1, so that an estimate is as likely too high as too low."""
        if not self._study.scenario.estimate_error:
            return 1
        draw = KeyedDraws(self._setting.seed, "estimate", self._name, device).normal(0)
        return math.exp(math.sqrt(math.log1p(self._study.scenario.estimate_error**2)) * draw)


def _breaks(estimate: Estimate) -> tuple[float, ...]:
    """Dispatch and transfer come before the first operation."""
    total_ns = round(estimate.own_ns)
    before_ns = estimate.dispatch_ns + estimate.transfer_ns
    ends_ns = (before_ns + done for done in itertools.accumulate(estimate.operations_ns[:-1]))
    return tuple(end_ns / total_ns for end_ns in ends_ns if end_ns <= total_ns - 1)
