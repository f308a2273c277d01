"""`nnhal ndk`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from nnhal.output import JsonFlag, print_json, print_line

app = typer.Typer(name="ndk", help="Run NNAPI programs on simulated devices.", no_args_is_help=True)


@app.command()
def build(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put the files.")],
    as_json: JsonFlag = False,
) -> None:
    """Write DIR/libneuralnetworks.so and its header, with the system's C compiler."""
    from nnhal.hosts.ndk.build import HEADERS, build_library

    library = build_library(folder)
    if as_json:
        print_json({"format": 1, "library": str(library), "header": str(folder / HEADERS[0])})
        return
    place = shlex.quote(str(folder.absolute()))
    print_line(f"Wrote {library} and {folder / HEADERS[0]}. To use them:")
    print_line(f"  cc app.c -I{place} -L{place} -Wl,-rpath,{place} -lneuralnetworks")
