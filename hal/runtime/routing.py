"""The runtime's rules for step order, fallback and recovery, free of clocks and I/O.

A `Request` says "run this step there" and is told the outcome. Real execution drives it with calls
to drivers, and the simulator drives it in virtual time:

    request = router.begin()
    while (step := request.step) is not None:
        wait for request.delay_ns
        if request.must_prepare: prepare the step, then request.prepared()
        run the step, then request.succeeded(), or on any error request.failed(error)
    request.error is None, or why the request failed
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from hal.enums import DeviceStatus
from hal.errors import DeadObject, DeviceUnavailable, HalError, LoopTimeout
from hal.runtime.device import reconnecting
from hal.runtime.failures import (
    DeviceBusy,
    EmptyTensor,
    Fallback,
    FallbackKind,
    android_recompiles,
    as_reported,
    final_error,
    is_transient,
    loses_prepared_models,
)
from hal.runtime.options import CPU, FallbackMode, Recovery
from hal.runtime.plan import Step
from hal.runtime.planner import Planner
from hal.runtime.steps import Layouts

_AVAILABLE = DeviceStatus.AVAILABLE
_NEVER = -1
_LOST = -2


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


class _Preparation:
    """What is known of one step's prepared model."""

    __slots__ = ("finished", "restarts")

    def __init__(self) -> None:
        self.restarts = _NEVER
        """The device's count of restarts when it was prepared."""
        self.finished: Callable[[], bool] | None = None
        """Set while it is being prepared in the background."""


class _Leg:
    """A step's place in a route. Routes are linked lists, shared by all requests."""

    __slots__ = ("detour", "device", "following", "kind", "moves", "preparation", "step", "tried")

    def __init__(
        self,
        step: Step,
        device: DeviceState,
        preparation: _Preparation,
        following: _Leg | None,
        kind: FallbackKind | None,
        tried: frozenset[str],
    ) -> None:
        self.step = step
        self.device = device
        self.preparation = preparation
        self.following = following
        self.kind = kind
        self.tried = tried
        self.detour: tuple[_Leg | None, list[Step]] | None = None
        self.moves: dict[str, _Leg] | None = None


