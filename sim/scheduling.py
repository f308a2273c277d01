"""Schedulers: they choose, as each step becomes ready, where and when it runs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from hal import BadInput, DeviceStatus, Priority
from hal.names import canonical, suggest
from hal.plugins import create_instance, names_class


class ReadyStep(NamedTuple):
    """A request's next step, which a scheduler is asked to place."""

    stream: str
    request: int
    """Its number in the stream."""
    arrival_ns: int
    deadline_ns: int | None
    """The time at which it becomes late."""
    priority: Priority
    planned: str
    """The device that the plan, or the fallback, has for it."""
    estimates_ns: Mapping[str, int]
    """The devices that are up and could take it, and how long each is thought to need."""


class DeviceView(NamedTuple):
    """What a scheduler sees of a device."""

    status: DeviceStatus
    idle_cores: int
    queued: int
    """The steps that wait for it."""
    wait_ns: int
    """How long a step sent now is thought to wait, if nothing overtakes."""
    temperature_c: float | None
    """None unless the device has `thermal`."""
    speed: float
    """Below 1 while it is throttled."""


@dataclass(frozen=True)
class Dispatch:
    """Send the step to this device's queue."""

    device: str


@dataclass(frozen=True)
class Wait:
    """Ask again after this long or, by default, when any device finishes a step or changes."""

    duration_ns: int | None = None


@dataclass(frozen=True)
class Drop:
    """Give the request up."""


Decision = Dispatch | Wait | Drop
"""What a scheduler returns."""


class Scheduler(Protocol):
    """Chooses where and when each step runs. Streams that name the same one share it.

    A class is called, with no arguments, for each replication. An instance serves them all.
    """

    def decide(self, step: ReadyStep, now_ns: int, devices: Mapping[str, DeviceView]) -> Decision:
        """What to do with `step` now."""


class EarliestFinish:
    """Sends each step to the device that is expected to finish it first."""

    def decide(self, step: ReadyStep, now_ns: int, devices: Mapping[str, DeviceView]) -> Decision:
        def finish(name: str) -> tuple[float, bool]:
            device = devices[name]
            return device.wait_ns + step.estimates_ns[name] / device.speed, name != step.planned

        return Dispatch(min(step.estimates_ns, key=finish))


_BUILT_IN = {"plan": None, "earliest_finish": EarliestFinish}


def check_scheduler(spec: str) -> None:
    """Refuse a name that is neither built in nor that of a user's class. This runs no code."""
    if canonical(spec).lower() not in _BUILT_IN and not names_class(spec):
        hint = suggest(spec, _BUILT_IN)
        if spec.endswith(".py"):
            hint = f"name the class too, as in `{spec}:MyScheduler`"
        raise BadInput(f"unknown scheduler `{spec}`", hint=hint)


def create_scheduler(spec: str | Scheduler | type[Scheduler]) -> Scheduler | None:
    """None stands for `plan`, under which every step goes straight to its planned device."""
    if isinstance(spec, type):
        return spec()
    if not isinstance(spec, str):
        return spec
    if not names_class(spec):
        built_in = _BUILT_IN[canonical(spec).lower()]
        return built_in() if built_in else None
    scheduler: Scheduler = create_instance(spec)
    if not callable(getattr(scheduler, "decide", None)):
        raise BadInput("has no method `decide(step, now_ns, devices)`", where=spec)
    return scheduler
