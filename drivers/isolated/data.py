"""What the child sends: JSON, followed by the bytes of its tensors.

Reading it calls no code of the child's choosing. An object, an enum or an exception is rebuilt only
from a class that the reader has, and without its constructor.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import struct
import sys
from collections.abc import Callable, Mapping, Sequence, Set
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from drivers.isolated import objects

_HEADER = struct.Struct("<Q")
_ALIGNMENT = 64
_ARRAY_KINDS = "biufcSUMm"
_PLAIN = (bool, int, float, str)


class NotData(TypeError):
    """A value that only a pickle could carry."""


def encode(value: object, *, keep_classes: bool = False) -> bytes:
    """Without `keep_classes`, a `Counter` arrives as a dict, and most objects are refused."""
    writer = _ObjectWriter() if keep_classes else _Writer()
    text = json.dumps(writer.tree(value), separators=(",", ":")).encode()
    text += b" " * (-(_HEADER.size + len(text)) % _ALIGNMENT)
    return b"".join([_HEADER.pack(len(text)), text, *writer.pieces])


def decode(
    message: bytearray,
    is_allowed: Callable[[str], bool],
    load: Callable[[str], None] | None = None,
) -> Any:
    """`is_allowed` is asked about a module, before any class of it is used.

    What was written with `keep_classes` needs `load`, which may import the module of a class.
    """
    (length,) = _HEADER.unpack_from(message)
    start = _HEADER.size + length
    tree = json.loads(message[_HEADER.size : start])
    contents = memoryview(message)[start:]
    reader = _ObjectReader(contents, is_allowed, load) if load else _Reader(contents, is_allowed)
    return reader.value(tree)


class _Writer:
    """A list is itself. Any other container is a mapping of its kind to its parts."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self._length = 0

    def tree(self, value: Any) -> Any:
        if value is None or type(value) in _PLAIN:
            return value
        kind: type = type(value)
        match value:
            case np.ndarray() | np.generic() if _is_plain(value.dtype):
                form = "array" if isinstance(value, np.ndarray) else "scalar"
                dtype = self.tree(objects.describe_dtype(value.dtype))
                return {form: [dtype, value.shape, self._place(value.tobytes())]}
            case bytes() | bytearray() | memoryview():
                return {"bytes": [self._place(bytes(value)), len(bytes(value))]}
            case Enum():
                return {"enum": [_lineage(kind), value.name, self.tree(value.value)]}
            case Exception():
                return {"error": [_lineage(kind), self.tree(value.args), self._each(vars(value))]}
            case _ if (fields := _fields(kind)) is not None:
                parts = self._each({name: getattr(value, name) for name in fields})
                return {"record": [_lineage(kind), parts]}
            case int() | float() | str():
                return value
            case Path():
                return {"path": [str(value)]}
            case Mapping():
                return {"mapping": [[self.tree(key), self.tree(value[key])] for key in value]}
            case tuple() | Set():
                return {"tuple" if isinstance(value, tuple) else "set": [*map(self.tree, value)]}
            case Sequence():
                return [*map(self.tree, value)]
        raise NotData(f"a `{kind.__name__}` is not plain data")

    def _each(self, parts: Mapping[str, object]) -> dict[str, Any]:
        return {name: self.tree(part) for name, part in parts.items()}

    def _place(self, contents: bytes) -> int:
        start, padding = self._length, bytes(-len(contents) % _ALIGNMENT)
        self.pieces += [contents, padding]
        self._length += len(contents) + len(padding)
        return start


class _ObjectWriter(_Writer):
    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[int, tuple[int, object]] = {}
        """Each object's number. Holding it keeps its `id` from being used again."""

    def tree(self, value: Any) -> Any:
        kind: type = type(value)
        if value is None or kind in (*_PLAIN, list, tuple, dict, np.ndarray):
            return super().tree(value)
        if id(value) in self._seen:
            return {"again": [self._seen[id(value)][0]]}
        if isinstance(value, type):
            return {"class": [_lineage(value)[:1]]}
        if recipe := objects.recipe_for(value):
            parts = self.tree(list(recipe))
            return {"recipe": [self._numbered(value), parts]}
        if objects.is_plain_class(kind):
            number = self._numbered(value)
            lineage = _lineage(kind) if _fields(kind) else _lineage(kind)[:1]
            return {"object": [number, lineage, self.tree(objects.contents_of(value))]}
        return super().tree(value)

    def _numbered(self, value: object) -> int:
        return self._seen.setdefault(id(value), (len(self._seen), value))[0]


