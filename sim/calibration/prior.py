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

_USUAL_CHANNEL_MULTIPLE = 16
_USUAL_ACTIVATION_MEMORY = 16 << 20
_PENALTY_PER_SQUARED_DOUBLING = 0.5
# Some memory size will always bend the fit a little closer, so one needs strong evidence.
_OTHER_MEMORY_PENALTY = 6
_OTHER_MEMORY_PENALTY_EACH = 0.1

# Spreads are standard deviations of a cost's natural logarithm.
_ANY_SPEED = 10
_HARDWARE_SPREAD = 2
_PRECISION_SPREAD = 0.7
_OWN_SPREAD = 0.5
_MATRIX_PRODUCTS = (OperationClass.POINTWISE, OperationClass.DENSE, OperationClass.PRODUCT)
"""These are one kernel on most devices, whereas a window needs another."""
_MATRIX_PRODUCT_SPREAD = 0.5
# Of a class at all precisions together, and of each of its rates apart.
_CLASS_SPREADS = (0.8, 0.4)
_OTHER_CLASS_SPREADS: dict[str, tuple[float, float]] = {
    OperationClass.CONV: (1.5, 0.3),
    **dict.fromkeys((OperationClass.GROUPED, *_MATRIX_PRODUCTS), (0.4, 0.3)),
}
_SPECIAL_CASE_SPREAD = 0.3
"""Of a class about the one that it is a special case of."""
_DEPTHWISE_ON_VECTOR_UNIT = 0.5
"""A depthwise convolution reuses no input, so many devices do it without the multiplier array."""
_NARROWING_OF_STATED_COSTS = 0.5
_LEAST_EXCESS = 0.1
"""A stated bandwidth at the memory's bound is taken to be this much short of it."""


@dataclass(frozen=True)
class Prior:
    log_costs: Floats
    whitening: Floats
    """Turns a departure from `log_costs` into independent standard normal values."""
    structure: Structure
    least_costs: Floats
    """What the memory's bandwidth allows. `log_costs` are of what comes on top."""

    @classmethod
    def of(cls, terms: Sequence[Term], device: Latency) -> Self:
        """Centred on the costs that `device` states, and on the default for the rest."""
        usual = np.log(np.array([term.usual_cost for term in terms]))
        room = device.activation_memory or _USUAL_ACTIVATION_MEMORY
        bound = Latency.model_construct(
            memory_bandwidth=device.memory_bandwidth, activation_memory=room
        )
        least = np.array([bound.cost_ns(term) for term in terms])
        unbounded = device.model_copy(update={"memory_bandwidth": None})
        stated = np.array([unbounded.cost_ns(term) for term in terms])
        stated = np.where(stated > 0, np.maximum(stated - least, _LEAST_EXCESS * least), 0)
        known = stated > 0
        if known.any():
            usual += np.median(np.log(stated[known]) - usual[known])
            usual[known] = np.log(stated[known])
        narrowing = np.where(known, _NARROWING_OF_STATED_COSTS, 1)
        covariance = _covariance(terms) * np.outer(narrowing, narrowing) + _ANY_SPEED**2
        has_multiple = "channel_multiple" in device.model_fields_set
        multiple = device.channel_multiple if has_multiple else _USUAL_CHANNEL_MULTIPLE
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        return cls(usual, whitening, Structure(multiple, device.on_chip_memory, room), least)

    def penalty(self, structure: Structure, measurements: int) -> float:
        """The negative logarithm of the structure's probability, but for a constant."""
        doublings = math.log2(structure.channel_multiple / self.structure.channel_multiple)
        room = math.log2(structure.activation_memory / self.structure.activation_memory)
        other_memory = structure.on_chip_memory != self.structure.on_chip_memory
        memory_penalty = _OTHER_MEMORY_PENALTY + _OTHER_MEMORY_PENALTY_EACH * measurements
        squares = doublings**2 + room**2
        return _PENALTY_PER_SQUARED_DOUBLING * squares + memory_penalty * other_memory


def _covariance(terms: Sequence[Term]) -> Floats:
    """Terms stray together as far as they have causes in common."""
    each = [_causes(term) for term in terms]
    causes = dict.fromkeys(cause for spreads in each for cause in spreads)
    loadings = np.array([[spreads.get(cause, 0) for cause in causes] for spreads in each])
    return np.asarray(loadings @ loadings.T)


def _causes(term: Term) -> dict[object, float]:
    """The independent reasons for a cost to stray from the usual, each with its spread."""
    causes: dict[object, float] = {term.hardware or term.key: _HARDWARE_SPREAD}
    if not term.rate_of:
        return causes | {term: math.hypot(_HARDWARE_SPREAD * bool(term.hardware), _OWN_SPREAD)}
    precision, kind = term.rate_of
    of_class, own = _OTHER_CLASS_SPREADS.get(kind, _CLASS_SPREADS)
    broad = kind.broad if isinstance(kind, OperationClass) else kind
    causes |= {kind: _SPECIAL_CASE_SPREAD} | {broad: of_class}
    causes |= {precision: _PRECISION_SPREAD, term: own}
    if kind in _MATRIX_PRODUCTS:
        causes[_MATRIX_PRODUCTS] = _MATRIX_PRODUCT_SPREAD
    if kind == OperationClass.DEPTHWISE:
        causes[term.hardware] *= math.sqrt(1 - _DEPTHWISE_ON_VECTOR_UNIT**2)
        causes["vector unit"] = _HARDWARE_SPREAD * _DEPTHWISE_ON_VECTOR_UNIT
    return causes
