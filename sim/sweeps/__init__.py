"""A scenario over a grid of settings and seeds."""

from sim.sweeps.measures import Measure
from sim.sweeps.ranking import best_two, left_out
from sim.sweeps.result import Alternative, Mean, Standing, SweepResult
from sim.sweeps.sweeping import sweep

__all__ = [
    "Alternative",
    "Mean",
    "Measure",
    "Standing",
    "SweepResult",
    "best_two",
    "left_out",
    "sweep",
]
