"""The table of terms as arrays over some measurements, which a fit evaluates thousands of times."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from drivers.simulated import cost
from drivers.simulated.cost import Demand, Holding, Kernel, Latency, Part, Precision, Residence
from hal import Work
from hal.operations import OperationClass
from sim.calibration.measurements import Measurement

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]


class Structure(NamedTuple):
    """The keys of `Latency` that are chosen from a few values rather than fitted."""

    channel_multiple: int
    on_chip_memory: int
    activation_memory: int


@dataclass(frozen=True)
class Design:
    """How much of each term every measurement incurs. A term's cost is in nanoseconds for one."""

    steps: Floats
    """[measurement, term], for the terms of a whole step."""
    operations: dict[Part, tuple[Rows, Floats]]
    """For each part of an operation's time, its terms, and their amounts by [operation, term]."""
    counts: sparse.csr_array
    """[measurement, distinct operation]."""
    fixed_ns: Floats
    """For each measurement, the time of the terms that are not fitted."""

    def rows(self, rows: Rows) -> Design:
        steps, counts, fixed_ns = self.steps[rows], self.counts[rows], self.fixed_ns[rows]
        return replace(self, steps=steps, counts=counts, fixed_ns=fixed_ns)

    def times_ns(self, costs: Floats) -> Floats:
        parts_ns = self._parts_ns(costs)
        shares = cost.exposure(parts_ns)
        each_ns = sum((shares[part] * parts_ns[part] for part in shares), np.zeros(1))
        return np.asarray(self.fixed_ns + self.steps @ costs + self.counts @ each_ns)

    def terms_ns(self, costs: Floats) -> Floats:
        """[measurement, term]: the time that is owed to each term."""
        exposed = self.steps.copy()
        for part, share in cost.exposure(self._parts_ns(costs)).items():
            terms, amounts = self.operations[part]
            exposed[:, terms] = self.counts @ (amounts * np.reshape(share, (-1, 1)))
        return exposed * costs

    def incurred(self) -> NDArray[np.bool_]:
        """Whether some measurement depends on each term."""
        used = np.asarray(self.steps.any(axis=0))
        for terms, amounts in self.operations.values():
            used[terms] = amounts.any(axis=0)
        return used

    def _parts_ns(self, costs: Floats) -> dict[Part, Floats]:
        return {part: each @ costs[terms] for part, (terms, each) in self.operations.items()}


class _Call(NamedTuple):
    """A step that a measurement ran."""

    row: int
    weight: float
    relaxed: bool
    whole: Counter[Kernel | None]
    timed: Counter[Kernel | None]

    def demands(self, multiple: int, *, whole: bool = False) -> Counter[Demand]:
        holding = Holding(multiple, self.relaxed, packed=True)
        demands: Counter[Demand] = Counter()
        for kernel, count in (self.whole if whole else self.timed).items():
            if kernel:
                demands[cost.demand_in(kernel, holding)] += count
        return demands


def _calls_of(measurements: Sequence[Measurement], *, fusion: bool) -> list[_Call]:
    # A profile has thousands of measurements of one work.
    known: dict[int, tuple[Work, list[Kernel | None], Counter[Kernel | None]]] = {}
    alike: dict[object, Kernel] = {}
    calls = []
    for row, m in enumerate(measurements):
        for work, weight in m.calls:
            if id(work) not in known:
                kernels = cost.kernels_of(work.operations, work.outputs, fusion=fusion)
                kernels = [k and alike.setdefault(_likeness(k, work), k) for k in kernels]
                known[id(work)] = work, kernels, Counter(kernels)
            _, kernels, whole = known[id(work)]
            timed = Counter(kernels[index] for index in m.operations) if m.operations else whole
            calls.append(_Call(row, weight, work.relaxed, whole, timed))
    return calls


def _likeness(kernel: Kernel, work: Work) -> object:
    """A network repeats its layers, and those that are alike need padding only once."""
    op, demand = kernel.operation, cost.demand_in(kernel, Holding(1, work.relaxed, packed=True))
    shapes = tuple(operand.shape for operand in (*op.inputs, *op.outputs))
    return demand, shapes, getattr(op.args, "layout", None)


