"""The flags that `devices`, `plan` and `run` share."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnhal.output import print_warning

if TYPE_CHECKING:
    from hal import Model

Command = Callable[..., None]

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A .tflite file, a .json model or zoo:NAME.")
]
PlatformFlag = Annotated[str, typer.Option(help="A shipped platform's name, or a platform file.")]


def placement_options(
    devices: Annotated[
        str | None, typer.Option(help="Devices in order of preference: dsp,cpu.")
    ] = None,
    placement: Annotated[
        str | None,
        typer.Option(
            help="nnapi, order, fastest, energy or file.py:Class.",
            show_default="order with --devices, else nnapi",
        ),
    ] = None,
    fallback: Annotated[
        str | None, typer.Option(help="cpu, next or none.", show_default="cpu")
    ] = None,
    custom: Annotated[str | None, typer.Option(help="SNPE-style selection: Runtime:DSP.")] = None,
    relaxed: Annotated[bool, typer.Option("--relaxed", help="Allow float16 for float32.")] = False,
    preference: Annotated[
        str, typer.Option(help="fast-single-answer, sustained-speed or low-power.")
    ] = "fast-single-answer",
) -> dict[str, Any]:
    """The runtime's options for these flags and the `OP_BACKEND_*` variables."""
    from hal.runtime.planning.pins import pins_from_environment

    return {
        "devices": devices,
        "placement": placement,
        "fallback": fallback,
        "custom": custom,
        "relaxed": relaxed,
        "preference": preference,
        "pins": pins_from_environment(os.environ),
    }


def flag_group(name: str, group: Callable[..., object]) -> Callable[[Command], Command]:
    """Give a command the flags of the function `group`, and its result as the parameter `name`.

    Typer has no way to share flags. It reads them from the signature, so that is what is changed.
    """
    flags = inspect.signature(group, eval_str=True).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_group(**given: Any) -> None:
            result = group(**{flag: given.pop(flag) for flag in flags})
            command(**given, **{name: result})

        parameters: list[inspect.Parameter] = []
        for own in inspect.signature(command, eval_str=True).parameters.values():
            parameters += flags.values() if own.name == name else [own]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
        vars(with_group)["__signature__"] = inspect.Signature(parameters)
        with_group.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_group

    return decorate


def warn_of_unknown_sizes(model: Model) -> None:
    """Without `--input`, each is taken as 1. Only for a batch is that what people expect."""
    from hal.model import format_shape

    for position, operand in enumerate(model.inputs):
        shape = operand.shape
        if shape is None or None in shape[1:] or shape == (None,):
            print_warning(
                f"input {position} has the shape {format_shape(shape)}, which is taken as "
                f"{format_shape(operand.nominal_shape)}; to choose another, pass `--input`"
            )
