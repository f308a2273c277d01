"""`nnhal conform`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnhal.cli.flags import kit as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.times import seconds
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_line

if TYPE_CHECKING:
    from drivers.kit.checks import Check, ConformanceRun
    from drivers.kit.runs import Journal

_MAX_JOBS = 64


@flag_group("shown", flags.report_flags)
def conform(
    driver: flags.DriverArgument,
    *,
    cases: flags.CasesFlag = None,
    only: flags.OnlyFlag = None,
    skip: flags.SkipFlag = None,
    types: flags.TypeFlag = None,
    exact: flags.ExactFlag = None,
    seed: flags.SeedFlag = 0,
    known_failures: flags.KnownFailuresFlag = None,
    strict: flags.StrictFlag = False,
    thorough: flags.ThoroughFlag = False,
    list_only: Annotated[bool, typer.Option("--list", help="List the checks; run none.")] = False,
    shown: flags.ReportFlags,
    save_shrunk: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write one small case for each cause.", callback=flags.case_file
        ),
    ] = None,
    jobs: Annotated[
        int | None,
        typer.Option(
            "--jobs",
            "-j",
            metavar="N",
            min=1,
            max=_MAX_JOBS,
            show_default="1",
            help="How many processes to spread the work over.",
        ),
    ] = None,
    resume: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep results here, and go on from those that it has."),
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Run the most telling checks first, for this long."),
    ] = None,
    in_process: flags.InProcessFlag = False,
    timeout: flags.TimeoutFlag = flags.DEFAULT_TIMEOUT,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Test a driver against the reference driver and the contract."""
    from drivers.kit.checks import ConformanceRun, all_checks
    from drivers.kit.runs import Assignment, run_ahead, started_jobs
    from nnhal.cli.views.verdicts import deliver, save_cases

    mode = flags.exact_mode(exact)
    budget_s = None if budget is None else seconds("--budget", budget, "10 min")
    tested = flags.DriverFlags(driver, in_process, timeout, allow_code)
    assignment = Assignment(tested.open, partial(all_checks, cases, seed, mode, thorough=thorough))
    with ExitStack() as held:
        workers = held.enter_context(started_jobs(1 if list_only else jobs or 1, assignment))
        subject, advance = held.enter_context(tested.running("Testing", as_json=as_json))
        checks = list(assignment.all_checks())
        run = ConformanceRun(subject, checks, only or (), skip or (), types or (), known_failures)
        report = None
        if not list_only:
            if resume:
                settings = {"--seed": seed, "--exact": mode, "--thorough": thorough}
                held.enter_context(closing(_resumed(run, checks, resume, driver, settings)))
                held.enter_context(_telling_how_to_go_on(resume))
            run.may_make_ahead = jobs is None
            run_ahead(run, checks, workers, budget_s=budget_s, progress=advance)
            report = run.finish(advance, strict=strict)
    if report is None:
        _print_names([check.name for check in run.checks], as_json)
        return
    save_cases([group.outcome for group in report.groups], save_shrunk)
    rerun = tested.rerun(seed, mode, thorough=thorough)
    deliver(report, "conform", driver, rerun, shown, as_json=as_json)


def _resumed(
    run: ConformanceRun,
    checks: list[Check],
    folder: Path,
    spec: str,
    settings: Mapping[str, object],
) -> Journal:
    from importlib.metadata import version

    from drivers.kit.runs import Journal, fingerprint_of

    versions = {"nnhal": version("nnhal"), "NumPy": version("numpy")}
    identity = {"DRIVER": spec, "the driver": fingerprint_of(run.driver, spec)}
    journal = Journal(folder, checks, {**settings, **identity, **versions})
    run.attempts |= journal.earlier()
    run.on_attempt = journal.add
    if done := sum(check in run.attempts for check in run.checks):
        typer.echo(f"{folder} has {done:,} of the {len(run.checks):,} results already.", err=True)
    return journal


@contextmanager
def _telling_how_to_go_on(folder: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        typer.echo(f"{folder} keeps the results so far; the same command goes on.", err=True)
        raise


def _print_names(names: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"format": 1, "checks": names})
    else:
        print_line("\n".join(names))
