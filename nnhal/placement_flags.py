"""The flags that `devices`, `plan` and `run` share."""

from __future__ import annotations

import os
from typing import Annotated, Any

import typer

_PLACEMENT = "Placement"

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A .tflite file, a .json model or zoo:NAME.")
]
PlatformFlag = Annotated[str, typer.Option(help="A shipped platform's name, or a platform file.")]
DevicesFlag = Annotated[
    str | None,
    typer.Option(help="Devices in order of preference: dsp,cpu.", rich_help_panel=_PLACEMENT),
]
PlacementFlag = Annotated[
    str | None,
    typer.Option(
        help="nnapi, order, fastest, energy or file.py:Class.",
        show_default="order with --devices, else nnapi",
        rich_help_panel=_PLACEMENT,
    ),
]
FallbackFlag = Annotated[
    str | None,
    typer.Option(help="cpu, next or none.", show_default="cpu", rich_help_panel=_PLACEMENT),
]
CustomFlag = Annotated[
    str | None,
    typer.Option(help="SNPE-style selection: Runtime:DSP.", rich_help_panel=_PLACEMENT),
]
RelaxedFlag = Annotated[
    bool,
    typer.Option("--relaxed", help="Allow float16 for float32.", rich_help_panel=_PLACEMENT),
]
PreferenceFlag = Annotated[
    str,
    typer.Option(
        help="fast-single-answer, sustained-speed or low-power.", rich_help_panel=_PLACEMENT
    ),
]
DEFAULT_PREFERENCE = "fast-single-answer"


def placement_options(**flags: Any) -> dict[str, Any]:
    """The runtime's options for these flags and the `OP_BACKEND_*` variables."""
    from hal.runtime.pins import pins_from_environment

    return flags | {"pins": pins_from_environment(os.environ)}
