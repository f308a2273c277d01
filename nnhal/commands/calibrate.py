"""`nnhal calibrate`."""

from __future__ import annotations

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_line, print_table

if TYPE_CHECKING:
    from sim.calibration import Calibration, Measurement

app = typer.Typer()

_WORST_SHOWN = 3


@app.command()
def calibrate(
    output: Annotated[Path, typer.Option(help="The device file to write.")],
    models: Annotated[
        str | None,
        typer.Option(help="A folder of models, a layer list, one model file or zoo:NAME."),
    ] = None,
    measured: Annotated[
        Path | None, typer.Option(help="A CSV file with the columns network and latency_ms.")
    ] = None,
    profile: Annotated[
        list[Path] | None,
        typer.Option(help="What TFLite's benchmark_model printed with op profiling. Repeatable."),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(help="A driver to time, on --models or else on generated and zoo models."),
    ] = None,
    cpu_time: Annotated[
        bool, typer.Option("--cpu-time", help="With --time, take the least CPU time of each.")
    ] = False,
    extends: Annotated[
        str | None, typer.Option(help="A device to build on, whose costs are the prior.")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw predicted against measured (.png, .svg or .pdf).")
    ] = None,
    allow_code: AllowCodeFlag = False,
    json: JsonFlag = False,
) -> None:
    """Fit a device's latency to measurements, and say how well it predicts."""
    from drivers.loading import load_driver
    from sim import calibration
    from sim.calibration.plot import check_plot_path

    profiles = profile or []
    _check_options(output, models, bool(measured or profiles), time, cpu_time)
    if plot:
        check_plot_path(plot)
    measurements: list[Measurement] = []
    if models and measured:
        measurements += calibration.read_measurements(measured, models)
    for path in profiles:
        measurements += calibration.read_profile(path, models or "")
    sources = [path.name for path in (measured, *profiles) if path]
    if time:
        with closing(load_driver(time, allow_code=allow_code)) as driver:
            measurements += calibration.time_driver(driver, models, cpu_time=cpu_time)
            sources.append(f"timings of {driver.name} {driver.version}")

    result = calibration.calibrate(measurements, extends=extends, source=", ".join(sources))
    result.save(output)
    if plot:
        result.plot(plot)
    if json:
        print_json(_document(result))
    else:
        _print_summary(result)
        print_line(f"\nWrote {output}" + (f" and {plot}" if plot else ""))


def _check_options(
    output: Path, models: str | None, has_files: bool, driver: str | None, cpu_time: bool
) -> None:
    from hal.errors import BadInput

    if has_files == bool(driver):
        raise BadInput("give either --measured or --profile files, or a driver to --time")
    if has_files and not models:
        raise BadInput("--models is missing", hint="name the models that were measured")
    if cpu_time and not driver:
        raise BadInput("--cpu-time applies only to --time")
    # This also keeps a slip of the hand from replacing the measurements.
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise BadInput("a device file's name ends in .yaml", where=output)


def _document(result: Calibration) -> dict[str, object]:
    return {
        "format": 1,
        "error_percent": result.error_percent,
        "flops_only_error_percent": result.flops_only_error_percent,
        "folds": result.folds,
        "latency": result.device_keys()["latency"],
        "held_out": [asdict(row) for row in result.held_out],
    }


def _print_summary(result: Calibration) -> None:
    from sim.calibration.calibration import stated_terms

    provenance = result.provenance
    standing = {
        **dict.fromkeys(provenance.assumed, "not measured: assumed"),
        **dict.fromkeys(provenance.unidentified, "not identified"),
        **dict.fromkeys(provenance.fitted, "fitted"),
    }
    terms = stated_terms(result.latency).items()
    print_table(["term", "value", ""], [(k, v, standing[k]) for k, v in terms], numeric=["value"])
    print_line("\nA term that is not identified trades off against others: trust only their sum.")

    count = provenance.measurements
    method = "leaving one out" if result.folds == count else f"{result.folds} folds"
    print_line(f"\nCross-validated mean absolute error ({count:,} measurements, {method}):")
    print_line(f"  cost model  {result.error_percent:5.1f}%")
    print_line(f"  FLOPs only  {result.flops_only_error_percent:5.1f}%\n")

    worst = sorted(result.held_out, key=lambda row: -abs(row.error_percent) * row.weight)[
        :_WORST_SHOWN
    ]
    headers = ["worst predicted", "measured (ms)", "predicted (ms)", "error"]
    rows = [
        (
            row.name,
            f"{row.measured_ms:.4g}",
            f"{row.predicted_ms:.4g}",
            f"{row.error_percent:+.0f}%",
        )
        for row in worst
    ]
    print_table(headers, rows, numeric=headers[1:])
