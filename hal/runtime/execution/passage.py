"""One request in real execution: carrying its commands out, and keeping an account of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hal.driver import ExecuteOptions, PrepareOptions
from hal.model import Array, Operation
from hal.runtime.execution.calls import Tensors
from hal.runtime.execution.host import DriverHost
from hal.runtime.execution.overlap import Call, CallsInHand
from hal.runtime.machine import Branch, DeviceState
from hal.runtime.results import Attempt, Result


@dataclass
class _Try:
    """An attempt in the making, from the wait before it to the end of its `run`."""

    since_ns: int = 0
    """How long the request had lasted when the call in hand began."""
    spent_ns: int = 0
    """The same as its deadline counts it, which on a real device is in real time."""
    backoff_ns: int = 0
    start_ns: int = 0
    prepare_ns: int = 0
    wall_ns: int = 0
    outputs: dict[int, Array] = field(default_factory=dict)
    operations_wall_ns: dict[int | Operation, int] = field(default_factory=dict)


class Passage:
    """It works on the calling thread, except while several branches have a call in hand."""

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
        self._calls = CallsInHand()
        self._tries: dict[Branch, _Try] = {}
        self._attempts: list[Attempt] = []
        self._lasted_ns = self._spent_ns = self._overlap_ns = 0

    def result(self) -> Result:
        """Its outputs end with the model's next state."""
        host, request, start_ns = self._host, self._request, self._host.clock.now_ns
        with host.lock:
            ready = host.settle(request, request.start(Branch()))
        while not (ready and ready[0].command == "done"):
            is_accompanied = len(ready) + len(self._calls) > 1
            for branch in ready:
                self._begin(branch, is_accompanied)
            ready = self._end(self._calls.next_to_end())

        ran = [attempt.step for attempt in self._attempts if not attempt.error]
        steps, built = ran if request.error else request.steps, host.steps.constructed
        result = Result(
            outputs=[] if request.error else self._tensors.outputs(),
            steps=tuple(steps),
            fallbacks=request.fallbacks,
            attempts=tuple(self._attempts),
            start_ns=start_ns,
            constructed=tuple(e for s in steps for e in built[s.device, s.operations]),
            overlap_ns=self._overlap_ns,
        )
        if request.error:
            request.error.result = result
            try:
                raise request.error
            finally:
                # Left in this frame, the error would keep the compilation alive through a cycle.
                request.error = None
        return result

    def _begin(self, branch: Branch, is_accompanied: bool) -> None:
        step, now_ns = branch.step, self._host.clock.now_ns
        device, attempt = self._host.devices[step.device], self._tries.setdefault(branch, _Try())
        attempt.since_ns, attempt.spent_ns = self._lasted_ns, self._spent_ns
        if branch.command == "wait":
            self._calls.begin(Call(branch, now_ns, branch.delay_ns), lambda _: None, False)
            return
        if branch.command == "queue":  # A device is always free here.
            attempt.start_ns = now_ns
            self._request.granted(branch, DeviceState(restarts=device.restarts))
        if branch.command == "prepare":
            expected_ns = round(step.estimate.compile_ns) if step.estimate else None
            work = self._prepare
        else:
            expected_ns, work = step.latency_ns, self._execute
        call = Call(branch, now_ns, expected_ns, is_accompanied=is_accompanied)
        self._calls.begin(call, partial(work, attempt), device.driver.clock is not None)

    def _prepare(self, attempt: _Try, call: Call) -> None:
        options = PrepareOptions(awaited=True, report_time=call.report_time)
        self._host.steps.prepare(call.branch.step, options)

    def _execute(self, attempt: _Try, call: Call) -> None:
        limit_ns = self._options.timeout_ns if self._request.has_deadline(call.branch) else None
        options = replace(
            self._options,
            timeout_ns=limit_ns and limit_ns - attempt.spent_ns,
            report_time=call.report_time,
            leave_open=call.leave_open if call.is_accompanied else None,
        )
        attempt.outputs = self._host.steps.execute(
            call.branch.step, self._tensors, options, attempt.operations_wall_ns
        )

    def _end(self, call: Call) -> list[Branch]:
        host, request, branch = self._host, self._request, call.branch
        attempt, took_ns = self._tries[branch], call.took_ns or 0
        self._pass_time(call, attempt)
        with host.lock:
            if branch.command == "wait":
                attempt.backoff_ns += took_ns
                return host.settle(request, request.waited(branch, host.state_for(branch)))
            attempt.wall_ns += call.wall_ns
            if branch.command == "prepare":
                attempt.prepare_ns = took_ns
                if not call.error:
                    return [*request.prepared(branch, host.devices[branch.step.device].restarts)]
            return host.settle(request, self._conclude(call))

    def _pass_time(self, call: Call, attempt: _Try) -> None:
        command, took_ns = call.branch.command, call.took_ns or 0
        self._host.clock.advance_to(call.start_ns + took_ns)
        lasted_ns = max(self._lasted_ns, attempt.since_ns + took_ns)
        self._overlap_ns += self._lasted_ns + took_ns - lasted_ns
        self._lasted_ns = lasted_ns
        if command != "wait" and self._host.devices[call.branch.step.device].driver.clock is None:
            self._spent_ns = max(self._spent_ns, attempt.spent_ns + call.wall_ns)
        elif command != "prepare":
            self._spent_ns = max(self._spent_ns, attempt.spent_ns + took_ns)

    def _conclude(self, call: Call) -> Sequence[Branch]:
        branch, step, attempt = call.branch, call.branch.step, self._tries.pop(call.branch)
        execute_ns = call.took_ns if branch.command == "run" else None
        if call.error:
            moved = self._request.failed(branch, call.error)
        else:
            self._tensors.values |= attempt.outputs
            empty = [index for index, output in attempt.outputs.items() if not output.size]
            moved = self._request.succeeded(branch, empty)
        self._attempts.append(
            Attempt(
                step=step,
                backoff_ns=attempt.backoff_ns,
                start_ns=attempt.start_ns,
                prepare_ns=attempt.prepare_ns,
                execute_ns=execute_ns,
                wall_ns=attempt.wall_ns,
                error=call.error or branch.error,
                operations_wall_ns=attempt.operations_wall_ns,
            )
        )
        return moved
