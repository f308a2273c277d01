"""The machine of one compilation: it has the plan prepared, and begins requests."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence

from hal.enums import CPU, DeviceStatus
from hal.errors import DeadObject, DeviceUnavailable, HalError
from hal.runtime.machine.failures import (
    Fallback,
    android_recompiles,
    as_reported,
    fallback_events,
    final_error,
    loses_prepared_models,
)
from hal.runtime.machine.parallel import ParallelRequest
from hal.runtime.machine.recurring import RecurringRequest
from hal.runtime.machine.request import B, Request
from hal.runtime.machine.routes import LOST, Branch, DeviceState, Leg, Routes, Trial
from hal.runtime.machine.transitions import COMPILATION
from hal.runtime.planning import Executor, FallbackMode, Planner, Recovery, Step


class Machine:
    """It is not thread-safe, and nor are its requests among themselves."""

    def __init__(self, planner: Planner, states: Mapping[str, DeviceState] | None = None) -> None:
        """A host that gives `states` keeps them up to date, and is asked to `check` less often."""
        self.plan = planner.plan
        self.fallbacks: tuple[Fallback, ...] = ()
        """Fallbacks at compilation, which every request inherits."""
        self._planner = planner
        self._fallback = planner.selection.fallback
        self._recovers = planner.options.recovery is Recovery.AUTO
        is_parallel = planner.options.executor is Executor.PARALLEL
        self._kind = ParallelRequest if is_parallel else Request
        self._routes = Routes(planner, states or {})
        if missing := planner.selection.missing:
            everything = self._routes.everything
            self.fallbacks = (Fallback(missing.name, CPU, everything, "compile", missing.cause),)

    def compile(self, *, scheduled: bool = False) -> Iterator[Trial]:
        """Prepare the plan ahead of any request. Without this, requests prepare what they need.

        The host takes each trial to `done` before it asks for the next. If requests will be
        `scheduled`, every device that a step could move to is prepared too.
        """
        causes: list[tuple[str, HalError]] = []
        while failure := (yield from self._prepare_plan()):
            step, error = failure
            causes.append((step.device, error))
            steps = self._replan({device for device, _ in causes}, error)
            if not steps:
                raise final_error(causes)
            whole = self._fallback is FallbackMode.CPU
            moved = self._routes.everything if whole else step.operations
            self.fallbacks += fallback_events(step.device, steps, moved, "compile", error)
            self.plan = self._planner.plan_of(steps)
            self._routes.follow(steps)
        yield from map(Trial, self._stand_ins(scheduled))

    def request(self, fenced: bool = False) -> Request:
        """As on Android, the CPU fallback of a `fenced` request is never partial."""
        return self._kind(self._planner, self._routes, self.fallbacks, fenced)

    def recurring_request(self) -> RecurringRequest:
        return RecurringRequest(self._planner, self._routes, self.fallbacks, fenced=False)

    def has_deadline(self, branch: Branch) -> bool:
        """A deadline is for the listed device, and not for the CPU that stands in for it."""
        return branch.step.device in self._planner.selection.listed

    def found(self, branch: B, device: DeviceState, now_ns: int) -> Sequence[B]:
        preparation = branch.leg.preparation
        if device.status is DeviceStatus.AVAILABLE:
            has_model = preparation.restarts == device.restarts
            return _after(branch, "has model" if has_model else "lacks model")
        if self._recovers and branch.leg in self._routes.planned:
            preparation.note(LOST)
        return _after(branch, "down")

    def prepared(self, branch: B, restarts: int, ready_ns: int) -> Sequence[B]:
        """A compilation is over before the first request, however long it took."""
        branch.leg.preparation.note(restarts)
        return _after(branch, "prepared")

    def failed(self, branch: B, error: HalError) -> Sequence[B]:
        # As Android does, connect once more to a driver that was found dead.
        if isinstance(error, DeadObject) and not branch.retries:
            branch.retries = 1
            return _after(branch, "driver died")
        branch.error = as_reported(error)
        return _after(branch, "error")

    def _prepare_plan(self) -> Generator[Trial, None, tuple[Step, HalError] | None]:
        for leg in self._routes.planned:
            yield (trial := Trial(leg))
            if trial.error:
                if not self._waits_for_recovery(leg, trial.error):
                    return leg.step, trial.error
                leg.preparation.note(LOST)
        return None

    def _waits_for_recovery(self, leg: Leg, error: HalError) -> bool:
        """Whether the step keeps its device, which was down and had nothing against the model."""
        return (
            self._fallback is FallbackMode.NEXT
            and self._recovers
            and (isinstance(error, DeviceUnavailable) or loses_prepared_models(error))
            and bool(self._routes.detour(leg))
        )

    def _stand_ins(self, scheduled: bool) -> Iterator[Leg]:
        """What is made ready beside the plan, so that turning to it waits for no compiler."""
        routes = self._routes
        for leg in routes.planned:
            if self._fallback is FallbackMode.NEXT and leg.step.device != CPU:
                yield from routes.detour(leg)
        for leg in routes.planned if scheduled else ():
            yield from routes.moves(leg)

    def _replan(self, failed: set[str], error: HalError) -> list[Step]:
        if self._fallback is FallbackMode.NEXT:
            steps = []
            for step in self.plan.steps:
                moved = step.device in failed
                others = self._planner.steps_without(step.operations, failed) if moved else [step]
                if not others:
                    return []
                steps += others
            return steps
        already_whole = CPU in failed and len(self.plan.steps) == 1
        if self._fallback is FallbackMode.NONE or already_whole:
            return []
        recompiles = android_recompiles(self.plan.model, error)
        return self._routes.on_cpu(self._routes.everything) if recompiles else []


def _after(branch: B, event: str) -> Sequence[B]:
    branch.command = COMPILATION[branch.command][event]
    return (branch,)
