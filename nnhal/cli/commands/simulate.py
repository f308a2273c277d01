"""`nnhal simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.cli.flags import scenario as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.output import (
    AllowCodeFlag,
    HtmlFlag,
    JsonFlag,
    TraceFlag,
    output_file,
    print_json,
    progress,
)


@flag_group("overrides", flags.scenario_overrides)
def simulate(
    scenario: flags.ScenarioArgument,
    overrides: dict[str, Any],
    html: HtmlFlag = None,
    trace: TraceFlag = None,
    csv: Annotated[Path | None, output_file("Write a row for each request.")] = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a scenario in virtual time. Exits with 1 if an expectation is not met."""
    import sim
    from nnhal.cli.views.simulation import print_result

    flags.check_outputs(scenario, overrides, html, trace, csv)
    with progress("Simulating") as report:
        result = sim.simulate(
            scenario, overrides=overrides, trace=bool(trace), allow_code=allow_code, progress=report
        )
    # Files come first, as a reader such as `head` can end the command while it prints.
    if csv:
        result.write_csv(csv)
    if trace:
        result.write_trace(trace)
    if html:
        sim.write_report(result, html)
    if as_json:
        print_json(result.to_json())
    else:
        print_result(result)
    raise typer.Exit(0 if result.passed else 1)