class Router:
    """One compilation's routes, and what it has prepared. It is not thread-safe."""

    def __init__(self, planner: Planner, host: Host) -> None:
        self.planner = planner
        self.plan = planner.plan
        self.options = planner.options
        self.fallback = planner.selection.fallback
        self.fallbacks: tuple[Fallback, ...] = ()
        """Fallbacks at compilation, which every request inherits."""
        self._host = host
        self._preparations: dict[tuple[str, tuple[int, ...]], _Preparation] = {}
        self._everything = tuple(range(len(planner.model.operations)))
        self._first = self._route(self.plan.steps, None, None, frozenset())
        if missing := planner.selection.missing:
            source = str(missing.where)
            self.fallbacks = (Fallback(source, CPU, self._everything, "compile", missing),)

    def compile(self) -> None:
        """Prepare the plan ahead of any request. Without this, requests prepare what they need."""
        causes: list[tuple[str, HalError]] = []
        while failure := self._prepare_plan():
            step, error = failure
            causes.append((step.device, as_reported(error)))
            steps = self._replan({device for device, _ in causes}, error)
            if not steps:
                raise final_error(causes)
            moved = self._everything if self.fallback is FallbackMode.CPU else step.operations
            self.fallbacks += _events(step.device, steps, moved, "compile", causes[-1][1])
            self.plan = self.planner.plan_of(steps)
            self._first = self._route(steps, None, None, frozenset())
        if self.fallback is FallbackMode.NEXT:
            self._prepare_standby()

    def begin(self) -> Request:
        return Request(self)

    def _prepare_plan(self) -> tuple[Step, HalError] | None:
        for leg in _legs(self._first):
            if leg.device.status is not _AVAILABLE:
                if self.options.recovery is Recovery.AUTO:
                    leg.preparation.restarts = _LOST
            elif error := self._prepare_now(leg):
                return leg.step, error
        return None

    def _prepare_standby(self) -> None:
        """Make the first detours ready too, so that taking one does not wait for a compiler."""
        for planned in _legs(self._first):
            if planned.step.device == CPU:
                continue
            for leg in _legs(self._detour(planned)[0], until=planned.following):
                if leg.device.status is _AVAILABLE:
                    self._prepare_now(leg)

    def _prepare_now(self, leg: _Leg) -> HalError | None:
        if leg.preparation.restarts != leg.device.restarts:
            try:
                reconnecting(lambda: self._host.prepare(leg.step))
            except HalError as error:
                return error
            leg.preparation.restarts = leg.device.restarts
        return None

    def _replan(self, failed: set[str], error: HalError) -> list[Step]:
        if self.fallback is FallbackMode.NEXT:
            steps = []
            for step in self.plan.steps:
                moved = step.device in failed
                others = self.planner.steps_without(step.operations, failed) if moved else [step]
                if not others:
                    return []
                steps += others
            return steps
        already_whole = CPU in failed and len(self.plan.steps) == 1
        if self.fallback is FallbackMode.NONE or already_whole:
            return []
        return self._on_cpu(self._everything) if android_recompiles(self.plan.model, error) else []

    def _on_cpu(self, operations: tuple[int, ...]) -> list[Step]:
        possible = self.planner.can_run(CPU, operations)
        return [self.planner.maker.step(CPU, operations)] if possible else []

    def _detour(self, leg: _Leg) -> tuple[_Leg | None, list[Step]]:
        """The route to take when `leg` fails, and the steps on it that stand in for the leg's."""
        if leg.detour is None:
            step, tried = leg.step, leg.tried | {leg.step.device}
            several = len(self.plan.steps) > 1
            if self.fallback is FallbackMode.NONE or leg.kind == "full":
                leg.detour = None, []
            elif self.fallback is FallbackMode.NEXT:
                steps = self.planner.steps_without(step.operations, tried)
                leg.detour = self._route(steps, leg.following, "next", tried), steps
            elif step.device == CPU:
                leg.detour = self._full_detour() if several else (None, [])
            elif several:
                steps = self._on_cpu(step.operations)
                leg.detour = self._route(steps, leg.following, "partial", tried), steps
            else:
                leg.detour = self._full_detour()
        return leg.detour

    def _full_detour(self) -> tuple[_Leg | None, list[Step]]:
        steps = self._on_cpu(self._everything)
        return self._route(steps, None, "full", frozenset()), steps

    def _route(
        self,
        steps: Sequence[Step],
        following: _Leg | None,
        kind: FallbackKind | None,
        tried: frozenset[str],
    ) -> _Leg | None:
        """The first leg of a route through `steps` and on to `following`; None without steps."""
        if not steps:
            return None
        for step in reversed(steps):
            # Android compiles its CPU fallback anew each time, so that is never remembered.
            preparation = _Preparation()
            if kind not in ("partial", "full"):
                key = (step.device, step.operations)
                preparation = self._preparations.setdefault(key, preparation)
            device = self._host.device_state(step.device)
            following = _Leg(step, device, preparation, following, kind, tried)
        return following

    def _obstacle(self, leg: _Leg) -> HalError | None:
        """Why a request should not try `leg` now. It may start a preparation in the background."""
        status, restarts, preparation = leg.device.status, leg.device.restarts, leg.preparation
        lost = preparation.restarts not in (restarts, _NEVER)
        if lost and self.options.recovery is Recovery.NEVER:
            return DeadObject("the driver died after the model was compiled", hint="compile again")
        if status is not _AVAILABLE:
            kind = DeviceBusy if status is DeviceStatus.BUSY else DeviceUnavailable
            return kind(f"the device is {status.name}")
        if lost and self._detour(leg)[0] is not None:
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

    def _forget(self, device: str) -> None:
        for (name, _), preparation in self._preparations.items():
            if name == device and preparation.restarts != _NEVER:
                preparation.restarts, preparation.finished = _LOST, None

    def _moves(self, leg: _Leg) -> dict[str, _Leg]:
        if leg.moves is None:
            operations, choices = leg.step.operations, self.planner.choices
            leg.moves = {}
            for device in self.planner.selection.candidates:
                if device not in leg.tried and all(device in choices[i] for i in operations):
                    step = self.planner.maker.step(device, operations)
                    moved = self._route([step], leg.following, leg.kind, leg.tried)
                    assert moved is not None
                    leg.moves[device] = leg if device == leg.step.device else moved
        return leg.moves


