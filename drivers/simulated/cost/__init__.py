"""The cost model: how long a step's work takes on a device at rest."""

from drivers.simulated.cost.datasheet import Datasheet, typical_chip
from drivers.simulated.cost.demand import (
    Demand,
    Holding,
    Precision,
    demand_of,
    guessed_costs,
    streamed_share,
)
from drivers.simulated.cost.fusion import Kernel, demand_in, kernels_of
from drivers.simulated.cost.latency import Latency, OperationCost
from drivers.simulated.cost.provenance import FittedRange, Provenance
from drivers.simulated.cost.rates import rate_key
from drivers.simulated.cost.terms import (
    TERMS,
    Part,
    Residence,
    Term,
    exposure,
    operation_terms,
    rate_term,
)

__all__ = [
    "TERMS",
    "Datasheet",
    "Demand",
    "FittedRange",
    "Holding",
    "Kernel",
    "Latency",
    "OperationCost",
    "Part",
    "Precision",
    "Provenance",
    "Residence",
    "Term",
    "demand_in",
    "demand_of",
    "exposure",
    "guessed_costs",
    "kernels_of",
    "operation_terms",
    "rate_key",
    "rate_term",
    "streamed_share",
    "typical_chip",
]
