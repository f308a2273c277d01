"""Sweeps and explorations as text for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from nnhal.output import print_line, print_notes, print_table
from sim.exploration import Exploration, Finding
from sim.notation import Notation
from sim.sweeps import SweepResult, best_two, left_out
from sim.wording import assumption_notes, counted

_PLACES_SHOWN = 10


def print_sweep(result: SweepResult) -> None:
    facts = [counted(len(result.alternatives), "alternative"), counted(len(result.seeds), "seed")]
    if result.reused:
        facts.append(f"{counted(result.reused, 'point')} from the cache")
    print_line(f"{result.name}: {', '.join(facts)}\n")
    _print_alternatives(result)
    unlevel = [measure for measure in result.measures if not result.is_level(measure)]
    print_notes([f"{m}: {verdict}" for m in unlevel if (verdict := best_two(result, m))])
    print_line()

    figures = ["mean (95%)", "paired difference from 1"]
    rows = list(_comparison_rows(result))
    print_table(["metric", "#", "alternative", *figures, ""], rows, numeric=figures)
    if any(str(row[-1]).startswith("*") for row in rows):
        print_line("\n* the interval excludes zero")
    print_notes(assumption_notes(result.assumed, result.chips))


def _print_alternatives(result: SweepResult) -> None:
    headers = ["#", *result.keys]
    rows = [[str(each.number), *each.shown_settings] for each in result.alternatives]
    if result.has_expectations or not result.passed:
        headers.append("expectations")
        for row, each in zip(rows, result.alternatives, strict=True):
            row.append("pass" if each.passed else f"FAIL {each.shortfall}")
    print_table(headers, rows)


def _comparison_rows(result: SweepResult) -> Iterator[list[object]]:
    for measure, comparisons in result.comparisons.items():
        notation = Notation.of(
            measure.unit, [f for s in comparisons for f in (s.value, s.difference)]
        )
        if result.is_level(measure):
            lost = any(left_out(each, measure) for each in result.alternatives)
            note = "leaves out lost requests" if lost else ""
            yield [measure, "", "all alike", notation.text(comparisons[0].value), "", note]
            continue
        for alternative, value, difference in comparisons:
            yield [
                measure if alternative.number == 1 else "",
                alternative.number,
                alternative.label(),
                notation.text(value),
                notation.text(difference, signed=True),
                f"{'*' if difference.excludes_zero else ' '} {left_out(alternative, measure)}",
            ]


def print_exploration(exploration: Exploration, *, every: bool) -> None:
    tried = (
        f"{counted(exploration.singles, 'single fault')} and {counted(exploration.pairs, 'pair')}"
    )
    print_line(f"{exploration.name}: tried {tried}, seed {exploration.seed}")
    for size, heading in ((1, "Single faults that fail"), (2, "Pairs that fail only together")):
        if findings := [each for each in exploration.findings if len(each.faults) == size]:
            print_line(f"\n{heading}: {len(findings):,}")
            _print_findings(findings, every=every)
    if exploration.passed:
        print_line("\nNone of them lost a request or broke an expectation.")
    if untried := exploration.untried_pairs:
        print_line(
            f"\n{counted(untried, 'more pair')} could fail only together; "
            f"`--pairs {exploration.pairs + untried}` tries them all."
        )


def _print_findings(findings: Sequence[Finding], *, every: bool) -> None:
    """Without `every`, only the worst places, and one finding for all that do the same harm."""
    by_place: dict[str, list[Finding]] = {}
    for finding in findings:
        by_place.setdefault(", then ".join(finding.places), []).append(finding)
    worst_first = sorted(by_place, key=lambda place: all(map(_is_mild, by_place[place])))
    shown = worst_first if every else worst_first[:_PLACES_SHOWN]
    for place in shown:
        print_line(f"\n  {place}")
        groups = [[each] for each in by_place[place]] if every else _by_harm(by_place[place])
        for finding, *alike in groups:
            print_line(f"    {finding.yaml}")
            for problem in finding.problems:
                print_line(f"      {problem.message}")
            if alike:
                print_line(f"      likewise {_kinds_of(alike)}")
    if hidden := len(by_place) - len(shown):
        print_line(f"\n  and at {counted(hidden, 'more place')} (see --verbose)")


def _is_mild(finding: Finding) -> bool:
    return all(problem.kind == "expectation" for problem in finding.problems)


def _by_harm(findings: Sequence[Finding]) -> list[list[Finding]]:
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        harm = tuple((problem.kind, problem.subject) for problem in finding.problems)
        groups.setdefault(harm, []).append(finding)
    return list(groups.values())


def _kinds_of(findings: Sequence[Finding]) -> str:
    if len(findings[0].faults) > 1:
        return f"{counted(len(findings), 'more pair')} of kinds (see --verbose)"
    return ", ".join(finding.faults[0]["kind"] for finding in findings)
