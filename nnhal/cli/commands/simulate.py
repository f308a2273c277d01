"""`nnhal simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from nnhal.cli.flags.scenario import (
    HtmlOption,
    ScenarioArgument,
    SeedOption,
    SetOption,
    parse_overrides,
)
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_warning, progress, writable

TraceOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=writable, help="Write a Perfetto trace to this file."),
]
CsvOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", callback=writable, help="Write a row for each request to this file."
    ),
]


def simulate(
    scenario: ScenarioArgument,
    seed: SeedOption = None,
    settings: SetOption = None,
    html: HtmlOption = None,
    trace: TraceOption = None,
    csv: CsvOption = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a scenario in virtual time. Exits with 1 if an expectation is not met."""
    from hal import BadInput
    from nnhal.cli.views.simulation import print_result
    from sim import write_report
    from sim.scenario.study import load_study
    from sim.simulation import run_study

    study = load_study(scenario, parse_overrides(settings, seed), allow_code=allow_code)
    outputs = [path for path in (html, trace, csv) if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise BadInput("two outputs name the same file", hint="give each a file of its own")
    for path in outputs:
        study.check_output(path)
    with progress("simulating") as report:
        result = run_study(study, trace=trace is not None, progress=report)
    # Files come first, as a reader such as `head` can end the command while it prints.
    if csv:
        result.write_csv(csv)
    if trace:
        result.write_trace(trace)
    if html:
        write_report(result, html)
    for message in result.warnings:
        print_warning(message)
    if as_json:
        print_json(result.to_json())
    else:
        print_result(result)
    raise typer.Exit(0 if result.passed else 1)
