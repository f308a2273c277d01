"""`nnhal simulate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.output import AllowCodeFlag, JsonFlag, print_json, progress

app = typer.Typer()

ScenarioArgument = Annotated[
    str, typer.Argument(help="A scenario file, or the name of a shipped one such as `camera`.")
]
SeedOption = Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY.PATH=VALUE", help="Replace a value of the scenario."),
]


@app.command()
def simulate(
    scenario: ScenarioArgument,
    seed: SeedOption = None,
    settings: SetOption = None,
    html: Annotated[Path | None, typer.Option(help="Write a report to this file.")] = None,
    trace: Annotated[Path | None, typer.Option(help="Write a Perfetto trace.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write a row for each request.")] = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a scenario in virtual time. Exits with 1 if an expectation is not met."""
    from nnhal.simulation_tables import print_result
    from sim import export, simulation

    with progress("simulating") as report:
        result = simulation.simulate(
            scenario,
            seed=seed,
            overrides=parse_settings(settings),
            trace=trace is not None,
            allow_code=allow_code,
            progress=report,
        )
    if as_json:
        print_json(result.to_json())
    else:
        print_result(result)
    if csv:
        export.write_requests(result, csv)
    if trace:
        export.write_trace(result, trace)
    if html:
        from sim.report import write_report

        write_report(result, html)
    raise typer.Exit(0 if result.passed else 1)


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """The overrides that `--set` flags stand for. Each value is YAML."""
    from drivers.config.yaml_files import parse_yaml
    from hal.errors import BadInput

    overrides = {}
    for setting in settings or ():
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not (key and equals):
            hint = "write it as in `--set streams.camera.fallback=cpu`"
            raise BadInput("is not KEY.PATH=VALUE", where=f"--set {setting}", hint=hint)
        overrides[key] = parse_yaml(value, "--set")
    return overrides
