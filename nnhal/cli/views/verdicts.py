"""The end of `conform` and `cases judge`: their files, their report and their exit status."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

import typer

from drivers.kit import Conformance, Outcome, write_cases
from drivers.kit.reports import Rerun, report_to_json, report_to_junit
from hal.io.files import write_file
from nnhal.cli.flags.kit import ReportFlags
from nnhal.cli.views.kit import print_conformance
from nnhal.output import print_json, print_warning


def deliver(
    report: Conformance,
    command: str,
    subject: str,
    rerun: Rerun,
    shown: ReportFlags,
    *,
    as_json: bool,
    further: Mapping[str, object] | None = None,
) -> NoReturn:
    if shown.junit:
        write_file(shown.junit, report_to_junit(report, f"nnhal {command} {subject}", rerun))
    case_file = save_cases([result.outcome for result in report.failures], shown.save)
    if as_json:
        document = report_to_json(report, subject, rerun)
        print_json({**document, "case_file": case_file, **(further or {})})
    else:
        print_conformance(report, rerun, case_file, matrix=shown.matrix, verbose=shown.verbose)
    raise typer.Exit(0 if report.ok else 1)


def save_cases(failures: Sequence[Outcome], path: Path | None) -> str | None:
    cases = [outcome.case for outcome in failures if outcome.case]
    if path and cases:
        write_cases(cases, path)
        return str(path)
    if path and failures:
        print_warning(f"{path} is not written, as no single case shows any of these failures")
    return None
