"""`nnhal schema`."""

from typing import Annotated

import typer

from nnhal.output import print_json


def schema(
    kind: Annotated[str, typer.Argument(help="device, platform, scenario, model or command.")],
) -> None:
    """Print the JSON Schema of a kind of file, for editors."""
    from hal.names import parse_enum
    from sim.schemas import FileKind, schema_of

    print_json(schema_of(parse_enum(FileKind, kind)))
