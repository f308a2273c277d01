"""What a simulation gives back: its figures, verdicts and files."""

from sim.results import mlperf, summary
from sim.results.result import Interval, SimulationResult, Summaries, Verdict, versions

__all__ = ["Interval", "SimulationResult", "Summaries", "Verdict", "mlperf", "summary", "versions"]
