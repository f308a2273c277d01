"""The NDK's life cycle of an execution, which `hal.Execution` and the C library both drive."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from enum import Enum, auto
from typing import Literal

import numpy as np

from hal.driver import DEFAULT_LOOP_TIMEOUT_NS
from hal.enums import ResultCode
from hal.errors import BadInput, BadState, HalError, OutputInsufficientSize
from hal.model import Array, Model, Operand, Shape
from hal.runtime.device import in_background
from hal.runtime.planning import Options
from hal.runtime.results import Result

Side = Literal["input", "output"]

REUSE_HINT = "call `set_reusable` first"


class _State(Enum):
    PREPARATION = auto()
    COMPUTATION = auto()
    COMPLETED = auto()


class Lifecycle:
    """One execution's arguments, settings and state.

    Change the arguments and settings inside `setting_up`. Follow each `begin` with `compute` or
    `abandon`. `execute` is called as `Compilation.execute` is.
    """

    def __init__(self, model: Model, options: Options, execute: Callable[..., Result]) -> None:
        self.model = model
        self.options = options
        self.inputs: dict[int, Array | None] = {}
        self.buffers: dict[int, Array | None] = {}
        """The bytes that each output is written to."""
        self.reusable = False
        self.measures_timing = False
        self.timeout_ns = 0
        self.loop_timeout_ns = DEFAULT_LOOP_TIMEOUT_NS
        self.result: Result | None = None
        """Of the last computation, if it succeeded."""
        self.shapes: Sequence[Shape] | None = None
        """Of its outputs, which are also known if a buffer was too small."""
        self._execute = execute
        self._lock = threading.Lock()
        self._state = _State.PREPARATION

    @property
    def is_completed(self) -> bool:
        return self._state is _State.COMPLETED

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        with self._lock:
            if self._state is not _State.PREPARATION:
                raise BadState("an execution cannot be changed once it has started")
            yield

    def operand(self, side: Side, index: int) -> Operand:
        operands = self.model.inputs if side == "input" else self.model.outputs
        if not 0 <= index < len(operands):
            raise BadInput(f"there is no {side} {index}; the model has {len(operands)}")
        return operands[index]

    def require_unbound(self, side: Side, index: int) -> None:
        if index in (self.inputs if side == "input" else self.buffers):
            raise BadState(f"{side} {index} is already bound")

    def begin(self) -> None:
        with self._lock:
            if self._state is _State.COMPUTATION:
                raise BadState("the execution is already computing")
            if self._state is _State.COMPLETED and not self.reusable:
                raise BadState("the execution has already run", hint=REUSE_HINT)
            self.result = self.shapes = None
            if unbound := list(self._unbound()):
                self._state = _State.COMPLETED
                raise BadInput(f"nothing is bound to {', '.join(unbound)}")
            self._state = _State.COMPUTATION

    def compute(self, *, fenced: bool = False, timeout_ns: int = 0) -> Result:
        """`timeout_ns` is a second deadline, for this computation alone; the earlier one holds."""
        buffers = [self.buffers[index] for index in range(len(self.buffers))]
        try:
            result = self._execute(
                *(self.inputs[index] for index in range(len(self.inputs))),
                timeout_ns=min(filter(None, (self.timeout_ns, timeout_ns)), default=None),
                loop_timeout_ns=self.loop_timeout_ns,
                output_bytes=[None if buffer is None else buffer.nbytes for buffer in buffers],
                fenced=fenced,
            )
            for buffer, output in zip(buffers, result.outputs, strict=True):
                if buffer is not None:
                    buffer[: output.nbytes] = output.ravel().view(np.uint8)
            self.result, self.shapes = result, [output.shape for output in result.outputs]
            return result
        except OutputInsufficientSize as error:
            self.shapes = error.shapes
            raise
        finally:
            self._state = _State.COMPLETED

    def abandon(self) -> None:
        """Complete the execution without computing."""
        self._state = _State.COMPLETED

    def _unbound(self) -> Iterator[str]:
        yield from (f"input {i}" for i in range(len(self.model.inputs)) if i not in self.inputs)
        yield from (f"output {i}" for i in range(len(self.model.outputs)) if i not in self.buffers)


def as_event(compute: Callable[[], Result]) -> Future[Result]:
    """Compute on another thread, and report as Android's events do."""

    def with_hal_status() -> Result:
        try:
            return compute()
        except HalError as error:
            # An event carries a HAL status, and the HAL has none for a dead driver.
            if error.code is ResultCode.DEAD_OBJECT:
                error.code = ResultCode.OP_FAILED
            raise

    return in_background(with_hal_status)
