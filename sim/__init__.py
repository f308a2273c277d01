"""Studies in virtual time: scenarios, sweeps and calibration."""

from drivers.simulated.hardware import Window
from sim.engine import Ending, Requests, Route, Sample
from sim.exploration import Exploration, Finding, Problem, explore
from sim.report import write_report
from sim.results import Interval, SimulationResult, Verdict
from sim.scheduling import Decision, DeviceView, Dispatch, Drop, ReadyStep, Scheduler, Wait
from sim.simulation import simulate
from sim.sweeps import Alternative, SweepResult, sweep

__all__ = [
    "Alternative",
    "Decision",
    "DeviceView",
    "Dispatch",
    "Drop",
    "Ending",
    "Exploration",
    "Finding",
    "Interval",
    "Problem",
    "ReadyStep",
    "Requests",
    "Route",
    "Sample",
    "Scheduler",
    "SimulationResult",
    "SweepResult",
    "Verdict",
    "Wait",
    "Window",
    "explore",
    "simulate",
    "sweep",
    "write_report",
]
