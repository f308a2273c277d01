"""The `latency:` section of a device file, and the times that follow from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from drivers.simulated.cost.demand import (
    Demand,
    Holding,
    Precision,
    bytes_of,
    guessed_costs,
    streamed_share,
    weights_of,
)
from drivers.simulated.cost.fusion import demand_in, kernels_of
from drivers.simulated.cost.provenance import Provenance
from drivers.simulated.cost.rates import Rates, rate_key, stated_rate
from drivers.simulated.cost.terms import (
    STEP_TERMS,
    Part,
    Residence,
    Term,
    exposure,
    operation_terms,
)
from hal import Estimate, Graph, Operand, Operation, OperationType, Work
from hal.interpreter import CONTROL_FLOW
from hal.io.fields import Text
from hal.io.records import Record
from hal.io.units import BANDWIDTH, Bandwidth, Bytes, Duration

# Under a normal law, nine errors in ten are within about twice their mean size.
_INTERVAL_PER_MEAN_ERROR = 2
_WIDENING_OUTSIDE_RANGE = 2
"""The power to which the uncertainty is raised for work unlike any that was measured."""


class OperationCost(NamedTuple):
    """One operation's part in a step. That of an operation that is fused into another is nil."""

    demand: Demand
    time_ns: float
    memory_bytes: float
    bound: str
    """The key of the term that takes the most of its time, if any takes some."""


class CompileTime(Record):
    """The time to prepare a model."""

    per_model: Duration = 0
    """The fixed time to prepare a step."""
    per_operation: Duration = 0
    """The further time for each of its operations."""
    weight_bandwidth: Bandwidth | None = None
    """How fast its weights are prepared."""


class Latency(Record):
    """What a step costs. `terms.py` has the formula. A term that is left out costs nothing."""

    chip: Text = ""
    """The real chip that these costs stand for."""
    per_invoke: Duration = 0
    """The fixed time of each step."""
    per_operation: Duration = 0
    """The fixed time of each operation."""
    operation_floor: Duration = 0
    """The least that an operation takes, on a device that launches one while it runs another."""
    per_matrix: Duration = 0
    """The time to set up each matrix of a batched product, however small."""
    rates: Rates = Field(default_factory=dict)
    """Arithmetic speed: one rate, or rates by precision and then by class or single operation."""
    fusion: bool = False
    """Whether operations that a compiler fuses cost as one."""
    packed_weights: bool = False
    """Whether weights of 2 or 4 bits move only those bits. Weights in blocks always do."""
    channel_multiple: Annotated[int, Field(ge=1, le=4096, strict=True)] = 1
    """The width of the multiplier array. Channel counts are rounded up to a multiple of it."""
    activation_bandwidth: Bandwidth | None = None
    """How fast an operation reads and writes tensors other than weights."""
    weight_bandwidth: Bandwidth | None = None
    """How fast weights that are not on the chip are read."""
    cache_bandwidth: Bandwidth | None = None
    """How fast a decoder's key-value cache is laid out for the multipliers, once it is read."""
    on_chip_memory: Bytes = 0
    """This much of a step's weights stays on the chip. The rest is read at every execution."""
    activation_memory: Bytes | None = None
    """This much of an operation's tensors stays on the chip. The rest moves as weights do."""
    memory_bandwidth: Bandwidth | None = None
    """The most that main memory can give. No traffic with it is faster, whatever is stated."""
    per_transfer: Duration = 0
    """The fixed cost of each tensor that enters or leaves the device."""
    transfer_bandwidth: Bandwidth | None = None
    """How fast those tensors enter and leave."""
    loop_iterations: Annotated[int, Field(ge=0, le=10**9, strict=True)] = 10
    """How many times a WHILE loop is taken to run."""
    compile: CompileTime = Field(default_factory=CompileTime)
    """The time to prepare a step, which is not part of its latency."""
    uncertainty: Annotated[float, Field(ge=1, le=1000)] | None = None
    """Nine times in ten, the true latency is within this factor of the estimate."""
    calibration: Provenance | None = None
    """What `nnhal calibrate` recorded of its fit."""

    def estimate(self, work: Work) -> Estimate:
        carried = (*work.inputs, *work.outputs)
        step_ns: dict[Part, float] = defaultdict(int)
        for term in STEP_TERMS:
            step_ns[term.part] += term.time_ns(term.amount(carried), self.value_of(term))
        pricing = _Pricing(self, work.relaxed)
        costs = pricing.price(work.operations, work.outputs)
        demands, times_ns = [c.demand for c in costs], tuple(c.time_ns for c in costs)
        doubts = self.calibration.warnings(demands, times_ns) if self.calibration else ()
        moves_carried = self.transfer_bandwidth or self.memory_bandwidth
        return Estimate(
            dispatch_ns=step_ns[Part.DISPATCH],
            operations_ns=times_ns,
            transfer_ns=step_ns[Part.TRANSFER],
            compile_ns=self._compile_ns(work),
            warnings=(*doubts, *dict.fromkeys(pricing.guesses)),
            memory_bytes=_memory_bytes(costs) + (bytes_of(carried) if moves_carried else 0),
            uncertainty=self._uncertainty(is_outside_range=bool(doubts)),
        )

    def operation_costs(self, work: Work) -> list[OperationCost]:
        """What each of the work's operations costs, and what bounds it."""
        return _Pricing(self, work.relaxed).price(work.operations, work.outputs)

    def holding(self, relaxed: bool) -> Holding:
        halved = relaxed and Precision.FLOAT16 in self.rates
        return Holding(self.channel_multiple, halved, self.packed_weights)

    def weight_bytes(self, work: Work) -> int:
        """The size of the work's weights as the device holds them."""
        return bytes_of(weights_of(work.operations), self.holding(work.relaxed))

    def switch_ns(self, work: Work) -> float:
        """The time to bring the work's weights back on chip after another model has run."""
        if not self.on_chip_memory:
            return 0
        resident = min(self.weight_bytes(work), self.on_chip_memory)
        return _time_ns(resident, self._bounded(self.weight_bandwidth))

    def value_of(self, term: Term) -> float | None:
        """What the device states for a term, or for a rate the nearest that it states."""
        if term.rate_of:
            return stated_rate(self.rates, *term.rate_of)
        stated: float | None = getattr(self, term.key)
        return self._bounded(stated) if self.is_main_memory(term) else stated

    def is_main_memory(self, term: Term) -> bool:
        """Whether the term counts bytes that go to main memory or come from it."""
        if term.key == "activation_bandwidth":
            return self.activation_memory is None
        return term.quantity is BANDWIDTH and term.key != "cache_bandwidth"

    def cost_ns(self, term: Term) -> float:
        """The time for one of what the term counts."""
        return term.time_ns(1, self.value_of(term))

    def stated(self) -> dict[str, Any]:
        """The keys that were given, as a file has them, without the record of a fit."""
        notes = {"calibration", "chip", "uncertainty"}
        return self.model_dump(mode="json", exclude_unset=True, exclude=notes)

    def _bounded(self, bandwidth: float | None) -> float | None:
        return min(filter(None, (bandwidth, self.memory_bandwidth)), default=None)

    def _uncertainty(self, *, is_outside_range: bool) -> float | None:
        factor = self.uncertainty
        if factor is None and self.calibration and self.calibration.error_percent is not None:
            factor = 1 + _INTERVAL_PER_MEAN_ERROR * self.calibration.error_percent / 100
        return factor**_WIDENING_OUTSIDE_RANGE if factor and is_outside_range else factor

    def _compile_ns(self, work: Work) -> float:
        terms = self.compile
        weights = self.weight_bytes(work) if terms.weight_bandwidth else 0
        fixed_ns = terms.per_model + len(work.operations) * terms.per_operation
        return fixed_ns + _time_ns(weights, terms.weight_bandwidth)


