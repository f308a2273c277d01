"""Trying every kind of fault at every step of a scenario."""

from sim.exploration.exploring import explore
from sim.exploration.findings import Exploration, Finding, Problem

__all__ = ["Exploration", "Finding", "Problem", "explore"]
