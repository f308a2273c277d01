"""The ways through a plan: its steps, a detour round each, and what is prepared for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from hal.enums import CPU, DeviceStatus
from hal.errors import HalError
from hal.runtime.machine.failures import FallbackKind
from hal.runtime.machine.transitions import State
from hal.runtime.planning import FallbackMode, Planner, Step

# Values of `Preparation.restarts` that no device's count can equal.
NEVER_PREPARED = -1
LOST = -2


class DeviceState:
    """What a host has seen of a device."""

    def __init__(self, status: DeviceStatus = DeviceStatus.UNKNOWN, restarts: int = 0) -> None:
        self.update(status, restarts)

    def update(self, status: DeviceStatus, restarts: int) -> None:
        self.status, self.restarts = status, restarts
        self.life = restarts if status is DeviceStatus.AVAILABLE else None
        """Which of its lives it is in, if it takes work."""


@dataclass(slots=True)
class Preparation:
    """What is known of one step's prepared model."""

    restarts: int = NEVER_PREPARED
    """The device's count of restarts when it was prepared."""
    ready_ns: int = 0
    """When it can be used, if it was prepared while requests went elsewhere."""
    life: int = NEVER_PREPARED
    """The `DeviceState.life` in which it is known to be ready."""

    def note(self, restarts: int, ready_ns: int = 0) -> None:
        self.restarts, self.ready_ns = restarts, ready_ns
        self.life = NEVER_PREPARED if ready_ns else restarts


@dataclass(slots=True, eq=False)
class Leg:
    """A step, and the way by which it was reached. All requests share these."""

    step: Step
    device: DeviceState
    kind: FallbackKind | None
    """The fallback that leads here; None on the plan itself."""
    tried: frozenset[str]
    """The devices that have failed on the way here."""
    never_empty: frozenset[int]
    """The outputs that Android could not hand on to another step if they were empty."""
    is_doomed: bool
    """Whether the shapes show that one of those is empty."""
    preparation: Preparation = field(default_factory=Preparation)
    # `Routes` fills these in when they are first asked for.
    detour: Sequence[Leg] | None = None
    moves: Sequence[Leg] | None = None

    @property
    def is_remembered(self) -> bool:
        """Android compiles its CPU fallback anew each time."""
        return self.kind not in ("partial", "full")


class Branch:
    """A line of work, which takes one step after another. A host may derive from it."""

    command: State
    step: Step
    """What the command is about."""
    delay_ns: int
    """How long a `wait` is."""
    error: HalError | None
    """Why the last call on the device does not count, if it does not."""
    retries: int
    leg: Leg

    @property
    def starts_over(self) -> bool:
        """Whether `step` is the whole model again, so that earlier steps were in vain."""
        return self.leg.kind == "full"


class Trial(Branch):
    """It finds out whether one leg can be made ready, and leads nowhere."""

    def __init__(self, leg: Leg) -> None:
        self.command, self.leg, self.step = "check", leg, leg.step
        self.error, self.retries = None, 0


class Routes:
    """Makes one compilation's legs as they are needed."""

    def __init__(self, planner: Planner, states: Mapping[str, DeviceState]) -> None:
        self._states = defaultdict(DeviceState, states)
        self._planner = planner
        self._preparations: dict[tuple[str, tuple[int, ...]], Preparation] = {}
        self.everything = tuple(range(len(planner.model.operations)))
        self.follow(planner.plan.steps)

    def follow(self, steps: Sequence[Step]) -> None:
        """Make `steps` the plan."""
        self.planned = self._legs(steps, None, frozenset())

    def on_cpu(self, operations: tuple[int, ...]) -> list[Step]:
        """One step for these operations on the CPU, or none if it cannot run them."""
        possible = self._planner.can_run(CPU, operations)
        return [self._planner.maker.step(CPU, operations)] if possible else []

    def detour(self, leg: Leg) -> Sequence[Leg]:
        """What stands in for `leg` when it fails, if anything does."""
        if leg.detour is None:
            leg.detour = self._find_detour(leg)
        return leg.detour

    def full_detour(self) -> Sequence[Leg]:
        return self._legs(self.on_cpu(self.everything), "full", frozenset())

    def moves(self, leg: Leg) -> Sequence[Leg]:
        """The same operations on each other device that could take them all."""
        if leg.moves is None:
            operations, planner = leg.step.operations, self._planner
            steps = [
                planner.maker.step(device, operations)
                for device in planner.selection.candidates
                if device not in (leg.step.device, *leg.tried)
                and all(device in planner.choices[index] for index in operations)
                and planner.can_run(device, operations)
            ]
            leg.moves = self._legs(steps, leg.kind, leg.tried)
        return leg.moves

    def forget(self, device: str) -> None:
        """Note that a device has lost its prepared models."""
        for (name, _), preparation in self._preparations.items():
            if name == device and preparation.restarts != NEVER_PREPARED:
                preparation.note(LOST)

    def _find_detour(self, leg: Leg) -> Sequence[Leg]:
        step, tried = leg.step, leg.tried | {leg.step.device}
        fallback, is_only_step = self._planner.selection.fallback, len(self.planned) == 1
        if fallback is FallbackMode.NONE or leg.kind == "full":
            return ()
        if fallback is FallbackMode.NEXT:
            return self._legs(self._planner.steps_without(step.operations, tried), "next", tried)
        if step.device == CPU:
            return () if is_only_step else self.full_detour()
        if is_only_step:
            return self.full_detour()
        return self._legs(self.on_cpu(step.operations), "partial", tried)

    def _legs(
        self, steps: Sequence[Step], kind: FallbackKind | None, tried: frozenset[str]
    ) -> list[Leg]:
        legs = [Leg(s, self._states[s.device], kind, tried, *self._handed_on(s)) for s in steps]
        for leg in legs:
            if leg.is_remembered:
                key = (leg.step.device, leg.step.operations)
                leg.preparation = self._preparations.setdefault(key, leg.preparation)
        return legs

    def _handed_on(self, step: Step) -> tuple[frozenset[int], bool]:
        """A leg's `never_empty` and `is_doomed`. `next` is not Android's, and has no such limit."""
        if self._planner.selection.fallback is FallbackMode.NEXT:
            return frozenset(), False
        consumers, own = self._planner.model.main.consumers, set(step.operations)
        outputs = [o for o in step.work.outputs if not own.issuperset(consumers[o.index])]
        return frozenset(o.index for o in outputs), any(0 in (o.shape or ()) for o in outputs)
