"""A compilation in real execution: its machine, and the commands that take no time."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from hal.clock import VirtualClock
from hal.driver import PrepareOptions
from hal.errors import HalError
from hal.runtime.execution.calls import PreparedSteps
from hal.runtime.machine import Branch, DeviceState, Machine, Request
from hal.runtime.planning import Planner


class DriverHost:
    """The host of one compilation. Making it compiles, and threads can then share it."""

    def __init__(self, planner: Planner, clock: VirtualClock) -> None:
        self.machine = Machine(planner)
        self.steps = PreparedSteps(planner.model, planner.platform, planner.options)
        self.devices = planner.platform
        self.clock = clock
        self.lock = threading.Lock()
        """Held while the machine is told anything."""
        self.prepared_ns = 0
        """The simulated time of the preparations that no request has waited for."""
        self._timeout_ns = planner.options.compile_timeout_ns or None
        for branch in self.machine.compile():
            self.settle(self.machine, [branch])
        self._timeout_ns = None

    def settle(self, asker: Machine | Request, branches: Sequence[Branch]) -> list[Branch]:
        """Carry out the commands that take no time, and return the branches with others."""
        settled = []
        for branch in branches:
            if branch.command == "check":
                found = asker.found(branch, self.state_for(branch), self.clock.now_ns)
                settled += self.settle(asker, found)
            elif branch.command == "prepare ahead":
                settled += self.settle(asker, self._prepare_ahead(asker, branch))
            else:
                settled.append(branch)
        return settled

    def state_for(self, branch: Branch) -> DeviceState:
        device = self.devices[branch.step.device]
        return DeviceState(device.status, device.restarts)

    def _prepare_ahead(self, asker: Machine | Request, branch: Branch) -> Sequence[Branch]:
        limit_ns = self._timeout_ns if asker.has_deadline(branch) else None
        timeout_ns = limit_ns and limit_ns - self.prepared_ns
        spent_ns: list[int] = []
        try:
            options = PrepareOptions(timeout_ns=timeout_ns, report_time=spent_ns.append)
            self.steps.prepare(branch.step, options)
            # A driver that reports no time is taken at its estimate.
            if not spent_ns and branch.step.estimate:
                spent_ns.append(round(branch.step.estimate.compile_ns))
        except HalError as error:
            return asker.failed(branch, error)
        finally:
            self.prepared_ns += sum(spent_ns)
        restarts = self.devices[branch.step.device].restarts
        return asker.prepared(branch, restarts, self.clock.now_ns + sum(spent_ns))
