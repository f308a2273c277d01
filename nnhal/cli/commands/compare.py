"""`nnhal compare`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import typer

from nnhal.cli.flags import kit as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import model_choice
from nnhal.cli.flags.placement import ModelArgument
from nnhal.output import AllowCodeFlag, JsonFlag, RelaxedFlag, print_json


@flag_group("choice", model_choice)
def compare(
    model: ModelArgument,
    driver: flags.DriverArgument,
    *,
    choice: dict[str, Any],
    inputs: flags.InputsFlag = None,
    samples: flags.SamplesFlag = None,
    scaling: flags.ScalingFlag = None,
    seed: flags.SeedFlag = 0,
    relaxed: RelaxedFlag = False,
    exact: flags.ExactFlag = None,
    strict: flags.StrictFlag = False,
    save: flags.SaveFlag = Path("compare-failure.json"),
    in_process: flags.InProcessFlag = False,
    timeout: flags.TimeoutFlag = flags.DEFAULT_COMPARE_TIMEOUT,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Find the layer of a model that a driver gets wrong."""
    from drivers import kit, load_model
    from drivers.kit.reports import comparison_to_json
    from nnhal.cli.views.kit import print_comparison

    mode = flags.exact_mode(exact)
    tested = flags.DriverFlags(driver, in_process, timeout, allow_code)
    with tested.running("Comparing", as_json=as_json) as (subject, advance):
        result = kit.compare(
            load_model(model, **choice),
            subject,
            inputs=inputs,
            samples=samples,
            seed=seed,
            relaxed=relaxed,
            exact=mode,
            scaling=scaling,
            strict=strict,
            progress=advance,
        )
    saved = tested.save_failure(
        result.first_failure.outcome if result.first_failure else None, save
    )
    if as_json:
        print_json(comparison_to_json(result, driver) | saved)
    else:
        print_comparison(result, saved)
    raise typer.Exit(0 if result.ok else 1)
