"""Executions as the NDK has them: arguments bound to buffers, and a life cycle."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from enum import Enum
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hal.driver import DEFAULT_LOOP_TIMEOUT_NS
from hal.enums import ResultCode
from hal.errors import BadInput, BadState, HalError, OutputInsufficientSize
from hal.inputs import checked_input
from hal.operand import Array, Operand, Shape
from hal.runtime.device import in_background
from hal.runtime.result import Result

if TYPE_CHECKING:
    from hal.runtime.compilation import Compilation


class _State(Enum):
    PREPARATION = "being set up"
    COMPUTATION = "computing"
    COMPLETED = "completed"


class Execution:
    """Made by `Compilation.create_execution`. It is set up once, and then computes.

    Buffers are not copied: a reusable execution reads what its inputs hold each time it computes.
    """

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation
        self._model = compilation.model
        self._lock = threading.Lock()
        self._state = _State.PREPARATION
        self._inputs: dict[int, Array | None] = {}
        self._buffers: dict[int, Array | None] = {}
        self._reusable = False
        self._measures_timing = False
        self._timeout_ns = 0
        self._loop_timeout_ns = DEFAULT_LOOP_TIMEOUT_NS
        self._result: Result | None = None
        self._shapes: Sequence[Shape] | None = None

    def set_input(self, index: int, value: ArrayLike | None) -> None:
        """Bind an input; None omits it."""
        with self._setting_up():
            operand = _unbound("input", index, self._model.inputs, self._inputs)
            self._inputs[index] = None if value is None else checked_input(index, operand, value)

    def set_output(self, index: int, buffer: Array | None) -> None:
        """Bind an output to a contiguous array, whose leading bytes it fills; None discards it."""
        with self._setting_up():
            operand = _unbound("output", index, self._model.outputs, self._buffers)
            if buffer is not None:
                _check_buffer(index, operand, buffer)
            self._buffers[index] = None if buffer is None else buffer.reshape(-1).view(np.uint8)

    def set_reusable(self, reusable: bool = True) -> None:
        with self._setting_up():
            self._reusable = reusable

    def set_measure_timing(self, measure: bool = True) -> None:
        self._compilation.options.require_one_device("measuring the duration")
        with self._setting_up():
            self._measures_timing = measure

    def set_timeout(self, timeout_ns: int) -> None:
        """Set a deadline, counted from the start of each computation; 0 is none."""
        self._compilation.options.require_one_device("a timeout")
        with self._setting_up():
            self._timeout_ns = timeout_ns

    def set_loop_timeout(self, timeout_ns: int) -> None:
        with self._setting_up():
            self._loop_timeout_ns = timeout_ns

    def compute(self) -> Result:
        self._begin()
        return self._finish()

    def start_compute(self) -> Future[Result]:
        """Compute on another thread. Misuse raises here, and a failure comes through the future."""
        self._begin()
        return in_background(self._finish_asynchronously)

    def output_shape(self, index: int) -> Shape:
        """An output's real shape, which is known after success and after too small a buffer."""
        if self._state is not _State.COMPLETED or self._shapes is None:
            raise BadState("output shapes are only known once the execution has computed them")
        _operand_at("output", index, self._model.outputs)
        return self._shapes[index]

    @property
    def duration_ns(self) -> int | None:
        """The simulated time of the last computation, or None if a device has no timing."""
        if self._state is not _State.COMPLETED or self._result is None:
            raise BadState("the duration is only known after a successful computation")
        if not self._measures_timing:
            raise BadState("the duration was not measured", hint="call `set_measure_timing` first")
        return self._result.latency_ns

    @contextmanager
    def _setting_up(self) -> Iterator[None]:
        with self._lock:
            if self._state is not _State.PREPARATION:
                raise BadState("an execution cannot be changed once it has started")
            yield

    def _begin(self) -> None:
        with self._lock:
            if self._state is _State.COMPUTATION:
                raise BadState("the execution is already computing")
            if self._state is _State.COMPLETED and not self._reusable:
                raise BadState("the execution has already run", hint="call `set_reusable` first")
            self._result = self._shapes = None
            unbound = [
                f"input {i}" for i in range(len(self._model.inputs)) if i not in self._inputs
            ]
            unbound += [
                f"output {i}" for i in range(len(self._model.outputs)) if i not in self._buffers
            ]
            self._state = _State.COMPLETED if unbound else _State.COMPUTATION
            if unbound:
                raise BadInput(f"nothing is bound to {', '.join(unbound)}")

    def _finish(self, *, fenced: bool = False) -> Result:
        buffers = [buffer for _, buffer in sorted(self._buffers.items())]
        try:
            result = self._compilation.execute(
                *(self._inputs[index] for index in range(len(self._inputs))),
                timeout_ns=self._timeout_ns,
                loop_timeout_ns=self._loop_timeout_ns,
                output_bytes=[None if buffer is None else buffer.nbytes for buffer in buffers],
                fenced=fenced,
            )
            for buffer, output in zip(buffers, result.outputs, strict=True):
                if buffer is not None:
                    buffer[: output.nbytes] = output.ravel().view(np.uint8)
            self._result, self._shapes = result, [output.shape for output in result.outputs]
            return result
        except OutputInsufficientSize as error:
            self._shapes = error.shapes
            raise
        finally:
            self._state = _State.COMPLETED

    def _finish_asynchronously(self, *, fenced: bool = False) -> Result:
        try:
            return self._finish(fenced=fenced)
        except HalError as error:
            # Android's events carry a HAL status, and the HAL has none for a dead driver.
            if error.code is ResultCode.DEAD_OBJECT:
                error.code = ResultCode.OP_FAILED
            raise


def _operand_at(side: str, index: int, operands: Sequence[Operand]) -> Operand:
    if not 0 <= index < len(operands):
        raise BadInput(f"there is no {side} {index}; the model has {len(operands)}")
    return operands[index]


def _unbound(
    side: str, index: int, operands: Sequence[Operand], bound: dict[int, Array | None]
) -> Operand:
    operand = _operand_at(side, index, operands)
    if index in bound:
        raise BadState(f"{side} {index} is already bound")
    return operand


def _check_buffer(index: int, operand: Operand, buffer: Array) -> None:
    where = f"output {index}"
    if not (buffer.flags.c_contiguous and buffer.flags.writeable):
        raise BadInput("the buffer must be contiguous and writable", where=where)
    if buffer.dtype not in (operand.dtype, np.uint8):
        raise BadInput(f"the buffer holds {buffer.dtype}, but the output is {operand}", where=where)
    if operand.is_sized and buffer.nbytes != operand.nbytes:
        message = f"the buffer has {buffer.nbytes} bytes, but {operand} has {operand.nbytes}"
        raise BadInput(message, where=where)
