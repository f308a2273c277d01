"""Executions as the NDK has them: arguments bound to buffers, computed once or again and again."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from enum import Enum, auto
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hal.driver import DEFAULT_LOOP_TIMEOUT_NS
from hal.enums import ResultCode
from hal.errors import BadInput, BadState, HalError, OutputInsufficientSize
from hal.model import Array, Operand, Shape, checked_input, format_shape
from hal.runtime.device import in_background
from hal.runtime.planning import Options, require_one_device
from hal.runtime.results import Result

Side = Literal["input", "output"]


class AlreadyRun(BadState):
    """An execution that is not reusable was started again."""


class NotMeasured(BadState):
    """The duration was asked of an execution that did not measure it."""


class Argument(NamedTuple):
    operand: Operand
    """The model's, with what the caller has added to its shape."""
    value: Array | None
    """An input's tensor, or the bytes that an output is written to."""


class _State(Enum):
    PREPARATION = auto()
    COMPUTATION = auto()
    COMPLETED = auto()


class Execution:
    """Made by `Compilation.create_execution`. It is set up once, and then computes.

    Buffers are not copied: a reusable execution reads what its inputs hold each time it computes.
    """

    arguments: dict[Side, dict[int, Argument]]
    """Internal: what is bound so far."""

    def __init__(
        self,
        operands: Mapping[Side, Sequence[Operand]],
        options: Options,
        execute: Callable[..., Result],
        on_completion: Callable[[bool], None] = lambda succeeded: None,
    ) -> None:
        """Internal: `execute` is called as `Compilation.execute` is."""
        self.arguments = {"input": {}, "output": {}}
        self._operands = operands
        self._options = options
        self._execute = execute
        self._on_completion = on_completion
        self._reusable = False
        self._measures_timing = False
        self._timeout_ns = 0
        self._loop_timeout_ns = DEFAULT_LOOP_TIMEOUT_NS
        self._lock = threading.Lock()
        self._state = _State.PREPARATION
        self._result: Result | None = None
        self._shapes: Sequence[Shape] | None = None

    def set_input(self, index: int, value: ArrayLike | None) -> None:
        """Bind an input; None omits it."""
        with self.binding("input", index) as operand:
            checked = None if value is None else checked_input(index, operand, value)
            self.arguments["input"][index] = Argument(operand, checked)

    def set_output(self, index: int, buffer: Array | None) -> None:
        """Bind an output to a contiguous array, whose leading bytes it fills; None discards it."""
        with self.binding("output", index) as operand:
            checked = None if buffer is None else _bytes_of(buffer, index, operand)
            self.arguments["output"][index] = Argument(operand, checked)

    def set_reusable(self, reusable: bool = True) -> None:
        """Let it compute more than once."""
        with self.setting_up():
            self._reusable = reusable

    def set_measure_timing(self, measure: bool = True) -> None:
        """Allow `duration_ns`. This needs a list of exactly one device."""
        require_one_device(self._options, "measuring the duration")
        with self.setting_up():
            self._measures_timing = measure

    def set_timeout(self, timeout_ns: int) -> None:
        """Set a deadline, counted from the start of each computation; 0 is none."""
        require_one_device(self._options, "a timeout")
        with self.setting_up():
            self._timeout_ns = timeout_ns

    def set_loop_timeout(self, timeout_ns: int) -> None:
        """Set how long a WHILE loop may run: by default 2 s, and at most 15 s."""
        with self.setting_up():
            self._loop_timeout_ns = timeout_ns

    def compute(self) -> Result:
        """Run the model on the bound inputs, and fill the bound outputs."""
        self._begin()
        return self._compute()

    def start_compute(self) -> Future[Result]:
        """Compute on another thread. Misuse raises here, and a failure comes through the future."""
        self._begin()
        return _as_event(self._compute)

    def output_shape(self, index: int) -> Shape:
        """An output's real shape, which is known after success and after too small a buffer."""
        if self._state is not _State.COMPLETED or self._shapes is None:
            raise BadState("output shapes are only known once the execution has computed them")
        self._require_index("output", index)
        return self._shapes[index]

    @property
    def duration_ns(self) -> int | None:
        """The simulated time of the last computation, or None if a device has no timing."""
        if self._state is not _State.COMPLETED or self._result is None:
            raise BadState("the duration is only known after a successful computation")
        if not self._measures_timing:
            hint = "call `set_measure_timing` first"
            raise NotMeasured("the duration was not measured", hint=hint)
        return self._result.latency_ns

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Internal: a block in which the execution can be changed."""
        with self._lock:
            if self._state is not _State.PREPARATION:
                raise BadState("an execution cannot be changed once it has started")
            yield

    @contextmanager
    def binding(self, side: Side, index: int) -> Iterator[Operand]:
        """Internal: a block in which to fill one place in `arguments`, whose operand it gives."""
        with self.setting_up():
            self._require_index(side, index)
            if index in self.arguments[side]:
                raise BadState(f"{side} {index} is already bound")
            yield self._operands[side][index]

    def start_fenced(self, wait: Callable[[], None], timeout_ns: int) -> Future[Result]:
        """Internal: compute after `wait`. `timeout_ns` is a second deadline; the earlier holds."""
        self._begin()
        with self._completing_on_error():
            if timeout_ns:
                require_one_device(self._options, "a timeout")
            for index, (operand, buffer) in self.arguments["output"].items():
                if buffer is not None and operand.is_tensor and not operand.is_sized:
                    raise BadInput("needs known dimensions to be fenced", where=f"output {index}")
        return _as_event(lambda: self._compute(wait, timeout_ns))

    def _require_index(self, side: Side, index: int) -> None:
        count = len(self._operands[side])
        if not 0 <= index < count:
            raise BadInput(f"there is no {side} {index}; the model has {count}")

    def _begin(self) -> None:
        with self._lock:
            if self._state is _State.COMPUTATION:
                raise BadState("the execution is already computing")
            if self._state is _State.COMPLETED and not self._reusable:
                raise AlreadyRun("the execution has already run", hint="call `set_reusable` first")
            self._result = self._shapes = None
            self._state = _State.COMPUTATION
        unbound = [
            f"{side} {index}"
            for side, operands in self._operands.items()
            for index in range(len(operands))
            if index not in self.arguments[side]
        ]
        if unbound:
            self._complete(succeeded=False)
            raise BadInput(f"nothing is bound to {', '.join(unbound)}")

    def _compute(self, wait: Callable[[], None] | None = None, timeout_ns: int = 0) -> Result:
        inputs, outputs = ([a for _, a in sorted(s.items())] for s in self.arguments.values())
        with self._completing_on_error():
            if wait:
                wait()
            try:
                result = self._execute(
                    *(value for _, value in inputs),
                    timeout_ns=min(filter(None, (self._timeout_ns, timeout_ns)), default=None),
                    loop_timeout_ns=self._loop_timeout_ns,
                    output_bytes=[None if value is None else value.nbytes for _, value in outputs],
                    fenced=wait is not None,
                )
            except OutputInsufficientSize as error:
                _check_shapes(error.shapes, outputs)
                self._shapes = error.shapes
                raise
            shapes = [output.shape for output in result.outputs]
            _check_shapes(shapes, outputs)
            for output, (_, buffer) in zip(result.outputs, outputs, strict=True):
                if buffer is not None:
                    buffer[: output.nbytes] = output.ravel().view(np.uint8)
        self._result, self._shapes = result, shapes
        self._complete(succeeded=True)
        return result

    @contextmanager
    def _completing_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._complete(succeeded=False)
            raise

    def _complete(self, *, succeeded: bool) -> None:
        self._on_completion(succeeded)
        self._state = _State.COMPLETED


def _check_shapes(shapes: Sequence[Shape], outputs: Sequence[Argument]) -> None:
    for index, (shape, (operand, buffer)) in enumerate(zip(shapes, outputs, strict=True)):
        if buffer is not None and not operand.accepts_shape(shape):
            raise HalError(f"output {index} has shape {format_shape(shape)}, not {operand}")


def _as_event(compute: Callable[[], Result]) -> Future[Result]:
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
