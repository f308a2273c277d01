"""The folder in which a run keeps each result as it comes, so that another can go on from it."""

from __future__ import annotations

import hashlib
import inspect
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from drivers.command import CommandDriver
from drivers.kit.checks import Attempt, Check
from drivers.kit.runs.attempts import decode_attempt, encode_attempt
from drivers.loading import IsolatedDriver
from drivers.simulated.driver import SimulatedDriver
from hal import BadInput, Driver
from hal.io.files import read_bytes, read_text, write_file
from hal.io.json_files import parse_json

_SETTINGS = "run.json"
_RESULTS = "results.jsonl"
_MAX_BYTES = 1 << 31
_INSTALLED = {"site-packages", "dist-packages"}
_NOT_THE_DRIVERS = {"hal", "drivers", "sim", "nnhal", "__main__", *sys.stdlib_module_names}


class Journal:
    """`settings` are all that the results depend on. A folder with other ones is refused."""

    def __init__(
        self, folder: Path, checks: Sequence[Check], settings: Mapping[str, object]
    ) -> None:
        """`checks` are those before any filter, so that the next run may choose others."""
        self._folder = folder
        self._checks = checks
        self._positions = {check: position for position, check in enumerate(checks)}
        files = dict.fromkeys(check.file for check in checks if check.file)
        names = "\n".join(check.name for check in checks).encode()
        self._results = self._opened(
            {"format": 1, **settings, "the set of checks": _digest(files, names)}
        )

    def earlier(self) -> dict[Check, Attempt]:
        """A line that a crash has cut short or spoilt is left out, so its check runs again."""
        attempts = {}
        *lines, unfinished = read_bytes(self._folder / _RESULTS, _MAX_BYTES).split(b"\n")
        if unfinished:
            self._append(b"")
        for line in lines:
            with suppress(ValueError, LookupError, TypeError, BadInput):
                record = json.loads(line)
                check, file = self._checks[record["check"]], self._case_file(record["check"])
                archive = read_bytes(file, _MAX_BYTES) if record["has_case"] else b""
                if check.name == record["name"]:
                    attempts[check] = decode_attempt(record, archive, str(file))
        return attempts

    def add(self, check: Check, attempt: Attempt) -> None:
        position = self._positions[check]
        line, archive = encode_attempt(attempt, check=position, name=check.name)
        if archive:
            write_file(self._case_file(position), archive)
        self._append(line)

    def close(self) -> None:
        self._results.close()

    def _append(self, line: bytes) -> None:
        try:
            self._results.write(line + b"\n")
        except OSError as error:
            raise BadInput(f"cannot write: {error.strerror}", where=self._folder) from error

    def _case_file(self, position: int) -> Path:
        return self._folder / f"failed-{position}.npz"

    def _opened(self, settings: Mapping[str, object]) -> BinaryIO:
        folder, file = self._folder, self._folder / _SETTINGS
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if file.exists():
                _require_same(parse_json(read_text(file, _MAX_BYTES), file), settings, folder)
            elif any(folder.glob("[!.]*")):
                hint = "name a new folder, or one that `--resume` has used before"
                raise BadInput("the folder holds something else", where=folder, hint=hint)
            else:
                write_file(file, json.dumps(settings, indent=2) + "\n")
            results = (folder / _RESULTS).open("ab", buffering=0)
        except OSError as error:
            raise BadInput(f"cannot keep a run here: {error.strerror}", where=folder) from error
        _lock(results, folder)
        return results


def fingerprint_of(driver: Driver, spec: str) -> str:
    """Changes with the driver's version, with its class's code and with the file that names it."""
    identity = driver.apply(_identity) if isinstance(driver, IsolatedDriver) else _identity(driver)
    # A YAML file is told by its settings, as its comments and its boards may change.
    named = [Path(part) for part in spec.split(":") if not part.lower().endswith((".yaml", ".yml"))]
    return _digest(filter(os.path.isfile, named), identity.encode())


def _identity(driver: Driver) -> str:
    identity = f"{driver.name} {driver.version}"
    if isinstance(driver, CommandDriver):
        return f"{identity} {driver.fingerprint()}"
    if isinstance(driver, SimulatedDriver):
        return f"{identity} {driver.device.model_dump_json()} {_identity(driver.compute)}"
    with suppress(TypeError, OSError):
        identity += _digest(_code_beside(Path(inspect.getfile(type(driver))).resolve()), b"")
    return identity


def _code_beside(file: Path) -> list[Path]:
    """A class's file, the libraries beside it, and the modules imported from its folder."""
    folder = file.parent
    if folder.name in _INSTALLED:
        return [file]
    found = {file, *(path for path in folder.iterdir() if path.suffix in (".so", ".dylib", ".dll"))}
    for name, module in list(sys.modules.items()):
        place = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(place, str) and name.partition(".")[0] not in _NOT_THE_DRIVERS:
            path = Path(place).resolve()
            if path.is_relative_to(folder) and not _INSTALLED & {*path.relative_to(folder).parts}:
                found.add(path)
    return sorted(filter(Path.is_file, found))


def _digest(files: Iterable[Path], further: bytes) -> str:
    digest = hashlib.sha256(further)
    for file in files:
        with file.open("rb") as stream:
            digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]


def _require_same(earlier: object, settings: Mapping[str, object], folder: Path) -> None:
    for key, value in settings.items():
        if not isinstance(earlier, dict) or earlier.get(key) != value:
            raise BadInput(
                f"{key} has changed since the run in this folder, so its results do not hold",
                where=folder,
                hint="to start again, name a new folder or remove this one",
            )


def _lock(results: BinaryIO, folder: Path) -> None:
    if os.name != "posix":
        return
    import fcntl

    try:
        fcntl.flock(results, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        results.close()
        raise BadInput("another run is using the folder", where=folder) from None
