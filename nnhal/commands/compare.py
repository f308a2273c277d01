"""`nnhal compare`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from nnhal import kit_flags as flags
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, progress
from nnhal.placement_flags import ModelArgument

app = typer.Typer()


@app.command()
def compare(
    model: ModelArgument,
    driver: flags.DriverArgument,
    inputs: Annotated[
        Path | None, typer.Option(help="A .npy file, or a folder of them.", show_default="random")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="How many random inputs to use.")] = 1,
    seed: flags.SeedFlag = 0,
    relaxed: Annotated[bool, typer.Option("--relaxed", help="Allow float16 for float32.")] = False,
    exact: flags.ExactFlag = None,
    save: flags.SaveFlag = Path("compare-failure.json"),
    in_process: flags.InProcessFlag = False,
    timeout: flags.TimeoutFlag = "60 s",
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the layer of a model at which a driver leaves the reference driver."""
    from drivers.kit import comparison
    from drivers.kit.case_files import check_destination
    from drivers.kit.input_files import read_inputs
    from drivers.kit.reports import comparison_to_json
    from drivers.models import load_model
    from hal.inputs import random_inputs
    from nnhal.kit_tables import print_comparison

    mode = flags.arithmetic_mode(exact)
    check_destination(save)
    with flags.open_driver(driver, in_process, timeout, allow_code) as subject:
        loaded = load_model(model)
        loaded = replace(loaded, relaxed=loaded.relaxed or relaxed)
        random = (random_inputs(loaded, seed + sample) for sample in range(samples))
        tensors = read_inputs(inputs, loaded) if inputs else random
        with progress(f"Comparing {subject.name}") as advance:
            result = comparison.compare(loaded, subject, tensors, exact=mode, progress=advance)
    failure = result.first_failure.outcome if result.first_failure else None
    saved = flags.save_failure(failure, save, driver, allow_code)
    if as_json:
        print_json(comparison_to_json(result, driver) | saved)
    else:
        print_comparison(result, saved)
    raise typer.Exit(1 if result.problem else 0)
