"""The runtime: a platform's drivers, and the way in to planning and running models on them."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, Self

from numpy.typing import ArrayLike

from hal.clock import VirtualClock
from hal.driver import Driver
from hal.enums import DeviceStatus, DeviceType
from hal.errors import BadInput, HalWarning
from hal.inputs import checked_inputs
from hal.model import Model
from hal.names import suggest
from hal.runtime.compilation import Compilation
from hal.runtime.device import Device
from hal.runtime.explain import Explanation, explain
from hal.runtime.options import CPU, Options
from hal.runtime.plan import Plan
from hal.runtime.planner import Planner
from hal.runtime.result import Result
from hal.runtime.selection import find_device


class Runtime:
    """Runs models across `drivers`, of which the one named `cpu` is the fallback.

    The keyword arguments of `plan`, `compile` and `run` are the fields of `Options`.
    """

    def __init__(self, drivers: Sequence[Driver], *, clock: VirtualClock | None = None) -> None:
        # Android lists devices in the order of discovery, and its CPU last.
        devices = sorted(map(Device, drivers), key=lambda device: device.name == CPU)
        self._devices = {device.name: device for device in devices}
        if not devices or len(self._devices) != len(devices):
            names = ", ".join(device.name for device in devices)
            raise BadInput(f"a runtime needs drivers with different names, not [{names}]")

        simulated = [driver for driver in drivers if driver.clock is not None]
        own_clocks = (d.clock for d in simulated if isinstance(d.clock, VirtualClock))
        self.clock = clock or next(own_clocks, None) or VirtualClock()
        """Virtual time. Executions advance it, and so can a test."""
        for driver in simulated:
            driver.clock = self.clock

    @property
    def devices(self) -> Mapping[str, Driver]:
        return {name: device.driver for name, device in self._devices.items()}

    def device_type(self, name: str) -> DeviceType:
        """A device's type as the NDK tells it; an invalid one raises OP_FAILED."""
        return self._devices[find_device(self._devices, name)].type

    def plan(self, model: Model, **options: Any) -> Plan:
        """Where each operation would run, without preparing anything."""
        return self._planner(model, options).plan

    def explain(self, model: Model, **options: Any) -> Explanation:
        """The plan, beside the CPU alone and beside what more support would gain."""
        return explain(self._planner(model, options))

    def compile(self, model: Model, **options: Any) -> Compilation:
        return Compilation(model, self._devices, options_from(options), self.clock)

    def run(self, model: Model, *inputs: ArrayLike | None, **options: Any) -> Result:
        """Compile the model for these inputs and execute it once."""
        return self.compile(sized_for(model, inputs), **options).execute(*inputs)

    def close(self) -> None:
        for device in self._devices.values():
            device.driver.close()

    def _planner(self, model: Model, options: Mapping[str, Any]) -> Planner:
        planner = Planner(model, self._devices, options_from(options))
        # A plan is what is preferred, which a reader could mistake for what would happen now.
        for name in dict.fromkeys(step.device for step in planner.plan.steps):
            if (status := self._devices[name].status) is not DeviceStatus.AVAILABLE:
                message = f"{name} is {status.name}: its steps cannot run there until it is back"
                warnings.warn(message, HalWarning, stacklevel=3)
        return planner

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def devices_of(runtime: Runtime) -> Mapping[str, Device]:
    """The devices in the form that a `Planner` takes."""
    return runtime._devices


def options_from(keywords: Mapping[str, Any]) -> Options:
    known = [field.name for field in fields(Options)]
    for name in keywords:
        if name not in known:
            raise BadInput(f"unknown option `{name}`", hint=suggest(name, known))
    return Options(**keywords)


def sized_for(model: Model, inputs: Sequence[ArrayLike | None]) -> Model:
    """The model with its inputs' unknown sizes set, so that its costs are for the real shapes."""
    values = checked_inputs(model, inputs)
    return model.with_input_shapes([None if value is None else value.shape for value in values])
