"""`nnhal plan`."""

import typer

from nnhal import placement_flags as flags
from nnhal.output import AllowCodeFlag, JsonFlag, print_json

app = typer.Typer()


@app.command()
def plan(
    model: flags.ModelArgument,
    platform: flags.PlatformFlag = "phone",
    devices: flags.DevicesFlag = None,
    placement: flags.PlacementFlag = None,
    fallback: flags.FallbackFlag = None,
    custom: flags.CustomFlag = None,
    relaxed: flags.RelaxedFlag = False,
    preference: flags.PreferenceFlag = flags.DEFAULT_PREFERENCE,
    allow_code: AllowCodeFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Show where each operation of a model would run, and why."""
    from drivers.loading import load_platform
    from drivers.models import load_model
    from nnhal.step_tables import print_explanation

    options = flags.placement_options(
        devices=devices,
        placement=placement,
        fallback=fallback,
        custom=custom,
        relaxed=relaxed,
        preference=preference,
    )
    # The platform comes first, because its drivers may declare operations that the model uses.
    with load_platform(platform, allow_code=allow_code) as runtime:
        loaded = load_model(model, allow_unknown=True).with_input_shapes()
        explanation = runtime.explain(loaded, **options)
    if as_json:
        print_json(explanation.to_json())
    else:
        print_explanation(explanation)
