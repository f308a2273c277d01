"""`nnhal plan`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.cli.flags import placement as flags
from nnhal.cli.flags.groups import flag_group
from nnhal.output import AllowCodeFlag, JsonFlag, print_json


@flag_group("options", flags.placement_options)
def plan(
    model: flags.ModelArgument,
    *,
    input_files: Annotated[
        list[Path] | None,
        typer.Option("--input", help="Take unknown sizes from these .npy files, or one .npz."),
    ] = None,
    platform: flags.PlatformFlag = "phone",
    options: dict[str, Any],
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show where each operation of a model would run, and why."""
    from drivers.loading import load_platform
    from drivers.models import load_model
    from hal.formats.tensor_files import read_inputs
    from nnhal.cli.views.steps import print_explanation

    # The platform comes first, because its drivers may declare operations that the model uses.
    with load_platform(platform, allow_code=allow_code) as runtime:
        loaded = load_model(model, allow_unknown=True)
        if input_files:
            sized = loaded.with_input_shapes([x.shape for x in read_inputs(input_files, loaded)])
        else:
            flags.warn_of_unknown_sizes(loaded)
            sized = loaded.with_input_shapes()
        explanation = runtime.explain(sized, **options)
    if as_json:
        print_json(explanation.to_json())
    else:
        print_explanation(explanation)