class _Total(NamedTuple):
    time_ns: float
    memory_bytes: float

    def plus(self, other: _Total, times: int = 1) -> _Total:
        return _Total(*(mine + times * more for mine, more in zip(self, other, strict=True)))


class _Pricing:
    """The costs of operations on one device, for the length of one estimate."""

    def __init__(self, latency: Latency, relaxed: bool) -> None:
        self._latency = latency
        self._holding = latency.holding(relaxed)
        self.guesses: list[str] = []
        self._values: dict[Term, float | None] = {}
        # Nested graphs that are shared would otherwise be costed exponentially often.
        self._graphs: dict[Graph, _Total] = {}

    def price(
        self, operations: Sequence[Operation], outputs: Sequence[Operand]
    ) -> list[OperationCost]:
        latency = self._latency
        kernels = kernels_of(operations, outputs, fusion=latency.fusion)
        demands = [demand_in(kernel, self._holding) for kernel in kernels]
        streamed = streamed_share(sum(d.weight_bytes for d in demands), latency.on_chip_memory)
        residence = Residence(streamed, latency.activation_memory)
        self.guesses += guessed_costs(operations)
        own = {demand: self._own(demand, residence) for demand in set(demands)}
        return [
            self._with_subgraphs(own[demand], op) if op.base_type in CONTROL_FLOW else own[demand]
            for op, demand in zip(operations, demands, strict=True)
        ]

    def _own(self, demand: Demand, residence: Residence) -> OperationCost:
        latency = self._latency
        parts_ns: dict[Part, float] = defaultdict(float)
        terms_ns, memory_bytes = {}, 0.0
        for term in operation_terms(demand.precision, rate_key(latency.rates, demand)):
            if term not in self._values:
                self._values[term] = latency.value_of(term)
            if value := self._values[term]:
                amount = term.amount(demand, residence)
                terms_ns[term] = term.time_ns(amount, value)
                parts_ns[term.part] += terms_ns[term]
                memory_bytes += amount if latency.is_main_memory(term) else 0
        shares = exposure(parts_ns)
        time_ns = float(sum(share * parts_ns[part] for part, share in shares.items()))
        bound = max(terms_ns, key=lambda t: terms_ns[t] * shares[t.part]).key if time_ns else ""
        return OperationCost(demand, time_ns, memory_bytes, bound)

    def _with_subgraphs(self, own: OperationCost, op: Operation) -> OperationCost:
        """An IF costs its dearer branch; a WHILE, its condition and body for each iteration."""
        graphs = [operand.subgraph for operand in op.inputs if operand.subgraph is not None]
        for graph in graphs:
            if graph not in self._graphs:
                costs = self.price(graph.operations, graph.outputs)
                self._graphs[graph] = _Total(sum(c.time_ns for c in costs), _memory_bytes(costs))
        first, second = (self._graphs[graph] for graph in graphs)
        if op.base_type is OperationType.IF:
            inner = max(first, second)
        else:
            inner = first.plus(first.plus(second), self._latency.loop_iterations)
        return own._replace(
            time_ns=own.time_ns + inner.time_ns, memory_bytes=own.memory_bytes + inner.memory_bytes
        )


def _memory_bytes(costs: Iterable[OperationCost]) -> float:
    return sum(cost.memory_bytes for cost in costs)


def _time_ns(amount: float, per_second: float | None) -> float:
    return amount / per_second * 1e9 if per_second else 0
