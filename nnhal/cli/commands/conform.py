"""`nnhal conform`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnhal.cli.flags import kit as flags
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_line, print_warning, writable

if TYPE_CHECKING:
    from drivers.kit import Outcome

_PATTERN = "an operation, a check's name or a glob"


def conform(
    driver: flags.DriverArgument,
    cases: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Run only this case file, or this folder of them."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help=f"Run only {_PATTERN}.")
    ] = None,
    skip: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help=f"Leave out {_PATTERN}.")
    ] = None,
    types: flags.TypeFlag = None,
    exact: flags.ExactFlag = None,
    seed: flags.SeedFlag = 0,
    known_failures: Annotated[
        Path | None, typer.Option(help="A YAML file of the checks that are known to fail.")
    ] = None,
    strict: flags.StrictFlag = False,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Search several times as long.")
    ] = False,
    matrix: Annotated[bool, typer.Option("--matrix", help="Show operations by type.")] = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every failure and every refusal.")
    ] = False,
    list_only: Annotated[bool, typer.Option("--list", help="List the checks; run none.")] = False,
    junit: Annotated[
        Path | None, typer.Option(help="Write JUnit XML to this file.", callback=writable)
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(help="Write the failed cases to this file.", callback=flags.case_file),
    ] = None,
    save_shrunk: Annotated[
        Path | None,
        typer.Option(help="Write one small case for each cause.", callback=flags.case_file),
    ] = None,
    in_process: flags.InProcessFlag = False,
    timeout: flags.TimeoutFlag = flags.DEFAULT_TIMEOUT,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test a driver against the reference driver and the contract."""
    from drivers.kit.checks import ConformanceRun, all_checks
    from drivers.kit.reports import report_to_json, report_to_junit
    from hal.io.files import write_file
    from nnhal.cli.views.kit import print_conformance

    mode = flags.exact_mode(exact)
    tested = flags.DriverFlags(driver, in_process, timeout, allow_code)
    with tested.running("Testing", as_json=as_json) as (subject, advance):
        checks = all_checks(cases, seed, mode, thorough=thorough)
        run = ConformanceRun(subject, checks, only or (), skip or (), types or (), known_failures)
        report = None if list_only else run.finish(advance, strict=strict)
    if report is None:
        _print_names([check.name for check in run.checks], as_json)
        return

    rerun = tested.rerun(seed, mode, thorough=thorough)
    if junit:
        write_file(junit, report_to_junit(report, driver, rerun))
    case_file = _save([result.outcome for result in report.failures], save)
    _save([group.outcome for group in report.groups], save_shrunk)
    if as_json:
        print_json(report_to_json(report, driver, rerun) | {"case_file": case_file})
    else:
        print_conformance(report, rerun, case_file, matrix=matrix, verbose=verbose)
    raise typer.Exit(0 if report.ok else 1)


def _save(failures: list[Outcome], path: Path | None) -> str | None:
    from drivers.kit import write_cases

    cases = [outcome.case for outcome in failures if outcome.case]
    if path and cases:
        write_cases(cases, path)
        return str(path)
    if path and failures:
        print_warning(f"{path} is not written, as no single case shows any of these failures")
    return None


def _print_names(names: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"format": 1, "checks": names})
    else:
        print_line("\n".join(names))
