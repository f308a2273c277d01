"""What an execution gives back: outputs, and an account of what ran where."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from hal.errors import HalError
from hal.graph import Operation
from hal.operand import Array
from hal.operations.parameters import Role
from hal.runtime.failures import Fallback
from hal.runtime.plan import Step, milliseconds, total_ns
from hal.trace import Trace
from hal.unknown import UNKNOWN


@dataclass(frozen=True)
class ProfileEvent:
    """One workload, which is an operation on a device, being constructed or executed."""

    phase: Literal["construct", "execute"]
    device: str
    operation: Operation
    simulated_ns: float | None
    wall_ns: int | None
    """None if the driver does not report on single operations."""

    @property
    def workload(self) -> str:
        """An id that is the same in every phase, execution and process."""
        op = self.operation
        place = f"t{op.inputs[0].index}" if op.kind == "internal" else op.origin
        return f"{self.device}/{place}/{op.type.name}"

    @property
    def parameters(self) -> dict[str, Any]:
        op = self.operation
        return {
            parameter.name: _plain(getattr(op.args, parameter.name), parameter.codec.role)
            for parameter in op.declaration.signature.parameters
        }

    @property
    def attributes(self) -> dict[str, Any]:
        """The parameters other than tensors."""
        declared = self.operation.declaration.signature.parameters
        names = {p.name for p in declared if p.codec.role is Role.ATTRIBUTE}
        return {name: value for name, value in self.parameters.items() if name in names}

    def to_json(self) -> dict[str, Any]:
        return {
            "phase": self.phase,
            "workload": self.workload,
            "device": self.device,
            "type": self.operation.type.name,
            "parameters": self.parameters,
            "simulated_ms": milliseconds(self.simulated_ns),
            "wall_ms": milliseconds(self.wall_ns),
        }


@dataclass(frozen=True)
class Attempt:
    """One try at a step. Its times, other than `wall_ns`, are simulated."""

    step: Step
    start_ns: int
    prepare_ns: int
    execute_ns: int | None
    wall_ns: int
    error: HalError | None = None
    operations_wall_ns: Mapping[object, int] = field(default_factory=dict)

    def events(self) -> Iterator[ProfileEvent]:
        """Its operations, with the predicted times scaled to the time that the step took."""
        step, estimate = self.step, self.step.estimate
        count = len(step.work.operations)
        shares: Sequence[float | None] = [None] * count
        if estimate and self.execute_ns is not None and len(estimate.operations_ns) == count:
            stretch = self.execute_ns / (estimate.latency_ns or 1)
            shares = [duration_ns * stretch for duration_ns in estimate.operations_ns]
        for op, share_ns in zip(step.work.operations, shares, strict=True):
            wall_ns = self.operations_wall_ns.get(op if op in step.permutes else op.origin)
            yield ProfileEvent("execute", step.device, op, share_ns, wall_ns)


@dataclass(frozen=True)
class Result:
    outputs: list[Array]
    steps: tuple[Step, ...]
    """The steps that made the outputs."""
    fallbacks: tuple[Fallback, ...]
    attempts: tuple[Attempt, ...]
    """Every try, with the failed and the wasted ones."""
    waited_ns: int
    constructed: tuple[ProfileEvent, ...]

    @property
    def latency_ns(self) -> int | None:
        """The simulated time from start to end, if every device has one."""
        # A failure that reports no time counts as instant.
        timed = [a for a in self.attempts if a.error is None or a.execute_ns is not None]
        executing = total_ns(attempt.execute_ns for attempt in timed)
        if executing is None:
            return None
        return executing + self.waited_ns + sum(attempt.prepare_ns for attempt in self.attempts)

    @property
    def latency_ms(self) -> float | None:
        return milliseconds(self.latency_ns)

    @property
    def wall_ns(self) -> int:
        return sum(attempt.wall_ns for attempt in self.attempts)

    @property
    def profile(self) -> list[ProfileEvent]:
        """The construct events of the compilation, then this execution's execute events."""
        done = [attempt for attempt in self.attempts if attempt.error is None]
        return [*self.constructed, *(event for attempt in done for event in attempt.events())]

    def to_json(self) -> dict[str, Any]:
        took_ns = {attempt.step: attempt.execute_ns for attempt in self.attempts}
        return {
            "format": 1,
            "steps": [
                step.to_json() | {"latency_ms": milliseconds(took_ns[step])} for step in self.steps
            ],
            "latency_ms": self.latency_ms,
            "wall_ms": milliseconds(self.wall_ns),
            "fallbacks": [fallback.to_json() for fallback in self.fallbacks],
            "outputs": [{"dtype": o.dtype.name, "shape": list(o.shape)} for o in self.outputs],
        }

    def add_to_trace(self, trace: Trace) -> None:
        """Draw the execution on a track for each device, in simulated time."""
        for attempt in self.attempts:
            _trace_attempt(trace, attempt)


def _trace_attempt(trace: Trace, attempt: Attempt) -> None:
    step, group = attempt.step, "simulated time"
    if attempt.prepare_ns:
        trace.span(group, step.device, "prepare", attempt.start_ns, attempt.prepare_ns)
    time_ns: float = attempt.start_ns + attempt.prepare_ns
    details: dict[str, object] = {"operations": step.operations, "wall_ms": attempt.wall_ns / 1e6}
    if attempt.error:
        details |= {"code": attempt.error.code.name, "reason": str(attempt.error)}
    name = "failed step" if attempt.error else "step"
    trace.span(group, step.device, name, time_ns, attempt.execute_ns or 0, details)
    if attempt.error:
        return
    events = list(attempt.events())
    # Dispatch and transfer come first. Whole nanoseconds keep the slices from overlapping.
    durations_ns = [int(event.simulated_ns or 0) for event in events]
    time_ns += max((attempt.execute_ns or 0) - sum(durations_ns), 0)
    for event, duration_ns in zip(events, durations_ns, strict=True):
        details = {"workload": event.workload, "wall_ms": milliseconds(event.wall_ns)}
        name = event.operation.type.name
        trace.span(group, step.device, name, time_ns, duration_ns, details | event.parameters)
        time_ns += duration_ns


def _plain(value: Any, role: Role) -> Any:
    """An argument as JSON can hold it."""
    if value is UNKNOWN or value is None:
        return None
    if isinstance(value, tuple):
        return [_plain(item, role) for item in value]
    if role is not Role.ATTRIBUTE:
        return repr(value)
    if hasattr(value, "name"):
        return value.name
    if isinstance(value, float) and not -1e308 < value < 1e308:
        return str(value)
    return value if isinstance(value, bool | int | float | str) else type(value).__name__
