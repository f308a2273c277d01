"""`nnhal fuzz`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from nnhal.cli.flags import kit as flags
from nnhal.output import AllowCodeFlag, JsonFlag, print_json


def fuzz(
    driver: flags.DriverArgument,
    graphs: Annotated[int, typer.Option(metavar="N", min=1, help="How many graphs to try.")] = 300,
    max_operations: Annotated[
        int, typer.Option(metavar="N", min=2, max=64, help="The most operations in a graph.")
    ] = 8,
    seed: flags.SeedFlag = 0,
    only: Annotated[
        list[str] | None, typer.Option(metavar="OPERATION", help="Only this operation. Repeatable.")
    ] = None,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="OPERATION", help="Leave out this operation. Repeatable."),
    ] = None,
    types: flags.TypeFlag = None,
    save: flags.SaveFlag = Path("fuzz-failure.json"),
    in_process: flags.InProcessFlag = False,
    timeout: flags.TimeoutFlag = flags.DEFAULT_TIMEOUT,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Run random graphs on a driver, and shrink the first that fails."""
    from drivers import kit
    from drivers.kit.reports import fuzzing_to_json
    from nnhal.cli.views.kit import print_fuzzing

    tested = flags.DriverFlags(driver, in_process, timeout, allow_code)
    with tested.running("Fuzzing", as_json=as_json) as (subject, advance):
        result = kit.fuzz(
            subject,
            graphs=graphs,
            max_operations=max_operations,
            seed=seed,
            only=only or (),
            skip=skip or (),
            types=types or (),
            progress=advance,
        )
    saved = tested.save_failure(result.failure.outcome if result.failure else None, save)
    if as_json:
        print_json(fuzzing_to_json(result, driver) | saved)
    else:
        print_fuzzing(result, saved)
    raise typer.Exit(0 if result.ok else 1)
