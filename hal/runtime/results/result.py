"""What an execution gives back: outputs, and an account of what ran where."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from hal.errors import HalError
from hal.model import Array
from hal.runtime.machine.failures import Fallback
from hal.runtime.planning import Step, milliseconds, total_ns
from hal.runtime.results.profiling import ProfileEvent, WallTimes, execute_events


@dataclass(frozen=True, eq=False, kw_only=True)
class Attempt:
    """One try at a step. Its times, other than `wall_ns`, are simulated."""

    step: Step
    backoff_ns: int
    """The wait before it, if it is a retry."""
    start_ns: int
    """The runtime's clock when it began."""
    prepare_ns: int
    """The time spent on preparing the step first."""
    execute_ns: int | None
    """None if the device reports no time and gives no estimate."""
    wall_ns: int
    """The real time that it took."""
    error: HalError | None
    """Why it failed, if it did."""
    operations_wall_ns: WallTimes = field(repr=False)
    """Internal: what `Result.profile` is made from."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """What an execution computed, and where. A failed one's is the `result` of its error."""

    outputs: list[Array]
    """In model order. A failed execution has none."""
    steps: tuple[Step, ...]
    """The steps that made the outputs."""
    fallbacks: tuple[Fallback, ...]
    """Those of the compilation, then those of this execution."""
    attempts: tuple[Attempt, ...] = field(repr=False)
    """Every try, with the failed and the wasted ones. A device known to be down is not tried."""
    start_ns: int
    """The runtime's clock when it began."""
    constructed: tuple[ProfileEvent, ...] = field(repr=False)
    """Internal: the first part of `profile`."""
    overlap_ns: int = field(default=0, repr=False)
    """Internal: the simulated time that was saved by making attempts at once."""

    @property
    def latency_ns(self) -> int | None:
        """The simulated time from start to end, if every device has one."""
        # A failure that reports no time counts as instant.
        timed = [a for a in self.attempts if a.error is None or a.execute_ns is not None]
        executing_ns = total_ns(attempt.execute_ns for attempt in timed)
        if executing_ns is None:
            return None
        others_ns = sum(a.backoff_ns + a.prepare_ns for a in self.attempts)
        return executing_ns + others_ns - self.overlap_ns

    @property
    def latency_ms(self) -> float | None:
        """`latency_ns` in milliseconds."""
        return milliseconds(self.latency_ns)

    @property
    def wall_ns(self) -> int:
        """The real time that the steps took on this machine."""
        return sum(attempt.wall_ns for attempt in self.attempts)

    @property
    def profile(self) -> list[ProfileEvent]:
        """The construct events of the compilation, then this execution's execute events."""
        events = list(self.constructed)
        for attempt in self.attempts:
            if attempt.error is None:
                events += execute_events(
                    attempt.step, attempt.execute_ns, attempt.operations_wall_ns
                )
        return events

    def to_json(self) -> dict[str, Any]:
        """What `nnhal run --json` prints."""
        steps = zip(self.steps, step_times_ns(self), strict=True)
        return {
            "format": 1,
            "steps": [step.to_json() | {"latency_ms": milliseconds(ns)} for step, ns in steps],
            "latency_ms": self.latency_ms,
            "wall_ms": milliseconds(self.wall_ns),
            "fallbacks": [fallback.to_json() for fallback in self.fallbacks],
            "outputs": [{"dtype": o.dtype.name, "shape": list(o.shape)} for o in self.outputs],
        }


def step_times_ns(result: Result) -> list[int | None]:
    """The simulated time that each of the result's steps took, in its last attempt."""
    took_ns = {attempt.step: attempt.execute_ns for attempt in result.attempts}
    return [took_ns[step] for step in result.steps]
