"""The table of terms, which is the whole formula. Estimates and calibration both read it.

A new term is an entry in `TERMS`, whose value a device file gives under that key of `Latency`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, NamedTuple

from drivers.simulated.cost.demand import WEIGHTED_CLASSES, Demand, Precision, bytes_of
from hal.io.units import BANDWIDTH, COMPUTE_RATE, DURATION, Quantity
from hal.operations import OperationClass


class Part(IntEnum):
    """What a term's time adds to. A step has the first two, and each operation the others."""

    DISPATCH = auto()
    TRANSFER = auto()
    OVERHEAD = auto()
    FLOOR = auto()
    BUSY = auto()


def exposure(parts_ns: Mapping[Part, Any]) -> dict[Part, Any]:
    """For each part of an operation's time, 1 if it counts and 0 if another hides it.

    The times are numbers, or arrays with one for each operation.
    """
    at_floor = parts_ns[Part.BUSY] < parts_ns[Part.FLOOR]
    return {Part.OVERHEAD: 1, Part.FLOOR: at_floor, Part.BUSY: 1 - at_floor}


class Residence(NamedTuple):
    """What stays on the chip during a step."""

    streamed_share: float
    """The part of the step's weights that does not."""
    activation_memory: int | None


@dataclass(frozen=True, eq=False)
class Term:
    """A key of `Latency`, and what it charges for."""

    key: str
    part: Part
    quantity: Quantity
    """That of its value: the time for one of what it counts, or so many a second."""
    amount: Callable[..., float]
    """How many it counts, of the tensors that enter and leave a step, or else of an operation's
    `Demand` and its step's `Residence`."""
    usual_cost: float | None
    """Where a fit starts, in 8-bit operations of a convolution. None if it is never fitted."""
    hardware: str | None = None
    """What sets it. A fit expects terms that share this to stray from the usual together."""
    rate_of: tuple[Precision, str] | None = None
    """For a rate, its precision and its class or operation."""

    def time_ns(self, amount: float, value: float | None) -> float:
        """A term that is left out costs nothing."""
        if not value:
            return 0
        return amount * value if self.quantity is DURATION else amount / value * 1e9

    def value_for(self, cost_ns: float) -> float:
        """The value at which one of what it counts takes `cost_ns`."""
        return min(cost_ns if self.quantity is DURATION else 1e9 / cost_ns, self.quantity.largest)


def _once(*_: object) -> float:
    return 1


def _launches(demand: Demand, _: Residence) -> float:
    return demand.launches


def _matrices(demand: Demand, _: Residence) -> float:
    return demand.matrices


def _cache(demand: Demand, _: Residence) -> float:
    return demand.cache_bytes


def _activations(demand: Demand, _: Residence) -> float:
    return demand.activation_bytes


def _off_chip(demand: Demand, residence: Residence) -> float:
    """The weights that are streamed, and the activations that spill."""
    room = residence.activation_memory
    spilled = 0 if room is None else max(demand.live_bytes - room, 0)
    return demand.weight_bytes * residence.streamed_share + spilled


TERMS = (
    Term("per_invoke", Part.DISPATCH, DURATION, _once, 2e8, "dispatcher"),
    Term("per_transfer", Part.TRANSFER, DURATION, len, None),
    Term("transfer_bandwidth", Part.TRANSFER, BANDWIDTH, bytes_of, 64),
    Term("per_operation", Part.OVERHEAD, DURATION, _launches, 2e6, "dispatcher"),
    Term("operation_floor", Part.FLOOR, DURATION, _launches, 5e6, "dispatcher"),
    Term("per_matrix", Part.BUSY, DURATION, _matrices, 4e6, "dispatcher"),
    Term("activation_bandwidth", Part.BUSY, BANDWIDTH, _activations, 8, "vector unit"),
    Term("cache_bandwidth", Part.BUSY, BANDWIDTH, _cache, 8, "vector unit"),
    Term("weight_bandwidth", Part.BUSY, BANDWIDTH, _off_chip, 32),
)
"""With `rate_term` for each precision and class. The usual costs are orders of magnitude."""
STEP_TERMS = tuple(term for term in TERMS if term.part <= Part.TRANSFER)

_USUAL_CLASS_COSTS: dict[str, float] = {
    OperationClass.CONV: 1,
    OperationClass.POINTWISE: 1,
    OperationClass.GROUPED: 1,
    OperationClass.DENSE: 1,
    OperationClass.PRODUCT: 1,
    OperationClass.DEPTHWISE: 8,
    OperationClass.POOL: 4,
    OperationClass.ELEMENTWISE: 16,
    OperationClass.MOVEMENT: 16,
    OperationClass.EPILOGUE: 4,
    OperationClass.NONLINEAR: 32,
    OperationClass.REDUCE: 32,
    OperationClass.NORMALIZE: 32,
    OperationClass.TRANSPOSE: 32,
}
_USUAL_OPERATION_COST = 32
_USUAL_PRECISION_COSTS = {Precision.INT8: 1, Precision.FLOAT16: 2, Precision.FLOAT32: 4}


@functools.cache
def rate_term(precision: Precision, kind: str) -> Term:
    """`kind` is a class, or the name of one operation."""
    usual_cost = _USUAL_CLASS_COSTS.get(kind, _USUAL_OPERATION_COST)
    return Term(
        f"rates.{precision}.{kind}",
        Part.BUSY,
        COMPUTE_RATE,
        lambda demand, _: demand.results if kind == OperationClass.EPILOGUE else demand.arithmetic,
        usual_cost * _USUAL_PRECISION_COSTS[precision.signed],
        "multiplier array" if kind in WEIGHTED_CLASSES else "vector unit",
        (precision, kind),
    )


@functools.cache
def operation_terms(precision: Precision, kind: str) -> tuple[Term, ...]:
    """The terms that an operation of this class incurs at this precision's rates."""
    rates = rate_term(precision, kind), rate_term(precision, OperationClass.EPILOGUE)
    return *rates, *(term for term in TERMS if term.part > Part.TRANSFER)
