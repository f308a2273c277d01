"""A request whose independent steps are all ready at once, one for each device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property

from hal.errors import HalError
from hal.runtime.machine.request import B, Request
from hal.runtime.machine.routes import Branch, Leg
from hal.runtime.machine.transitions import REQUEST


class ParallelRequest(Request):
    """A branch forks when several steps become ready, and ends when its own step frees none.

    When the request fails or starts over, the steps in flight first run to their ends.
    """

    @cached_property
    def _in_flight(self) -> dict[Branch, bool]:
        """The branches that have a step, and whether it is still wanted."""
        return {}

    def failed(self, branch: B, error: HalError) -> Sequence[B]:
        if self._in_flight.get(branch, True):
            return super().failed(branch, error)
        branch.command = REQUEST[branch.command]["lasting error"]
        return self._move_on(branch)

    def _abandon_rest(self) -> None:
        super()._abandon_rest()
        self._in_flight = dict.fromkeys(self._in_flight, False)

    def _move_on(self, branch: B) -> Sequence[B]:
        self._in_flight.pop(branch, None)
        if not self._ahead and not self._in_flight:
            return super()._move_on(branch)
        ready = list(self._ready()) if all(self._in_flight.values()) else []
        branches = [copy(branch) if position else branch for position in range(len(ready))]
        for leg, each in zip(ready, branches, strict=True):
            self._ahead.remove(leg)
            self._ahead.append(leg)
            super()._move_on(each)
            self._in_flight[each] = True
        return branches

    def _ready(self) -> Iterator[Leg]:
        steps = [branch.step for branch in self._in_flight]
        taken = {step.device for step in steps}
        unfinished = [*steps, *(leg.step for leg in self._ahead)]
        unmade = {operand.index for step in unfinished for operand in step.work.outputs}
        for leg in reversed(self._ahead):
            needed = (operand.index for operand in leg.step.work.inputs)
            if leg.step.device not in taken and unmade.isdisjoint(needed):
                taken.add(leg.step.device)
                yield leg
