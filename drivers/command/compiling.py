"""Compiled models, kept in a folder each, which several processes and runs share."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from drivers.command.spec import Tools
from drivers.command.toolbox import Toolbox, end_of
from drivers.command.words import places_in
from drivers.handover import ModelDeclined
from hal import BadInput, DeviceError
from hal.io.files import probe_room, write_file

COMPILED = "compiled"

_RECEIPT = "receipt.json"
"""Written last, so that a compilation that was cut short is done again."""
_NAME_LENGTH = 32


class Compiler:
    def __init__(self, tools: Tools, toolbox: Toolbox, version: str) -> None:
        self._tools = tools
        self._toolbox = toolbox
        self._scratch = None
        if tools.cache is False:
            self._scratch = tempfile.TemporaryDirectory(prefix="nnhal-")
            self._cache = Path(self._scratch.name)
        elif tools.cache is True:
            home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
            self._cache = Path(home, "nnhal", "compiled").absolute()
        else:
            self._cache = toolbox.folder_of("cache") / Path(tools.cache).expanduser()
        board = toolbox.board if "board" in places_in(tools.compile) else ""
        tool = toolbox.fingerprint("compile", with_folders=True)
        self._salt = repr((tool, version, board, tools.declined)).encode()
        try:
            self._cache.mkdir(parents=True, exist_ok=True)
            probe_room(self._cache)
        except OSError as error:
            message = f"cannot keep compiled models here: {error.strerror}"
            hint = "name another folder with `cache`, or write `cache: false`"
            raise BadInput(message, where=self._cache, hint=hint) from error
        try:
            # Otherwise every execution would fail, and the driver would get the blame.
            probe_room(tempfile.gettempdir())
        except OSError as error:
            hint = "name another folder in TMPDIR"
            raise BadInput(f"cannot write temporary files: {error.strerror}", hint=hint) from error

    def compiled(self, contents: bytes) -> Path:
        """The folder of this model file, compiled now or earlier. A refusal is kept too."""
        folder = self._cache / hashlib.sha256(self._salt + contents).hexdigest()[:_NAME_LENGTH]
        with _locked(folder):
            refusal = _earlier_refusal(folder)
            if refusal is None:
                refusal = self._compile(contents, folder)
                receipt = {"refusal": refusal, "sizes": _sizes(folder)}
                write_file(folder / _RECEIPT, json.dumps(receipt))
        if refusal:
            raise ModelDeclined(refusal)
        return folder

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def _compile(self, contents: bytes, folder: Path) -> str:
        """In place, as a compiler may write the path into what it makes."""
        for stale in folder.iterdir():
            shutil.rmtree(stale) if stale.is_dir() and not stale.is_symlink() else stale.unlink()
        model = folder / self._tools.format.file_name
        write_file(model, contents)
        paths = {"model": model, "compiled": folder / COMPILED, "folder": folder, "id": folder.name}
        values = {place: str(path) for place, path in paths.items()}
        try:
            printed = self._toolbox.run("compile", values, self._tools.compile_timeout)
        except ModelDeclined as refusal:
            return refusal.message
        is_made = any(size for name, size in _sizes(folder).items() if name.startswith(COMPILED))
        if COMPILED in places_in(self._tools.compile) and not is_made:
            raise DeviceError(f"`compile` wrote nothing to {{compiled}}{end_of(printed, values)}")
        return ""


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _earlier_refusal(folder: Path) -> str | None:
    """Empty if the model was compiled, and None unless the folder is still as it was left."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        receipt = json.loads((folder / _RECEIPT).read_text())
        if receipt["sizes"].items() <= _sizes(folder).items():
            return str(receipt["refusal"])
    return None


def _sizes(folder: Path) -> dict[str, int]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return {str(file.relative_to(folder)): file.stat().st_size for file in files}
