"""What each operation of a plan costs, and what bounds it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from drivers import SimulatedDriver
from drivers.simulated.cost import Latency, OperationCost
from hal import Driver, Operation, Step
from hal.model import format_shape
from hal.operations import UNKNOWN_OPERATION

ARITHMETIC, ACTIVATIONS, WEIGHTS, OVERHEAD = "arithmetic", "activations", "weights", "overhead"
_BOUNDS = {"rates": ARITHMETIC, "activation_bandwidth": ACTIVATIONS, "weight_bandwidth": WEIGHTS}


class Layer(NamedTuple):
    operation: Operation
    device: str
    time_ns: float | None
    cost: OperationCost | None
    """Known only on a device that its file's `latency` prices."""
    is_permute: bool

    @property
    def number(self) -> str:
        return "-" if self.is_permute else str(self.operation.index)

    @property
    def kernel(self) -> str:
        """The name of what runs in its place: its own, or that of a fused operation."""
        fused = self.cost.demand.operation if self.cost else ""
        is_own = fused in ("", self.operation.base_type.name)
        return type_name(self.operation) if is_own else fused

    @property
    def source(self) -> str:
        """What the model's file calls it, if that says more than its type."""
        source = self.operation.source
        return source.name if source and source.name not in type_name(self.operation) else ""

    @property
    def shape(self) -> str:
        return format_shape(self.operation.outputs[0].shape)

    @property
    def is_fused_away(self) -> bool:
        return bool(self.cost and not self.cost.demand.launches)

    @property
    def bound(self) -> str:
        """What takes the most of its time."""
        if not (self.cost and self.cost.bound):
            return ""
        bound = _BOUNDS.get(self.cost.bound.partition(".")[0], OVERHEAD)
        # Activations that spill move at the pace of weights.
        is_spill = self.cost.memory_bytes > 2 * self.cost.demand.weight_bytes
        return ACTIVATIONS if bound == WEIGHTS and is_spill else bound


def type_name(op: Operation) -> str:
    return op.source.name if op.type is UNKNOWN_OPERATION and op.source else op.type.name


def latency_of(driver: Driver) -> Latency | None:
    return driver.device.latency if isinstance(driver, SimulatedDriver) else None


def layers_of(step: Step, devices: Mapping[str, Driver]) -> list[Layer]:
    operations, latency = step.work.operations, latency_of(devices[step.device])
    unknown = [None] * len(operations)
    stated = step.estimate.operations_ns if step.estimate else ()
    times_ns: Sequence[float | None] = stated if len(stated) == len(operations) else unknown
    priced = latency.operation_costs(step.work) if latency else []
    # A driver that computes for a simulated device may give the estimates too.
    costs = priced if tuple(cost.time_ns for cost in priced) == times_ns else unknown
    return [
        Layer(op, step.device, time_ns, cost, op in step.permutes)
        for op, time_ns, cost in zip(operations, times_ns, costs, strict=True)
    ]
