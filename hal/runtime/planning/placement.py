"""Placement policies: which device each operation goes to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Protocol

from hal.driver import Driver, Estimate, Work
from hal.enums import CPU, ExecutionPreference, OperationType
from hal.interpreter import CONTROL_FLOW
from hal.model import Graph, Model, Operation
from hal.runtime.planning.plan import Step
from hal.runtime.planning.steps import StepMaker
from hal.runtime.planning.timetable import Executor


class PlacementProblem:
    """What a `PlacementPolicy` decides on. The runtime makes it."""

    model: Model
    choices: Sequence[Sequence[str]]
    """For each operation, the devices that it may go to, in order of preference."""
    preference: ExecutionPreference
    drivers: Mapping[str, Driver]
    """The devices that take part, by name."""
    executor: Executor

    def __init__(
        self,
        maker: StepMaker,
        choices: Sequence[Sequence[str]],
        preference: ExecutionPreference,
        executor: Executor = Executor.SEQUENTIAL,
    ) -> None:
        self.executor = executor
        self.model = maker.model
        self.choices = choices
        self.preference = preference
        self.drivers = {name: device.driver for name, device in maker.devices.items()}
        self._maker = maker

    def steps(self, placement: Sequence[str]) -> list[Step]:
        """The steps that a placement leads to, with their estimates."""
        return self._maker.steps(dict(enumerate(placement)), self.executor)

    def in_sequence(self) -> PlacementProblem:
        """Internal: the same problem for one step at a time."""
        return PlacementProblem(self._maker, self.choices, self.preference)

    def estimate(self, device: str, work: Work) -> Estimate | None:
        """What a device expects any work to cost, if it knows."""
        return self._maker.devices[device].estimate(work)

    def declared_cost(self, device: str, op: Operation) -> float:
        """Android's measure: the device's own figure for the type of the first input."""
        capabilities = self._maker.devices[device].capabilities
        if op.base_type in CONTROL_FLOW:
            performance = capabilities.control_flow
        else:
            first = (op.inputs or op.outputs)[0]
            performance = capabilities.performance(first.type, relaxed=self.model.relaxed)
        low_power = self.preference is ExecutionPreference.LOW_POWER
        own = performance.power_usage if low_power else performance.exec_time
        inner = sum(self._graph_cost(device, o.subgraph) for o in op.inputs if o.subgraph)
        # Only one of an IF's two branches runs.
        return own + (inner / 2 if op.base_type is OperationType.IF else inner)

    def _graph_cost(self, device: str, graph: Graph) -> float:
        return sum(self.declared_cost(device, op) for op in graph.operations)


class PlacementPolicy(Protocol):
    """Chooses a device for each operation. Pass one as `placement=`."""

    def place(self, problem: PlacementProblem) -> Sequence[str]:
        """One of `problem.choices[i]` for each operation `i`."""


class InOrder:
    """The first device that supports the operation."""

    def place(self, problem: PlacementProblem) -> Sequence[str]:
        return [choices[0] for choices in problem.choices]


class ByCapabilities:
    """Android's rule: the lowest declared cost. Ties go to the CPU, and then to the earlier."""

    def place(self, problem: PlacementProblem) -> Sequence[str]:
        return [
            self._best(problem, op, choices)
            for op, choices in zip(problem.model.operations, problem.choices, strict=True)
        ]

    def _best(self, problem: PlacementProblem, op: Operation, choices: Sequence[str]) -> str:
        # HAL 1.3 cannot describe control flow over tensors of unknown size.
        unsized = op.base_type in CONTROL_FLOW and not all(
            o.is_sized for o in op.inputs + op.outputs
        )
        if unsized and CPU in choices:
            return CPU
        return min(choices, key=lambda device: (problem.declared_cost(device, op), device != CPU))
