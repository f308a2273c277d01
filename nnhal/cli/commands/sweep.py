"""`nnhal sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.cli.flags import scenario as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.output import AllowCodeFlag, HtmlFlag, JsonFlag, output_file, print_json, progress

VaryOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KEY.PATH=A,B,...",
        help="Values to try for a key. `streams.*.KEY` is that key of every stream. Repeatable.",
    ),
]
SeedsOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        help="How many seeds each alternative gets.",
        show_default="the scenario's replications, or 5",
    ),
]
MetricOption = Annotated[
    list[str] | None,
    typer.Option(
        "--metric",
        metavar="A,B,...",
        help="What to compare, as `p99` or `camera.p99`. Repeatable.",
        show_default="what `expect` names, and each p99",
    ),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--jobs",
        "-j",
        "--workers",
        metavar="N",
        help="How many processes to spread the work over.",
        show_default="one for each core",
    ),
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the cluster of this Dask scheduler.")
]
CacheOption = Annotated[
    Path,
    typer.Option(
        metavar="DIR", help="The folder that keeps finished points, so that a sweep resumes."
    ),
]
NoCacheFlag = Annotated[bool, typer.Option("--no-cache", help="Neither reuse nor keep points.")]


@flag_group("overrides", flags.scenario_overrides)
def sweep(
    scenario: flags.ScenarioArgument,
    *,
    vary: VaryOption = None,
    seeds: SeedsOption = None,
    overrides: dict[str, Any],
    metrics: MetricOption = None,
    html: HtmlFlag = None,
    csv: Annotated[
        Path | None, output_file("Write a row for each metric of each alternative.")
    ] = None,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    cache: CacheOption = Path(".nnhal-cache"),
    no_cache: NoCacheFlag = False,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Compare a scenario's alternatives. Exits with 1 if none passes, or a point cannot run."""
    import sim
    from nnhal.cli.views.studies import print_sweep

    axes = _parse_axes(vary or [])
    first = overrides | {key: values[0] for key, values in axes.items()}
    flags.check_outputs(scenario, first, csv, html)
    with progress("Sweeping") as report:
        result = sim.sweep(
            scenario,
            axes,
            seeds=seeds,
            overrides=overrides,
            metrics=metrics or (),
            workers=workers,
            scheduler=scheduler,
            cache=None if no_cache else cache,
            allow_code=allow_code,
            progress=report,
        )
    if csv:
        result.write_csv(csv)
    if html:
        sim.write_report(result, html)
    if as_json:
        print_json(result.to_json())
    else:
        print_sweep(result)
    raise typer.Exit(0 if result.passed else 1)


def _parse_axes(varied: list[str]) -> dict[str, Any]:
    """The values of each `--vary` are the items of a YAML list, without its brackets."""
    from hal import BadInput
    from hal.io.yaml_files import parse_yaml

    axes = {}
    for flag in varied:
        key, _, text = (part.strip() for part in flag.partition("="))
        where, hint = f"--vary {flag}", "write it as in `--vary streams.camera.fallback=cpu,next`"
        if not (key and text):
            raise BadInput("is not KEY.PATH=A,B,...", where=where, hint=hint)
        if key in axes:
            raise BadInput("the key is varied twice", where=where, hint=hint)
        values = axes[key] = parse_yaml(f"[{text}]", "--vary").value
        if not values:
            raise BadInput("has no values", where=where, hint=hint)
        if len(values) == 1 and isinstance(values[0].value, list):
            hint = "leave out the brackets to try each item, or use `--set` to give the key a list"
            raise BadInput("has one value, which is a list", where=where, hint=hint)
    return axes
