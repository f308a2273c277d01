"""Parsed settings that remember the file and line of every value, even after being merged."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from hal.errors import BadInput
from hal.io.records import KeyPath, R, format_path, validate_record

ANCHORS_PREFIX = "x-"
"""A file's top-level keys that start with this are ignored, so that they can hold anchors."""


@dataclass(frozen=True)
class Document:
    """A scalar, a list of documents or a mapping of them, and where it was written."""

    value: Any
    place: str | None = None
    """What a message calls it: "file:line", or the command-line flag."""
    file: Path | None = None
    has_anchor: bool = False

    @classmethod
    def of(cls, data: object, place: str | None = None) -> Document:
        """Python data, which comes from no file."""
        if isinstance(data, Document):
            return data
        if isinstance(data, BaseModel):
            data = data.model_dump(mode="json", by_alias=True, exclude_unset=True)
        if isinstance(data, Mapping):
            return cls({str(key): cls.of(item, place) for key, item in data.items()}, place)
        if isinstance(data, list | tuple):
            return cls([cls.of(item, place) for item in data], place)
        if isinstance(data, PurePath):
            return cls(str(data), place)
        if isinstance(data, timedelta):
            return cls(f"{data // timedelta(microseconds=1)} us", place)
        return cls(data.item() if isinstance(data, np.generic) else data, place)

    @property
    def folder(self) -> Path:
        """What a path written here is relative to."""
        return self.file.parent if self.file else Path()

    @cached_property
    def entries(self) -> Mapping[str, Document]:
        """The entries of a mapping. One whose value is null counts as left out."""
        if not isinstance(self.value, dict):
            return {}
        return {key: item for key, item in self.value.items() if item.value is not None}

    def plain(self, *, with_nulls: bool = False) -> Any:
        """The value as Python data."""
        if isinstance(self.value, dict):
            entries = self.value if with_nulls else self.entries
            return {key: item.plain(with_nulls=with_nulls) for key, item in entries.items()}
        if isinstance(self.value, list):
            return [item.plain(with_nulls=with_nulls) for item in self.value]
        return self.value

    def files(self) -> set[Path]:
        """The files that the values came from."""
        own = {self.file} if self.file else set()
        return own.union(*(child.files() for child in self._children().values()))

    def get(self, path: Sequence[str]) -> Document | None:
        """The value at a path of keys, unless it is left out."""
        found = self
        for key in path:
            if key not in found.entries:
                return None
            found = found.entries[key]
        return found

    def nearest(self, path: KeyPath) -> Document:
        """The value at `path`, or the closest enclosing one that was written."""
        found = self
        for key in path:
            children = found._children()
            if key not in children:
                break
            found = children[key]
        return found

    def where(self, path: KeyPath) -> str:
        """The file, line and key, for a message."""
        return ": ".join(part for part in (self.nearest(path).place, format_path(path)) if part)

    def validate(self, record: type[R]) -> R:
        """The document as a `record`, or a `BadInput` with the file and line of a mistake."""
        self._check_anchors(record)
        data, written = self.plain(), self.plain(with_nulls=True)
        # A null counts as left out, but under a misspelt key it is still a mistake.
        if written != data and _has_unknown_key(record, written):
            data = written
        return validate_record(record, data, lambda path: self.nearest(path).place)

    def without(self, *keys: str) -> Document:
        return replace(self, value={k: v for k, v in self.value.items() if k not in keys})

    def laid_over(self, base: Document) -> Document:
        """Mappings merge deeply; anything else replaces what was there."""
        if not (isinstance(self.value, dict) and isinstance(base.value, dict)):
            return self
        merged = {
            key: item.laid_over(base.value[key]) if key in base.value else item
            for key, item in self.value.items()
        }
        return replace(self, value=base.value | merged)

    def with_value(self, path: Sequence[str], new: Document) -> Document:
        """A copy with `new` at `path`, where a number picks an item of a list."""
        if not path:
            return new
        key, rest = path[0], path[1:]
        if isinstance(self.value, list):
            items = list(self.value)
            if not (key.isdecimal() and int(key) < len(items)):
                message = f"`{key}` is no position in a list of {len(items)}"
                raise BadInput(message, where=new.place, hint="positions count from 0")
            items[int(key)] = items[int(key)].with_value(rest, new)
            return replace(self, value=items)
        entries = self.value if isinstance(self.value, dict) else {}
        child = entries.get(key, replace(new, value={}))
        return replace(self, value=entries | {key: child.with_value(rest, new)})

    def _check_anchors(self, record: type[BaseModel]) -> None:
        for key, item in self.entries.items():
            if item.has_anchor and key not in record.model_fields:
                hint = f"if it only holds an anchor, call it `{ANCHORS_PREFIX}{key}`"
                raise BadInput(f"unknown key `{key}`", where=self.where((key,)), hint=hint)

    def _children(self) -> Mapping[str | int, Document]:
        if isinstance(self.value, list):
            return dict(enumerate(self.value))
        return self.value if isinstance(self.value, dict) else {}


def _has_unknown_key(record: type[BaseModel], data: object) -> bool:
    try:
        record.model_validate(data)
    except ValidationError as error:
        return any(details["type"] == "extra_forbidden" for details in error.errors())
    return False
