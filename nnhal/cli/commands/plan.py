"""`nnhal plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.cli.flags import placement as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import model_choice
from nnhal.output import AllowCodeFlag, JsonFlag, print_json


@flag_group("options", flags.placement_options)
@flag_group("choice", model_choice)
def plan(
    model: flags.ModelArgument,
    *,
    input_files: Annotated[
        list[Path] | None,
        typer.Option("--input", help="Take unknown sizes from these .npy files, or one .npz."),
    ] = None,
    choice: dict[str, Any],
    platform: flags.PlatformFlag = "phone",
    options: dict[str, Any],
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show where each operation of a model would run, and why."""
    from drivers.loading import load_platform
    from drivers.models import load_model
    from drivers.sizing import settled, warn_of_open_sizes
    from hal.formats.tensor_files import read_inputs
    from nnhal.cli.views.steps import print_explanation

    # The platform comes first, because its drivers may declare operations that the model uses.
    with load_platform(platform, allow_code=allow_code) as runtime:
        loaded = load_model(model, allow_unknown=True, **choice)
        shapes = [x.shape for x in read_inputs(input_files, loaded)] if input_files else None
        sized = settled(loaded, shapes, "--input")
        warn_of_open_sizes(sized)
        explanation = runtime.explain(sized, **options)
    if as_json:
        print_json(explanation.to_json())
    else:
        print_explanation(explanation)
