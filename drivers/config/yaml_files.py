"""Reading and writing YAML files, shipped ones included."""

from __future__ import annotations

import functools
import io
import warnings
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from drivers.config.document import Document
from hal.errors import BadInput
from hal.files import StrPath, read_text, write_file
from hal.names import suggest

MAX_YAML_BYTES = 1 << 20
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 200_000
"""Counted after aliases are expanded."""
MAX_EXTENDS = 32

Kind = Literal["device", "platform", "scenario"]

_TAG = "tag:yaml.org,2002:"


def shipped(kind: Kind) -> dict[str, Path]:
    """The files of this kind that come with nnhal, by name."""
    folder = Path(str(resources.files("drivers.configs").joinpath(f"{kind}s")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_file(source: StrPath, kind: Kind, folder: Path = Path()) -> Path:
    """The shipped file named `source`, or else the user's file at that path from `folder`."""
    known = shipped(kind)
    if isinstance(source, str) and source.lower() in known:
        return known[source.lower()]
    path = folder / source
    if path.suffix or len(Path(source).parts) > 1 or path.is_file():
        return path
    message = f"`{source}` is neither a shipped {kind} nor a file"
    raise BadInput(message, hint=suggest(str(source), known))


def read_yaml(path: StrPath) -> Document:
    """The mapping in a YAML file."""
    document = _parse_file(str(path), read_text(path, MAX_YAML_BYTES))
    if not isinstance(document.value, dict):
        problem = "is empty" if document.value is None else "should hold `key: value` lines"
        raise BadInput(f"the file {problem}", where=path)
    return document


def parse_yaml(text: str, place: str) -> Document:
    """A value typed on the command line, at `place`."""
    return _Reader(place, None).read(text)


def read_named(name: Document, kind: Kind) -> Document:
    """The file that a value in another file names."""
    try:
        if not isinstance(name.value, str) or not name.value.isprintable():
            raise BadInput(f"should be the name or the path of a {kind}")
        return read_yaml(find_file(name.value, kind, name.folder))
    except BadInput as error:
        if name.place:
            error.inside(name.place)
        raise


def with_bases(document: Document, kind: Kind) -> Document:
    """`document` laid over the file that its `extends` names, and so on."""
    chain = [document]
    while name := chain[-1].entries.get("extends"):
        base = read_named(name, kind)
        seen = [link.entries["extends"].file for link in chain]
        repeats = base.file and base.file.resolve() in [file.resolve() for file in seen if file]
        if repeats or len(chain) > MAX_EXTENDS:
            files = " -> ".join(file.name for file in (*seen, base.file) if file)
            problem = "goes round in a cycle" if repeats else f"is over {MAX_EXTENDS} files deep"
            hint = "remove one of these `extends`"
            raise BadInput(f"`extends` {problem}: {files}", where=name.place, hint=hint)
        chain.append(base)
    merged = chain.pop()
    while chain:
        merged = chain.pop().without("extends").laid_over(merged)
    return merged


def write_yaml(path: StrPath, data: Mapping[str, Any], comment: str = "") -> None:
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
    return _Reader(path, Path(path)).read(text)


class _Reader:
    """Turns ruamel's nodes into documents. No tag can make it build an object."""

    def __init__(self, name: str, file: Path | None) -> None:
        self._name = name
        self._file = file
        self._yaml = YAML()
        self._values = 0

    def read(self, text: str) -> Document:
        try:
            with warnings.catch_warnings(action="ignore", category=YAMLWarning):
                root = self._yaml.compose(text)
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except (YAMLError, ValueError, AssertionError, OverflowError) as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(f"not valid YAML: {cause}", where=self._name) from None
        except RecursionError:
            raise self._too_deep(self._name) from None
        if root is None:
            return Document(None, self._name)
        return self._convert(root, self._place(root.start_mark), 0)

    def _place(self, mark: Any) -> str:
        return f"{self._name}:{mark.line + 1}" if self._file and mark else self._name

    def _syntax_error(self, error: MarkedYAMLError) -> BadInput:
        hint = None
        if "'\\t'" in str(error.problem):
            hint = "indent with spaces, not tabs"
        elif self._file and error.context and error.context_mark:
            hint = f"this was found {error.context} from line {error.context_mark.line + 1}"
        where = self._place(error.problem_mark)
        return BadInput(f"not valid YAML: {error.problem}", where=where, hint=hint)

    def _too_deep(self, place: str) -> BadInput:
        return BadInput(f"values are nested over the limit of {MAX_YAML_DEPTH} deep", where=place)

    def _convert(self, node: Node, place: str, depth: int) -> Document:
        self._values += 1
        if self._values > MAX_YAML_VALUES:
            message = f"with its aliases expanded, the file has over {MAX_YAML_VALUES:,} values"
            raise BadInput(message, where=place)
        if depth > MAX_YAML_DEPTH:
            raise self._too_deep(place)
        value: Any
        if isinstance(node, MappingNode):
            value = self._mapping(node, depth)
        elif isinstance(node, SequenceNode):
            value = [self._convert(n, self._place(n.start_mark), depth + 1) for n in node.value]
        else:
            value = self._scalar(node, place)
        return Document(value, place, self._file)

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Document]:
        inherited: dict[str, Document] = {}
        own: dict[str, Document] = {}
        for key, value in node.value:
            place = self._place(key.start_mark)
            if not isinstance(key.value, str):
                raise BadInput("a key should be a name", where=place)
            item = self._convert(value, place, depth + 1)
            if key.tag == f"{_TAG}merge":
                for source in item.value if isinstance(item.value, list) else [item]:
                    if not isinstance(source.value, dict):
                        raise BadInput("`<<` should merge a mapping", where=place)
                    inherited = source.value | inherited
            elif own.setdefault(key.value, item) is not item:
                hint = f"remove it here or at {own[key.value].place}"
                raise BadInput(f"the key `{key.value}` appears twice", where=place, hint=hint)
        return inherited | own

    def _scalar(self, node: Node, place: str) -> object:
        tag = str(node.tag).removeprefix(_TAG)
        if tag in ("str", "timestamp", "value", "merge"):
            return node.value
        if tag == "null":
            return None
        if tag not in ("int", "float", "bool"):
            raise BadInput(f"the tag `{tag}` is not allowed", where=place, hint="remove it")
        try:
            value = self._yaml.constructor.construct_object(node)
        except (ValueError, LookupError, YAMLError):
            raise BadInput(f"`{node.value[:40]}` is not a valid {tag}", where=place) from None
        return {"int": int, "float": float, "bool": bool}[tag](value)
