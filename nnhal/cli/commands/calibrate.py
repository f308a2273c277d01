"""`nnhal calibrate`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import MODELS_OPTION, model_choice
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, print_line, progress, writable

if TYPE_CHECKING:
    from sim.calibration import Measurement


OutputOption = Annotated[
    Path, typer.Option(metavar="DEVICE.yaml", callback=writable, help="The device file to write.")
]
ModelsOption = Annotated[list[str] | None, MODELS_OPTION]
MeasuredOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="CSV", help="Names and times, such as `network,latency_ms`. Repeatable."),
]
ColumnOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The column of times in --measured, if several could be."),
]
ProfileOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--profile",
        metavar="FILE",
        help="Times by layer, from TFLite, ONNX Runtime, Vela or Qualcomm AI Hub. Repeatable.",
    ),
]
ClockOption = Annotated[
    str | None,
    typer.Option(metavar="RATE", help="For Vela's cycles, the NPU's clock, such as 500MHz."),
]
RelaxedFlag = Annotated[
    bool, typer.Option("--relaxed", help="The device computed the float32 models in float16.")
]
TimeOption = Annotated[
    str | None,
    typer.Option(
        "--time",
        metavar="DRIVER",
        help="A driver to time, on --models or else on generated and zoo models.",
    ),
]
CpuTimeFlag = Annotated[
    bool, typer.Option("--cpu-time", help="With --time, take the least CPU time of each model.")
]
ExtendsOption = Annotated[
    str | None,
    typer.Option(metavar="DEVICE", help="A device to build on, whose costs are the prior."),
]
PlotOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        callback=writable,
        help="Draw predicted against measured (.png, .svg or .pdf).",
    ),
]


@flag_group("choice", model_choice)
def calibrate(
    output: OutputOption,
    *,
    models: ModelsOption = None,
    choice: dict[str, Any],
    measured: MeasuredOption = None,
    column: ColumnOption = None,
    profiles: ProfileOption = None,
    clock: ClockOption = None,
    relaxed: RelaxedFlag = False,
    driver: TimeOption = None,
    cpu_time: CpuTimeFlag = False,
    extends: ExtendsOption = None,
    plot: PlotOption = None,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Fit a device's latency to measurements. Prints how well it predicts."""
    from hal import BadInput
    from nnhal.cli.views.calibration import print_calibration
    from sim import calibration

    if bool(measured or profiles) == bool(driver):
        raise BadInput("give either --measured or --profile files, or a driver to --time")
    if cpu_time and not driver:
        raise BadInput("--cpu-time applies only to --time")
    if column and not measured:
        raise BadInput("--column applies only to --measured")
    if clock and not profiles:
        raise BadInput("--clock applies only to --profile")
    if relaxed and driver:
        raise BadInput("--relaxed applies only to --measured and --profile")
    _check_outputs(output, plot, extends, driver)
    if driver:
        measurements, source = _time(driver, models, choice, cpu_time, allow_code)
    elif models:
        choice |= {"relaxed": relaxed}
        with progress("Reading"):
            measurements, source = _read(
                models, choice, measured or [], column, profiles or [], clock
            )
    else:
        raise BadInput("--models is missing", hint="name the models that were measured")

    with progress("Fitting"):
        result = calibration.calibrate(measurements, extends=extends, source=source)
    result.save(output)
    if plot:
        result.plot(plot)
    if as_json:
        print_json(result.to_json())
    else:
        print_calibration(result)
        print_line(f"\nWrote {output}" + (f" and {plot}" if plot else ""))
        print_line(f"In a platform or a scenario: devices: {{NAME: {{extends: {output}}}}}")


def _check_outputs(
    output: Path, plot: Path | None, extends: str | None, driver: str | None
) -> None:
    """Refuse before the work what would fail after it, or would replace one of its inputs."""
    from hal import BadInput
    from sim.calibration.calibration import name_of_base, require_replaceable
    from sim.calibration.plot import check_plot_path

    if output.suffix.lower() not in (".yaml", ".yml"):
        raise BadInput("a device file's name ends in .yaml", where=output)
    if driver and Path(driver).resolve() == output.resolve():
        hint = "write the result to another file"
        raise BadInput("this is the device that is being timed", where=output, hint=hint)
    if extends:
        name_of_base(extends, output)
    require_replaceable(output)
    if plot:
        check_plot_path(plot)


def _read(
    models: list[str],
    choice: dict[str, Any],
    tables: list[Path],
    column: str | None,
    profiles: list[Path],
    clock: str | None,
) -> tuple[list[Measurement], str]:
    """The measurements in some files, and a note of their source."""
    from sim.calibration import read_measurements, read_profile
    from sim.calibration.networks import sources_for

    files = [*tables, *profiles]
    measurements = []
    for path, sources in zip(files, sources_for(len(files), models), strict=True):
        if path in tables:
            measurements += read_measurements(path, sources, column=column, **choice)
        else:
            measurements += read_profile(path, sources, clock=clock, **choice)
    return measurements, ", ".join(path.name for path in files)


def _time(
    spec: str, models: list[str] | None, choice: dict[str, Any], cpu_time: bool, allow_code: bool
) -> tuple[list[Measurement], str]:
    """Measurements of a driver, and a note of their source."""
    from drivers import load_driver
    from sim.calibration import time_driver

    with closing(load_driver(spec, allow_code=allow_code)) as driver, progress("Timing") as report:
        measurements = time_driver(
            driver, models=models, cpu_time=cpu_time, progress=report, **choice
        )
        return measurements, f"timings of {driver.name} {driver.version}"
