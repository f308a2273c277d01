"""Compiling a shared library with the system's C compiler."""

import errno
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from hal import BadInput, HalError
from hal.io.files import replacing, write_file

_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden")
# Python cannot be unloaded.
_LINK_FLAGS = ("-Wl,-z,nodelete", "-ldl")


def compile_library(
    target: Path, source: str, *flags: str, headers: Mapping[str, str] | None = None
) -> None:
    if sys.platform != "linux":
        raise HalError(f"{target.name} can only be built on Linux")
    compiler = _find_compiler()
    with tempfile.TemporaryDirectory() as scratch, replacing(target) as library:
        for name, text in {"library.c": source, **(headers or {})}.items():
            write_file(Path(scratch, name), text)
        files = [str(Path(scratch, "library.c")), "-o", str(Path(scratch, target.name))]
        _run([*compiler, *_FLAGS, *files, *_LINK_FLAGS, *flags])
        shutil.copy(Path(scratch, target.name), library)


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


def _run(command: list[str]) -> None:
    compiled = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if compiled.returncode:
        hint = "it needs the C library's headers (`apt install build-essential`)"
        if os.strerror(errno.ENOSPC) in compiled.stderr:
            hint = f"make room in {tempfile.gettempdir()}, or name another folder in TMPDIR"
        message = f"the C compiler `{command[0]}` failed\n{compiled.stderr}"
        raise HalError(message.strip(), hint=hint)
