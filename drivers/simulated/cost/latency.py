"""The `latency:` section of a device file, and the times that follow from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field

from drivers.simulated.cost.demand import (
    Demand,
    Precision,
    bytes_of,
    demand_of,
    guessed_costs,
    streamed_share,
    weights_of,
)
from drivers.simulated.cost.provenance import ClassName, PrecisionName, Provenance
from drivers.simulated.cost.terms import STEP_TERMS, Part, Term, exposure, operation_terms
from hal import Estimate, Graph, Operation, OperationType, Work
from hal.io.records import Record
from hal.io.units import BANDWIDTH, Bandwidth, Bytes, ComputeRate, Duration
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
_CONTROL_FLOW = (OperationType.IF, OperationType.WHILE)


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
    """What a step costs. `terms.py` has the formula. A term that is left out costs nothing."""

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
        carried = (*work.inputs, *work.outputs)
        step_ns: dict[Part, float] = defaultdict(int)
        for term in STEP_TERMS:
            step_ns[term.part] += term.time_ns(term.amount(carried), self.value_of(term))
        pricing = _Pricing(self, self._halves(work.relaxed))
        demands, times_ns, memory_bytes = pricing.price(work.operations)
        memory_bytes += bytes_of(carried) if self.transfer_bandwidth else 0
        doubts = self.calibration.warnings(demands, times_ns) if self.calibration else ()
        return Estimate(
            dispatch_ns=step_ns[Part.DISPATCH],
            operations_ns=times_ns,
            transfer_ns=step_ns[Part.TRANSFER],
            compile_ns=self._compile_ns(work),
            warnings=(*doubts, *dict.fromkeys(pricing.guesses)),
            memory_bytes=memory_bytes,
        )

    def weight_bytes(self, work: Work) -> int:
        """The size of the work's weights as the device holds them."""
        return bytes_of(weights_of(work.operations), halved=self._halves(work.relaxed))

    def switch_ns(self, work: Work) -> float:
        """The time to bring the work's weights back on chip after another model has run."""
        if not self.on_chip_memory:
            return 0
        return _time_ns(min(self.weight_bytes(work), self.on_chip_memory), self.weight_bandwidth)

    def value_of(self, term: Term) -> float | None:
        """What the device states for a term, or for a rate the nearest that it states."""
        if term.rate_of is None:
            stated: float | None = getattr(self, term.key)
            return stated
        precision, kind = term.rate_of
        stand_ins = [kind, _PARENTS.get(kind, kind)]
        if kind is not OperationClass.EPILOGUE:
            stand_ins.append(OperationClass.DEFAULT)
        for nearest in _NEAREST[precision]:
            rates = self.rates.get(nearest, {})
            for stand_in in stand_ins:
                if stand_in in rates:
                    return rates[stand_in]
        return None

    def cost_ns(self, term: Term) -> float:
        """The time for one of what the term counts."""
        return term.time_ns(1, self.value_of(term))

    def stated(self) -> dict[str, Any]:
        """The keys that were given, as a file has them, without the record of a fit."""
        return self.model_dump(mode="json", exclude_unset=True, exclude={"calibration"})

    def _halves(self, relaxed: bool) -> bool:
        return relaxed and Precision.FLOAT16 in self.rates

    def _compile_ns(self, work: Work) -> float:
        terms = self.compile
        weights = self.weight_bytes(work) if terms.weight_bandwidth else 0
        fixed_ns = terms.per_model + len(work.operations) * terms.per_operation
        return fixed_ns + _time_ns(weights, terms.weight_bandwidth)


class _Cost(NamedTuple):
    time_ns: float
    memory_bytes: float

    def plus(self, other: _Cost, times: int = 1) -> _Cost:
        return _Cost(*(mine + times * more for mine, more in zip(self, other, strict=True)))


class _Pricing:
    """The times of operations on one device, for the length of one estimate."""

    def __init__(self, latency: Latency, halved: bool) -> None:
        self._latency = latency
        self._halved = halved
        self.guesses: list[str] = []
        self._values: dict[Term, float | None] = {}
        # Nested graphs that are shared would otherwise be costed exponentially often.
        self._graphs: dict[Graph, _Cost] = {}

    def price(
        self, operations: Sequence[Operation]
    ) -> tuple[list[Demand], tuple[float, ...], float]:
        """Each operation's demand and time, and the bytes of main memory that they all move."""
        multiple, on_chip = self._latency.channel_multiple, self._latency.on_chip_memory
        demands = [demand_of(op, multiple, halved=self._halved) for op in operations]
        streamed = streamed_share(sum(demand.weight_bytes for demand in demands), on_chip)
        self.guesses += guessed_costs(operations)
        own = {demand: self._own(demand, streamed) for demand in set(demands)}
        costs = [
            own[demand].plus(self._subgraphs(op)) if op.base_type in _CONTROL_FLOW else own[demand]
            for op, demand in zip(operations, demands, strict=True)
        ]
        return demands, tuple(c.time_ns for c in costs), sum(c.memory_bytes for c in costs)

    def _own(self, demand: Demand, streamed: float) -> _Cost:
        parts_ns: dict[Part, float] = defaultdict(float)
        memory_bytes = 0.0
        for term in operation_terms(demand.precision, demand.kind):
            if term not in self._values:
                self._values[term] = self._latency.value_of(term)
            amount, value = term.amount(demand, streamed), self._values[term]
            parts_ns[term.part] += term.time_ns(amount, value)
            memory_bytes += amount if value and term.quantity is BANDWIDTH else 0
        time_ns = sum(share * parts_ns[part] for part, share in exposure(parts_ns).items())
        return _Cost(float(time_ns), memory_bytes)

    def _subgraphs(self, op: Operation) -> _Cost:
        """An IF costs its dearer branch; a WHILE, its condition and body for each iteration."""
        graphs = [operand.subgraph for operand in op.inputs if operand.subgraph is not None]
        for graph in graphs:
            if graph not in self._graphs:
                _, times_ns, memory_bytes = self.price(graph.operations)
                self._graphs[graph] = _Cost(sum(times_ns), memory_bytes)
        first, second = (self._graphs[graph] for graph in graphs)
        if op.base_type is OperationType.IF:
            return max(first, second)
        return first.plus(first.plus(second), self._latency.loop_iterations)


def _time_ns(amount: float, per_second: float | None) -> float:
    return amount / per_second * 1e9 if per_second else 0
