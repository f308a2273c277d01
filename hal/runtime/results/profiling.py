"""Profiling events: what each operation cost on its device."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from hal.model import UNKNOWN, Operation
from hal.operations import OperationKind, Role
from hal.runtime.planning import Step, milliseconds

WallTimes = Mapping[int | Operation, int]
"""Nanoseconds by operation index; a permute, which has no index, is its own key."""


@dataclass(frozen=True)
class ProfileEvent:
    """One workload, which is an operation on a device, being constructed or executed."""

    phase: Literal["construct", "execute"]
    device: str
    operation: Operation
    simulated_ns: float | None
    """Its share of the step's simulated time. None in `construct`, or without an estimate."""
    wall_ns: int | None
    """None if the driver does not report on single operations."""

    @property
    def workload(self) -> str:
        """An id that is the same in every phase, execution and process."""
        op = self.operation
        place = f"t{op.inputs[0].index}" if op.kind is OperationKind.INTERNAL else op.origin
        return f"{self.device}/{place}/{op.type.name}"

    @property
    def parameters(self) -> dict[str, Any]:
        """The operation's arguments by name, as JSON can hold them. A tensor is described."""
        op = self.operation
        return {
            parameter.name: _plain(getattr(op.args, parameter.name), parameter.codec.role)
            for parameter in op.declaration.signature.parameters
        }

    def to_json(self) -> dict[str, Any]:
        """The event as `nnhal run --profile --json` shows it."""
        return {
            "phase": self.phase,
            "workload": self.workload,
            "device": self.device,
            "type": self.operation.type.name,
            "parameters": self.parameters,
            "simulated_ms": milliseconds(self.simulated_ns),
            "wall_ms": milliseconds(self.wall_ns),
        }


def attributes_of(event: ProfileEvent) -> dict[str, Any]:
    """The parameters other than tensors."""
    declared = event.operation.declaration.signature.parameters
    names = {parameter.name for parameter in declared if parameter.codec.role is Role.ATTRIBUTE}
    return {name: value for name, value in event.parameters.items() if name in names}


def execute_events(step: Step, took_ns: int | None, wall_ns: WallTimes) -> Iterator[ProfileEvent]:
    """A step's operations, with their predicted times scaled to the time that the step took."""
    operations, estimate = step.work.operations, step.estimate
    shares_ns: Sequence[float | None] = [None] * len(operations)
    if estimate and took_ns is not None and len(estimate.operations_ns) == len(operations):
        stretch = took_ns / (estimate.latency_ns or 1)
        shares_ns = [duration_ns * stretch for duration_ns in estimate.operations_ns]
    for op, share_ns in zip(operations, shares_ns, strict=True):
        key = op if op in step.permutes else op.origin
        yield ProfileEvent("execute", step.device, op, share_ns, wall_ns.get(key))


def _plain(value: Any, role: Role) -> Any:
    if value is UNKNOWN or value is None:
        return None
    if isinstance(value, tuple):
        return [_plain(item, role) for item in value]
    if role is not Role.ATTRIBUTE:
        return repr(value)
    if hasattr(value, "name"):
        return value.name
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, bool | int | float | str) else type(value).__name__
