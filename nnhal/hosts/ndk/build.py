"""Compiling `libneuralnetworks.so`."""

from pathlib import Path

from hal import BadInput
from hal.io.files import StrPath, write_file
from nnhal.hosts.native import compile_library
from nnhal.hosts.ndk.sources import header, library_source

LIBRARY = "libneuralnetworks.so"
HEADERS = (
    "NeuralNetworks.h",
    "NeuralNetworksEx.h",
    "android/NeuralNetworks.h",
    "android/NeuralNetworksTypes.h",
)
"""The names by which programs include the one header."""


def build_library(folder: StrPath) -> Path:
    """Write the library and its header into `folder`, and return the library's path."""
    target = Path(folder)
    try:
        (target / "android").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the folder: {error.strerror}", where=folder) from error

    text = header()
    # The soname lets a library that is already loaded be found by name.
    soname = f"-Wl,-soname,{LIBRARY}"
    compile_library(target / LIBRARY, library_source(), soname, headers={HEADERS[0]: text})
    for name in HEADERS:
        write_file(target / name, text)
    return target / LIBRARY
