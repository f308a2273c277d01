"""What is believed of a device before it is measured: a normal law on the logarithms of its costs.

The default says nothing of how fast a device is, only roughly how its costs compare. The figures
are orders of magnitude, the same for every device.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from drivers.simulated.cost.demand import WEIGHTED_CLASSES, Precision
from drivers.simulated.cost.model import Latency
from hal.model import Array
from hal.operations import OperationClass
from sim.calibration.design import (
    ACTIVATIONS,
    FLOOR,
    PER_INVOKE,
    PER_OPERATION,
    TRANSFER,
    WEIGHTS,
    Structure,
    Term,
)

# Costs in units of one 8-bit operation of a convolution.
_TERM_COSTS = {
    PER_INVOKE: 2e8,
    PER_OPERATION: 2e6,
    FLOOR: 5e6,
    ACTIVATIONS: 8,
    WEIGHTS: 32,
    TRANSFER: 64,
}
_CLASS_COSTS = {
    OperationClass.CONV: 1,
    OperationClass.POINTWISE: 1,
    OperationClass.GROUPED: 1,
    OperationClass.DENSE: 2,
    OperationClass.DEPTHWISE: 8,
    OperationClass.POOL: 16,
    OperationClass.ELEMENTWISE: 16,
    OperationClass.MOVEMENT: 16,
    OperationClass.EPILOGUE: 4,
    OperationClass.NONLINEAR: 32,
    OperationClass.REDUCE: 32,
}
_PRECISION_COSTS = {Precision.INT8: 1, Precision.FLOAT16: 2, Precision.FLOAT32: 4}

_CONVOLUTIONS = (OperationClass.CONV, OperationClass.POINTWISE, OperationClass.GROUPED)

_USUAL_CHANNEL_MULTIPLE = 16
_PENALTY_PER_SQUARED_DOUBLING = 0.5
# Some memory size will always bend the fit a little closer, so one needs strong evidence.
_OTHER_MEMORY_PENALTY = 6
_OTHER_MEMORY_PENALTY_EACH = 0.1

# Spreads are standard deviations of a cost's natural logarithm.
_ANY_SPEED = 10
_HARDWARE_SPREAD = 1.5
_PRECISION_SPREAD = 0.7
_CLASS_SPREAD, _CONVOLUTION_CLASS_SPREAD = 1.4, 0.4
_OWN_SPREAD, _OWN_CONVOLUTION_SPREAD = 0.5, 0.3
_NARROWING_OF_STATED_COSTS = 0.5


@dataclass(frozen=True)
class Prior:
    log_costs: Array
    whitening: Array
    """Turns a departure from `log_costs` into independent standard normal values."""
    structure: Structure

    @classmethod
    def of(cls, terms: Sequence[Term], device: Latency) -> Self:
        """Centred on the costs that `device` states, and on the default for the rest."""
        usual = np.log([_usual_cost(term) for term in terms])
        stated = np.array([term.cost_in(device) for term in terms])
        known = stated > 0
        if known.any():
            usual += np.median(np.log(stated[known]) - usual[known])
            usual[known] = np.log(stated[known])
        narrowing = np.where(known, _NARROWING_OF_STATED_COSTS, 1)
        covariance = _covariance(terms) * np.outer(narrowing, narrowing) + _ANY_SPEED**2
        has_multiple = "channel_multiple" in device.model_fields_set
        multiple = device.channel_multiple if has_multiple else _USUAL_CHANNEL_MULTIPLE
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        return cls(usual, whitening, Structure(multiple, device.on_chip_memory))

    def penalty(self, structure: Structure, measurements: int) -> float:
        """The negative logarithm of the structure's probability, but for a constant."""
        doublings = math.log2(structure.channel_multiple / self.structure.channel_multiple)
        other_memory = structure.on_chip_memory != self.structure.on_chip_memory
        memory_penalty = _OTHER_MEMORY_PENALTY + _OTHER_MEMORY_PENALTY_EACH * measurements
        return _PENALTY_PER_SQUARED_DOUBLING * doublings**2 + memory_penalty * other_memory


def _usual_cost(term: Term) -> float:
    if term in _TERM_COSTS:
        return _TERM_COSTS[term]
    return _CLASS_COSTS[term.kind] * _PRECISION_COSTS[term.precision.signed]


def _unit(term: Term) -> str:
    """The part of the hardware that sets the term."""
    if term.is_time:
        return "dispatcher"
    if term.key == "rates" or term == ACTIVATIONS:
        return "multiplier array" if term.kind in WEIGHTED_CLASSES else "vector unit"
    return term.key


def _covariance(terms: Sequence[Term]) -> Array:
    """Terms stray together if they share hardware, an operation class or a precision."""
    return np.array([[_shared_variance(a, b) for b in terms] for a in terms])


def _shared_variance(a: Term, b: Term) -> float:
    variance = 0.0
    if _unit(a) == _unit(b):
        variance += _HARDWARE_SPREAD**2
    if (a.key, a.kind) == (b.key, b.kind):
        variance += _spread_across_precisions(a) ** 2
    if a.key == b.key == "rates" and a.precision == b.precision:
        variance += _PRECISION_SPREAD**2
    if a == b:
        variance += (_OWN_CONVOLUTION_SPREAD if a.kind in _CONVOLUTIONS else _OWN_SPREAD) ** 2
    return variance


def _spread_across_precisions(term: Term) -> float:
    if term.key == "rates":
        return _CONVOLUTION_CLASS_SPREAD if term.kind in _CONVOLUTIONS else _CLASS_SPREAD
    # A bandwidth with hardware of its own already strays with that.
    return _HARDWARE_SPREAD if term.is_time or term == ACTIVATIONS else 0
