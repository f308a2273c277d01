"""The cost model: how long a step's work takes on a device at rest."""

from drivers.simulated.cost.demand import (
    Demand,
    Precision,
    demand_of,
    guessed_costs,
    streamed_share,
)
from drivers.simulated.cost.latency import Latency
from drivers.simulated.cost.provenance import FittedRange, Provenance
from drivers.simulated.cost.terms import TERMS, Part, Term, exposure, operation_terms, rate_term

__all__ = [
    "TERMS",
    "Demand",
    "FittedRange",
    "Latency",
    "Part",
    "Precision",
    "Provenance",
    "Term",
    "demand_of",
    "exposure",
    "guessed_costs",
    "operation_terms",
    "rate_term",
    "streamed_share",
]
