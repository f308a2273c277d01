"""The YAML of a command driver."""

from __future__ import annotations

import re
from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, model_validator

from drivers.command.words import Commands, check_places, parse_commands, places_in
from drivers.handover import ModelFormat
from drivers.simulated.spec import Identity
from hal import BadInput
from hal.io.fields import OneOrMore, Positive, Text
from hal.io.records import FieldError, Record, named, parsed_by
from hal.io.units import DURATION, Duration

COMMAND_KEY = "command"
"""A device file that has this key describes a command driver."""

_COMPILE_PLACES = ("model", "compiled", "folder", "id", "board")
_RUN_PLACES = (*_COMPILE_PLACES, "inputs", "outputs", "input_N", "output_N", "compiled_id")
_UNIT = re.compile(r"\{(ns|us|ms|s)\}")
_NUMBER = r"(?<![\d.,])(\d+(?:\.\d*)?(?:[eE][-+]?\d{1,2})?)"


class TensorFiles(StrEnum):
    NPY = "npy"
    RAW = "raw"


class TimeReport:
    """What a tool prints about the device's time, such as `took {ms} ms`."""

    def __init__(self, text: object) -> None:
        self.text = str(text)
        parts = _UNIT.split(self.text)
        if not isinstance(text, str) or len(parts) != 3:
            raise BadInput(
                "should be what the tool prints, with {s}, {ms}, {us} or {ns} for the number",
                hint='for example, `time: "inference took {ms} ms"`',
            )
        before, after = (r"\s*".join(map(re.escape, part.split())) for part in parts[::2])
        self._pattern = re.compile(rf"{before}\s*{_NUMBER}(?!,?\d|\.\d)\s*{after}")
        self._unit_ns = DURATION.units[parts[1]]

    def found_in(self, printed: str) -> int | None:
        """The nanoseconds of the last such report, as earlier ones tend to be of warming up."""
        numbers = self._pattern.findall(printed)
        return round(float(numbers[-1]) * self._unit_ns) if numbers else None


_Commands = Annotated[
    Commands,
    parsed_by(parse_commands, lambda each: [*map(list, each)], {"type": ["string", "array"]}),
]
_TimeReport = Annotated[
    TimeReport, parsed_by(TimeReport, lambda report: report.text, {"type": "string"})
]


class Tools(Record):
    """The programs behind a command driver."""

    format: Annotated[ModelFormat, named(ModelFormat)]
    """The format in which the model file is written."""
    compile: _Commands = ()
    """The command that compiles a model, or a list of commands."""
    run: _Commands
    """The command that runs a model, or a list of commands."""
    tensors: Annotated[TensorFiles, named(TensorFiles)] = TensorFiles.NPY
    """The kind of file that `{inputs}` and `{outputs}` name."""
    declined: OneOrMore[Annotated[int, Field(ge=1, le=255)]] = ()
    """The exit statuses by which a tool says that it does not take the model."""
    compile_timeout: Annotated[Duration, Positive] = 300_000_000_000
    """The time limit of each `compile` command."""
    run_timeout: Annotated[Duration, Positive] = 60_000_000_000
    """The time limit of each `run` command."""
    time: _TimeReport | None = None
    """What `run` prints about the device's own time, as in `inference took {ms} ms`."""
    boards: OneOrMore[Text] = ()
    """What `{board}` stands for: the first in the first job, the second in the second..."""
    ping: _Commands = ()
    """Run after a failure. If it fails too, the board is lost, and the model is not blamed."""
    cache: str | bool = True
    """The folder that keeps compiled models. `true` is `~/.cache/nnhal/compiled`; `false`, none."""
    depends_on: OneOrMore[str] = ()
    """Further files and folders whose change makes the compiled models stale."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for key, known in {
            "compile": _COMPILE_PLACES,
            "run": _RUN_PLACES,
            "ping": ["board"],
        }.items():
            try:
                check_places(getattr(self, key), known)
            except BadInput as error:
                raise FieldError(error.message, error.hint, (key,)) from None
        used = places_in(self.compile + self.run + self.ping)
        if "board" in used and not self.boards:
            raise FieldError("`{board}` is used, but there are no `boards`")
        if self.boards and "board" not in used:
            raise FieldError("no command has `{board}` in it", below=("boards",))
        if not self.compile and used & {"compiled", "compiled_id"}:
            hint = "add a `compile` command, or use `{model}`"
            raise FieldError("nothing makes the compiled model", hint, ("run",))
        return self


class CommandFile(Identity):
    """A device whose work is done by programs."""

    command: Tools
    """The programs that do the work."""
