"""The cost model as arrays, which a fit can evaluate thousands of times.

It restates `Latency.estimate` as a function of the terms' costs, and a test holds the two equal.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from drivers.simulated.cost.demand import Demand, Precision, bytes_of, demand_of
from drivers.simulated.cost.model import Latency, streamed_share
from hal import Operation
from hal.model import Array
from hal.operations import OperationClass
from sim.calibration.measurements import Measurement


class Term(NamedTuple):
    """A key of `Latency`. Its cost is nanoseconds for one of what it counts."""

    key: str
    precision: Precision = Precision.FLOAT32
    kind: OperationClass = OperationClass.DEFAULT

    @property
    def is_time(self) -> bool:
        return self.key != "rates" and not self.key.endswith("bandwidth")

    def cost_in(self, latency: Latency) -> float:
        if self.key == "rates":
            value = latency.rate(self.precision, self.kind)
        else:
            value = getattr(latency, self.key)
        if not value:
            return 0
        return float(value if self.is_time else 1e9 / value)

    def __str__(self) -> str:
        return f"rates.{self.precision}.{self.kind}" if self.key == "rates" else self.key


PER_INVOKE = Term("per_invoke")
TRANSFER = Term("transfer_bandwidth")
PER_OPERATION = Term("per_operation")
FLOOR = Term("operation_floor")
ACTIVATIONS = Term("activation_bandwidth")
WEIGHTS = Term("weight_bandwidth")
_SHARED_TERMS = (PER_INVOKE, TRANSFER, PER_OPERATION, FLOOR, ACTIVATIONS, WEIGHTS)
_FLOOR_COLUMN = _SHARED_TERMS.index(FLOOR)
_CLASSES = [kind for kind in OperationClass if kind is not OperationClass.DEFAULT]


class Structure(NamedTuple):
    """The keys of `Latency` that are chosen from a few values rather than fitted."""

    channel_multiple: int
    on_chip_memory: int


@dataclass(frozen=True)
class Design:
    """How much of each term every measurement incurs."""

    overheads: Array
    """[measurement, term], for the terms that do not overlap with the floor."""
    busy: Array
    """[distinct operation, term]."""
    counts: sparse.csr_array
    """[measurement, distinct operation]."""
    fixed_ns: Array
    """For each measurement, the time of the terms that are not fitted."""

    def rows(self, chosen: Array) -> Design:
        return replace(
            self,
            overheads=self.overheads[chosen],
            counts=self.counts[chosen],
            fixed_ns=self.fixed_ns[chosen],
        )

    def times_ns(self, costs: Array) -> Array:
        operations_ns = np.maximum(self.busy @ costs, costs[_FLOOR_COLUMN])
        return np.asarray(self.fixed_ns + self.overheads @ costs + self.counts @ operations_ns)

    def parts_ns(self, costs: Array) -> Array:
        """[measurement, term]: the time that is owed to each term."""
        at_floor = self.busy @ costs < costs[_FLOOR_COLUMN]
        amounts = self.busy * ~at_floor[:, None]
        amounts[:, _FLOOR_COLUMN] = at_floor
        return np.asarray((self.overheads + self.counts @ amounts) * costs)


class Designer:
    """Makes the design of some measurements for any structure."""

    def __init__(self, measurements: Sequence[Measurement], base: Latency) -> None:
        self._measurements = measurements
        self._whole = np.array([m.operations is None for m in measurements])
        carried = [(*m.work.inputs, *m.work.outputs) for m in measurements]
        self._carried_bytes = self._whole * [float(bytes_of(tensors)) for tensors in carried]
        self._fixed_ns = self._whole * [float(len(c) * base.per_transfer) for c in carried]

        self._columns: dict[tuple[Operation, bool], int] = {}
        self._in_model = self._count([m.work.operations for m in measurements])
        self._timed = self._count([m.timed_operations for m in measurements])
        self._demands: dict[int, list[Demand]] = {}
        demands = self.demands(1)
        self.weight_bytes = self._in_model @ np.array([d.weight_bytes for d in demands], float)
        """The size of the weights of each measurement's model."""
        self.arithmetic = self._timed @ np.array([d.arithmetic for d in demands], float)

        seen = {demand.precision for demand in demands}
        # The two kinds of 8-bit tensor share a table of rates unless there is cause to part them.
        apart = {Precision.INT8, Precision.UINT8} <= seen or Precision.UINT8 in base.rates
        self._tables = {p: p if apart else p.signed for p in Precision if p in seen}
        rates = [Term("rates", table, kind) for table in self._tables.values() for kind in _CLASSES]
        self.terms = (*_SHARED_TERMS, *rates)

    def demands(self, channel_multiple: int) -> list[Demand]:
        """What each distinct operation asks of the device."""
        if channel_multiple not in self._demands:
            self._demands[channel_multiple] = [
                demand_of(op, channel_multiple, halved=relaxed) for op, relaxed in self._columns
            ]
        return self._demands[channel_multiple]

    def model_demands(self, channel_multiple: int) -> Iterator[list[Demand]]:
        """The demands of each measured model's operations."""
        demands = self.demands(channel_multiple)
        for work in {id(m.work): m.work for m in self._measurements}.values():
            yield [demands[self._columns[op, work.relaxed]] for op in work.operations]

    def design(self, structure: Structure) -> Design:
        streamed = np.array(
            [streamed_share(w, structure.on_chip_memory) for w in self.weight_bytes]
        )
        # One operation costs more in a model that has to stream more of its weights.
        cells = self._timed.tocoo()
        shares, share_of = np.unique(streamed, return_inverse=True)
        # So a column is a distinct pair of a share and an operation, coded as one number.
        keys = share_of[cells.row] * len(self._columns) + cells.col
        variants, columns = np.unique(keys, return_inverse=True)
        share_index, operation_index = np.divmod(variants, len(self._columns))
        counts = sparse.csr_array((cells.data, (cells.row, columns)))
        busy = self._busy(self.demands(structure.channel_multiple))[operation_index]
        busy[:, self.terms.index(WEIGHTS)] *= shares[share_index]

        overheads = np.zeros((len(self._measurements), len(self.terms)))
        overheads[:, self.terms.index(PER_INVOKE)] = self._whole
        overheads[:, self.terms.index(TRANSFER)] = self._carried_bytes
        overheads[:, self.terms.index(PER_OPERATION)] = counts.sum(axis=1)
        return Design(overheads, busy, counts, self._fixed_ns)

    def _busy(self, demands: Sequence[Demand]) -> Array:
        columns = {term: column for column, term in enumerate(self.terms)}
        busy = np.zeros((len(demands), len(self.terms)))
        for row, demand in zip(busy, demands, strict=True):
            table = self._tables[demand.precision]
            row[columns[Term("rates", table, demand.kind)]] = demand.arithmetic
            row[columns[Term("rates", table, OperationClass.EPILOGUE)]] = demand.results
            row[columns[ACTIVATIONS]] = demand.activation_bytes
            row[columns[WEIGHTS]] = demand.weight_bytes
        return busy

    def _count(self, operations: Sequence[Sequence[Operation]]) -> sparse.csr_array:
        """[measurement, distinct operation]: how many times each occurs."""
        cells = []
        for row, measurement in enumerate(self._measurements):
            for op, count in Counter(operations[row]).items():
                key = (op, measurement.work.relaxed)
                cells.append((float(count), row, self._columns.setdefault(key, len(self._columns))))
        counts, rows, columns = zip(*cells, strict=True)
        shape = (len(self._measurements), len(self._columns))
        return sparse.csr_array((counts, (rows, columns)), shape=shape)
