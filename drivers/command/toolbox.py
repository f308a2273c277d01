"""A file's commands, run for one board, with each way that they can end made into an error."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from drivers.command.processes import Ending, run_tool
from drivers.command.spec import COMMAND_KEY, Tools
from drivers.command.words import Commands, Values, filled, places_in
from drivers.handover import ModelDeclined
from drivers.isolated import fate_of
from hal import BadInput, DeviceError, DeviceUnavailable, Hung
from hal.io.document import Document
from hal.io.units import DURATION

_LINES_SHOWN = 12
_CHARACTERS_SHOWN = 1500
_REASON_CHARACTERS = 200
_PING_NS = 10_000_000_000
_BEFORE_A_PATH = re.compile(r"[=@,:\s]|^-\w")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Toolbox:
    def __init__(self, tools: Tools, document: Document, job: int) -> None:
        self._tools = tools
        self._document = document.nearest((COMMAND_KEY,))
        self.board = tools.boards[job % len(tools.boards)] if tools.boards else ""
        for key in ("compile", "run", "ping"):
            self._require_programs(key)

    def folder_of(self, key: str) -> Path:
        """Commands run, and paths start, where the file that has them is."""
        return self._document.nearest((key,)).folder.resolve()

    def fingerprint(self, key: str, *, with_folders: bool = False) -> str:
        """Changes with these commands, the files that they name, and what is depended on.

        `with_folders` adds the folders that they name below their own, which a tool may write in.
        """
        commands: Commands = getattr(self._tools, key)
        names = dict.fromkeys(
            name
            for words in commands
            for word in words
            for board in self._tools.boards or [""]
            for name in _names_in(word.replace("{board}", board))
        )
        # Any word may be a program, as after `timeout 50` or `env A=1`.
        programs = [self._program(key, name) for name in names]
        home = self.folder_of(key)
        # `Path.exists` raises on a word that is too long for a name.
        named = [home / name for name in names if os.path.exists(home / name)]  # noqa: PTH110
        if with_folders:
            below = [path for path in named if home in path.resolve().parents]
            named += (file for folder in below for file in _contents(folder))
        # A log changes with every run.
        files = [*map(Path, filter(None, programs)), *(p for p in named if p.suffix != ".log")]
        stamps = [_stamp(file) for file in (*files, *self._dependencies()) if file.is_file()]
        return hashlib.sha256(repr((commands, stamps)).encode()).hexdigest()

    def run(self, key: str, values: Values, limit_ns: int) -> str:
        """Run the commands under `key` in turn, each with the whole limit. Gives their output."""
        printed = ""
        for command in getattr(self._tools, key):
            try:
                words = filled(command, {"board": self.board, **values})
            except KeyError as place:
                raise ModelDeclined(f"the model has no {{{place.args[0]}}}") from None
            words[0] = self._program(key, words[0]) or words[0]
            ending = run_tool(words, self.folder_of(key), limit_ns / 1e9)
            if ending.status != 0:
                error = self._error(Path(words[0]).name, ending, values, limit_ns)
                if key != "ping" and not isinstance(error, ModelDeclined):
                    self.require_board()
                raise error
            printed += ending.printed
        return printed

    def require_board(self) -> None:
        try:
            self.run("ping", {}, min(_PING_NS, self._tools.run_timeout))
        except DeviceError as error:
            board = f"the board `{self.board}`" if self.board else "the board"
            message = " ".join(error.message.replace("; its output ends:", ":").split())
            raise DeviceUnavailable(f"{board} does not answer: {message}") from error

    def _error(self, tool: str, ending: Ending, values: Values, limit_ns: int) -> DeviceError:
        if ending.status in self._tools.declined:
            last = "".join(_last_lines(ending.printed, values)[-1:]).strip()[-_REASON_CHARACTERS:]
            return ModelDeclined(f"`{tool}` declined it" + (f": {last}" if last else ""))
        output = end_of(ending.printed, values)
        if ending.status is None:
            return Hung(f"`{tool}` did not finish within {DURATION.format(limit_ns)}{output}")
        return DeviceError(f"`{tool}` {fate_of(ending.status)}{output}")

    def _program(self, key: str, name: str) -> str | None:
        name = os.path.expanduser(name)  # noqa: PTH111  (`Path` would drop the `./`)
        found = shutil.which(self.folder_of(key) / name if os.sep in name else name)
        return found and str(Path(found).absolute())

    def _require_programs(self, key: str) -> None:
        for name, *_ in getattr(self._tools, key):
            if places_in(((name,),)) or self._program(key, name):
                continue
            hint = "install it, or give its path from this file's folder"
            if os.path.isfile(self.folder_of(key) / name):  # noqa: PTH113
                hint = "make it executable" if os.sep in name else f"write `./{name}`"
            where = self._document.where((key,))
            raise BadInput(f"there is no program `{name}`", where=where, hint=hint)

    def _dependencies(self) -> Iterator[Path]:
        for name in self._tools.depends_on:
            path = self.folder_of("depends_on") / Path(name).expanduser()
            if not path.exists():
                where = self._document.where(("depends_on",))
                raise BadInput(f"there is no file or folder `{name}`", where=where)
            yield from [path, *_contents(path)]


def _names_in(word: str) -> Iterator[str]:
    """What may be a file's, as in `cc.py`, `--config=npu.json`, `@flags.txt` and `-Iinclude`."""
    ends = (word[found.end() :] for found in _BEFORE_A_PATH.finditer(word))
    return filter(None, [word, *ends, *_BEFORE_A_PATH.split(word)])


def _contents(folder: Path) -> list[Path]:
    """Links to folders are followed, to each folder once."""
    files, seen = [], set()
    for inner, folders, names in os.walk(folder, followlinks=True):
        folders.sort()
        if (real := Path(inner).resolve()) in seen:
            folders.clear()
        else:
            seen.add(real)
            files += [Path(inner, name) for name in sorted(names) if not name.endswith(".pyc")]
    return files


def _stamp(file: Path) -> tuple[str, int, int]:
    """A link stands for what it leads to, so that pointing it elsewhere is a change."""
    status = file.stat()
    return str(file.resolve()), status.st_size, status.st_mtime_ns


def end_of(printed: str, values: Values) -> str:
    """What follows the first line of a message about a tool."""
    text = "\n".join(_last_lines(printed, values))[-_CHARACTERS_SHOWN:]
    return f"; its output ends:\n{text}" if text else "; it printed nothing"


def _last_lines(printed: str, values: Values) -> list[str]:
    """Paths are named by their places, so that a message is the same in every run."""
    text = _COLOUR.sub("", printed.rstrip()[-4 * _CHARACTERS_SHOWN :])
    for place in ("compiled", "folder", "id", "compiled_id"):
        if isinstance(value := values.get(place), str):
            text = text.replace(value, f"{{{place}}}")
    return [line.rstrip() for line in text.splitlines() if line.strip()][-_LINES_SHOWN:]
