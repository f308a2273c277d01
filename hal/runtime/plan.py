"""Plans: which operations run where, and in what order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from hal.driver import Estimate, Work
from hal.graph import Operation
from hal.model import Model


@dataclass(frozen=True, eq=False)
class Step:
    """Operations that one device runs in one call."""

    device: str
    operations: tuple[int, ...]
    permutes: tuple[Operation, ...]
    """The changes of layout that its inputs need first."""
    work: Work
    """The permutes, the operations, and the tensors that enter and leave the step."""
    estimate: Estimate | None

    @cached_property
    def latency_ns(self) -> int | None:
        return None if self.estimate is None else self.estimate.latency_ns

    @property
    def permute_ns(self) -> int:
        """The part of the latency that the permutes take."""
        return round(sum(self.estimate.operations_ns[: len(self.permutes)])) if self.estimate else 0

    def to_json(self) -> dict[str, Any]:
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


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps, in the order in which they run."""

    model: Model
    steps: tuple[Step, ...]
    placement: str
    refusals: Mapping[str, Mapping[int, str]]
    """Each candidate device's reasons for declining operations, by operation index."""
    pins: Mapping[int, str]
    """The setting that pinned each pinned operation."""

    @property
    def latency_ns(self) -> int | None:
        """The predicted latency, if every device gives an estimate."""
        return total_ns(step.latency_ns for step in self.steps)

    @property
    def latency_ms(self) -> float | None:
        return milliseconds(self.latency_ns)

    @property
    def energy_j(self) -> float | None:
        energies = [step.estimate.energy_j if step.estimate else None for step in self.steps]
        return None if None in energies else sum(filter(None, energies))

    @cached_property
    def dependencies(self) -> tuple[tuple[int, ...], ...]:
        """For each step, the earlier steps whose results it reads."""
        writers = {o.index: i for i, step in enumerate(self.steps) for o in step.work.outputs}
        return tuple(
            tuple(sorted({writers[o.index] for o in step.work.inputs if o.index in writers}))
            for step in self.steps
        )

    def to_json(self) -> dict[str, Any]:
        steps = zip(self.steps, self.dependencies, strict=True)
        return {
            "format": 1,
            "model": self.model.name,
            "placement": self.placement,
            "steps": [step.to_json() | {"depends_on": list(needs)} for step, needs in steps],
            "latency_ms": self.latency_ms,
            "energy_mj": None if self.energy_j is None else self.energy_j * 1e3,
            "refusals": [
                {"device": device, "operation": index, "reason": reason}
                for device, reasons in self.refusals.items()
                for index, reason in reasons.items()
            ],
        }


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
