"""Measured times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from hal import BadInput, Operation, Work
from hal.interpreter import CONTROL_FLOW
from hal.io.csv_files import Reading
from hal.io.units import DURATION


@dataclass(frozen=True, eq=False, repr=False)
class Measurement:
    """How long some work took on a device."""

    name: str
    """Measurements with one name are left out of the fit together when it is cross-validated."""
    work: Work
    """What was run: `hal.Work.of(model)`."""
    latency_ns: float
    """The time that it took."""
    _: KW_ONLY
    operations: tuple[int, ...] | None = None
    """If only some of the work's operations were timed, their indices."""
    family: str = ""
    """The measurements of one family of networks are left out together too."""
    phase: str = ""
    """Internal: for a decoder, `prefill` or `decoding`."""
    setting: str = ""
    """Internal: what tells it from others of the same name and phase."""

    def __post_init__(self) -> None:
        if not 1 <= self.latency_ns <= DURATION.largest:
            raise BadInput(
                f"the time of `{self.name}` must be positive (from 1 ns to a year), "
                f"but is {self.latency_ns / 1e6:g} ms"
            )
        count = len(self.work.operations)
        if self.operations is not None and not (
            self.operations and all(0 <= index < count for index in self.operations)
        ):
            message = f"the operations of `{self.name}` should be indices from 0 to {count - 1}"
            raise BadInput(message)
        for op in dict.fromkeys(self.timed_operations):
            if op.base_type in CONTROL_FLOW:
                raise BadInput(
                    f"`{self.name}` has {op}, whose time depends on the data",
                    hint="leave it out of the measurements",
                )

    @property
    def calls(self) -> Sequence[tuple[Work, float]]:
        """Internal: the time is the sum of those of these steps, each times its weight."""
        return [(self.work, 1)]

    @property
    def timed_operations(self) -> Sequence[Operation]:
        """Internal: those that the time covers."""
        if self.operations is None:
            return self.work.operations
        return [self.work.operations[index] for index in self.operations]

    def __repr__(self) -> str:
        return f"<Measurement of {self.name!r}: {DURATION.format(self.latency_ns, 4)}>"


@dataclass(frozen=True, eq=False, repr=False)
class FileMeasurement(Measurement):
    """One that remembers which column of which file it is from."""

    reading: Reading
