"""The routes that requests take through a plan: its steps, and a detour round each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from hal.enums import DeviceStatus
from hal.errors import DeadObject, DeviceBusy, DeviceUnavailable, HalError
from hal.runtime.device import describe_status
from hal.runtime.machine.failures import FallbackKind, as_reported
from hal.runtime.options import CPU, FallbackMode, Recovery
from hal.runtime.planning.plan import Step
from hal.runtime.planning.planner import Planner

# Values of `Preparation.restarts` that no device's count can equal.
NEVER_PREPARED = -1
LOST = -2


class DeviceState(Protocol):
    """A live view of a device. Plain attributes will do."""

    @property
    def status(self) -> DeviceStatus: ...

    @property
    def restarts(self) -> int: ...


class Host(Protocol):
    """What the rules need of the world."""

    def device_state(self, device: str) -> DeviceState: ...

    def prepare(self, step: Step) -> Callable[[], bool]:
        """Prepare a step outside any request, or raise. The result tells when it has finished."""


class Preparation:
    """What is known of one step's prepared model."""

    __slots__ = ("finished", "restarts")

    def __init__(self) -> None:
        self.restarts = NEVER_PREPARED
        """The device's count of restarts when it was prepared."""
        self.finished: Callable[[], bool] | None = None
        """Set while it is being prepared in the background."""


class Leg:
    """A step's place in a route. Routes are linked lists, shared by all requests."""

    __slots__ = ("detour", "device", "following", "kind", "moves", "preparation", "step", "tried")

    def __init__(
        self,
        step: Step,
        device: DeviceState,
        preparation: Preparation,
        following: Leg | None,
        kind: FallbackKind | None,
        tried: frozenset[str],
    ) -> None:
        self.step = step
        self.device = device
        self.preparation = preparation
        self.following = following
        self.kind = kind
        """The fallback that leads here; None on the plan itself."""
        self.tried = tried
        """The devices that have failed on the way here."""
        # `Routes` fills these in when they are first asked for.
        self.detour: Detour | None = None
        self.moves: dict[str, Leg] | None = None

    @property
    def is_remembered(self) -> bool:
        """Android compiles its CPU fallback anew each time."""
        return self.kind not in ("partial", "full")


class Detour(NamedTuple):
    first: Leg | None = None
    """None if there is nowhere to go."""
    steps: Sequence[Step] = ()
    """The steps that stand in for the failed one."""


class Routes:
    """Makes one compilation's legs as they are needed, and knows what is prepared."""

    def __init__(self, planner: Planner, host: Host, steps: Sequence[Step]) -> None:
        self._planner = planner
        self._host = host
        self._preparations: dict[tuple[str, tuple[int, ...]], Preparation] = {}
        self.everything = tuple(range(len(planner.model.operations)))
        self.follow(steps)

    def follow(self, steps: Sequence[Step]) -> None:
        """Make `steps` the plan."""
        self._has_several_steps = len(steps) > 1
        self.first = self._route(steps, None, None, frozenset())

    def on_cpu(self, operations: tuple[int, ...]) -> list[Step]:
        """One step for these operations on the CPU, or none if it cannot run them."""
        possible = self._planner.can_run(CPU, operations)
        return [self._planner.maker.step(CPU, operations)] if possible else []

    def detour(self, leg: Leg) -> Detour:
        """The way to go when `leg` fails."""
        if leg.detour is None:
            leg.detour = self._find_detour(leg)
        return leg.detour

    def full_detour(self) -> Detour:
        steps = self.on_cpu(self.everything)
        return Detour(self._route(steps, None, "full", frozenset()), steps)

    def moves(self, leg: Leg) -> dict[str, Leg]:
        """The same place in the route, on each device that could take the whole step."""
        if leg.moves is None:
            operations, planner = leg.step.operations, self._planner
            leg.moves = {}
            for device in planner.selection.candidates:
                supported = all(device in planner.choices[index] for index in operations)
                if device == leg.step.device:
                    leg.moves[device] = leg
                elif supported and device not in leg.tried:
                    step = planner.maker.step(device, operations)
                    leg.moves[device] = self._leg(step, leg.following, leg.kind, leg.tried)
        return leg.moves

    def obstacle(self, leg: Leg) -> HalError | None:
        """Why a request should not try `leg` now. It may start a preparation in the background."""
        status, restarts, preparation = leg.device.status, leg.device.restarts, leg.preparation
        lost = preparation.restarts not in (restarts, NEVER_PREPARED)
        if lost and self._planner.options.recovery is Recovery.NEVER:
            return DeadObject("the driver died after the model was compiled", hint="compile again")
        if status is not DeviceStatus.AVAILABLE:
            kind = DeviceBusy if status is DeviceStatus.BUSY else DeviceUnavailable
            return kind(f"the device is {describe_status(status)}")
        if lost and self.detour(leg).first is not None:
            try:
                preparation.finished = self._host.prepare(leg.step)
            except HalError as error:
                return as_reported(error)
            preparation.restarts = restarts
        if preparation.finished is not None:
            if not preparation.finished():
                return DeviceUnavailable("the device is back, and still preparing the model")
            preparation.finished = None
        return None

    def forget(self, device: str) -> None:
        """Note that a device has lost its prepared models."""
        for (name, _), preparation in self._preparations.items():
            if name == device and preparation.restarts != NEVER_PREPARED:
                preparation.restarts, preparation.finished = LOST, None

    def _find_detour(self, leg: Leg) -> Detour:
        step, tried = leg.step, leg.tried | {leg.step.device}
        fallback = self._planner.selection.fallback
        if fallback is FallbackMode.NONE or leg.kind == "full":
            return Detour()
        if fallback is FallbackMode.NEXT:
            steps = self._planner.steps_without(step.operations, tried)
            return Detour(self._route(steps, leg.following, "next", tried), steps)
        if step.device == CPU:
            return self.full_detour() if self._has_several_steps else Detour()
        if not self._has_several_steps:
            return self.full_detour()
        steps = self.on_cpu(step.operations)
        return Detour(self._route(steps, leg.following, "partial", tried), steps)

    def _route(
        self,
        steps: Sequence[Step],
        following: Leg | None,
        kind: FallbackKind | None,
        tried: frozenset[str],
    ) -> Leg | None:
        """The first leg of a route through `steps` and on to `following`; None without steps."""
        for step in reversed(steps):
            following = self._leg(step, following, kind, tried)
        return following if steps else None

    def _leg(
        self, step: Step, following: Leg | None, kind: FallbackKind | None, tried: frozenset[str]
    ) -> Leg:
        device = self._host.device_state(step.device)
        leg = Leg(step, device, Preparation(), following, kind, tried)
        if leg.is_remembered:
            key = (step.device, step.operations)
            leg.preparation = self._preparations.setdefault(key, leg.preparation)
        return leg


def legs(leg: Leg | None, until: Leg | None = None) -> Iterator[Leg]:
    while leg is not None and leg is not until:
        yield leg
        leg = leg.following
