"""One request's way through the steps: their order, retries, fallback and recovery."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TypeVar

from hal.enums import DeviceStatus
from hal.errors import DeadObject, DeviceUnavailable, HalError, LoopTimeout
from hal.runtime.machine.failures import (
    EmptyTensor,
    Fallback,
    as_reported,
    fallback_events,
    final_error,
    is_transient,
    loses_prepared_models,
    refusal_when,
)
from hal.runtime.machine.routes import NEVER_PREPARED, Branch, DeviceState, Leg, Routes, Trial
from hal.runtime.machine.transitions import REQUEST, State
from hal.runtime.planning import Layouts, Planner, Recovery, Step

B = TypeVar("B", bound=Branch)

_AVAILABLE = DeviceStatus.AVAILABLE
_NEXT, _QUEUE = REQUEST["next"], REQUEST["queue"]


class Request:
    """It is told the outcome of a branch's command, and returns the branches with new ones."""

    def __init__(
        self, planner: Planner, routes: Routes, fallbacks: tuple[Fallback, ...], fenced: bool
    ) -> None:
        self.steps: list[Step] = []
        """Those that have succeeded, and still count."""
        self.fallbacks = fallbacks
        self.error: HalError | None = None
        self.dropped_because = ""
        self._options = planner.options
        self._routes = routes
        self._fenced = fenced
        self._ahead = routes.planned[::-1]
        """The legs that no branch has taken yet, the next one last."""
        self._causes: tuple[tuple[str, HalError], ...] = ()
        self._layouts = Layouts(planner.maker) if planner.maker.mixes_layouts else None

    def start(self, branch: B) -> Sequence[B]:
        branch.error = None
        return self._move_on(branch)

    def has_deadline(self, branch: Branch) -> bool:
        """As on Android, a fallback runs without one."""
        return branch.leg.kind is None

    def found(self, branch: B, device: DeviceState, now_ns: int) -> Sequence[B]:
        preparation, event = branch.leg.preparation, "usable"
        is_lost = device.restarts != preparation.restarts != NEVER_PREPARED
        if is_lost and self._options.recovery is Recovery.NEVER:
            message = "the driver died after the model was compiled"
            return self.failed(branch, DeadObject(message, hint="compile again"))
        if device.status is not _AVAILABLE:
            return self.failed(branch, refusal_when(device.status))
        if is_lost and self._routes.detour(branch.leg):
            event = "model lost"
        elif now_ns < preparation.ready_ns:
            message = "the device is back, and still preparing the model"
            return self.failed(branch, DeviceUnavailable(message))
        else:
            preparation.life = preparation.restarts
            self._note_start(branch)
        branch.command = REQUEST[branch.command][event]
        return (branch,)

    def waited(self, branch: B, device: DeviceState) -> Sequence[B]:
        self._note_start(branch)
        has_restarted = 0 <= branch.leg.preparation.restarts < device.restarts
        is_back = has_restarted and device.status is _AVAILABLE
        branch.command = REQUEST[branch.command]["restarted" if is_back else "waited"]
        return (branch,)

    def granted(self, branch: Branch, device: DeviceState) -> State:
        """The branch keeps the device for its next command, a `run` or first a `prepare`."""
        has_model = branch.leg.preparation.restarts == device.restarts
        branch.command = command = _QUEUE["has model" if has_model else "lacks model"]
        return command

    def prepared(self, branch: B, restarts: int, ready_ns: int = 0) -> Sequence[B]:
        if branch.leg.is_remembered:
            branch.leg.preparation.note(restarts, ready_ns)
        branch.command = REQUEST[branch.command]["prepared"]
        return (branch,)

    def succeeded(self, branch: B, empty: Collection[int] = ()) -> Sequence[B]:
        """A host that has the outputs says which are `empty`, by operand index."""
        leg = branch.leg
        if leg.is_doomed or (empty and not leg.never_empty.isdisjoint(empty)):
            return self.failed(branch, EmptyTensor("a zero-sized tensor passes between steps"))
        if self._layouts:
            self._layouts.record(branch.step)
        self.steps.append(branch.step)
        branch.command = REQUEST[branch.command]["succeeded"]
        branch.error = None
        return self._move_on(branch)

    def failed(self, branch: B, error: HalError) -> Sequence[B]:
        branch.error = error = as_reported(error)
        if isinstance(branch, Trial):
            branch.command = REQUEST[branch.command]["ruled out"]
            return (branch,)
        if loses_prepared_models(error) and branch.command not in ("check", "prepare ahead"):
            self._routes.forget(branch.step.device)
        if is_transient(error) and branch.retries < self._options.retries:
            branch.delay_ns = self._options.backoff_ns << branch.retries
            branch.retries += 1
            branch.command = REQUEST[branch.command]["passing error"]
            return (branch,)
        self._fall_back(branch.leg, error)
        branch.command = REQUEST[branch.command]["lasting error"]
        return self._move_on(branch)

    def dropped(self, branch: B, reason: str) -> Sequence[B]:
        """The host gives the request up while its step waits."""
        self.dropped_because = reason
        self._abandon_rest()
        branch.command = REQUEST[branch.command]["dropped"]
        return self._move_on(branch)

    def alternatives(self, branch: Branch) -> list[Trial]:
        """A trial of the step on each other device. One that gets as far as `queue` is usable."""
        trials = [Trial(leg) for leg in self._routes.moves(branch.leg)]
        for trial in trials:
            if trial.leg.preparation.life == trial.leg.device.life:
                trial.command = _NEXT["step clear"]
        return trials

    def move(self, branch: Branch, trial: Trial) -> None:
        """Queue for the device of a usable trial instead. That is a choice, not a fallback."""
        branch.leg, branch.retries = trial.leg, 0
        branch.step = self._layouts.with_permutes(trial.step) if self._layouts else trial.step

    def _move_on(self, branch: B) -> Sequence[B]:
        if not self._ahead:
            branch.command = _NEXT["nothing left"]
            return (branch,)
        branch.leg = leg = self._ahead.pop()
        branch.step = self._layouts.with_permutes(leg.step) if self._layouts else leg.step
        branch.retries = 0
        branch.command = _NEXT["step clear" if leg.preparation.life == leg.device.life else "step"]
        return (branch,)

    def _note_start(self, branch: Branch) -> None:
        if branch.starts_over:
            self.steps.clear()

    def _abandon_rest(self) -> None:
        self._ahead.clear()

    def _fall_back(self, leg: Leg, error: HalError) -> None:
        source, moved = leg.step.device, leg.step.operations
        self._causes += ((source, error),)
        detour = self._detour_after(leg, error)
        if not detour or not (kind := detour[0].kind):
            self.error = final_error(self._causes)
            self._abandon_rest()
            return
        if kind == "full":
            moved = self._routes.everything
            self._abandon_rest()
        steps = [each.step for each in detour]
        self.fallbacks += fallback_events(source, steps, moved, kind, error)
        self._ahead += reversed(detour)

    def _detour_after(self, leg: Leg, error: HalError) -> Sequence[Leg]:
        if isinstance(error, LoopTimeout):
            return ()
        detour = self._routes.detour(leg)
        is_partial = bool(detour) and detour[0].kind == "partial"
        if is_partial and (self._fenced or isinstance(error, EmptyTensor)):
            return self._routes.full_detour()
        return detour
