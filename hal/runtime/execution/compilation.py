"""A model made ready to run across devices."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace

from numpy.typing import ArrayLike

from hal.clock import VirtualClock
from hal.driver import DEFAULT_LOOP_TIMEOUT_NS, MAX_LOOP_TIMEOUT_NS, ExecuteOptions
from hal.errors import BadInput, OutputInsufficientSize
from hal.model import Array, Model, checked_inputs
from hal.runtime.device import in_background
from hal.runtime.execution.execution import Execution
from hal.runtime.execution.host import DriverHost, Tensors
from hal.runtime.execution.lifecycle import Lifecycle
from hal.runtime.machine.failures import EmptyTensor, Fallback
from hal.runtime.machine.routing import Request, Router
from hal.runtime.options import FallbackMode, Options, require_one_device
from hal.runtime.planning.plan import Plan, Step
from hal.runtime.planning.planner import Planner
from hal.runtime.results.result import Attempt, Result


class Compilation:
    """A model that is ready to run. Made by `Runtime.compile`; threads can share it."""

    model: Model
    options: Options
    compile_ns: int
    """The simulated time that compiling took. It does not move the clock."""

    def __init__(self, planner: Planner, clock: VirtualClock) -> None:
        self.model = planner.model
        self.options = planner.options
        self._devices = planner.platform
        self._clock = clock
        self._host = DriverHost(planner, clock)
        self._router = Router(planner, self._host)
        self._routing = threading.Lock()
        # Executions of a model with state depend on each other, so they take turns.
        self._turn = threading.Lock() if self.model.state else nullcontext()
        self._state = self.model.state

        self._router.compile()
        self._host.time_left_ns = None
        self.compile_ns = self._host.compile_ns

    @property
    def plan(self) -> Plan:
        """The steps that an execution takes if nothing fails."""
        return self._router.plan

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        """The fallbacks at compilation. Every result repeats them."""
        return self._router.fallbacks

    def execute(
        self,
        *inputs: ArrayLike | None,
        timeout_ns: int | None = None,
        loop_timeout_ns: int = DEFAULT_LOOP_TIMEOUT_NS,
        output_bytes: Sequence[int | None] | None = None,
        fenced: bool = False,
    ) -> Result:
        """Run the model on its inputs, in model order. An input of None is omitted.

        `timeout_ns` is a deadline, which needs a list of exactly one device. `output_bytes` gives
        the room for each output; too little raises `OutputInsufficientSize`. A `fenced` execution,
        as on Android, falls back to the CPU whole or not at all.

        If the execution fails, the error's `result` tells what ran until then.
        """
        values = checked_inputs(self.model, inputs)
        count = len(self.model.outputs)
        if output_bytes is not None and len(output_bytes) != count:
            raise BadInput(f"`output_bytes` has {len(output_bytes)} sizes for {count} outputs")
        if timeout_ns:
            require_one_device(self.options, "a timeout")
        options = ExecuteOptions(
            timeout_ns=round(timeout_ns) if timeout_ns else None,
            loop_timeout_ns=min(loop_timeout_ns, MAX_LOOP_TIMEOUT_NS),
            watchdog_ns=self.options.watchdog_ns or None,
        )
        with self._turn:
            result = self._run([*values, *self._state], options, fenced)
            outputs, state = result.outputs[:count], result.outputs[count:]
            if output_bytes is not None:
                _check_room(result, outputs, output_bytes)
            self._state = tuple(state)
        return replace(result, outputs=outputs)

    def start(
        self,
        *inputs: ArrayLike | None,
        timeout_ns: int | None = None,
        loop_timeout_ns: int = DEFAULT_LOOP_TIMEOUT_NS,
    ) -> Future[Result]:
        """`execute` on another thread. Leave the inputs unchanged until the future is done."""
        checked_inputs(self.model, inputs)
        return in_background(
            lambda: self.execute(*inputs, timeout_ns=timeout_ns, loop_timeout_ns=loop_timeout_ns)
        )

    def create_execution(self) -> Execution:
        """An execution with the NDK's life cycle: bind buffers, compute, then ask for shapes."""
        return Execution(Lifecycle(self.model, self.options, self.execute))

    def reset_state(self) -> None:
        """Give the model's variable tensors their initial values."""
        with self._turn:
            self._state = self.model.state

    def __repr__(self) -> str:
        return f"<Compilation of {self.model.name!r}: {list(self.plan.steps)}>"

    def _run(self, inputs: Sequence[Array | None], options: ExecuteOptions, fenced: bool) -> Result:
        """Take one request through the steps. Its outputs end with the model's next state."""
        start_ns = self._clock.now_ns
        tensors = Tensors(self.model, inputs)
        attempts: list[Attempt] = []
        steps: list[Step] = []
        spent_ns = 0
        with self._routing:
            request = self._router.begin(fenced)
        while (step := request.step) is not None:
            spent_ns += request.delay_ns
            attempt = self._attempt(request, step, tensors, options, spent_ns)
            attempts.append(attempt)
            simulated = self._devices[step.device].driver.clock is not None
            spent_ns += (attempt.execute_ns or 0) if simulated else attempt.wall_ns
            with self._routing:
                if attempt.error:
                    request.failed(attempt.error)
                    continue
                if request.starts_over:
                    steps.clear()
                steps.append(step)
                request.succeeded()

        built = self._host.constructed
        result = Result(
            outputs=[] if request.error else tensors.outputs(),
            steps=tuple(steps),
            fallbacks=request.fallbacks,
            attempts=tuple(attempts),
            start_ns=start_ns,
            constructed=tuple(event for s in steps for event in built[s.device, s.operations]),
        )
        if request.error:
            request.error.result = result
            try:
                raise request.error
            finally:
                # Left in this frame, the error would keep the compilation alive through a cycle.
                request.error = None
        return result

    def _attempt(
        self, request: Request, step: Step, tensors: Tensors, options: ExecuteOptions, spent_ns: int
    ) -> Attempt:
        if options.timeout_ns is not None:
            # As on Android, a fallback runs without a deadline.
            left_ns = None if request.is_fallback else options.timeout_ns - spent_ns
            options = replace(options, timeout_ns=left_ns)
        attempt = self._host.attempt(
            step,
            tensors,
            options,
            backoff_ns=request.delay_ns,
            on_prepared=request.prepared if request.must_prepare else None,
        )
        if attempt.error is None and self._passes_on_empty_tensor(step, tensors):
            return replace(attempt, error=EmptyTensor("a zero-sized tensor passes between steps"))
        return attempt

    def _passes_on_empty_tensor(self, step: Step, tensors: Tensors) -> bool:
        if self._router.fallback is FallbackMode.NEXT:
            return False
        consumers = self.model.main.consumers
        return any(
            not set(step.operations).issuperset(consumers[operand.index])
            for operand in step.work.outputs
            if (value := tensors.values[operand.index]) is not None and value.size == 0
        )


def _check_room(result: Result, outputs: Sequence[Array], room: Sequence[int | None]) -> None:
    for position, (output, size) in enumerate(zip(outputs, room, strict=True)):
        if size is not None and output.nbytes > size:
            raise _too_small(result, outputs, position, size)


def _too_small(
    result: Result, outputs: Sequence[Array], position: int, size: int
) -> OutputInsufficientSize:
    message = f"needs {outputs[position].nbytes} bytes, but its buffer has {size}"
    error = OutputInsufficientSize(message, where=f"output {position}")
    error.shapes = tuple(output.shape for output in outputs)
    error.result = replace(result, outputs=[])
    return error
