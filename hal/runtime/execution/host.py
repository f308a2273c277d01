"""Carrying the machine's commands out on drivers, and keeping an account of them."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from hal.clock import VirtualClock
from hal.driver import ExecuteOptions, PrepareOptions
from hal.errors import HalError
from hal.model import Array, Operation
from hal.runtime.execution.calls import PreparedSteps, Tensors
from hal.runtime.machine import Branch, DeviceState, Machine, Request
from hal.runtime.planning import Planner, Step
from hal.runtime.results import Attempt, Result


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

    def prepare(self, step: Step, options: PrepareOptions, spent_ns: list[int]) -> None:
        """A driver that reports no time is taken at its estimate."""
        self.steps.prepare(step, replace(options, report_time=spent_ns.append))
        if not spent_ns and step.estimate:
            spent_ns.append(round(step.estimate.compile_ns))

    def _prepare_ahead(self, asker: Machine | Request, branch: Branch) -> Sequence[Branch]:
        limit_ns = self._timeout_ns if asker.has_deadline(branch) else None
        timeout_ns = limit_ns and limit_ns - self.prepared_ns
        spent_ns: list[int] = []
        try:
            self.prepare(branch.step, PrepareOptions(timeout_ns=timeout_ns), spent_ns)
        except HalError as error:
            return asker.failed(branch, error)
        finally:
            self.prepared_ns += sum(spent_ns)
        restarts = self.devices[branch.step.device].restarts
        return asker.prepared(branch, restarts, self.clock.now_ns + sum(spent_ns))


class Passage:
    """One request, taken through its steps on the calling thread."""

    def __init__(
        self,
        host: DriverHost,
        inputs: Sequence[Array | None],
        options: ExecuteOptions,
        *,
        fenced: bool,
    ) -> None:
        self._host = host
        self._request = host.machine.request(fenced)
        self._tensors = Tensors(host.machine.plan.model, inputs)
        self._options = options
        self._attempts: list[Attempt] = []
        self._spent_ns = self._waited_ns = 0

    def result(self) -> Result:
        """Its outputs end with the model's next state."""
        host, request, start_ns = self._host, self._request, self._host.clock.now_ns
        with host.lock:
            ready = deque(host.settle(request, request.start(Branch())))
        while (branch := ready.popleft()).command != "done":
            ready += self._wait(branch) if branch.command == "wait" else self._attempt(branch)

        ran = [attempt.step for attempt in self._attempts if not attempt.error]
        steps, built = ran if request.error else request.steps, host.steps.constructed
        result = Result(
            outputs=[] if request.error else self._tensors.outputs(),
            steps=tuple(steps),
            fallbacks=request.fallbacks,
            attempts=tuple(self._attempts),
            start_ns=start_ns,
            constructed=tuple(e for s in steps for e in built[s.device, s.operations]),
        )
        if request.error:
            request.error.result = result
            try:
                raise request.error
            finally:
                # Left in this frame, the error would keep the compilation alive through a cycle.
                request.error = None
        return result

    def _wait(self, branch: Branch) -> Sequence[Branch]:
        host, request = self._host, self._request
        host.clock.advance(branch.delay_ns)
        self._spent_ns += branch.delay_ns
        self._waited_ns += branch.delay_ns
        with host.lock:
            return host.settle(request, request.waited(branch, host.state_for(branch)))

    def _attempt(self, branch: Branch) -> Sequence[Branch]:
        """A device is always free here, so this goes from `queue` to the end of `run`."""
        host, request, step = self._host, self._request, branch.step
        device, clock = host.devices[step.device], host.clock
        start_ns, wall_start_ns = clock.now_ns, time.perf_counter_ns()
        preparing_ns: list[int] = []
        executing_ns: list[int] = []
        operations_wall_ns: dict[int | Operation, int] = {}
        limit_ns = self._options.timeout_ns if request.has_deadline(branch) else None
        timeout_ns = limit_ns and limit_ns - self._spent_ns
        options = replace(self._options, timeout_ns=timeout_ns, report_time=executing_ns.append)
        error, outputs = None, {}
        try:
            request.granted(branch, DeviceState(restarts=device.restarts))
            if branch.command == "prepare":
                host.prepare(step, PrepareOptions(awaited=True), preparing_ns)
                clock.advance_to(start_ns + sum(preparing_ns))
                request.prepared(branch, device.restarts)
            outputs = host.steps.execute(step, self._tensors, options, operations_wall_ns)
        except HalError as raised:
            error = raised
        wall_ns = time.perf_counter_ns() - wall_start_ns
        # A driver that reports no time is taken at its estimate, unless it failed.
        execute_ns = sum(executing_ns) if executing_ns else None if error else step.latency_ns
        clock.advance_to(start_ns + sum(preparing_ns) + (execute_ns or 0))
        self._spent_ns += wall_ns if device.driver.clock is None else execute_ns or 0
        self._tensors.values |= outputs

        with host.lock:
            empty = [index for index, output in outputs.items() if not output.size]
            moved = request.failed(branch, error) if error else request.succeeded(branch, empty)
            self._attempts.append(
                Attempt(
                    step=step,
                    backoff_ns=self._waited_ns,
                    start_ns=start_ns,
                    prepare_ns=sum(preparing_ns),
                    execute_ns=execute_ns,
                    wall_ns=wall_ns,
                    error=error or branch.error,
                    operations_wall_ns=operations_wall_ns,
                )
            )
            self._waited_ns = 0
            return host.settle(request, moved)
