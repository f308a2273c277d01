"""The cost model: the `latency:` section of a device file, and the times that follow from it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from drivers.simulated.cost.demand import (
    Demand,
    Precision,
    bytes_of,
    demand_of,
    has_subgraphs,
    weights_of,
)
from drivers.simulated.cost.provenance import ClassName, PrecisionName, Provenance
from hal import Estimate, Graph, Operation, OperationType, Work
from hal.io.records import Record
from hal.io.units import Bandwidth, Bytes, ComputeRate, Duration
from hal.operations import OperationClass

# A precision without rates of its own borrows those of the nearest that has some.
_NEAREST = {
    Precision.FLOAT32: (Precision.FLOAT32, Precision.FLOAT16, Precision.INT8, Precision.UINT8),
    Precision.FLOAT16: (Precision.FLOAT16, Precision.FLOAT32, Precision.INT8, Precision.UINT8),
    Precision.INT8: (Precision.INT8, Precision.UINT8, Precision.FLOAT16, Precision.FLOAT32),
    Precision.UINT8: (Precision.UINT8, Precision.INT8, Precision.FLOAT16, Precision.FLOAT32),
}

# A class without a rate of its own borrows its parent's, and failing that the default.
_PARENTS = {
    OperationClass.POINTWISE: OperationClass.CONV,
    OperationClass.GROUPED: OperationClass.CONV,
    OperationClass.DENSE: OperationClass.CONV,
    OperationClass.NONLINEAR: OperationClass.ELEMENTWISE,
    OperationClass.REDUCE: OperationClass.ELEMENTWISE,
    OperationClass.MOVEMENT: OperationClass.ELEMENTWISE,
}


def _alone_means(key: str, mapping: Any) -> BeforeValidator:
    """Lets a single rate stand for a mapping."""

    def wrap(value: Any) -> Any:
        return value if isinstance(value, Mapping) else {key: value}

    return BeforeValidator(wrap, json_schema_input_type=mapping | ComputeRate)


_ByClass = dict[ClassName, ComputeRate]
ClassRates = Annotated[_ByClass, _alone_means(OperationClass.DEFAULT, _ByClass)]
_ByPrecision = dict[PrecisionName, ClassRates]
Rates = Annotated[_ByPrecision, _alone_means(Precision.FLOAT32, _ByPrecision)]


class CompileTime(Record):
    """The time to prepare a model."""

    per_model: Duration = 0
    per_operation: Duration = 0
    weight_bandwidth: Bandwidth | None = None


class Latency(Record):
    """What a step costs. The terms add up, and one that is left out costs nothing."""

    per_invoke: Duration = 0
    per_operation: Duration = 0
    operation_floor: Duration = 0
    """The least that an operation takes, on a device that launches one while it runs another."""
    rates: Rates = Field(default_factory=dict)
    """Arithmetic speed, by precision and then by operation class."""
    channel_multiple: Annotated[int, Field(ge=1, le=4096, strict=True)] = 1
    """The width of the multiplier array. Channel counts are rounded up to a multiple of it."""
    activation_bandwidth: Bandwidth | None = None
    weight_bandwidth: Bandwidth | None = None
    on_chip_memory: Bytes = 0
    """This much of a step's weights stays on the chip. The rest is read at every execution."""
    per_transfer: Duration = 0
    """The fixed cost of each tensor that enters or leaves the device."""
    transfer_bandwidth: Bandwidth | None = None
    loop_iterations: Annotated[int, Field(ge=0, le=10**9, strict=True)] = 10
    """How many times a WHILE loop is taken to run."""
    compile: CompileTime = Field(default_factory=CompileTime)
    calibration: Provenance | None = None

    def estimate(self, work: Work) -> Estimate:
        demands = self._demands(work.operations, work.relaxed)
        carried = [*work.inputs, *work.outputs]
        times_ns = self._operations_ns(work.operations, demands, work.relaxed, {})
        return Estimate(
            dispatch_ns=self.per_invoke,
            operations_ns=times_ns,
            transfer_ns=len(carried) * self.per_transfer
            + _time_ns(bytes_of(carried), self.transfer_bandwidth),
            compile_ns=self._compile_ns(work),
            warnings=self.calibration.warnings(demands, times_ns) if self.calibration else (),
        )

    def weight_bytes(self, work: Work) -> int:
        """The size of the work's weights as the device holds them."""
        return bytes_of(weights_of(work.operations), halved=self._halves(work.relaxed))

    def switch_ns(self, work: Work) -> float:
        """The time to bring the work's weights back on chip after another model has run."""
        if not self.on_chip_memory:
            return 0
        return _time_ns(min(self.weight_bytes(work), self.on_chip_memory), self.weight_bandwidth)

    def rate(self, precision: Precision, kind: OperationClass) -> float | None:
        """Operations a second, or None if they cost nothing."""
        stand_ins = [kind, _PARENTS.get(kind, kind)]
        if kind is not OperationClass.EPILOGUE:
            stand_ins.append(OperationClass.DEFAULT)
        for nearest in _NEAREST[precision]:
            table = self.rates.get(nearest, {})
            for stand_in in stand_ins:
                if stand_in in table:
                    return table[stand_in]
        return None

    def _halves(self, relaxed: bool) -> bool:
        return relaxed and Precision.FLOAT16 in self.rates

    def _demands(self, operations: Sequence[Operation], relaxed: bool) -> list[Demand]:
        halved = self._halves(relaxed)
        return [demand_of(op, self.channel_multiple, halved=halved) for op in operations]

    def _operations_ns(
        self,
        operations: Sequence[Operation],
        demands: Sequence[Demand],
        relaxed: bool,
        graphs_ns: dict[Graph, float],
    ) -> tuple[float, ...]:
        streamed = streamed_share(sum(d.weight_bytes for d in demands), self.on_chip_memory)
        return tuple(
            self.per_operation
            + max(self.operation_floor, self._busy_ns(demand, streamed))
            + self._subgraphs_ns(op, relaxed, graphs_ns)
            for op, demand in zip(operations, demands, strict=True)
        )

    def _busy_ns(self, demand: Demand, streamed: float) -> float:
        return (
            _time_ns(demand.arithmetic, self.rate(demand.precision, demand.kind))
            + _time_ns(demand.results, self.rate(demand.precision, OperationClass.EPILOGUE))
            + _time_ns(demand.activation_bytes, self.activation_bandwidth)
            + _time_ns(demand.weight_bytes * streamed, self.weight_bandwidth)
        )

    def _subgraphs_ns(self, op: Operation, relaxed: bool, graphs_ns: dict[Graph, float]) -> float:
        """An IF costs its dearer branch; a WHILE, its condition and body for each iteration."""
        if not has_subgraphs(op):
            return 0
        graphs = [operand.subgraph for operand in op.inputs if operand.subgraph is not None]
        for graph in graphs:
            # Nested graphs that are shared would otherwise be costed exponentially often.
            if graph not in graphs_ns:
                demands = self._demands(graph.operations, relaxed)
                times_ns = self._operations_ns(graph.operations, demands, relaxed, graphs_ns)
                graphs_ns[graph] = sum(times_ns)
        first_ns, second_ns = (graphs_ns[graph] for graph in graphs)
        if op.base_type is OperationType.IF:
            return max(first_ns, second_ns)
        return first_ns + self.loop_iterations * (first_ns + second_ns)

    def _compile_ns(self, work: Work) -> float:
        terms = self.compile
        weights = self.weight_bytes(work) if terms.weight_bandwidth else 0
        fixed_ns = terms.per_model + len(work.operations) * terms.per_operation
        return fixed_ns + _time_ns(weights, terms.weight_bandwidth)


def streamed_share(weight_bytes: float, on_chip_bytes: int) -> float:
    """The part of a step's weights that does not fit on the chip."""
    return max(1 - on_chip_bytes / weight_bytes, 0) if weight_bytes else 0


def _time_ns(amount: float, per_second: float | None) -> float:
    return amount / per_second * 1e9 if per_second else 0
