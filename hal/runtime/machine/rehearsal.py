"""The way of a request to which nothing happens, found once and not for each request."""

from __future__ import annotations

from dataclasses import dataclass

from hal.runtime.machine.machine import Machine
from hal.runtime.machine.request import Request
from hal.runtime.machine.routes import Branch, DeviceState, Preparation
from hal.runtime.planning import Step


@dataclass(frozen=True, slots=True)
class Cue:
    """A step of the rehearsal. It is clear while `preparation.life` equals `device.life`."""

    step: Step
    preparation: Preparation
    device: DeviceState


class Rehearsal:
    """What the machine answers when it is told that every step succeeds.

    A host may queue and run the `cues` in turn without asking, for as long as each is clear and
    succeeds. At anything else it calls `catch_up`, and asks the request that it gets.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.outcome = machine.request()
        """The rehearsed request, which has ended."""
        self.cues = self._rehearse()
        """Empty if the request forks, or cannot succeed as planned."""

    def catch_up(self, branch: Branch, steps_done: int) -> Request:
        """The request of a branch that is at this cue, and keeps its command."""
        command, request = branch.command, self._machine.request()
        request.start(branch)
        for _ in range(steps_done):
            branch.command = "run"
            request.succeeded(branch)
        branch.command = command
        return request

    def _rehearse(self) -> list[Cue]:
        cues, branch = [], Branch()
        branches = self.outcome.start(branch)
        while branch.command != "done":
            if list(branches) != [branch] or branch.leg.is_doomed:
                return []
            cues.append(Cue(branch.step, branch.leg.preparation, branch.leg.device))
            branch.command = "run"
            branches = self.outcome.succeeded(branch)
        return cues
