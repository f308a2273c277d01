"""What an exploration gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from sim.exploration.sites import Injection
from sim.result import versions
from sim.wording import flow_text


class ProblemKind(StrEnum):
    LOST = "lost"
    SPOILED = "spoiled"
    EXPECTATION = "expectation"
    STUCK = "stuck"


class Problem(NamedTuple):
    kind: ProblemKind
    subject: str
    """The stream, or the expectation as "NAME.METRIC"."""
    message: str


class Cause(StrEnum):
    SINGLE = "single"
    TOGETHER = "together"
    """A pair of faults, neither of which does harm alone."""
    CONTAINS_SINGLE = "contains_single"
    """A pair of which one does."""


@dataclass(frozen=True)
class Finding:
    injections: tuple[Injection, ...]
    problems: Sequence[Problem]
    cause: Cause

    @property
    def faults(self) -> list[dict[str, Any]]:
        """The scenario's `faults` that reproduce it."""
        return [injection.fault for injection in self.injections]

    @property
    def places(self) -> tuple[str, ...]:
        return tuple(str(injection.site.place) for injection in self.injections)

    @property
    def yaml(self) -> str:
        """`faults` as a line for the scenario's file."""
        return f"faults: {flow_text(self.faults)}"

    def to_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause.value,
            "places": list(self.places),
            "problems": [problem._asdict() for problem in self.problems],
            "faults": self.faults,
        }


@dataclass(frozen=True, repr=False)
class Exploration:
    name: str
    seed: int
    findings: Sequence[Finding]
    singles: int
    """How many were tried, which is all."""
    pairs: int
    """How many were tried."""
    untried_pairs: int
    """How many the bound left out, not counting those that contain a single that fails."""
    warnings: Sequence[str]

    @property
    def passed(self) -> bool:
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "seed": self.seed,
            "passed": self.passed,
            "singles": self.singles,
            "pairs": self.pairs,
            "untried_pairs": self.untried_pairs,
            "findings": [finding.to_json() for finding in self.findings],
            "warnings": list(self.warnings),
            "versions": versions(),
        }

    def __repr__(self) -> str:
        return f"<Exploration of {self.name!r}: {len(self.findings)} findings>"
