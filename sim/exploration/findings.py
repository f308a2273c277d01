"""What an exploration gives back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sim.results import versions
from sim.wording import counted, flow_text


class Problem(NamedTuple):
    """One kind of harm that a finding's faults do."""

    kind: Literal["lost", "wrong_output", "expectation", "stuck"]
    """Requests were lost, outputs were wrong, an expectation broke, or the run could not finish."""
    subject: str
    """The stream, or the expectation as "NAME.METRIC"; empty for a run that is stuck."""
    message: str
    """What happened, in words."""


@dataclass(frozen=True)
class Finding:
    """A fault that does harm, or two that do harm only together."""

    faults: Sequence[dict[str, Any]]
    """What reproduces it, in place of the scenario's own `faults`."""
    places: Sequence[str]
    """The call that each fault strikes, in words."""
    problems: Sequence[Problem]
    """What goes wrong that does not without faults."""

    @property
    def yaml(self) -> str:
        """`faults` as a line for the scenario's file."""
        return f"faults: {flow_text(list(self.faults))}"


@dataclass(frozen=True, repr=False)
class Exploration:
    """What `explore` gives back."""

    name: str
    """That of the scenario."""
    seed: int
    """The one seed of all its runs."""
    findings: Sequence[Finding]
    """Those of one fault come first."""
    singles: int
    """How many single faults were tried."""
    pairs: int
    """How many pairs were tried."""
    untried_pairs: int
    """How many pairs the bound left out."""
    warnings: Sequence[str]
    """Those of the run without faults."""

    @property
    def passed(self) -> bool:
        """Whether nothing was found."""
        return not self.findings

    def to_json(self) -> dict[str, Any]:
        """What `nnhal explore --json` prints."""
        return {
            "format": 1,
            "seed": self.seed,
            "passed": self.passed,
            "singles": self.singles,
            "pairs": self.pairs,
            "untried_pairs": self.untried_pairs,
            "findings": [_describe(finding) for finding in self.findings],
            "warnings": list(self.warnings),
            "versions": versions(),
        }

    def __repr__(self) -> str:
        return f"<Exploration of {self.name!r}: {counted(len(self.findings), 'finding')}>"


def _describe(finding: Finding) -> dict[str, Any]:
    return {
        "faults": list(finding.faults),
        "places": list(finding.places),
        "problems": [problem._asdict() for problem in finding.problems],
    }