class _Reader:
    def __init__(self, contents: memoryview, is_allowed: Callable[[str], bool]) -> None:
        self._contents = contents
        self._is_allowed = is_allowed

    def value(self, tree: Any) -> Any:
        if isinstance(tree, list):
            return [*map(self.value, tree)]
        if not isinstance(tree, dict):
            return tree
        [(kind, parts)] = tree.items()
        return self._compound(kind, parts)

    def _compound(self, kind: str, parts: Any) -> Any:
        match kind:
            case "array":
                return self._array(*parts)
            case "scalar":
                return self._array(*parts)[()]
            case "bytes":
                return bytes(self._contents[parts[0] : parts[0] + parts[1]])
            case "enum":
                enum = self._class(parts[0], lambda each: issubclass(each, Enum))
                members = enum.__members__ if enum else {}
                return members[parts[1]] if parts[1] in members else self.value(parts[2])
            case "error":
                return self._error(*parts)
            case "record":
                return self._record(*parts)
            case "path":
                return Path(*parts)
            case "mapping":
                return dict(self.value(parts))
            case "tuple":
                return tuple(self.value(parts))
            case "set":
                return set(self.value(parts))
        raise NotData(f"there is no kind `{kind}`")

    def _array(self, description: Any, shape: list[int], start: int) -> Any:
        dtype = np.dtype(self.value(description))
        if not _is_plain(dtype):
            raise NotData(f"an array of {dtype} is not plain data")
        return np.frombuffer(self._contents, dtype, math.prod(shape), start).reshape(shape)

    def _error(self, lineage: list[list[str]], arguments: Any, attributes: dict[str, Any]) -> Any:
        kind = self._imported(lineage, lambda each: issubclass(each, Exception))
        built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        arguments = tuple(self.value(arguments))
        error = built_in.__new__(kind, *arguments)
        built_in.__init__(error, *arguments)
        # An attribute must not take the place of a method.
        names = (name for name in attributes if not callable(getattr(kind, name, None)))
        vars(error).update({name: self.value(attributes[name]) for name in names})
        return error

    def _record(self, lineage: list[list[str]], parts: dict[str, Any]) -> Any:
        kind: Any = self._class(lineage, lambda each: _fields(each) is not None)
        if kind is None:
            raise NotData(f"`{lineage[0][1]}` is not a class of this process")
        values = {name: self.value(parts[name]) for name in _fields(kind) or ()}
        if issubclass(kind, tuple):
            return tuple.__new__(kind, values.values())
        record = object.__new__(kind)
        for name, value in values.items():
            object.__setattr__(record, name, value)
        return record

    def _class(self, lineage: list[list[str]], fits: Callable[[type], bool]) -> Any:
        return self._imported(lineage, fits)

    def _imported(self, lineage: list[list[str]], fits: Callable[[type], bool]) -> Any:
        """The first that is imported here, so that a vendor's subclass arrives as its base."""
        for module, path in lineage:
            found: Any = sys.modules.get(module) if self._is_allowed(module) else None
            for name in path.split("."):
                found = getattr(found, "__dict__", {}).get(name)
            is_class = isinstance(found, type) and found.__module__ == module
            if is_class and fits(found) and not hasattr(found, "__del__"):
                return found
        return None


class _ObjectReader(_Reader):
    def __init__(
        self, contents: memoryview, is_allowed: Callable[[str], bool], load: Callable[[str], None]
    ) -> None:
        super().__init__(contents, is_allowed)
        self._load = load
        self._seen: dict[int, object] = {}

    def _compound(self, kind: str, parts: Any) -> Any:
        match kind:
            case "again":
                return self._seen[parts[0]]
            case "class":
                return self._required(parts[0], bool)
            case "recipe":
                made = objects.Recipe(*self.value(parts[1])).made()
                return self._seen.setdefault(parts[0], made)
            case "object":
                blank = objects.blank(self._required(parts[1], objects.is_plain_class))
                objects.fill(self._seen.setdefault(parts[0], blank), *self.value(parts[2]))
                return blank
        return super()._compound(kind, parts)

    def _class(self, lineage: list[list[str]], fits: Callable[[type], bool]) -> Any:
        self._load(lineage[0][0])
        return self._imported(lineage, fits)

    def _required(self, lineage: list[list[str]], fits: Callable[[type], bool]) -> Any:
        if (kind := self._class(lineage, fits)) is None:
            module, name = lineage[0]
            raise NotData(f"`{name}` is not a class of this process; import `{module}` first")
        return kind


def _is_plain(dtype: np.dtype[Any]) -> bool:
    if dtype.names:
        return all(_is_plain(dtype[name].base) for name in dtype.names)
    return dtype.kind in _ARRAY_KINDS


@functools.lru_cache
def _fields(kind: type) -> Sequence[str] | None:
    """Those of a dataclass or a named tuple."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return getattr(kind, "_fields", None) if issubclass(kind, tuple) else None


@functools.lru_cache
def _lineage(kind: type) -> list[tuple[str, str]]:
    return [(base.__module__, base.__qualname__) for base in kind.__mro__[:-1]]