class Request:
    """One execution's way through the steps."""

    __slots__ = (
        "_causes",
        "_layouts",
        "_leg",
        "_retries",
        "_router",
        "delay_ns",
        "error",
        "fallbacks",
        "step",
    )

    step: Step | None
    """What to run next; None once the request is over."""
    error: HalError | None
    delay_ns: int
    """The back-off to wait before running `step`."""
    fallbacks: tuple[Fallback, ...]
    _leg: _Leg

    def __init__(self, router: Router) -> None:
        self._router = router
        self._causes: tuple[tuple[str, HalError], ...] = ()
        maker = router.planner.maker
        self._layouts = Layouts(maker) if maker.mixes_layouts else None
        self.error = None
        self.fallbacks = router.fallbacks
        self._enter(router._first)

    @property
    def must_prepare(self) -> bool:
        """Whether `step` has to be prepared before it runs. Ask when it is about to start."""
        return self._leg.preparation.restarts != self._leg.device.restarts

    @property
    def is_fallback(self) -> bool:
        """Whether `step` stands in for one that failed."""
        return self._leg.kind is not None

    @property
    def starts_over(self) -> bool:
        """Whether `step` is the whole model again, so that earlier steps were wasted."""
        return self._leg.kind == "full"

    def prepared(self) -> None:
        if self._leg.kind not in ("partial", "full"):
            self._leg.preparation.restarts = self._leg.device.restarts

    def succeeded(self) -> None:
        if self._layouts and self.step:
            self._layouts.record(self.step)
        self._enter(self._leg.following)

    def failed(self, error: HalError) -> None:
        error = as_reported(error)
        if loses_prepared_models(error):
            self._router._forget(self._leg.step.device)
        self._enter_after(error)

    def alternatives(self) -> dict[str, Step]:
        """The devices that are up and could take `step` whole, for a scheduler to choose from."""
        moves = self._router._moves(self._leg)
        return {
            device: leg.step
            for device, leg in moves.items()
            if leg is self._leg or self._router._obstacle(leg) is None
        }

    def move_to(self, device: str) -> None:
        """Run `step` on one of its `alternatives`. That is a choice, not a fallback."""
        self._enter(self._router._moves(self._leg)[device])

    def _enter(self, leg: _Leg | None) -> None:
        self.delay_ns = self._retries = 0
        if leg is None:
            self.step = None
            return
        self._leg = leg
        self.step = self._layouts.with_permutes(leg.step) if self._layouts else leg.step
        device, preparation = leg.device, leg.preparation
        ready = preparation.restarts == device.restarts and preparation.finished is None
        if not (ready and device.status is _AVAILABLE) and (cause := self._router._obstacle(leg)):
            self._enter_after(cause)

    def _enter_after(self, error: HalError) -> None:
        router, leg = self._router, self._leg
        if is_transient(error) and self._retries < router.options.retries:
            self.delay_ns = router.options.backoff_ns << self._retries
            self._retries += 1
            return

        source = leg.step.device
        self._causes += ((source, error),)
        if isinstance(error, LoopTimeout):
            detour, steps = None, list[Step]()
        elif isinstance(error, EmptyTensor) and router.fallback is FallbackMode.CPU:
            detour, steps = router._full_detour()
        else:
            detour, steps = router._detour(leg)
        if detour is None or detour.kind is None:
            self.step, self.error = None, final_error(self._causes)
            return
        moved = steps[0].operations if detour.kind == "full" else leg.step.operations
        self.fallbacks += _events(source, steps, moved, detour.kind, error)
        self._enter(detour)


def _legs(leg: _Leg | None, until: _Leg | None = None) -> Iterator[_Leg]:
    while leg is not None and leg is not until:
        yield leg
        leg = leg.following


def _events(
    source: str, steps: Sequence[Step], moved: Sequence[int], kind: FallbackKind, cause: HalError
) -> tuple[Fallback, ...]:
    """One event for each device that takes over some of the `moved` operations."""
    if len(steps) == 1:
        return (Fallback(source, steps[0].device, tuple(moved), kind, cause),)
    wanted = set(moved)
    taken: dict[str, list[int]] = {}
    for step in steps:
        taken.setdefault(step.device, []).extend(wanted.intersection(step.operations))
    return tuple(
        Fallback(source, target, tuple(sorted(operations)), kind, cause)
        for target, operations in taken.items()
        if operations
    )
