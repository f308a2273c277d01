"""`nnhal fuzz`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from nnhal import kit_flags as flags
from nnhal.output import AllowCodeFlag, JsonFlag, print_json, progress

app = typer.Typer()


@app.command()
def fuzz(
    driver: flags.DriverArgument,
    graphs: Annotated[int, typer.Option(min=1, help="How many graphs to try.")] = 300,
    max_operations: Annotated[
        int, typer.Option(min=2, max=64, help="The most operations in a graph.")
    ] = 8,
    seed: flags.SeedFlag = 0,
    only: Annotated[list[str] | None, typer.Option(help="Use only this operation.")] = None,
    skip: Annotated[list[str] | None, typer.Option(help="Leave out this operation.")] = None,
    types: flags.TypeFlag = None,
    save: flags.SaveFlag = Path("fuzz-failure.json"),
    in_process: flags.InProcessFlag = False,
    timeout: flags.TimeoutFlag = flags.DEFAULT_TIMEOUT,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run random graphs on a driver, and shrink the first that fails."""
    from drivers.kit import fuzzing
    from drivers.kit.case_files import check_destination
    from drivers.kit.reports import fuzzing_to_json
    from nnhal.kit_tables import print_fuzzing

    check_destination(save)
    with (
        flags.open_driver(driver, in_process, timeout, allow_code) as subject,
        progress(f"Fuzzing {subject.name}") as advance,
    ):
        result = fuzzing.fuzz(
            subject,
            graphs=graphs,
            max_operations=max_operations,
            seed=seed,
            only=only or (),
            skip=skip or (),
            types=types or (),
            progress=advance,
        )
    failure = result.finding.outcome if result.finding else None
    saved = flags.save_failure(failure, save, driver, allow_code)
    if as_json:
        print_json(fuzzing_to_json(result, driver) | saved)
    else:
        print_fuzzing(result, saved)
    raise typer.Exit(1 if result.problem else 0)
