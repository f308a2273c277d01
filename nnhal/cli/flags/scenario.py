"""The flags that `simulate`, `sweep` and `explore` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.cli.flags.groups import flag_group
from nnhal.cli.flags.models import model_choice

ScenarioArgument = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO", help="A scenario file, or the name of a shipped one such as `camera`."
    ),
]
_SeedOption = Annotated[int | None, typer.Option(metavar="N", help="Replace the scenario's seed.")]
_SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY.PATH=VALUE",
        help="Replace a value of the scenario, as in `streams.camera.fallback=cpu`. Repeatable.",
    ),
]


@flag_group("choice", model_choice)
def scenario_overrides(
    *, seed: _SeedOption = None, settings: _SetOption = None, choice: dict[str, Any]
) -> dict[str, Any]:
    """The `overrides` that these flags stand for. Each value of `--set` is YAML."""
    from hal import BadInput
    from hal.io.document import Document
    from hal.io.yaml_files import parse_yaml

    overrides = {}
    for setting in settings or ():
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not (key and equals):
            hint = "write it as in `--set streams.camera.fallback=cpu`"
            raise BadInput("is not KEY.PATH=VALUE", where=f"--set {setting}", hint=hint)
        if not value:
            hint = f"to remove the key, write `--set {key}=null`"
            raise BadInput("has no value", where=f"--set {setting}", hint=hint)
        overrides[key] = parse_yaml(value, "--set")
    if seed is not None:
        overrides["seed"] = Document(seed, "--seed")
    return _chosen_overrides(choice) | overrides


def _chosen_overrides(choice: dict[str, Any]) -> dict[str, Any]:
    """The flags set the scenario's keys, and remove the streams' own, which outrank those."""
    from hal.io.document import Document

    chosen = {(f"dims.{name}", "--dim"): size for name, size in choice["dims"].items()}
    chosen |= {(f"shapes.{name}", "--shape"): shape for name, shape in choice["shapes"].items()}
    chosen |= {(key, f"--{key}"): choice[key] for key in ("signature", "precision") if choice[key]}
    overrides = {}
    for (key, flag), value in chosen.items():
        overrides[key] = Document.of(value, flag)
        overrides[f"streams.*.{key}"] = Document(None, flag)
    return overrides


def check_outputs(scenario: str, overrides: dict[str, Any], *paths: Path | None) -> None:
    """Refuse, before the work, to write one file twice or over one that the scenario reads."""
    from hal import BadInput
    from sim.scenario import files_read

    outputs = [path for path in paths if path]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise BadInput("two outputs name the same file", hint="give each a file of its own")
    try:
        inputs = files_read(scenario, overrides) if outputs else set()
    except BadInput:
        # In a sweep this need not be fatal, so the work decides, and reports it.
        return
    for path in outputs:
        if path.resolve() in inputs:
            message = "the scenario reads this file, which would be lost"
            raise BadInput(
                message, where=path, hint="this option writes a file: give it another name"
            )
