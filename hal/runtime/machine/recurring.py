"""A request that passes through its model many times, as a decoder does for each token."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from hal.errors import HalError
from hal.runtime.machine.request import B, Request
from hal.runtime.machine.routes import Leg, Preparation


class RecurringRequest(Request):
    """Each pass keeps to the way of the last, so a fallback holds until the request ends.

    What the passes have left on a device is of no use on another, so going back would cost more.
    """

    @cached_property
    def _behind(self) -> list[Leg]:
        return []

    def again(self, branch: B) -> Sequence[B]:
        """Begin another pass, when one is `done`, or in place of a `queue`."""
        if branch.command != "done":
            self._ahead.append(branch.leg)
        self._ahead += reversed(self._behind)
        self._behind.clear()
        self.steps.clear()
        return self.start(branch)

    def prepared(self, branch: B, restarts: int, ready_ns: int = 0) -> Sequence[B]:
        branch.leg.preparation.note(restarts, ready_ns)
        return super().prepared(branch, restarts, ready_ns)

    def succeeded(self, branch: B, empty: Collection[int] = ()) -> Sequence[B]:
        self._behind.append(branch.leg)
        return super().succeeded(branch, empty)

    def _abandon_rest(self) -> None:
        super()._abandon_rest()
        self._behind.clear()

    def _detour_after(self, leg: Leg, error: HalError) -> Sequence[Leg]:
        """Android's CPU fallback is compiled anew for each request, but not for each pass."""
        return [
            each if each.is_remembered else replace(each, preparation=Preparation())
            for each in super()._detour_after(leg, error)
        ]
