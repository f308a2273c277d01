"""The runtime: a platform's drivers, and the way in to planning and running models on them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from numpy.typing import ArrayLike

from hal.clock import VirtualClock
from hal.driver import Driver
from hal.enums import CPU, DeviceStatus, DeviceType, describe_status
from hal.errors import BadInput, InvalidModel
from hal.model import Model, checked_inputs
from hal.runtime.device import GuardedDriver
from hal.runtime.execution import Compilation
from hal.runtime.planning import (
    Explanation,
    Plan,
    Planner,
    explain,
    find_device,
    options_from,
    unknown_operations,
)
from hal.runtime.results import Result
from hal.runtime.warning import warn


class Runtime:
    """Runs models across `drivers`, of which the one named `cpu` is the fallback.

    The keywords of `plan`, `explain`, `compile` and `run` are the fields of `Options`. As a context
    manager, it closes its drivers at the end.
    """

    clock: VirtualClock
    """Virtual time. Executions advance it, and so can a test."""

    def __init__(self, drivers: Iterable[Driver], *, clock: VirtualClock | None = None) -> None:
        # Android lists devices in the order of discovery, and its CPU last.
        devices = sorted(map(GuardedDriver, drivers), key=lambda device: device.name == CPU)
        self._devices = {device.name: device for device in devices}
        if not devices:
            raise BadInput("a runtime needs at least one driver")
        if len({name.casefold() for name in self._devices}) != len(devices):
            names = ", ".join(device.name for device in devices)
            raise BadInput(f"a runtime needs drivers with different names, not [{names}]")

        simulated = [device.driver for device in devices if device.driver.clock is not None]
        own_clocks = (d.clock for d in simulated if isinstance(d.clock, VirtualClock))
        self.clock = clock or next(own_clocks, None) or VirtualClock()
        for driver in simulated:
            driver.clock = self.clock

    @property
    def devices(self) -> Mapping[str, Driver]:
        """The drivers by name, with the CPU last."""
        return {name: device.driver for name, device in self._devices.items()}

    def device_type(self, name: str) -> DeviceType:
        """A device's type as the NDK tells it; an invalid one raises OP_FAILED."""
        return self._devices[find_device(self._devices, name)].type

    def plan(self, model: Model, **options: Any) -> Plan:
        """Where each operation would run, without preparing anything."""
        return self._plan_ahead(model, options).plan

    def explain(self, model: Model, **options: Any) -> Explanation:
        """The plan, beside the CPU alone and beside what more support would gain."""
        return explain(self._plan_ahead(model, options))

    def compile(self, model: Model, **options: Any) -> Compilation:
        """Plan the model and prepare it on its devices, to execute any number of times.

        Unknown sizes, such as a dynamic batch, stay unknown, and most accelerators decline them.
        To fix them, compile `model.with_input_shapes()`.
        """
        if unknown := unknown_operations(_checked(model)):
            message = f"nnhal cannot compute {', '.join(unknown)}"
            raise InvalidModel(message, where=model.name or None)
        model.require_weights()
        planner = Planner(model, self._devices, options_from(options), predicts=False)
        planner.warn_of_idle_devices()
        return Compilation(planner, self.clock)

    def run(self, model: Model, *inputs: ArrayLike | None, **options: Any) -> Result:
        """Compile the model for these inputs and execute it once."""
        return self.compile(sized_for(_checked(model), inputs), **options).execute(*inputs)

    def close(self) -> None:
        """Close every driver, even if one of them raises."""
        with ExitStack() as closing:
            for device in self._devices.values():
                closing.callback(device.driver.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {', '.join(self._devices)}>"

    def _plan_ahead(self, model: Model, options: Mapping[str, Any]) -> Planner:
        planner = Planner(_checked(model), self._devices, options_from(options))
        # A plan is what is preferred, which a reader could mistake for what would happen now.
        for name in dict.fromkeys(step.device for step in planner.plan.steps):
            if (status := self._devices[name].status) is not DeviceStatus.AVAILABLE:
                state = describe_status(status)
                warn(f"{name} is {state}: its steps cannot run there until it is back")
        return planner


def devices_of(runtime: Runtime) -> Mapping[str, GuardedDriver]:
    """The devices in the form that a `Planner` takes."""
    return runtime._devices


def sized_for(model: Model, inputs: Sequence[ArrayLike | None]) -> Model:
    """The model with its inputs' unknown sizes set, so that its costs are for the real shapes."""
    values = checked_inputs(model, inputs)
    return model.with_input_shapes([None if value is None else value.shape for value in values])


def _checked(model: Model) -> Model:
    if not isinstance(model, Model):
        hint = "`drivers.load_model` reads one from a file or the zoo"
        raise BadInput(f"the model should be a `hal.Model`, not {type(model).__name__}", hint=hint)
    return model
