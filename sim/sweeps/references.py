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
from drivers.models import is_zoo_source
from hal import BadInput
from hal.io.document import Document
from hal.io.files import read_bytes, write_file
from hal.model import MAX_MODEL_FILE_BYTES
from hal.plugins import names_class
from sim.scenario.study import Study

_LIBRARY = "litert:"


class Reference(NamedTuple):
    """A key whose value names a file."""

    key: tuple[str, ...]
    digest: str
    """Of what it names, wherever that is kept."""
    folder: Path = Path()
    files: tuple[str, ...] = ()
    """Below `folder`. There are none for what has to be installed on every machine."""
    value: str = ""
    """What the key would say if it were written in `folder`."""


Parcel = Mapping[str, bytes]
"""The contents of a reference's files."""


def references_of(study: Study) -> list[Reference]:
    """This runs none of the user's code, but refuses any that is not allowed."""
    if study.objects:
        raise BadInput(
            "a sweep runs in other processes, which a Python object cannot reach",
            where=study.document.where(study.objects[0]),
            hint="name a file instead: one that holds the model, or `file.py:Class`",
        )
    return [*_data(study), *filter(None, (_code(study, key) for key in _code_keys(study)))]


def pack(reference: Reference) -> Parcel:
    return {name: _read(reference.folder / name) for name in reference.files}


def unpack(document: Document, reference: Reference, parcel: Parcel, root: Path) -> Document:
    """Save the files below `root`, and point the document at them."""
    folder = root / reference.digest
    for name, contents in parcel.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_file(folder / name, contents)
    mention = replace(document.nearest(reference.key), value=str(folder / reference.value))
    return document.with_value(reference.key, mention)


def _data(study: Study) -> Iterator[Reference]:
    def named(key: tuple[str, ...], digest: str) -> Reference:
        mention = study.document.nearest(key)
        path = mention.folder / mention.value
        return Reference(key, digest, path.parent, (path.name,), path.name)

    for name, stream in study.scenario.streams.items():
        key, digest = ("streams", name, "model"), study.models[name].sha256
        yield Reference(key, digest) if is_zoo_source(stream.model) else named(key, digest)
        if name in study.replays:
            digest = hashlib.sha256(study.replays[name].tobytes()).hexdigest()
            yield named(("streams", name, "arrival", "replay"), digest)


def _code_keys(study: Study) -> Iterator[tuple[str, ...]]:
    yield ("scheduler",)
    for name in study.scenario.streams:
        yield from (("streams", name, key) for key in ("scheduler", "placement"))
    for name in study.scenario.devices:
        yield ("devices", name, "compute", "driver")


def _code(study: Study, key: tuple[str, ...]) -> Reference | None:
    mention = study.document.nearest(key)
    spec = mention.value
    if not isinstance(spec, str) or spec.startswith(_LIBRARY) or not names_class(spec):
        return None
    permit_code(mention, study.allow_code)
    place, _, name = spec.rpartition(":")
    if place.endswith(".py"):
        folder, script = (mention.folder / place).parent, Path(place).name
    else:
        # A driver's module is looked for beside its file, and a policy's in the working folder.
        folder = mention.folder if key[0] == "devices" else Path()
        script = f"{place}.py"
        if not (folder / script).is_file():
            return Reference(key, _digest(spec, _installed(place)))
    reference = Reference(key, "", folder, _with_neighbours(folder, script), f"{script}:{name}")
    return reference._replace(digest=_digest(reference.value, pack(reference)))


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
