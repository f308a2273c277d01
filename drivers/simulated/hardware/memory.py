"""Which prepared models a device holds, and whose weights are on its chip."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakSet

from hal import DeviceError, ErrorStatus, HalError
from hal.io.units import BYTES


@dataclass(eq=False)
class Program:
    """Some operations of a model, as the device that runs them sees them."""

    model_name: str
    weight_bytes: int
    switch_ns: float
    """The time to bring its weights back on chip."""
    evicted: bool = False
    refusal: HalError | None = None
    """How preparing it fails, for a caller that does not go on to the computing driver."""
    needs: str = "the weights need"
    """How a message says what its bytes are for."""


class Memory:
    def __init__(self, limit_bytes: int | None, on_chip_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._on_chip_bytes = on_chip_bytes
        self._held: WeakSet[Program] = WeakSet()
        self._restarts = 0
        self._on_chip: dict[Program, None] = {}
        """The least recently used comes first."""

    def hold(self, program: Program, restarts: int) -> DeviceError | None:
        """Make room for `program` until it is released or the device restarts, or say why not."""
        if self._limit_bytes is None:
            return None
        if restarts != self._restarts:
            self._restarts = restarts
            self._held.clear()
        free_bytes = self._limit_bytes - sum(p.weight_bytes for p in self._held if p is not program)
        if program.weight_bytes <= free_bytes:
            self._held.add(program)
            return None
        needed, free, limit = (
            BYTES.format(size, 3) for size in (program.weight_bytes, free_bytes, self._limit_bytes)
        )
        return DeviceError(
            f"out of memory: {program.needs} {needed}, and {free} of {limit} are free",
            code=ErrorStatus.RESOURCE_EXHAUSTED_PERSISTENT
            if program.weight_bytes > self._limit_bytes
            else ErrorStatus.RESOURCE_EXHAUSTED_TRANSIENT,
        )

    def release(self, program: Program) -> None:
        self._held.discard(program)
        self._on_chip.pop(program, None)

    def switch_to(self, program: Program) -> float:
        """Put `program`'s weights on the chip, and return the nanoseconds that this takes."""
        switch_ns = program.switch_ns if program.evicted else 0
        program.evicted = False
        self._on_chip.pop(program, None)
        # The cost model already charges a model for what it cannot fit by itself.
        rivals = [other for other in self._on_chip if other.model_name != program.model_name]
        self._on_chip[program] = None
        excess_bytes = sum(p.weight_bytes for p in self._on_chip) - self._on_chip_bytes
        for rival in rivals:
            if excess_bytes <= 0:
                break
            excess_bytes -= rival.weight_bytes
            rival.evicted = True
            del self._on_chip[rival]
        return switch_ns