class Designer:
    """Makes the design of some measurements for any structure."""

    def __init__(self, measurements: Sequence[Measurement], base: Latency) -> None:
        self._base = base
        self.fusion = base.fusion or "fusion" not in base.model_fields_set
        """A device fuses, unless it is said not to or was timed on what would be fused away."""
        self._calls = _calls_of(measurements, fusion=self.fusion)
        if any(measurements[c.row].operations and not any(c.timed) for c in self._calls):
            self.fusion, self._calls = False, _calls_of(measurements, fusion=False)
        self._demands = functools.cache(lambda m: [call.demands(m) for call in self._calls])

        self.weight_bytes, self.live_bytes, self.arithmetic = np.zeros((3, len(measurements)))
        """For each measurement, its model's weights, and the most activations held at once."""
        self._call_weight_bytes, seen, multiplied = [], set(), set()
        for call, timed, whole in zip(self._calls, self._demands(1), self._wholes(1), strict=True):
            row, weight_bytes = call.row, sum(n * d.weight_bytes for d, n in whole.items())
            self._call_weight_bytes.append(weight_bytes)
            self.weight_bytes[row] = max(self.weight_bytes[row], weight_bytes)
            self.live_bytes[row] = max([self.live_bytes[row], *(d.live_bytes for d in timed)])
            self.arithmetic[row] += call.weight * sum(n * d.arithmetic for d, n in timed.items())
            seen |= {demand.precision for demand in whole}
            multiplied |= {demand.precision for demand in whole if demand.results}

        # The two kinds of 8-bit tensor share a table of rates unless there is cause to part them.
        apart = {Precision.INT8, Precision.UINT8} <= multiplied or Precision.UINT8 in base.rates
        self._tables = {p: p if apart else p.signed for p in Precision if p in seen}
        rates = [
            cost.rate_term(table, kind)
            for table in dict.fromkeys(self._tables.values())
            for kind in dict.fromkeys([*OperationClass, *base.rates.get(table, ())])
            if kind != OperationClass.DEFAULT
        ]
        self.terms = [term for term in (*cost.TERMS, *rates) if term.usual_cost]
        """Those that are fitted."""

        self._steps = np.zeros((len(measurements), len(self.terms)))
        self._fixed_ns = np.zeros(len(measurements))
        for term in (term for term in cost.TERMS if term.part <= Part.TRANSFER):
            amounts = [
                0
                if m.operations
                else sum(n * term.amount((*w.inputs, *w.outputs)) for w, n in m.calls)
                for m in measurements
            ]
            if term.usual_cost:
                self._steps[:, self.terms.index(term)] = amounts
            else:
                self._fixed_ns += np.multiply(amounts, base.cost_ns(term))

    def design(self, structure: Structure) -> Design:
        # One operation costs more in a model that has to stream more of its weights.
        distinct: dict[tuple[Demand, float], int] = {}
        cells: dict[tuple[int, int], float] = defaultdict(float)
        each = self._demands(structure.channel_multiple)
        for call, timed, weight_bytes in zip(
            self._calls, each, self._call_weight_bytes, strict=True
        ):
            streamed = cost.streamed_share(weight_bytes, structure.on_chip_memory)
            for demand, count in timed.items():
                column = distinct.setdefault((demand, streamed), len(distinct))
                cells[call.row, column] += call.weight * count
        rows, columns = np.reshape(list(cells), (-1, 2)).astype(int).T
        shape = (len(self._fixed_ns), len(distinct))
        counts = sparse.csr_array((list(cells.values()), (rows, columns)), shape)

        column_of = {term: column for column, term in enumerate(self.terms)}
        amounts = np.zeros((len(distinct), len(self.terms)))
        for (demand, streamed), row in distinct.items():
            table = self._tables[demand.precision]
            has_own_rate = demand.operation in self._base.rates.get(table, ())
            residence = Residence(streamed, structure.activation_memory)
            for term in cost.operation_terms(
                table, demand.operation if has_own_rate else demand.kind
            ):
                amounts[row, column_of[term]] = term.amount(demand, residence)
        terms_of = {part: np.flatnonzero([t.part is part for t in self.terms]) for part in Part}
        parts = {
            p: (terms, amounts[:, terms]) for p, terms in terms_of.items() if p > Part.TRANSFER
        }
        return Design(self._steps, parts, counts, self._fixed_ns)

    def fitted_range(self, multiple: int) -> cost.FittedRange:
        distinct = {id(whole): whole for whole in self._wholes(multiple)}
        return cost.FittedRange.of([list(whole.elements()) for whole in distinct.values()])

    def _wholes(self, multiple: int) -> Iterator[Counter[Demand]]:
        """For each call, the demands of its whole step, whether they were timed or not."""
        known: dict[int, Counter[Demand]] = {}
        for call, timed in zip(self._calls, self._demands(multiple), strict=True):
            if id(call.whole) not in known:
                is_whole = call.timed is call.whole
                known[id(call.whole)] = timed if is_whole else call.demands(multiple, whole=True)
            yield known[id(call.whole)]
