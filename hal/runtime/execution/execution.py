"""Executions as the NDK has them: arguments bound to buffers, computed once or again and again."""

from concurrent.futures import Future

import numpy as np
from numpy.typing import ArrayLike

from hal.errors import BadInput, BadState
from hal.model import Array, Operand, Shape, checked_input
from hal.runtime.execution.lifecycle import Lifecycle, as_event
from hal.runtime.planning import require_one_device
from hal.runtime.results import Result

TIMING_HINT = "call `set_measure_timing` first"


class Execution:
    """Made by `Compilation.create_execution`. It is set up once, and then computes.

    Buffers are not copied: a reusable execution reads what its inputs hold each time it computes.
    """

    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle = lifecycle

    def set_input(self, index: int, value: ArrayLike | None) -> None:
        """Bind an input; None omits it."""
        lifecycle = self._lifecycle
        with lifecycle.setting_up():
            operand = lifecycle.operand("input", index)
            lifecycle.require_unbound("input", index)
            checked = None if value is None else checked_input(index, operand, value)
            lifecycle.inputs[index] = checked

    def set_output(self, index: int, buffer: Array | None) -> None:
        """Bind an output to a contiguous array, whose leading bytes it fills; None discards it."""
        lifecycle = self._lifecycle
        with lifecycle.setting_up():
            operand = lifecycle.operand("output", index)
            lifecycle.require_unbound("output", index)
            lifecycle.buffers[index] = None if buffer is None else _bytes_of(buffer, index, operand)

    def set_reusable(self, reusable: bool = True) -> None:
        """Let it compute more than once."""
        with self._lifecycle.setting_up():
            self._lifecycle.reusable = reusable

    def set_measure_timing(self, measure: bool = True) -> None:
        """Allow `duration_ns`. This needs a list of exactly one device."""
        require_one_device(self._lifecycle.options, "measuring the duration")
        with self._lifecycle.setting_up():
            self._lifecycle.measures_timing = measure

    def set_timeout(self, timeout_ns: int) -> None:
        """Set a deadline, counted from the start of each computation; 0 is none."""
        require_one_device(self._lifecycle.options, "a timeout")
        with self._lifecycle.setting_up():
            self._lifecycle.timeout_ns = timeout_ns

    def set_loop_timeout(self, timeout_ns: int) -> None:
        """Set how long a WHILE loop may run: by default 2 s, and at most 15 s."""
        with self._lifecycle.setting_up():
            self._lifecycle.loop_timeout_ns = timeout_ns

    def compute(self) -> Result:
        """Run the model on the bound inputs, and fill the bound outputs."""
        self._lifecycle.begin()
        return self._lifecycle.compute()

    def start_compute(self) -> Future[Result]:
        """Compute on another thread. Misuse raises here, and a failure comes through the future."""
        self._lifecycle.begin()
        return as_event(self._lifecycle.compute)

    def output_shape(self, index: int) -> Shape:
        """An output's real shape, which is known after success and after too small a buffer."""
        shapes = self._lifecycle.shapes
        if not self._lifecycle.is_completed or shapes is None:
            raise BadState("output shapes are only known once the execution has computed them")
        self._lifecycle.operand("output", index)  # Refuses a bad index.
        return shapes[index]

    @property
    def duration_ns(self) -> int | None:
        """The simulated time of the last computation, or None if a device has no timing."""
        result = self._lifecycle.result
        if not self._lifecycle.is_completed or result is None:
            raise BadState("the duration is only known after a successful computation")
        if not self._lifecycle.measures_timing:
            raise BadState("the duration was not measured", hint=TIMING_HINT)
        return result.latency_ns


def _bytes_of(buffer: Array, index: int, operand: Operand) -> Array:
    """A view of the buffer as bytes, if it can take the output."""
    where = f"output {index}"
    if not (
        isinstance(buffer, np.ndarray) and buffer.flags.c_contiguous and buffer.flags.writeable
    ):
        raise BadInput("the buffer must be a contiguous, writable array", where=where)
    if buffer.dtype not in (operand.dtype, np.uint8):
        raise BadInput(f"the buffer holds {buffer.dtype}, but the output is {operand}", where=where)
    if operand.is_sized and buffer.nbytes != operand.nbytes:
        message = f"the buffer has {buffer.nbytes} bytes, but {operand} has {operand.nbytes}"
        raise BadInput(message, where=where)
    return buffer.reshape(-1).view(np.uint8)
