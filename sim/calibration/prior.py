"""What is believed of a device before it is measured: a normal law on the logarithms of its costs.

The default says nothing of how fast a device is, only roughly how its costs compare. Those usual
costs are in the table of terms, the same for every device.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from drivers.simulated.cost import Latency, Term
from hal.operations import OperationClass
from sim.calibration.design import Floats, Structure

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
_OWN_SPREAD = 0.5
# Of a class at all precisions together, and of each of its rates apart.
_CLASS_SPREADS, _CONVOLUTION_SPREADS = (1.4, _OWN_SPREAD), (0.4, 0.3)
_NARROWING_OF_STATED_COSTS = 0.5


@dataclass(frozen=True)
class Prior:
    log_costs: Floats
    whitening: Floats
    """Turns a departure from `log_costs` into independent standard normal values."""
    structure: Structure

    @classmethod
    def of(cls, terms: Sequence[Term], device: Latency) -> Self:
        """Centred on the costs that `device` states, and on the default for the rest."""
        usual = np.log(np.array([term.usual_cost for term in terms]))
        stated = np.array([device.cost_ns(term) for term in terms])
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


def _covariance(terms: Sequence[Term]) -> Floats:
    """Terms stray together if they share hardware, an operation class or a precision."""
    return np.array([[_shared_variance(a, b) for b in terms] for a in terms])


def _shared_variance(a: Term, b: Term) -> float:
    variance = _HARDWARE_SPREAD**2 * (a is b or bool(a.hardware and a.hardware == b.hardware))
    if a.rate_of and b.rate_of:
        (precision, kind), (other_precision, other_kind) = a.rate_of, b.rate_of
        of_class, own = _CONVOLUTION_SPREADS if kind in _CONVOLUTIONS else _CLASS_SPREADS
        variance += of_class**2 * (kind is other_kind)
        variance += _PRECISION_SPREAD**2 * (precision is other_precision)
        variance += own**2 * (a is b)
    elif a is b:
        # A term with hardware of its own already strays with that.
        variance += _HARDWARE_SPREAD**2 * bool(a.hardware) + _OWN_SPREAD**2
    return variance
