"""`ANeuralNetworksExecution`."""

from __future__ import annotations

from collections.abc import Sequence

from hal.enums import OperandType, ResultCode
from hal.errors import BadInput, BadState, HalError, OutputInsufficientSize
from hal.files import errors_inside
from hal.names import parse_enum
from hal.operand import Array, Operand, format_shape
from hal.runtime.device import in_background
from hal.runtime.execution import Execution, _State
from hal.runtime.result import Result
from nnhal.ndk.abi import NO_DURATION, ANeuralNetworksOperandType, DurationCode, with_shape
from nnhal.ndk.buffers import as_tensor, fitted
from nnhal.ndk.compilation import Burst, CompilationBuilder
from nnhal.ndk.events import ComputationEvent, Event
from nnhal.ndk.memory import Memory, Role, Side
from nnhal.ndk.prototypes import ResultWithCode

Description = ANeuralNetworksOperandType | None


class BufferExecution(Execution):
    """The runtime's execution, with arguments that are untyped bytes."""

    def __init__(self, compilation: CompilationBuilder) -> None:
        super().__init__(compilation.finished)
        self._source = compilation
        self._padded = False
        self._stated_outputs: dict[int, Operand] = {}
        self._memories: dict[Side, list[Memory]] = {"input": [], "output": []}

    def enable_padding(self, enable: bool) -> None:
        with self._setting_up():
            if self._inputs or self._buffers:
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
        if burst.compilation is not self._compilation:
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
        self._begin()
        try:
            if timeout_ns:
                self._compilation.options.require_one_device("a timeout")
            for index, operand in self._stated_outputs.items():
                if not operand.is_sized:
                    raise BadInput("needs known dimensions to be fenced", where=f"output {index}")
        except HalError:
            self._abandon()
            raise
        return ComputationEvent(in_background(lambda: self._finish_after(dependencies, timeout_ns)))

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
        with self._setting_up():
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
        if index in (self._inputs if side == "input" else self._buffers):
            raise BadState(f"{side} {index} is already bound")
        with errors_inside(f"{side} {index}"):
            if buffer is not None and (side == "input" or operand.is_sized):
                buffer = fitted(operand, buffer, padded=self._padded)
            if buffer is not None and side == "output" and not buffer.flags.writeable:
                raise BadInput("the memory was mapped without PROT_WRITE")
        if side == "input":
            self.set_input(index, None if buffer is None else as_tensor(operand, buffer))
            return
        # `set_output` would hold the buffer to an inferred size, which Android does not know.
        self._buffers[index] = buffer
        if buffer is not None and operand.type is not OperandType.OEM:
            self._stated_outputs[index] = operand

    def _sufficiency(self, index: int) -> ResultCode:
        buffer = self._buffers[index]
        needed = self._model.outputs[index].evolved(shape=self.output_shape(index)).nbytes
        fits = buffer is None or needed <= buffer.size
        return ResultCode.NO_ERROR if fits else ResultCode.OUTPUT_INSUFFICIENT_SIZE

    def _finish_after(self, dependencies: Sequence[Event], timeout_ns: int) -> Result:
        try:
            for event in dependencies:
                event.wait()
        except HalError as error:
            self._abandon()
            raise HalError(f"a dependency failed: {error}") from None
        usual_ns = self._timeout_ns
        self._timeout_ns = min(filter(None, (usual_ns, timeout_ns)), default=0)
        try:
            return self._finish_asynchronously(fenced=True)
        finally:
            self._timeout_ns = usual_ns

    def _finish(self, *, fenced: bool = False) -> Result:
        try:
            if not all(memory.initialized for memory in self._memories["input"]):
                raise HalError("nothing has been written to the memory of an input")
            result = super()._finish(fenced=fenced)
            self._check_shapes(result.outputs)
        except BaseException as error:
            self._abandon(keep_shapes=isinstance(error, OutputInsufficientSize))
            raise
        self._note_writing(succeeded=True)
        return result

    def _check_shapes(self, outputs: Sequence[Array]) -> None:
        for index, operand in self._stated_outputs.items():
            if not operand.accepts_shape(shape := outputs[index].shape):
                raise HalError(f"output {index} has shape {format_shape(shape)}, not {operand}")

    def _abandon(self, *, keep_shapes: bool = False) -> None:
        self._note_writing(succeeded=False)
        self._result = None
        if not keep_shapes:
            self._shapes = None
        self._state = _State.COMPLETED

    def _note_writing(self, *, succeeded: bool) -> None:
        for memory in self._memories["output"]:
            memory.note_writing(succeeded=succeeded)
