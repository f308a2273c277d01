"""Plans: which operations run where, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hal.driver import Estimate, Work
from hal.model import Model, Operation
from hal.runtime.planning.timetable import Executor, dependencies, latency_ns, timetable


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """Operations that one device runs in one call."""

    device: str
    operations: tuple[int, ...]
    """Indices into the model's operations."""
    permutes: tuple[Operation, ...]
    """The changes of layout that its inputs need first."""
    work: Work
    """The permutes, the operations, and the tensors that enter and leave the step."""
    estimate: Estimate | None
    """What the device expects the work to cost, if it knows."""

    @cached_property
    def latency_ns(self) -> int | None:
        """The predicted time. `Result.attempts` has the time that an execution took."""
        return None if self.estimate is None else self.estimate.latency_ns

    def __repr__(self) -> str:
        return f"<Step on {self.device}: {format_indices(self.operations)}>"

    def to_json(self) -> dict[str, Any]:
        """The step as `nnhal plan --json` shows it."""
        estimate = self.estimate
        return {
            "device": self.device,
            "operations": list(self.operations),
            "permutes": [op.inputs[0].index for op in self.permutes],
            "latency_ms": milliseconds(self.latency_ns),
            "transfer_ms": milliseconds(estimate.transfer_ns if estimate else None),
            "input_bytes": sum(operand.nbytes for operand in self.work.inputs),
            "output_bytes": sum(operand.nbytes for operand in self.work.outputs),
        }


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """Where a model's operations are to run. Made by `Runtime.plan`."""

    model: Model
    steps: tuple[Step, ...]
    """In an order in which they can run one after another."""
    placement: str
    """The name of the policy that made it."""
    refusals: Mapping[str, Mapping[int, str]]
    """Each candidate device's reasons for declining operations, by operation index."""
    pins: Mapping[int, str]
    """The setting that pinned each pinned operation."""
    executor: Executor = Executor.SEQUENTIAL

    @cached_property
    def latency_ns(self) -> int | None:
        """The predicted latency, if every device gives an estimate."""
        return latency_ns(self.steps, self.executor)

    @cached_property
    def timetable(self) -> list[tuple[int, int]] | None:
        """Internal: when each step would start and end, in nanoseconds."""
        return timetable(self.steps, self.executor)

    @property
    def latency_ms(self) -> float | None:
        """`latency_ns` in milliseconds."""
        return milliseconds(self.latency_ns)

    @property
    def interval_ms(self) -> tuple[float, float] | None:
        """The least and the most that the latency is likely to be, if every device can say."""
        ends = [step.estimate.interval_ns if step.estimate else None for step in self.steps]
        steps_ns = sum(step.latency_ns or 0 for step in self.steps)
        if None in ends or not (self.latency_ms and steps_ns):
            return None
        # A device's errors tend one way, so they add up, and overlap shortens all alike.
        least_ns, most_ns = map(sum, zip(*filter(None, ends), strict=True))
        return self.latency_ms * least_ns / steps_ns, self.latency_ms * most_ns / steps_ns

    @property
    def energy_j(self) -> float | None:
        """The predicted energy, if every device gives its power."""
        energies = [step.estimate.energy_j if step.estimate else None for step in self.steps]
        if None in energies:
            return None
        if self.executor is Executor.PARALLEL and self.timetable:
            # A step draws its power for longer when others take some of its bandwidth.
            energies = [
                energy_j * (end_ns - start_ns) / step.latency_ns
                for energy_j, step, (start_ns, end_ns) in zip(
                    energies, self.steps, self.timetable, strict=True
                )
                if energy_j and step.latency_ns
            ]
        return sum(filter(None, energies))

    @cached_property
    def depends_on(self) -> tuple[tuple[int, ...], ...]:
        """For each step, the earlier steps whose results it reads."""
        return dependencies(self.steps)

    def to_json(self) -> dict[str, Any]:
        """The plan as `nnhal plan --json` shows it."""
        pairs = zip(self.steps, self.depends_on, strict=True)
        steps = [step.to_json() | {"depends_on": list(needs)} for step, needs in pairs]
        is_parallel = self.executor is Executor.PARALLEL
        for step, times_ns in zip(steps, (is_parallel and self.timetable) or (), strict=False):
            step["start_ms"], step["end_ms"] = map(milliseconds, times_ns)
        return {
            "format": 1,
            "model": self.model.name,
            "placement": self.placement,
            **({"executor": self.executor.value} if is_parallel else {}),
            "steps": steps,
            "latency_ms": self.latency_ms,
            "interval_ms": self.interval_ms and list(self.interval_ms),
            "energy_mj": None if self.energy_j is None else self.energy_j * 1e3,
            "pins": [{"operation": i, "setting": setting} for i, setting in self.pins.items()],
            "refusals": [
                {"device": device, "operation": index, "reason": reason}
                for device, reasons in self.refusals.items()
                for index, reason in reasons.items()
            ],
        }

    def __repr__(self) -> str:
        return f"<Plan of {self.model.name!r} by {self.placement}: {list(self.steps)}>"


def milliseconds(duration_ns: float | None) -> float | None:
    return None if duration_ns is None else duration_ns / 1e6


def total_ns(durations_ns: Iterable[int | None]) -> int | None:
    """The sum, which is unknown if any part is."""
    parts = list(durations_ns)
    return None if None in parts else sum(filter(None, parts))


def format_indices(indices: Sequence[int]) -> str:
    """Sorted indices as ranges: "0-3, 7"."""
    runs: list[list[int]] = []
    for index in indices:
        if runs and runs[-1][1] == index - 1:
            runs[-1][1] = index
        else:
            runs.append([index, index])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
