"""`ANeuralNetworksExecution`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from hal import BadInput, BadState, Execution, HalError, Operand, OperandType, Result, ResultCode
from hal.io.files import errors_inside
from hal.model import Array, format_shape
from hal.names import parse_enum
from hal.runtime.execution import Lifecycle, as_event
from hal.runtime.planning import require_one_device
from nnhal.hosts.ndk.abi import NO_DURATION, ANeuralNetworksOperandType, DurationCode, with_shape
from nnhal.hosts.ndk.buffers import as_tensor, fitted
from nnhal.hosts.ndk.compilation import Burst, CompilationBuilder, ObservedCompilation
from nnhal.hosts.ndk.events import ComputationEvent, Event
from nnhal.hosts.ndk.memory import Memory, Role, Side
from nnhal.hosts.ndk.prototypes import ResultWithCode

Description = ANeuralNetworksOperandType | None


class _Arguments:
    """What a program said of its arguments, and computing with that checked."""

    def __init__(self, compilation: ObservedCompilation) -> None:
        self.stated_outputs: dict[int, Operand] = {}
        self.memories: dict[Side, list[Memory]] = {"input": [], "output": []}
        self._compilation = compilation

    def execute(self, *inputs: ArrayLike | None, **options: Any) -> Result:
        succeeded = False
        try:
            if not all(memory.initialized for memory in self.memories["input"]):
                raise HalError("nothing has been written to the memory of an input")
            result = self._compilation.execute(*inputs, **options)
            self._check_shapes(result.outputs)
            succeeded = True
            return result
        finally:
            self.note_writing(succeeded=succeeded)

    def note_writing(self, *, succeeded: bool) -> None:
        for memory in self.memories["output"]:
            memory.note_writing(succeeded=succeeded)

    def _check_shapes(self, outputs: Sequence[Array]) -> None:
        for index, operand in self.stated_outputs.items():
            if not operand.accepts_shape(shape := outputs[index].shape):
                raise HalError(f"output {index} has shape {format_shape(shape)}, not {operand}")


class BufferExecution(Execution):
    """The runtime's execution, with arguments that are untyped bytes."""

    def __init__(self, compilation: CompilationBuilder) -> None:
        finished = compilation.finished
        self._source = compilation
        self._padded = False
        self._arguments = _Arguments(finished)
        self._lifecycle = Lifecycle(finished.model, finished.options, self._arguments.execute)
        super().__init__(self._lifecycle)

    def enable_padding(self, enable: bool) -> None:
        with self._lifecycle.setting_up():
            if self._lifecycle.inputs or self._lifecycle.buffers:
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
        self._arguments.memories[side].append(memory)

    def compute_in_burst(self, burst: Burst) -> None:
        if burst.compilation is not self._source.finished:
            raise BadInput("the burst and the execution are of different compilations")
        if not burst.in_use.acquire(blocking=False):
            raise BadState("another execution is using the burst")
        try:
            self.compute()
        finally:
            burst.in_use.release()

    def start(self) -> Event:
        return ComputationEvent(self.start_compute())

    def start_after(self, dependencies: Sequence[Event], timeout_ns: int) -> Event:
        self._lifecycle.begin()
        try:
            if timeout_ns:
                require_one_device(self._lifecycle.options, "a timeout")
            for index, operand in self._arguments.stated_outputs.items():
                if not operand.is_sized:
                    raise BadInput("needs known dimensions to be fenced", where=f"output {index}")
        except HalError:
            self._abandon()
            raise
        return ComputationEvent(as_event(lambda: self._compute_after(dependencies, timeout_ns)))

    def output_rank(self, index: int) -> ResultWithCode:
        return ResultWithCode(len(self.output_shape(index)), self._sufficiency(index))

    def output_dimensions(self, index: int) -> ResultWithCode:
        if not (shape := self.output_shape(index)):
            raise BadInput("is a scalar, which has no dimensions", where=f"output {index}")
        return ResultWithCode(shape, self._sufficiency(index))

    def duration(self, code: int) -> int:
        parse_enum(DurationCode, code)
        duration_ns = self.duration_ns
        return NO_DURATION if duration_ns is None else duration_ns

    def _stated(self, side: Side, index: int, stated: Description) -> Operand:
        """The model's operand, with the dimensions that the program adds for this execution."""
        with self._lifecycle.setting_up():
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
        self._lifecycle.require_unbound(side, index)
        with errors_inside(f"{side} {index}"):
            if buffer is not None and (side == "input" or operand.is_sized):
                buffer = fitted(operand, buffer, padded=self._padded)
            if buffer is not None and side == "output" and not buffer.flags.writeable:
                raise BadInput("the memory was mapped without PROT_WRITE")
        if side == "input":
            self.set_input(index, None if buffer is None else as_tensor(operand, buffer))
            return
        # `set_output` would hold the buffer to an inferred size, which Android does not know.
        self._lifecycle.buffers[index] = buffer
        if buffer is not None and operand.type is not OperandType.OEM:
            self._arguments.stated_outputs[index] = operand

    def _sufficiency(self, index: int) -> ResultCode:
        buffer = self._lifecycle.buffers[index]
        needed = (
            self._lifecycle.operand("output", index).evolved(shape=self.output_shape(index)).nbytes
        )
        fits = buffer is None or needed <= buffer.size
        return ResultCode.NO_ERROR if fits else ResultCode.OUTPUT_INSUFFICIENT_SIZE

    def _compute_after(self, dependencies: Sequence[Event], timeout_ns: int) -> Result:
        try:
            for event in dependencies:
                event.wait()
        except HalError as error:
            self._abandon()
            raise HalError(f"a dependency failed: {error}") from None
        return self._lifecycle.compute(fenced=True, timeout_ns=timeout_ns)

    def _abandon(self) -> None:
        self._arguments.note_writing(succeeded=False)
        self._lifecycle.abandon()
