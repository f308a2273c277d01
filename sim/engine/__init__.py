"""The discrete-event engine: carrying the machine's commands out in virtual time."""

from sim.engine.generation import GeneratingFlow
from sim.engine.records import Column, Ending, Mask, Requests, Route, Sample, Span
from sim.engine.run import Run
from sim.engine.station import Station
from sim.engine.verification import verify

__all__ = [
    "Column",
    "Ending",
    "GeneratingFlow",
    "Mask",
    "Requests",
    "Route",
    "Run",
    "Sample",
    "Span",
    "Station",
    "verify",
]
