"""A stream's compilation in virtual time: its plan, its router and the costs of its steps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from drivers.simulated.driver import SimulatedDriver
from drivers.simulated.hardware import KeyedDraws, Program, derive_seed
from hal import BadInput, DeviceError, Estimate, Step, Work
from hal.io.units import DURATION
from hal.runtime.device import Device
from hal.runtime.machine.routing import Router
from hal.runtime.options import CPU
from hal.runtime.planning.planner import Planner
from sim.engine.jobs import Task
from sim.engine.station import Station
from sim.scenario.study import Study

_FIRST_PREPARATION_KEY = 1 << 56
"""Far past the keys that pick the random numbers of requests."""


class MisjudgedDevice(Device):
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


class VirtualHost:
    """The router's `Host` for one stream."""

    def __init__(
        self, study: Study, name: str, seed: int, stations: Mapping[str, Station], *, watched: bool
    ) -> None:
        """If `watched`, something needs to hear of every step, so none takes the short cut."""
        self.tasks: dict[Step, Task] = {}
        self._study = study
        self._name = name
        self._seed = seed
        self._stream = study.scenario.streams[name]
        self._stations = stations
        self._watched = watched
        self._programs: dict[tuple[str, tuple[int, ...]], Program] = {}
        self._calls = itertools.count(_FIRST_PREPARATION_KEY)

    def router(self, *, scheduled: bool) -> Router:
        """Plan the stream's model and, unless it starts cold, compile it."""
        devices = {
            name: MisjudgedDevice(station.driver, self._error_factor(name))
            for name, station in self._stations.items()
        }
        model = self._study.models[self._name].model
        router = Router(Planner(model, devices, self._study.options_of(self._name)), self)
        cold = self._stream.cold_start
        if not (self._study.scenario.cold_start if cold is None else cold):
            router.compile()
            if scheduled:
                self._prepare_alternatives(router)
        return router

    def device_state(self, device: str) -> Station:
        station = self._stations[device]
        station.hardware.timeline.is_wanted = True
        return station

    def prepare(self, step: Step) -> Callable[[], bool]:
        """This runs beside the device's work, and takes none of its cores."""
        task = self.task_of(step)
        station, hardware = task.station, task.station.hardware
        now_ns = int(station.env.now)
        key = task.salt + next(self._calls)
        outcome = hardware.prepare(task.program, task.compile_ns, now_ns, key, cached=task.cached)
        hardware.conclude(outcome, now_ns, None, interruptible=False)
        if outcome.error:
            station.follow_faults(now_ns)
            raise outcome.error
        ready_ns = now_ns + outcome.duration_ns
        return lambda: station.env.now >= ready_ns

    def task_of(self, step: Step) -> Task:
        if step not in self.tasks:
            self.tasks[step] = self._task(step)
        return self.tasks[step]

    def _task(self, step: Step) -> Task:
        station, watchdog_ns = self._stations[step.device], self._stream.watchdog
        estimate = station.driver.estimate(step.work) or Estimate()
        if max(estimate.latency_ns, estimate.compile_ns) > DURATION.largest:
            hint = "check the units in its `latency`"
            raise BadInput(f"a step on {step.device} would take over a year", hint=hint)
        program = self._programs.setdefault(
            (step.device, step.operations),
            station.hardware.program(self._study.models[self._name].sha256, step.work),
        )
        preempts = station.driver.device.preemption
        steady = station.hardware.is_steady(program, estimate.latency_ns, watchdog_ns)
        return Task(
            step,
            station,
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

    def _prepare_alternatives(self, router: Router) -> None:
        """Walk the plan once, so that a scheduler's first choice of a device costs no compiling."""
        request = router.begin()
        while request.step is not None:
            for device in request.alternatives():
                request.move_to(device)
                if request.step and request.must_prepare:
                    with suppress(DeviceError):
                        self.prepare(request.step)
                        request.prepared()
            request.succeeded()


def _breaks(estimate: Estimate) -> tuple[float, ...]:
    """Dispatch and transfer come before the first operation."""
    total_ns = estimate.latency_ns
    before_ns = estimate.dispatch_ns + estimate.transfer_ns
    ends_ns = (before_ns + done for done in itertools.accumulate(estimate.operations_ns[:-1]))
    return tuple(end_ns / total_ns for end_ns in ends_ns if end_ns <= total_ns - 1)
