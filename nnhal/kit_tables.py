"""What `conform`, `compare` and `fuzz` show."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Mapping

from drivers.kit.comparison import Comparison, Part
from drivers.kit.conformance import Report, Result
from drivers.kit.fuzzing import Fuzzing
from drivers.kit.outcomes import Outcome, Verdict
from drivers.kit.reports import Rerun, matrix
from hal.operand import Operand, format_shape
from hal.runtime.plan import format_indices
from nnhal.output import print_line, print_table

Saved = Mapping[str, str | None]

_ERRORS = ("Max error", "Mean error", "Allowed")
_FAILURES_FOR_AN_OPERATION = 2
_FAILURES_SHOWN = 20
_TYPES_IN_A_TABLE = 8
_WORDS = {
    Verdict.PASSED: "passed",
    Verdict.FAILED: "failed",
    Verdict.UNSUPPORTED: "unsupported",
    Verdict.KNOWN_FAILURE: "known failures",
    Verdict.NOT_RUN: "not run",
    Verdict.NOT_APPLICABLE: "not applicable",
}


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _print_indented(text: str) -> None:
    print_line(textwrap.indent(text, "  "))


def print_conformance(report: Report, rerun: Rerun, *, matrix: bool, verbose: bool) -> None:
    failures = report.with_verdict(Verdict.FAILED)
    shown = failures if verbose else _representatives(failures)
    for check, outcome, _ in shown:
        blame = "+".join(outcome.blamed)
        print_line(f"FAILED {check.name}" + (f" ({blame})" if blame not in check.name else ""))
        _print_indented(f"{outcome.message}\nrerun: {rerun(check)}\n")
    if len(shown) < len(failures):
        print_line(
            f"{_count(len(failures) - len(shown), 'more failure')}; --verbose shows them all.\n"
        )
    if matrix:
        _print_matrix(report)
    # With nothing passed, the reasons for declining are all that there is to go on.
    if verbose or (report.problems and not failures and not report.fixed):
        declined = [result.outcome for result in report.with_verdict(Verdict.UNSUPPORTED)]
        _print_reasons(declined, "Checks", None if verbose else 5)
    _print_reasons([result.outcome for result in report.with_verdict(Verdict.NOT_RUN)], "Checks")
    if report.blamed:
        print_table(["At fault", "Failures"], report.blamed.most_common(), numeric=["Failures"])
        print_line()
    counts = {verdict: len(report.with_verdict(verdict)) for verdict in Verdict}
    usual = (Verdict.PASSED, Verdict.FAILED, Verdict.UNSUPPORTED)
    print_line(", ".join(f"{n:,} {_WORDS[v]}" for v, n in counts.items() if n or v in usual))
    print_line(f"FAIL: {'; '.join(report.problems)}" if report.problems else "PASS")


def _representatives(failures: list[Result]) -> list[Result]:
    """The first few failures that each operation is blamed for."""
    seen: Counter[object] = Counter()
    chosen = []
    for result in failures:
        cause = result.outcome.blamed or result.check.name
        seen[cause] += 1
        if seen[cause] <= _FAILURES_FOR_AN_OPERATION:
            chosen.append(result)
    return chosen[:_FAILURES_SHOWN]


def _print_reasons(outcomes: list[Outcome], unit: str, most: int | None = None) -> None:
    """The messages of outcomes that have one verdict, commonest first."""
    if outcomes:
        reasons = Counter(outcome.message for outcome in outcomes).most_common(most)
        print_table([f"Why {_WORDS[outcomes[0].verdict]}", unit], reasons, numeric=[unit])
        print_line()


def _print_matrix(report: Report) -> None:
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
        print_table(["Passed of taken", *columns], rows, numeric=columns)
        print_line()


def _cell(verdicts: Counter[Verdict] | None) -> str:
    if not verdicts:
        return "-"
    taken = verdicts.total() - verdicts[Verdict.UNSUPPORTED]
    mark = "FAIL " if verdicts[Verdict.FAILED] else "known " * bool(verdicts[Verdict.KNOWN_FAILURE])
    return f"{mark}{verdicts[Verdict.PASSED]}/{taken}"


def print_comparison(comparison: Comparison, saved: Saved) -> None:
    model = comparison.model
    rows = [
        [op.index, op.type.name, format_shape(op.output.shape), *_error_cells(part)]
        for op, part in zip(model.operations, comparison.layers, strict=True)
    ]
    print_table(
        ["Layer", "Operation", "Output", *_ERRORS, "Result"], rows, numeric=["Layer", *_ERRORS]
    )
    joined = [part for part in comparison.pairs if part.failed]
    joined += [part for part in comparison.partitions if len(part.operations) > 1]
    if joined:
        print_line()
        rows = [[format_indices(sorted(part.operations)), *_error_cells(part)] for part in joined]
        print_table(["Together", *_ERRORS, "Result"], rows, numeric=_ERRORS)
    print_line()
    declined = [p.outcome for p in comparison.layers if p.outcome.verdict is Verdict.UNSUPPORTED]
    _print_reasons(declined, "Layers")
    print_line(
        f"The driver took {len(comparison.taken)} of {len(comparison.layers)} operations, "
        f"in {_count(len(comparison.partitions), 'partition')}."
    )
    if comparison.ran_whole:
        _print_agreement(comparison)
    print_line(f"FAIL: {comparison.problem}" if comparison.problem else "PASS")
    if comparison.first_failure:
        _print_failure(comparison.first_failure.outcome, saved)


def _error_cells(part: Part) -> list[str]:
    outcome = part.outcome
    if outcome.verdict is Verdict.UNSUPPORTED:
        return ["", "", "", "declined"]
    figures = [f"{part.max_error:.3g}", f"{part.mean_error:.2g}", f"{part.tolerance:.3g}"]
    return [*(figures if part.elements else ["", "", ""]), "FAILED" if part.failed else "ok"]


def _print_agreement(comparison: Comparison) -> None:
    agreement = comparison.agreement
    for position, error in enumerate(agreement.max_errors):
        unit = " steps" if comparison.model.outputs[position].is_quantized else ""
        line = f"End to end, output {position} is off by at most {error:.3g}{unit}"
        if top_1 := agreement.top_1.get(position):
            line += f"; top-1 agrees on {top_1.agreed} of {top_1.total}"
        print_line(f"{line}.")
    if agreement.boxes:
        print_line(f"{agreement.boxes.agreed} of {agreement.boxes.total} boxes match.")


def print_fuzzing(fuzzing: Fuzzing, saved: Saved) -> None:
    run = fuzzing.operations_run
    line = f"{_count(fuzzing.passed, 'graph')} passed, with {_count(run.total(), 'operation')}"
    line += f" of {_count(len(run), 'kind')}"
    if fuzzing.passed:
        print_line(line + f"; {fuzzing.unsupported:,} unsupported" * bool(fuzzing.unsupported))
    print_line(f"FAIL: {fuzzing.problem}" if fuzzing.problem else "PASS")
    if fuzzing.finding:
        outcome = fuzzing.finding.outcome
        assert outcome.case and outcome.case.model
        for op in outcome.case.model.operations:
            tensors = ", ".join(_tensor(operand) for operand in op.inputs if operand.is_tensor)
            results = ", ".join(map(_tensor, op.outputs))
            _print_indented(f"{results} = {op.type.name}({tensors})")
        _print_failure(outcome, saved)


def _tensor(operand: Operand) -> str:
    name = f"t{operand.index}" if operand.is_variable else "constant"
    return "omitted" if operand.is_omitted else f"{name} {format_shape(operand.shape)}"


def _print_failure(outcome: Outcome, saved: Saved) -> None:
    _print_indented(f"{outcome.message}\nsaved as {saved['case_file']}\nrerun: {saved['rerun']}")
