"""The table of terms as arrays over some measurements, which a fit evaluates thousands of times."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from drivers.simulated import cost
from drivers.simulated.cost import Demand, Latency, Part, Precision
from hal import Operation, Work
from hal.operations import OperationClass
from sim.calibration.measurements import Measurement

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

_CLASSES = [kind for kind in OperationClass if kind is not OperationClass.DEFAULT]


class Structure(NamedTuple):
    """The keys of `Latency` that are chosen from a few values rather than fitted."""

    channel_multiple: int
    on_chip_memory: int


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
    row: int
    weight: float
    work: Work
    timed: Counter[Operation]


class Designer:
    """Makes the design of some measurements for any structure."""

    def __init__(self, measurements: Sequence[Measurement], base: Latency) -> None:
        self._calls = [
            _Call(
                row, weight, work, Counter(m.timed_operations if m.operations else work.operations)
            )
            for row, m in enumerate(measurements)
            for work, weight in m.calls
        ]
        self.weight_bytes = np.zeros(len(measurements))
        """The size of the weights of each measurement's model."""
        self.arithmetic = np.zeros(len(measurements))
        self._call_weight_bytes, seen = [], set()
        for row, weight, work, timed in self._calls:
            whole = Counter(work.operations)
            demands = {op: cost.demand_of(op, halved=work.relaxed) for op in whole}
            weight_bytes = sum(n * demands[op].weight_bytes for op, n in whole.items())
            self._call_weight_bytes.append(weight_bytes)
            self.weight_bytes[row] = max(self.weight_bytes[row], weight_bytes)
            self.arithmetic[row] += weight * sum(
                n * demands[op].arithmetic for op, n in timed.items()
            )
            seen |= {demand.precision for demand in demands.values()}

        # The two kinds of 8-bit tensor share a table of rates unless there is cause to part them.
        apart = {Precision.INT8, Precision.UINT8} <= seen or Precision.UINT8 in base.rates
        self._tables = {p: p if apart else p.signed for p in Precision if p in seen}
        rates = [cost.rate_term(p, kind) for p in self._tables.values() for kind in _CLASSES]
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
        for call, weight_bytes in zip(self._calls, self._call_weight_bytes, strict=True):
            streamed = cost.streamed_share(weight_bytes, structure.on_chip_memory)
            for op, count in call.timed.items():
                demand = cost.demand_of(op, structure.channel_multiple, halved=call.work.relaxed)
                column = distinct.setdefault((demand, streamed), len(distinct))
                cells[call.row, column] += call.weight * count
        counts, (rows, columns) = list(cells.values()), zip(*cells, strict=True)

        column_of = {term: column for column, term in enumerate(self.terms)}
        amounts = np.zeros((len(distinct), len(self.terms)))
        for (demand, streamed), row in distinct.items():
            for term in cost.operation_terms(self._tables[demand.precision], demand.kind):
                amounts[row, column_of[term]] = term.amount(demand, streamed)
        terms_of = {part: np.flatnonzero([t.part is part for t in self.terms]) for part in Part}
        parts = {
            p: (terms, amounts[:, terms]) for p, terms in terms_of.items() if p > Part.TRANSFER
        }
        return Design(
            self._steps, parts, sparse.csr_array((counts, (rows, columns))), self._fixed_ns
        )
