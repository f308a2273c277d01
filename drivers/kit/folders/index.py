"""The list of what a folder of exported cases holds."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Annotated

from pydantic import Field

from drivers.handover import ModelFormat
from hal import BadInput
from hal.io.fields import Format
from hal.io.files import read_text, write_file
from hal.io.json_files import locator, parse_json
from hal.io.records import Record, validate_record

INDEX_FILE = "cases.json"
CASE_FILE = "case.npz"
"""In each case's folder: the case in nnhal's own terms, with the outputs that are right."""

_MAX_INDEX_BYTES = 256 << 20
_DIGEST_LENGTH = 16

FolderName = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


class Entry(Record):
    """What filters, known failures and reports know a check by."""

    name: str
    operation: str = ""
    type: str = ""
    kind: str = ""


class CaseEntry(Entry):
    folder: FolderName
    steps: FolderName | None = None
    """The case of the same graph with every tensor as an output, which can explain its rounding."""
    is_layer: bool = False
    """Whether it is one layer of a real model, whose results must not lean."""
    digest: str | None = None
    """That of its `CASE_FILE`, which tells it from another export's folder of the same name."""


class BiasEntry(Entry):
    """A check that needs no execution of its own, as it looks at other cases' outputs together."""

    folders: list[FolderName]


class LeftOut(Record):
    """The numbers of checks that were not exported."""

    inexpressible: int = 0
    """The format cannot hold the case, or cannot compute it exactly."""
    not_on_device: int = 0
    not_one_execution: int = 0
    """It needs a driver to call, as do the checks of threads and of the cache."""
    no_case: int = 0
    beyond_default: int = 0
    """The export was cut to the most telling cases."""


class Index(Record):
    format: Format = 1
    model_format: ModelFormat
    left_out: LeftOut = LeftOut()
    cases: list[CaseEntry]
    biases: list[BiasEntry] = Field(default_factory=list)

    def write(self, folder: Path) -> None:
        write_file(folder / INDEX_FILE, self.model_dump_json(indent=1, exclude_none=True) + "\n")


def digest_of(packed: bytes) -> str:
    return hashlib.sha256(packed).hexdigest()[:_DIGEST_LENGTH]


def read_index(folder: Path) -> Index:
    file = folder / INDEX_FILE
    if not folder.is_dir():
        raise BadInput("there is no such folder", where=folder)
    if not file.exists():
        hint = "name the folder that `nnhal cases export` has finished writing"
        if (folder / CASE_FILE).exists():
            hint = "this is one case; name the folder above it, and choose the case with `--only`"
        raise BadInput(f"the folder has no {INDEX_FILE}", where=folder, hint=hint)
    text = read_text(file, _MAX_INDEX_BYTES)
    return validate_record(Index, parse_json(text, file), locator(text, file))
