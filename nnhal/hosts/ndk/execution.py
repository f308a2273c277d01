"""`ANeuralNetworksExecution`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from hal import BadInput, BadState, Execution, HalError, Operand, Result, ResultCode
from hal.io.files import errors_inside
from hal.model import Array
from hal.names import parse_enum
from hal.runtime.execution import Argument, Side
from nnhal.hosts import as_tensor, fitted
from nnhal.hosts.ndk.abi import NO_DURATION, ANeuralNetworksOperandType, DurationCode, with_shape
from nnhal.hosts.ndk.compilation import Burst, CompilationBuilder, Execute
from nnhal.hosts.ndk.events import ComputationEvent, Event
from nnhal.hosts.ndk.memory import Memory, Role
from nnhal.hosts.ndk.prototypes import ResultWithCode

Description = ANeuralNetworksOperandType | None


class BufferExecution:
    """Gives the runtime's execution, its `core`, arguments that are untyped bytes."""

    def __init__(self, compilation: CompilationBuilder) -> None:
        self._source = compilation
        self._padded = False
        self._memories: dict[Side, list[Memory]] = {"input": [], "output": []}
        # The core is not given `self`, so that freeing does not wait for the garbage collector.
        self.core = Execution(
            compilation.declared,
            compilation.options,
            partial(_execute, compilation.finished, self._memories["input"]),
            partial(_note_writing, self._memories["output"]),
        )

    def enable_padding(self, enable: bool) -> None:
        with self.core.setting_up():
            if any(self.core.arguments.values()):
                raise BadState("padding must be enabled before any input or output is set")
            self._padded = enable

    def bind(self, index: int, stated: Description, buffer: Array | None, *, side: Side) -> None:
        self._bind(side, index, self._stated(side, index, stated), buffer)

    def bind_memory(
        self,
        index: int,
        stated: Description,
        memory: Memory,
        offset: int,
        length: int,
        *,
        side: Side,
    ) -> None:
        operand = self._stated(side, index, stated)
        buffer = memory.region(offset, length, Role(self._source, side, index))
        if memory.operand:
            with_shape(operand, memory.operand.shape)
        self._bind(side, index, operand, buffer)
        self._memories[side].append(memory)

    def compute_in_burst(self, burst: Burst) -> None:
        if burst.compilation is not self._source:
            raise BadInput("the burst and the execution are of different compilations")
        if not burst.in_use.acquire(blocking=False):
            raise BadState("another execution is using the burst")
        try:
            self.core.compute()
        finally:
            burst.in_use.release()

    def start(self) -> Event:
        return ComputationEvent(self.core.start_compute())

    def start_after(self, dependencies: Sequence[Event], timeout_ns: int) -> Event:
        return ComputationEvent(self.core.start_fenced(partial(_wait, dependencies), timeout_ns))

    def output_rank(self, index: int) -> ResultWithCode:
        return ResultWithCode(len(self.core.output_shape(index)), self._sufficiency(index))

    def output_dimensions(self, index: int) -> ResultWithCode:
        if not (shape := self.core.output_shape(index)):
            raise BadInput("is a scalar, which has no dimensions", where=f"output {index}")
        return ResultWithCode(shape, self._sufficiency(index))

    def duration(self, code: int) -> int:
        parse_enum(DurationCode, code)
        duration_ns = self.core.duration_ns
        return NO_DURATION if duration_ns is None else duration_ns

    def _stated(self, side: Side, index: int, stated: Description) -> Operand:
        """The model's operand, with the dimensions that the program adds for this execution."""
        with self.core.setting_up():
            operand = self._source.operand(side, index)
        if stated is None:
            return operand
        with errors_inside(f"{side} {index}"):
            shape = stated.operand().shape
            refined = with_shape(operand, shape)
            if operand.shape and refined.shape != shape:
                raise BadInput(f"the type leaves out dimensions that are known of {operand}")
        return refined

    def _bind(self, side: Side, index: int, operand: Operand, buffer: Array | None) -> None:
        with self.core.binding(side, index), errors_inside(f"{side} {index}"):
            if buffer is not None and (side == "input" or operand.is_sized):
                buffer = fitted(operand, buffer, padded=self._padded)
            if buffer is not None and side == "input":
                buffer = as_tensor(operand, buffer)
            elif buffer is not None and not buffer.flags.writeable:
                raise BadInput("the memory was mapped without PROT_WRITE")
            self.core.arguments[side][index] = Argument(operand, buffer)

    def _sufficiency(self, index: int) -> ResultCode:
        operand, buffer = self.core.arguments["output"][index]
        needed = operand.evolved(shape=self.core.output_shape(index)).nbytes
        fits = buffer is None or needed <= buffer.size
        return ResultCode.NO_ERROR if fits else ResultCode.OUTPUT_INSUFFICIENT_SIZE


def _execute(
    execute: Execute, read: Sequence[Memory], *inputs: Array | None, **options: Any
) -> Result:
    if not all(memory.initialized for memory in read):
        raise HalError("nothing has been written to the memory of an input")
    try:
        return execute(*inputs, **options)
    except BadInput as error:
        # The arguments were checked as they were bound, so it is an operation that refuses them.
        error.code = ResultCode.OP_FAILED
        raise


def _note_writing(written: Sequence[Memory], succeeded: bool) -> None:
    for memory in written:
        memory.note_writing(succeeded=succeeded)


def _wait(dependencies: Sequence[Event]) -> None:
    try:
        for event in dependencies:
            event.wait()
    except HalError as error:
        raise HalError(f"a dependency failed: {error}") from None
