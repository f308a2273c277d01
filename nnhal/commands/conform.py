"""`nnhal conform`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnhal import kit_flags as flags
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_line, progress

if TYPE_CHECKING:
    from drivers.kit.checks import Check

app = typer.Typer()

_PATTERN = "an operation, a check's name or a glob"


@app.command()
def conform(
    driver: flags.DriverArgument,
    cases: Annotated[
        list[Path] | None, typer.Option(help="Run only this case file, or this folder of them.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(help=f"Run only {_PATTERN}.")] = None,
    skip: Annotated[list[str] | None, typer.Option(help=f"Leave out {_PATTERN}.")] = None,
    types: flags.TypeFlag = None,
    exact: flags.ExactFlag = None,
    seed: flags.SeedFlag = 0,
    known_failures: Annotated[
        Path | None, typer.Option(help="A YAML file of the checks that are known to fail.")
    ] = None,
    matrix: Annotated[bool, typer.Option("--matrix", help="Show operations by type.")] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every failure and every refusal.")
    ] = False,
    list_only: Annotated[bool, typer.Option("--list", help="List the checks; run none.")] = False,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML to this file.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write the failed cases to this file.")] = None,
    in_process: flags.InProcessFlag = False,
    timeout: flags.TimeoutFlag = flags.DEFAULT_TIMEOUT,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test a driver against the reference driver and the contract."""
    from drivers.kit.case_files import check_destination, require_folder, write_cases
    from drivers.kit.checks import file_checks, select
    from drivers.kit.conformance import run_checks
    from drivers.kit.known_failures import read_known_failures
    from drivers.kit.outcomes import Verdict
    from drivers.kit.reports import report_to_json, report_to_junit
    from drivers.kit.suite import generated_checks
    from hal.files import write_file
    from nnhal.kit_tables import print_conformance

    mode = flags.arithmetic_mode(exact)
    known = read_known_failures(known_failures) if known_failures else {}
    if save:
        check_destination(save)
    if junit:
        require_folder(junit)
    # The driver comes first, because its module may declare operations.
    with flags.open_driver(driver, in_process, timeout, allow_code) as subject:
        if cases:
            every = [check for path in cases for check in file_checks(path, mode)]
        else:
            every = generated_checks(seed, mode)
        checks = select(every, only or (), skip or (), types or ())
        if list_only:
            _print_names(checks, as_json)
            return
        with progress(f"Testing {subject.name}") as advance:
            left_out = list(set(every) - set(checks))
            report = run_checks(checks, subject, known=known, left_out=left_out, progress=advance)

    rerun = flags.rerun_of(driver, seed, mode, timeout, allow_code)
    if as_json:
        print_json(report_to_json(report, driver, rerun))
    else:
        print_conformance(report, rerun, matrix=matrix, verbose=verbose)
    if junit:
        write_file(junit, report_to_junit(report, driver, rerun))
    failed = [r.outcome.case for r in report.with_verdict(Verdict.FAILED) if r.outcome.case]
    if save and failed:
        write_cases(failed, save)
    raise typer.Exit(1 if report.problems else 0)


def _print_names(checks: list[Check], as_json: bool) -> None:
    names = [check.name for check in checks]
    if as_json:
        print_json({"format": 1, "checks": names})
    else:
        print_line("\n".join(names))
