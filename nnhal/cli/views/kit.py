"""What `conform`, `compare` and `fuzz` show."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from drivers.kit import (
    CheckResult,
    Comparison,
    Conformance,
    FailureGroup,
    Fuzzing,
    Outcome,
    Part,
    Verdict,
)
from drivers.kit.checks import OVER_BUDGET, SUPPORTS_NOTHING
from drivers.kit.judging import PASSED, Measure
from drivers.kit.reports import Rerun, explanation, matrix
from hal import Hung
from hal.model import format_shape
from hal.runtime.planning import format_indices
from nnhal.output import print_line, print_table, print_verdict

Saved = Mapping[str, str | None]

_ERRORS = ("max error", "mean error", "allowed")
_GROUPS_SHOWN = 20
_NAMES_SHOWN = 6
_REASONS_SHOWN = 5
_TYPES_IN_A_TABLE = 8
_MEASURES = {
    Measure.TOLERANCE: "ok",
    Measure.TRUE_VALUE: "ok, by the true value",
    Measure.STEPS: "ok, step by step",
    Measure.SPREAD: "ok, by the spread",
}
_WORDS = {
    Verdict.PASSED: "passed",
    Verdict.FAILED: "failed",
    Verdict.UNSUPPORTED: "unsupported",
    Verdict.KNOWN_FAILURE: "known failures",
    Verdict.NOT_RUN: "not run",
    Verdict.NOT_APPLICABLE: "not applicable",
    Verdict.INCONCLUSIVE: "inconclusive",
}


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _print_indented(text: str) -> None:
    print_line(textwrap.indent(text, "  "))


def print_conformance(
    report: Conformance, rerun: Rerun, case_file: str | None, *, matrix: bool, verbose: bool
) -> None:
    """A failure is told first, and again after its details, which can fill many screens."""
    if report.groups:
        print_verdict(report.problems)
        print_line()
    _print_groups(report.groups, rerun, verbose)
    if any(group.outcome.message.startswith(Hung.__name__) for group in report.groups):
        print_line("If the driver is only slow, give it longer, as with `--timeout 60s`.\n")
    if matrix:
        _print_matrix(report)
    declined = [result.outcome for result in report.with_verdict(Verdict.UNSUPPORTED)]
    if verbose:
        _print_reasons(declined, "checks")
    elif SUPPORTS_NOTHING in report.problems:
        # The reasons for declining are then all that there is to go on.
        _print_reasons(declined, "checks", _REASONS_SHOWN)
    _print_reasons([result.outcome for result in report.with_verdict(Verdict.NOT_RUN)], "checks")
    _print_left(report)
    _print_inconclusive(report.with_verdict(Verdict.INCONCLUSIVE), verbose)
    if report.blamed:
        print_table(["at fault", "failures"], report.blamed.most_common(), numeric=["failures"])
        print_line()
    if case_file:
        print_line(f"The failed cases are saved as {case_file}.")
    counts = {verdict: len(report.with_verdict(verdict)) for verdict in Verdict}
    usual = (Verdict.PASSED, Verdict.FAILED, Verdict.UNSUPPORTED)
    print_line(", ".join(f"{n:,} {_WORDS[v]}" for v, n in counts.items() if n or v in usual))
    print_verdict(report.problems)


def _print_left(report: Conformance) -> None:
    left = [result for result in report.results if result.outcome is OVER_BUDGET]
    if not left:
        return
    begun = {result.operation for result in report.results if result.outcome is not OVER_BUDGET}
    untried = [name for name in dict.fromkeys(r.operation for r in left) if name not in begun]
    untried = [name for name in untried if name and "+" not in name]
    print_line(f"The budget left {len(left):,} of {len(report.results):,} checks.")
    if untried:
        more = f" and {len(untried) - _NAMES_SHOWN} more" * (len(untried) > _NAMES_SHOWN)
        print_line(f"No check ran of {', '.join(untried[:_NAMES_SHOWN])}{more}.")
    print_line("A run that has `--resume DIR` goes on with these when it is repeated.\n")


def _print_groups(groups: Sequence[FailureGroup], rerun: Rerun, verbose: bool) -> None:
    shown = groups if verbose else groups[:_GROUPS_SHOWN]
    for group in shown:
        first, *others = group.failures
        print_line(_failed(first) + (f" and {len(others):,} more like it" if others else ""))
        if group.condition:
            _print_indented(f"only when {group.condition}")
        if group.outcome.case is not first.outcome.case:
            _print_indented("shrunk to this:")
        _print_indented(f"{explanation(group.outcome)}\nrerun: {rerun(first)}\n")
        for result in others if verbose else ():
            print_line(_failed(result))
            _print_indented(f"{explanation(result.outcome)}\nrerun: {rerun(result)}\n")
    if hidden := sum(len(group.failures) for group in groups[len(shown) :]):
        print_line(f"{_count(hidden, 'more failure')}; --verbose shows them all.\n")


def _failed(result: CheckResult) -> str:
    names = result.outcome.blamed
    blame = "+".join(names) if len(names) <= _NAMES_SHOWN else f"{len(names)} operations together"
    return f"FAILED {result.name}" + (f" ({blame})" if blame not in result.name else "")


def _print_inconclusive(results: list[CheckResult], verbose: bool) -> None:
    if results:
        shown = results if verbose else results[:_REASONS_SHOWN]
        print_table(["inconclusive", "why"], [[r.name, r.outcome.message] for r in shown])
        if hidden := len(results) - len(shown):
            print_line(f"{hidden:,} more; --verbose shows them all.")
        print_line()


def _print_reasons(outcomes: list[Outcome], unit: str, most: int | None = None) -> None:
    """The messages of outcomes that have one verdict, commonest first."""
    if outcomes:
        reasons = Counter(outcome.message for outcome in outcomes).most_common(most)
        print_table([f"why {_WORDS[outcomes[0].verdict]}", unit], reasons, numeric=[unit])
        print_line()


def _print_matrix(report: Conformance) -> None:
    """Operations that the driver wholly declines, and likewise types, are left out."""
    taken = {
        operation: {
            label: cell for label, cell in row.items() if set(cell) != {Verdict.UNSUPPORTED}
        }
        for operation, row in matrix(report).items()
    }
    uses = Counter(label for row in taken.values() for label in row)
    labels = [label for label, _ in uses.most_common()]
    for start in range(0, len(labels), _TYPES_IN_A_TABLE):
        columns = sorted(labels[start : start + _TYPES_IN_A_TABLE])
        rows = [
            [operation, *(_cell(row.get(label)) for label in columns)]
            for operation, row in taken.items()
            if row.keys() & set(columns)
        ]
        print_table(["passed of taken", *columns], rows, numeric=columns)
        print_line()


def _cell(verdicts: Counter[Verdict] | None) -> str:
    if not verdicts:
        return "-"
    taken = verdicts.total() - verdicts[Verdict.UNSUPPORTED]
    share = f"{verdicts[Verdict.PASSED]}/{taken}"
    if verdicts[Verdict.FAILED]:
        return f"FAIL {share}"
    return f"known {share}" if verdicts[Verdict.KNOWN_FAILURE] else share


def print_comparison(comparison: Comparison, saved: Saved) -> None:
    """The verdict is told first, and again after the layers, which can fill many screens."""
    _print_comparisons_verdict(comparison)
    print_line()
    model, leaning = comparison.model, comparison.leaning
    rows = [
        [
            op.index,
            op.type.name,
            format_shape(op.output.shape),
            *_error_cells(part, leans=part in leaning),
        ]
        for op, part in zip(model.operations, comparison.layers, strict=True)
    ]
    print_table(
        ["layer", "operation", "output", *_ERRORS, "result"], rows, numeric=["layer", *_ERRORS]
    )
    first, doubted = comparison.first_failure, comparison.inconclusive
    joined = [part for part in comparison.pairs if part.failed or part in doubted]
    joined += [part for part in comparison.runs if part is first]
    joined += [p for p in comparison.partitions if len(p.operations) > 1 or p in doubted]
    if joined:
        print_line()
        rows = [[format_indices(sorted(part.operations)), *_error_cells(part)] for part in joined]
        print_table(["together", *_ERRORS, "result"], rows, numeric=_ERRORS)
    print_line()
    declined = [p.outcome for p in comparison.layers if p.outcome.verdict is Verdict.UNSUPPORTED]
    _print_reasons(declined, "layers")
    _print_reasons([part.outcome for part in doubted], "parts")
    print_line(
        f"The driver took {len(comparison.taken)} of {len(comparison.layers)} operations, "
        f"in {_count(len(comparison.partitions), 'partition')}."
    )
    judged = [len(run.operations) for run in comparison.runs if run.outcome is PASSED]
    if judged and not first:
        print_line(f"It passed {_count(len(judged), 'run')} of up to {max(judged)} operations too.")
    _print_agreement(comparison)
    for note in comparison.notes:
        print_line(f"{note}.")
    _print_comparisons_verdict(comparison)
    if comparison.first_failure:
        _print_failure(comparison.first_failure.outcome, saved)


def _print_comparisons_verdict(comparison: Comparison) -> None:
    if comparison.ok and (doubted := comparison.inconclusive):
        print_line(
            f"INCONCLUSIVE: nothing failed, but {_count(len(doubted), 'part')} could not be judged"
        )
    else:
        print_verdict(comparison.problems)


def _error_cells(part: Part, *, leans: bool = False) -> list[str]:
    outcome = part.outcome
    if outcome.verdict is Verdict.UNSUPPORTED:
        return ["", "", "", "unsupported"]
    figures = [f"{part.max_error:.3g}", f"{part.mean_error:.2g}", f"{part.atol:.3g}"]
    return [*(figures if part.elements else ["", "", ""]), _result(part, leans=leans)]


def _result(part: Part, *, leans: bool) -> str:
    if part.outcome.verdict is not Verdict.PASSED:
        return "FAILED" if part.failed else _WORDS[part.outcome.verdict]
    if leans or part.is_constant:
        return "ok, but leans" if leans else "ok, but constant"
    return _MEASURES[part.measure]


def _print_agreement(comparison: Comparison) -> None:
    for position, output in enumerate(comparison.outputs or ()):
        line = f"End to end, output {position} is off by at most {output.max_error:.3g}"
        if comparison.model.outputs[position].is_quantized:
            line += " step" if output.max_error == 1 else " steps"
        if output.top_1 and output.top_1.total:
            line += f"; top-1 agrees on {output.top_1.agreed} of {output.top_1.total}"
        print_line(f"{line}.")
    if boxes := comparison.matched_boxes:
        print_line(f"{boxes.agreed} of {boxes.total} boxes match.")


def print_fuzzing(fuzzing: Fuzzing, saved: Saved) -> None:
    if fuzzing.passed:
        run = fuzzing.operations_run
        line = f"{_count(fuzzing.passed, 'graph')} passed, with {_count(run.total(), 'operation')}"
        line += f" of {_count(len(run), 'kind')}"
        line += f", and {_count(fuzzing.further_cases, 'further case')}"
        print_line(f"{line}; {fuzzing.unsupported:,} unsupported" if fuzzing.unsupported else line)
    print_verdict(fuzzing.problems)
    if fuzzing.failure:
        _print_failure(fuzzing.failure.outcome, saved)


def _print_failure(outcome: Outcome, saved: Saved) -> None:
    _print_indented(explanation(outcome))
    if saved["case_file"]:
        _print_indented(f"saved as {saved['case_file']}\nrerun: {saved['rerun']}")
