"""The flags that `simulate`, `sweep` and `explore` share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from nnhal.output import writable

ScenarioArgument = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO", help="A scenario file, or the name of a shipped one such as `camera`."
    ),
]
SeedOption = Annotated[int | None, typer.Option(metavar="N", help="Replace the scenario's seed.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="KEY.PATH=VALUE",
        help="Replace a value of the scenario, as in `streams.camera.fallback=cpu`. Repeatable.",
    ),
]
HtmlOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=writable, help="Write a report to this file."),
]


def parse_overrides(settings: list[str] | None, seed: int | None) -> dict[str, Any]:
    """The `overrides` that `--set` and `--seed` stand for. Each value of `--set` is YAML."""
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
    return overrides
