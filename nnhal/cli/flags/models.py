"""The flags of every command that reads models."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

T = TypeVar("T")

_SignatureOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of a .tflite file's signatures.")
]
_DimOption = Annotated[
    list[str] | None,
    typer.Option("--dim", metavar="NAME=N", help="An unknown size: sequence=128. Repeatable."),
]
_ShapeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--shape", metavar="INPUT=AxB", help="An input's shape: image=1x224x224x3. Repeatable."
    ),
]
_PrecisionOption = Annotated[
    str | None,
    typer.Option(
        metavar="P", help="For a decoder's config.json: float16, w8a8, w8a16, w4a16 or w4a16_g128."
    ),
]
MODELS_OPTION = typer.Option(
    metavar="PATH", help="A folder of models, a layer list, one model file or zoo:NAME. Repeatable."
)


def model_choice(
    signature: _SignatureOption = None,
    dims: _DimOption = None,
    shapes: _ShapeOption = None,
    precision: _PrecisionOption = None,
) -> dict[str, Any]:
    """The arguments of `load_model` that these flags stand for."""
    from hal.model import parse_shape

    # `--dim batch=1,sequence=128` is as good as two flags.
    settings = [setting for flag in dims or () for setting in flag.split(",")]
    return {
        "signature": signature,
        "dims": _by_name("--dim", settings, _parse_size, "sequence=128"),
        "shapes": _by_name("--shape", shapes or [], parse_shape, "image=1x224x224x3"),
        "precision": precision,
    }


def _by_name(
    flag: str, settings: list[str], parse: Callable[[str], T], example: str
) -> dict[str, T]:
    from hal import BadInput
    from hal.io.files import errors_inside

    values: dict[str, T] = {}
    for setting in settings:
        name, _, text = (part.strip() for part in setting.rpartition("="))
        with errors_inside(f"{flag} {setting}"):
            if not (name and text):
                raise BadInput(
                    "needs a name and a value", hint=f"write it as in `{flag} {example}`"
                )
            if values.setdefault(name, parse(text)) != parse(text):
                raise BadInput(f"`{name}` is given twice")
    return values


def _parse_size(text: str) -> int:
    from hal import BadInput

    if not text.isdecimal() or len(text) > 18:
        raise BadInput(f"`{text}` is not a size", hint="write a whole number")
    return int(text)
