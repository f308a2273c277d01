"""The flags that `devices`, `plan` and `run` share."""

from __future__ import annotations

import os
from typing import Annotated, Any

import typer

from nnhal.output import RelaxedFlag

DEFAULT_PREFERENCE = "fast-single-answer"

ModelArgument = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A .tflite, .onnx or .json file, a decoder's config.json, or zoo:NAME.",
    ),
]
PlatformFlag = Annotated[
    str, typer.Option(metavar="PLATFORM", help="A shipped platform's name, or a platform file.")
]


def placement_options(
    devices: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Devices in order of preference: dsp,cpu.")
    ] = None,
    placement: Annotated[
        str | None,
        typer.Option(
            metavar="POLICY",
            help="nnapi, order, fastest, energy or file.py:Class.",
            show_default="order with --devices, else nnapi",
        ),
    ] = None,
    fallback: Annotated[
        str | None, typer.Option(metavar="MODE", help="cpu, next or none.", show_default="cpu")
    ] = None,
    custom: Annotated[
        str | None, typer.Option(metavar="TEXT", help="SNPE-style selection: Runtime:DSP.")
    ] = None,
    relaxed: RelaxedFlag = False,
    preference: Annotated[
        str, typer.Option(metavar="NAME", help="fast-single-answer, sustained-speed or low-power.")
    ] = DEFAULT_PREFERENCE,
    executor: Annotated[
        str,
        typer.Option(metavar="NAME", help="sequential, or parallel for independent steps at once."),
    ] = "sequential",
) -> dict[str, Any]:
    """The runtime's options for these flags and the `OP_BACKEND_*` variables."""
    from hal.runtime.planning import pins_from_environment

    return {
        "devices": devices,
        "placement": placement,
        "fallback": fallback,
        "custom": custom,
        "relaxed": relaxed,
        "preference": preference,
        "executor": executor,
        "pins": pins_from_environment(os.environ),
    }
