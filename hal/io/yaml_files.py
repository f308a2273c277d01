"""Finding, reading and writing YAML files, shipped ones included."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Literal, get_args

from ruamel.yaml import YAML

from hal.errors import BadInput
from hal.io.document import ANCHORS_PREFIX, Document
from hal.io.files import StrPath, read_text, write_file
from hal.io.yaml_parser import parse_document
from hal.names import suggest

MAX_YAML_BYTES = 1 << 20
MAX_EXTENDS = 32

Kind = Literal["device", "platform", "scenario"]

_TELLING_KEYS = {
    "main": "model",
    "streams": "scenario",
    "devices": "platform",
    "latency": "device",
    "supports": "device",
}
"""The first of these that a file has tells its kind."""
_WHERE_IT_GOES = {
    "model": "a scenario names a model under `streams`, as in `camera: {model: FILE, ...}`",
    "scenario": "give a scenario to `nnhal simulate`",
    "platform": "a scenario names a platform with `platform: FILE`",
    "device": "a platform names a device under `devices`, as in `dsp: {extends: FILE}`",
}


def shipped(kind: Kind) -> dict[str, Path]:
    """The files of this kind that come with nnhal, by name."""
    folder = Path(str(resources.files("drivers.configs").joinpath(f"{kind}s")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_file(source: StrPath, kind: Kind, folder: Path = Path()) -> Path:
    """The shipped file named `source`, or else the user's file at that path from `folder`."""
    if not isinstance(source, str | os.PathLike):
        raise BadInput(f"should be the name or the path of a {kind}")
    name, known = str(source).lower(), shipped(kind)
    if isinstance(source, str) and name in known:
        return known[name]
    if name.endswith(".tflite") or name.startswith("zoo:"):
        raise _wrong_kind("model", kind, source)
    path = folder / source
    if path.suffix or len(Path(source).parts) > 1 or _is_file(path):
        return path
    for other in get_args(Kind):
        if other != kind and name in shipped(other):
            message = f"`{source}` is a shipped {other}, not a {kind}"
            raise BadInput(message, hint=f"the shipped {kind}s are {', '.join(known)}")
    lacks_suffix = _is_file(f"{path}.yaml")
    hint = f"did you mean `{source}.yaml`?" if lacks_suffix else suggest(str(source), known)
    raise BadInput(f"`{source}` is neither a shipped {kind} nor a file", hint=hint)


def read_yaml(path: StrPath) -> Document:
    """The mapping in a YAML file, less the keys that only hold anchors."""
    document = _parse_file(str(path), read_text(path, MAX_YAML_BYTES))
    if not isinstance(document.value, dict):
        problem = "is empty" if document.value is None else "should hold `key: value` lines"
        raise BadInput(f"the file {problem}", where=path)
    return document.without(*(key for key in document.value if key.startswith(ANCHORS_PREFIX)))


def parse_yaml(text: str, place: str) -> Document:
    """A value typed on the command line, at `place`."""
    return parse_document(text, place)


def read_named(name: Document, kind: Kind) -> Document:
    """The file that a value in another file names."""
    try:
        return read_yaml(find_file(name.value, kind, name.folder))
    except BadInput as error:
        if name.place:
            error.inside(name.place)
        raise


def chain_of(document: Document, kind: Kind) -> list[Document]:
    """`document`, then the file that its `extends` names, and so on."""
    _check_kind(document, kind)
    chain = [document]
    while name := chain[-1].entries.get("extends"):
        base = read_named(name, kind)
        _check_kind(base, kind)
        _check_chain([link.entries["extends"] for link in chain], base)
        chain.append(base)
    return chain


def with_bases(document: Document, kind: Kind) -> Document:
    """`document` laid over the files that it extends."""
    *above, merged = chain_of(document, kind)
    for link in reversed(above):
        merged = link.without("extends").laid_over(merged)
    return merged


def write_yaml(path: StrPath, data: Mapping[str, object], comment: str = "") -> None:
    """Write `data` whole or not at all, below a comment."""
    text = io.StringIO()
    text.writelines(f"# {line}".rstrip() + "\n" for line in comment.splitlines())
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.width = 100
    yaml.dump(dict(data), text)
    write_file(path, text.getvalue())


@functools.lru_cache(maxsize=64)
def _parse_file(path: str, text: str) -> Document:
    """Parsing is slow, and every platform and sweep point reads the same device files."""
    return parse_document(text, path, Path(path))


def _is_file(path: StrPath) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (`Path.is_file` raises on a name that is too long)


def _check_kind(document: Document, kind: Kind) -> None:
    if isinstance(document.value, str):
        hint = f"to use a file or a shipped {kind}, write `{{extends: {document.value}}}`"
        raise BadInput(f"a {kind} should be a mapping", where=document.place, hint=hint)
    key = next((key for key in _TELLING_KEYS if key in document.entries), None)
    if key is None:
        return
    found = _TELLING_KEYS[key]
    # A scenario is a platform with more keys, so either can stand for the other.
    if found != kind and {found, kind} != {"platform", "scenario"}:
        raise _wrong_kind(found, kind, document.where((key,)))


def _wrong_kind(found: str, wanted: Kind, where: object) -> BadInput:
    return BadInput(f"this is a {found}, not a {wanted}", where=where, hint=_WHERE_IT_GOES[found])


def _check_chain(mentions: list[Document], base: Document) -> None:
    """`mentions` are the values of the `extends` that led to `base`."""
    files = [link.file for link in (*mentions, base) if link.file]
    repeats = len({file.resolve() for file in files}) < len(files)
    if repeats or len(mentions) > MAX_EXTENDS:
        problem = "goes round in a cycle" if repeats else f"is over {MAX_EXTENDS} files deep"
        raise BadInput(
            f"`extends` {problem}: {' -> '.join(file.name for file in files)}",
            where=mentions[-1].place,
            hint="remove one of these `extends`",
        )
