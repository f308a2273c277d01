"""Sweeps and explorations as text for the terminal."""

from __future__ import annotations

from collections.abc import Sequence

from nnhal.output import print_line, print_table
from sim.exploration.findings import Cause, Exploration, Finding
from sim.sweeps.result import SweepResult

_HEADINGS = {
    Cause.SINGLE: "Single faults that fail",
    Cause.TOGETHER: "Pairs that fail only together",
    Cause.CONTAINS_SINGLE: "Pairs that contain a single that fails",
}


def print_sweep(result: SweepResult) -> None:
    size = f"{_counted(len(result.alternatives), 'alternative')}, "
    reused = f", {_counted(result.reused, 'point')} from the cache" if result.reused else ""
    print_line(f"{result.name}: {size}{_counted(len(result.seeds), 'seed')}{reused}\n")

    judged = result.has_expectations or not result.passed
    rows = [
        [a.number, *a.shown_settings, *["pass" if a.passed else f"FAIL {a.shortfall}"] * judged]
        for a in result.alternatives
    ]
    print_table(["#", *result.keys, *["expectations"] * judged], rows)
    print_line()
    figures = ["mean (95%)", "paired difference from 1"]
    rows = [
        [
            measure if alternative.number == 1 else "",
            alternative.number,
            alternative.label(),
            value.shown(measure),
            difference.shown(measure, signed=True),
            "*" * difference.excludes_zero,
        ]
        for measure, comparisons in result.comparisons.items()
        for alternative, value, difference in comparisons
    ]
    print_table(["metric", "#", "alternative", *figures, ""], rows, numeric=figures)
    if any(row[-1] for row in rows):
        print_line("\n* the interval excludes zero")


def print_exploration(exploration: Exploration, *, every: bool) -> None:
    tried = f"{_counted(exploration.singles, 'single fault')} and "
    tried += _counted(exploration.pairs, "pair")
    print_line(f"{exploration.name}: tried {tried}, seed {exploration.seed}")
    for cause, heading in _HEADINGS.items():
        if findings := [finding for finding in exploration.findings if finding.cause is cause]:
            is_listed = every or cause is not Cause.CONTAINS_SINGLE
            print_line(f"\n{heading}: {len(findings):,}{'' if is_listed else ' (see --all)'}")
            if is_listed:
                _print_findings(findings, every=every or cause is Cause.SINGLE)
    if exploration.passed:
        print_line("\nNone of them lost a request, spoiled an output or broke an expectation.")
    if untried := exploration.untried_pairs:
        print_line(
            f"\n{_counted(untried, 'more pair')} could fail only together; "
            f"`--pairs {exploration.pairs + untried}` tries them all."
        )


def _print_findings(findings: Sequence[Finding], *, every: bool) -> None:
    """Without `every`, one stands for all that strike the same places and do the same harm."""
    groups: dict[tuple[str, ...], dict[object, list[Finding]]] = {}
    for number, finding in enumerate(findings):
        harm = number if every else tuple((p.kind, p.subject) for p in finding.problems)
        groups.setdefault(finding.places, {}).setdefault(harm, []).append(finding)
    for places, by_harm in groups.items():
        print_line(f"\n  {', then '.join(places)}")
        for finding, *alike in by_harm.values():
            for problem in finding.problems:
                print_line(f"    {problem.message}")
            print_line(f"      {finding.yaml}")
            if alike:
                print_line(f"      and {len(alike):,} more with other kinds of fault (see --all)")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
