"""Runs that fit a slow driver: spread over jobs, resumed from a journal, held to a budget."""

from drivers.kit.runs.journal import Journal, fingerprint_of
from drivers.kit.runs.order import most_telling_first
from drivers.kit.runs.scheduling import run_ahead
from drivers.kit.runs.workers import Assignment, started_jobs

__all__ = [
    "Assignment",
    "Journal",
    "fingerprint_of",
    "most_telling_first",
    "run_ahead",
    "started_jobs",
]
