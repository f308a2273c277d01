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

from collections.abc import Sequence

from hal.enums import DeviceStatus
from hal.errors import DeviceUnavailable, HalError, LoopTimeout
from hal.runtime.device import reconnecting
from hal.runtime.machine.failures import (
    EmptyTensor,
    Fallback,
    FallbackKind,
    android_recompiles,
    as_reported,
    final_error,
    is_transient,
    loses_prepared_models,
)
from hal.runtime.machine.routes import LOST, Detour, Host, Leg, Routes, legs
from hal.runtime.options import CPU, FallbackMode, Recovery
from hal.runtime.planning.plan import Step
from hal.runtime.planning.planner import Planner
from hal.runtime.planning.steps import Layouts

_AVAILABLE = DeviceStatus.AVAILABLE


class Router:
    """One compilation: it prepares the plan and begins requests. It is not thread-safe."""

    def __init__(self, planner: Planner, host: Host) -> None:
        self.planner = planner
        self.plan = planner.plan
        self.options = planner.options
        self.fallback = planner.selection.fallback
        self.fallbacks: tuple[Fallback, ...] = ()
        """Fallbacks at compilation, which every request inherits."""
        self._host = host
        self.routes = Routes(planner, host, self.plan.steps)
        self._everything = self.routes.everything
        if missing := planner.selection.missing:
            event = Fallback(missing.name, CPU, self._everything, "compile", missing.cause)
            self.fallbacks = (event,)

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
            self.routes.follow(steps)
        if self.fallback is FallbackMode.NEXT:
            self._prepare_standby()

    def begin(self, fenced: bool = False) -> Request:
        """As on Android, the CPU fallback of a `fenced` request is never partial."""
        return Request(self, fenced)

    def _prepare_plan(self) -> tuple[Step, HalError] | None:
        for leg in legs(self.routes.first):
            if leg.device.status is not _AVAILABLE:
                if self.options.recovery is Recovery.AUTO:
                    leg.preparation.restarts = LOST
            elif error := self._prepare_now(leg):
                if not self._waits_for_recovery(leg, error):
                    return leg.step, error
                leg.preparation.restarts = LOST
        return None

    def _waits_for_recovery(self, leg: Leg, error: HalError) -> bool:
        """Whether the step keeps its device, which was down and had nothing against the model."""
        return (
            self.fallback is FallbackMode.NEXT
            and self.options.recovery is Recovery.AUTO
            and (isinstance(error, DeviceUnavailable) or loses_prepared_models(error))
            and self.routes.detour(leg).first is not None
        )

    def _prepare_standby(self) -> None:
        """Make the first detours ready too, so that taking one does not wait for a compiler."""
        for planned in legs(self.routes.first):
            if planned.step.device == CPU:
                continue
            for leg in legs(self.routes.detour(planned).first, until=planned.following):
                if leg.device.status is _AVAILABLE:
                    self._prepare_now(leg)

    def _prepare_now(self, leg: Leg) -> HalError | None:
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
        recompiles = android_recompiles(self.plan.model, error)
        return self.routes.on_cpu(self._everything) if recompiles else []


class Request:
    """One execution's way through the steps."""

    __slots__ = (
        "_causes",
        "_fenced",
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
    _leg: Leg

    def __init__(self, router: Router, fenced: bool) -> None:
        self._router = router
        self._fenced = fenced
        self._causes: tuple[tuple[str, HalError], ...] = ()
        maker = router.planner.maker
        self._layouts = Layouts(maker) if maker.mixes_layouts else None
        self.error = None
        self.fallbacks = router.fallbacks
        self._enter(router.routes.first)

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
        if self._leg.is_remembered:
            self._leg.preparation.restarts = self._leg.device.restarts

    def succeeded(self) -> None:
        if self._layouts and self.step:
            self._layouts.record(self.step)
        self._enter(self._leg.following)

    def failed(self, error: HalError) -> None:
        error = as_reported(error)
        if loses_prepared_models(error):
            self._router.routes.forget(self._leg.step.device)
        self._enter_after(error)

    def alternatives(self) -> dict[str, Step]:
        """The devices that are up and could take `step` whole, for a scheduler to choose from."""
        moves = self._router.routes.moves(self._leg)
        return {
            device: leg.step
            for device, leg in moves.items()
            if leg is self._leg or self._router.routes.obstacle(leg) is None
        }

    def move_to(self, device: str) -> None:
        """Run `step` on one of its `alternatives`. That is a choice, not a fallback."""
        self._enter(self._router.routes.moves(self._leg)[device])

    def _enter(self, leg: Leg | None) -> None:
        self.delay_ns = self._retries = 0
        if leg is None:
            self.step = None
            return
        self._leg = leg
        self.step = self._layouts.with_permutes(leg.step) if self._layouts else leg.step
        device, preparation = leg.device, leg.preparation
        ready = preparation.restarts == device.restarts and preparation.finished is None
        if ready and device.status is _AVAILABLE:
            return
        if cause := self._router.routes.obstacle(leg):
            self._enter_after(cause)

    def _enter_after(self, error: HalError) -> None:
        router, leg = self._router, self._leg
        if is_transient(error) and self._retries < router.options.retries:
            self.delay_ns = router.options.backoff_ns << self._retries
            self._retries += 1
            return

        source = leg.step.device
        self._causes += ((source, error),)
        detour, steps = self._detour_after(error)
        if detour is None or detour.kind is None:
            self.step, self.error = None, final_error(self._causes)
            return
        moved = steps[0].operations if detour.kind == "full" else leg.step.operations
        self.fallbacks += _events(source, steps, moved, detour.kind, error)
        self._enter(detour)

    def _detour_after(self, error: HalError) -> Detour:
        routes = self._router.routes
        if isinstance(error, LoopTimeout):
            return Detour()
        detour = routes.detour(self._leg)
        is_partial = detour.first is not None and detour.first.kind == "partial"
        if is_partial and (self._fenced or isinstance(error, EmptyTensor)):
            return routes.full_detour()
        return detour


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
