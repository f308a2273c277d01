"""The files that a scenario names: what they hold, and taking them to another machine."""

from __future__ import annotations

import hashlib
import importlib.util
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from modulefinder import ModuleFinder
from pathlib import Path
from typing import NamedTuple

from drivers.loading import permit_code
from hal import BadInput
from hal.io.document import Document
from hal.io.files import read_bytes, write_file
from hal.model import MAX_MODEL_FILE_BYTES
from hal.plugins import names_class
from sim.scenario.study import Study, data_files

_LIBRARY = "litert:"

Key = tuple[str, ...]
Parcel = Mapping[str, bytes]
"""The contents of a reference's files."""


class Reference(NamedTuple):
    """A key whose value names a file."""

    key: Key
    digest: str
    """Of what it names, wherever that is kept."""
    folder: Path = Path()
    files: tuple[str, ...] = ()
    """Below `folder`. There are none for what has to be installed on every machine."""
    value: str = ""
    """What the key would say if it were written in `folder`."""

    def pack(self) -> Parcel:
        return {name: _read(self.folder / name) for name in self.files}

    def unpack(self, parcel: Parcel, root: Path, document: Document) -> Document:
        """Save the files below `root`, and point the document at them."""
        folder = root / self.digest
        for name, contents in parcel.items():
            if not (folder / name).exists():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_file(folder / name, contents)
        mention = replace(document.nearest(self.key), value=str(folder / self.value))
        return document.with_value(self.key, mention)


def references_of(study: Study) -> list[Reference]:
    """This runs none of the user's code, but refuses any that is not allowed."""
    digests: dict[Key, str] = {
        ("streams", name, "model"): loaded.sha256 for name, loaded in study.models.items()
    }
    for name, replay in study.replays.items():
        times = replay.times_ns
        digests["streams", name, "arrival", "replay"] = hashlib.sha256(times.tobytes()).hexdigest()
    files = data_files(study.document)
    for key in (key for key in files if key not in digests):
        digests[key] = hashlib.sha256(_read(files[key])).hexdigest()
    references = []
    for key in (*digests, *_code_keys(study)):
        if path := files.get(key):
            references.append(Reference(key, digests[key], path.parent, (path.name,), path.name))
        elif (spec := _name_at(study, key)) and key in digests:
            references.append(Reference(key, digests[key]))
        elif names_class(spec) and not spec.startswith(_LIBRARY):
            references.append(_code(study, key))
    return references


def _name_at(study: Study, key: Key) -> str:
    mention = study.document.get(key)
    if mention and not isinstance(mention.value, str):
        raise BadInput(
            "a sweep runs in other processes, which a Python object cannot reach",
            where=study.document.where(key),
            hint="name a file instead: one that holds the model, or `file.py:Class`",
        )
    return mention.value if mention else ""


def _code_keys(study: Study) -> Iterator[Key]:
    yield ("scheduler",)
    for name in study.scenario.streams:
        yield from (("streams", name, key) for key in ("scheduler", "placement"))
    for name in study.scenario.devices:
        yield ("devices", name, "compute", "driver")


def _code(study: Study, key: Key) -> Reference:
    mention = study.document.nearest(key)
    permit_code(mention, study.allow_code)
    place, _, name = mention.value.rpartition(":")
    if place.endswith(".py"):
        folder, script = (mention.folder / place).parent, Path(place).name
    else:
        # A driver's module is looked for beside its file, and a policy's in the working folder.
        folder = mention.folder if key[0] == "devices" else Path()
        script = f"{place}.py"
        if not (folder / script).is_file():
            return Reference(key, _digest(mention.value, _installed(place)))
    reference = Reference(key, "", folder, _with_neighbours(folder, script), f"{script}:{name}")
    return reference._replace(digest=_digest(reference.value, reference.pack()))


def _with_neighbours(folder: Path, script: str) -> tuple[str, ...]:
    """A script, and the modules beside it that it imports."""
    finder = ModuleFinder(path=[str(folder.absolute())])
    # Importing the script reports these faults better.
    with suppress(SyntaxError, ImportError, OSError, ValueError):
        finder.run_script(str(folder.absolute() / script))
    paths = filter(None, (vars(module)["__file__"] for module in finder.modules.values()))
    names = {Path(path).relative_to(folder.absolute()).as_posix() for path in paths}
    return tuple(sorted(names | {script}))


def _installed(module: str) -> Parcel:
    """The source of an installed module, found without importing it or its parents."""
    top, *below = module.split(".")
    found = importlib.util.find_spec(top) if top.isidentifier() else None
    if found is None:
        return {}
    paths = [Path(found.origin)] if found.origin and not below else []
    for place in found.submodule_search_locations or ():
        inner = Path(place, *below)
        paths += [inner.with_suffix(".py"), inner / "__init__.py"]
    return {path.name: _read(path) for path in paths if path.is_file()}


def _digest(value: str, parcel: Parcel) -> str:
    hashes = {name: hashlib.sha256(contents).hexdigest() for name, contents in parcel.items()}
    return hashlib.sha256(repr((value, hashes)).encode()).hexdigest()


def _read(path: Path) -> bytes:
    return read_bytes(path, MAX_MODEL_FILE_BYTES)
