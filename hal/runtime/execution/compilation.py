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
from hal.runtime.execution.host import DriverHost
from hal.runtime.execution.passage import Passage
from hal.runtime.machine.failures import Fallback
from hal.runtime.planning import Options, Plan, Planner, require_one_device
from hal.runtime.results import Result


class Compilation:
    """A model that is ready to run. Made by `Runtime.compile`; threads can share it."""

    model: Model
    options: Options
    compile_ns: int
    """The simulated time that compiling took. It does not move the clock."""

    def __init__(self, planner: Planner, clock: VirtualClock) -> None:
        self.model = planner.model
        self.options = planner.options
        self._host = DriverHost(planner, clock)
        self.compile_ns = self._host.prepared_ns
        # Executions of a model with state depend on each other, so they take turns.
        self._turn = threading.Lock() if self.model.state else nullcontext()
        self._state = self.model.state

    @property
    def plan(self) -> Plan:
        """The steps that an execution takes if nothing fails."""
        return self._host.machine.plan

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        """The fallbacks at compilation. Every result repeats them."""
        return self._host.machine.fallbacks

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
            result = Passage(self._host, [*values, *self._state], options, fenced=fenced).result()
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
        inputs, outputs = self.model.inputs, self.model.outputs
        return Execution({"input": inputs, "output": outputs}, self.options, self.execute)

    def reset_state(self) -> None:
        """Give the model's variable tensors their initial values."""
        with self._turn:
            self._state = self.model.state

    def __repr__(self) -> str:
        return f"<Compilation of {self.model.name!r}: {list(self.plan.steps)}>"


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
