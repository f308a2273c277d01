"""Studies in virtual time: scenarios, sweeps and calibration."""

from sim.exploration.exploring import explore
from sim.exploration.findings import Exploration
from sim.report import write_report
from sim.result import SimulationResult
from sim.scheduling import Decision, DeviceView, Dispatch, Drop, ReadyStep, Scheduler, Wait
from sim.simulation import simulate
from sim.sweeps.result import SweepResult
from sim.sweeps.sweeping import sweep

__all__ = [
    "Decision",
    "DeviceView",
    "Dispatch",
    "Drop",
    "Exploration",
    "ReadyStep",
    "Scheduler",
    "SimulationResult",
    "SweepResult",
    "Wait",
    "explore",
    "simulate",
    "sweep",
    "write_report",
]
