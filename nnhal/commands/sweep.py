"""`nnhal sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.commands.simulate import ScenarioArgument, SeedOption, SetOption, parse_settings
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, progress

app = typer.Typer()

VaryOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY.PATH=A,B,...",
        help="Values to try for a key. `streams.*.KEY` is that key of every stream.",
    ),
]
SeedsOption = Annotated[
    int | None,
    typer.Option(help="How many seeds each alternative gets: by default `replications`, or 5."),
]
MetricOption = Annotated[
    list[str] | None, typer.Option("--metric", help="What to compare, as `p99` or `camera.p99`.")
]
WorkersOption = Annotated[
    int | None, typer.Option(help="How many local processes: by default one for each core.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the cluster of this Dask scheduler.")
]
CacheOption = Annotated[
    Path, typer.Option(help="The folder that keeps finished points, so that a sweep resumes.")
]
NoCacheFlag = Annotated[bool, typer.Option("--no-cache", help="Neither reuse nor keep points.")]


@app.command()
def sweep(
    scenario: ScenarioArgument,
    vary: VaryOption = None,
    seeds: SeedsOption = None,
    seed: SeedOption = None,
    settings: SetOption = None,
    metrics: MetricOption = None,
    html: Annotated[Path | None, typer.Option(help="Write a report to this file.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the table to this file.")] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    cache: CacheOption = Path(".nnhal-cache"),
    no_cache: NoCacheFlag = False,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare a scenario's alternatives. Exits with 1 if none passes, or a point cannot run."""
    import sim
    from hal.errors import BadInput
    from nnhal.study_tables import print_sweep

    for path in filter(None, (csv, html)):
        if not path.parent.is_dir():
            raise BadInput("cannot write the file: its folder does not exist", where=path)
    with progress("sweeping") as report:
        result = sim.sweep(
            scenario,
            _parse_axes(vary or []),
            seeds=seeds,
            overrides=parse_settings(settings) | ({} if seed is None else {"seed": seed}),
            metrics=metrics or (),
            workers=workers,
            scheduler=scheduler,
            cache=None if no_cache else cache,
            allow_code=allow_code,
            progress=report,
        )
    if as_json:
        print_json(result.to_json())
    else:
        print_sweep(result)
    if csv:
        result.write_csv(csv)
    if html:
        sim.write_report(result, html)
    raise typer.Exit(0 if result.passed else 1)


def _parse_axes(flags: list[str]) -> dict[str, Any]:
    """The values of each `--vary` are the items of a YAML list, without its brackets."""
    from drivers.config.yaml_files import parse_yaml
    from hal.errors import BadInput

    axes = {}
    for flag in flags:
        key, _, text = (part.strip() for part in flag.partition("="))
        where, hint = f"--vary {flag}", "write it as in `--vary streams.camera.fallback=cpu,next`"
        if not (key and text):
            raise BadInput("is not KEY.PATH=A,B,...", where=where, hint=hint)
        if key in axes:
            raise BadInput("the key is varied twice", where=where, hint=hint)
        values = axes[key] = parse_yaml(f"[{text}]", "--vary").value
        if len(values) == 1 and isinstance(values[0].value, list):
            hint = "leave out the brackets to try each item, or use `--set` to give the key a list"
            raise BadInput("has one value, which is a list", where=where, hint=hint)
    return axes
