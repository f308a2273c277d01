"""Compiling `libneuralnetworks.so`."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import warnings
from pathlib import Path

from hal import BadInput, HalError, HalWarning
from hal.io.files import StrPath, replacing, write_file
from nnhal.hosts.ndk.sources import header, library_source

LIBRARY = "libneuralnetworks.so"
HEADERS = (
    "NeuralNetworks.h",
    "NeuralNetworksEx.h",
    "android/NeuralNetworks.h",
    "android/NeuralNetworksTypes.h",
)
"""The names by which programs include the one header."""

_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden")
# The soname lets a library that is already loaded be found by name. Python cannot be unloaded.
_LINK_FLAGS = (f"-Wl,-soname,{LIBRARY}", "-Wl,-z,nodelete", "-ldl")


def build_library(folder: StrPath) -> Path:
    """Write the library and its header into `folder`, and return the library's path."""
    if sys.platform != "linux":
        raise HalError(f"{LIBRARY} can only be built on Linux")
    compiler = _find_compiler()
    target = Path(folder)
    try:
        (target / "android").mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot make the folder: {error.strerror}", where=folder) from error

    text = header()
    with tempfile.TemporaryDirectory() as scratch, replacing(target / LIBRARY) as library:
        source = Path(scratch, "library.c")
        write_file(source, library_source(_find_libpython()))
        write_file(Path(scratch, HEADERS[0]), text)
        built = Path(scratch, LIBRARY)
        _run([*compiler, *_FLAGS, str(source), "-o", str(built), *_LINK_FLAGS])
        shutil.copy(built, library)
    for name in HEADERS:
        write_file(target / name, text)
    return target / LIBRARY


def _find_compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise BadInput(str(error).lower(), where="CC") from None
    candidates = [chosen] if chosen else [["cc"], ["gcc"], ["clang"]]
    for command in candidates:
        if shutil.which(command[0]):
            return command
    raise HalError(
        f"found no C compiler (tried {', '.join(command[0] for command in candidates)})",
        hint="install gcc or clang, or name a compiler in the variable CC",
    )


def _find_libpython() -> Path | None:
    name = f"libpython{sysconfig.get_config_var('LDVERSION')}.so.1.0"
    # A Python that was moved after it was built still reports its first LIBDIR.
    for folder in (sysconfig.get_config_var("LIBDIR") or "", Path(sys.base_prefix, "lib")):
        if Path(folder, name).is_file():
            return Path(folder, name)
    warnings.warn(
        f"this Python has no shared {name}, so the library will work inside Python only. For C "
        "programs, install it (`apt install libpython3-dev`), or use a Python that was configured "
        "with --enable-shared",
        HalWarning,
        stacklevel=2,
    )
    return None


def _run(command: list[str]) -> None:
    compiled = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if compiled.returncode:
        raise HalError(
            f"the C compiler `{command[0]}` failed\n{compiled.stderr}".strip(),
            hint="it needs the C library's headers (`apt install build-essential`)",
        )
