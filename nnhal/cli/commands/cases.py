"""`nnhal cases`."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.cli.flags import kit as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import model_choice
from nnhal.output import JsonFlag, RelaxedFlag, print_json, progress

app = typer.Typer(
    name="cases", help="Write cases to run elsewhere, and judge them.", no_args_is_help=True
)

FolderArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of the cases.")]


@app.command()
@flag_group("choice", model_choice)
def export(
    folder: FolderArgument,
    *,
    model_format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="tflite, onnx or json.")
    ],
    device: Annotated[
        str | None,
        typer.Option(
            metavar="DEVICE", help="Only what this shipped device or device file supports."
        ),
    ] = None,
    cases: flags.CasesFlag = None,
    only: flags.OnlyFlag = None,
    skip: flags.SkipFlag = None,
    types: flags.TypeFlag = None,
    exact: flags.ExactFlag = None,
    seed: flags.SeedFlag = 0,
    thorough: flags.ThoroughFlag = False,
    whole: Annotated[
        bool, typer.Option("--all", help="Every chosen case, and not the 3,000 most telling.")
    ] = False,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Export this model's layers, in place of the kit's cases."
        ),
    ] = None,
    choice: dict[str, Any],
    inputs: flags.InputsFlag = None,
    samples: flags.SamplesFlag = None,
    scaling: flags.ScalingFlag = None,
    relaxed: RelaxedFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a folder for each case, with a model file and its input tensors."""
    from dataclasses import replace

    from drivers import load_model
    from drivers.handover import ModelFormat
    from drivers.kit.checks import Check, all_checks, select
    from drivers.kit.comparison.executions import Executions
    from drivers.kit.folders import Exporter, export_layers
    from hal import BadInput
    from hal.names import parse_enum
    from nnhal.cli.views.cases import export_to_json, print_export

    if model and (cases or only or skip or types or thorough):
        raise BadInput("--cases, --only, --skip, --type and --thorough cannot go with --model")
    if not model and (inputs or samples or scaling or relaxed or any(choice.values())):
        raise BadInput("inputs, sizes, --signature and --relaxed are for a --model")
    mode = flags.exact_mode(exact)
    exporter = Exporter(folder, parse_enum(ModelFormat, model_format.lstrip(".")), device)
    notes: list[str] = []

    def chosen() -> list[Check]:
        checks = all_checks(cases, seed, mode, thorough=thorough)
        return select(checks, only=only or (), skip=skip or (), types=types or ())

    with progress("Exporting") as advance:
        if model:
            loaded = load_model(model, **choice)
            loaded = replace(
                loaded, relaxed=loaded.relaxed or relaxed, arithmetic=mode or loaded.arithmetic
            )
            executions = Executions(loaded, inputs, samples, seed, scaling)
            export_layers(loaded, executions, mode, exporter, advance)
            notes = list(executions.notes)
        else:
            exporter.add_checks(chosen, advance, whole=whole or thorough or bool(cases))
    index = exporter.finish()
    if as_json:
        print_json(export_to_json(folder, index, exporter) | {"notes": notes})
    else:
        print_export(folder, index, exporter, notes)
    raise typer.Exit(0 if index.cases else 1)


@app.command()
@flag_group("shown", flags.report_flags)
def judge(
    folder: FolderArgument,
    *,
    only: flags.OnlyFlag = None,
    skip: flags.SkipFlag = None,
    types: flags.TypeFlag = None,
    known_failures: flags.KnownFailuresFlag = None,
    strict: flags.StrictFlag = False,
    shown: flags.ReportFlags,
    as_json: JsonFlag = False,
) -> None:
    """Judge the outputs that were left in an exported folder."""
    from drivers.kit import CheckResult
    from drivers.kit.folders import judge_folder, read_index
    from nnhal.cli.views.verdicts import deliver

    def rerun(result: CheckResult) -> str:
        return shlex.join(["nnhal", "cases", "judge", str(folder), "--only", result.name])

    index = read_index(folder)
    with progress("Judging") as advance:
        report = judge_folder(
            folder,
            index,
            only=only or (),
            skip=skip or (),
            types=types or (),
            known_failures=known_failures,
            strict=strict,
            progress=advance,
        )
    further = {"left_out": index.left_out.model_dump()}
    deliver(report, "cases judge", str(folder), rerun, shown, as_json=as_json, further=further)
