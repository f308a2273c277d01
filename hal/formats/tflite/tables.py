"""Reading the tables of a FlatBuffer that may be damaged."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import flatbuffers
import numpy as np

from hal.errors import InvalidModel
from hal.formats.tflite.schema import field_count, slot_of
from hal.model import Array, limits

T = TypeVar("T")

DAMAGE = (struct.error, LookupError, TypeError, ValueError, OverflowError, AssertionError)
"""What the FlatBuffers library raises when an offset or a length leads nowhere."""

# Many offsets can point at one list, so a small file could otherwise unfold into a huge one.
_MAX_BYTES_READ_PER_FILE_BYTE = 16

# A table's index of its fields starts with two sizes, and then has two bytes for each field.
_FIRST_ENTRY = 4


def damaged(problem: str) -> InvalidModel:
    return InvalidModel(f"the file is truncated or corrupt: {problem}")


def at(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise damaged(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


def viewed_as(table_class: Callable[[], Any], union: Any) -> Any:
    table = table_class()
    table.Init(union.Bytes, union.Pos)
    return table


class Tables:
    """Reads lists and text through the schema's generated classes, within a budget."""

    def __init__(self, file_bytes: int) -> None:
        self._bytes_left = file_bytes * _MAX_BYTES_READ_PER_FILE_BYTE

    def each(self, table: Any, field: str) -> Iterator[Any]:
        return map(getattr(table, field), self.positions(getattr(table, f"{field}Length")()))

    def positions(self, count: int) -> range:
        if count > limits.MAX_OPERANDS:
            raise damaged(f"one of its lists claims {count:,} entries")
        self.spend(4 * count)
        return range(count)

    def numbers(self, table: Any, field: str) -> tuple[Any, ...]:
        if getattr(table, f"{field}IsNone")():
            return ()
        return self.listed(getattr(table, f"{field}AsNumpy")())

    def listed(self, numbers: Array) -> tuple[Any, ...]:
        self.spend(numbers.nbytes)
        return tuple(numbers.tolist())

    def text(self, encoded: bytes | None) -> str:
        self.spend(len(encoded or b""))
        return (encoded or b"").decode(errors="replace")

    def spend(self, byte_count: int) -> None:
        self._bytes_left -= byte_count
        if self._bytes_left < 0:
            raise damaged("its lists are longer than the file")


class RawTable:
    """A table without its generated class, for the fields that the class lacks."""

    def __init__(self, name: str, table: flatbuffers.table.Table, tables: Tables) -> None:
        self._name = name
        self._table = table
        self._tables = tables

    def unknown_field(self) -> str:
        """The first field that it has and the schema that nnhal knows lacks, if any."""
        contents, position = self._table.Bytes, self._table.Pos
        index = position - struct.unpack_from("<i", contents, position)[0]
        count = (struct.unpack_from("<H", contents, index)[0] - _FIRST_ENTRY) // 2
        for slot in range(field_count(self._name), count):
            self._tables.spend(2)
            if self._table.Offset(_FIRST_ENTRY + 2 * slot):
                return f"field {slot} of {self._name}"
        return ""

    def number(self, field: str, code: str) -> int:
        """`code` is its type, as `struct` spells it."""
        offset = self._offset(field)
        return offset and struct.unpack_from(code, self._table.Bytes, self._table.Pos + offset)[0]

    def vector(self, field: str, dtype: type[np.generic]) -> Array:
        offset = self._offset(field)
        if not offset:
            return np.zeros(0, dtype)
        length, start = self._table.VectorLen(offset), self._table.Vector(offset)
        return np.frombuffer(self._table.Bytes, dtype, length, start)

    def text(self, field: str) -> str:
        return self._tables.text(self.vector(field, np.uint8).tobytes())

    def each(self, field: str, name: str) -> Iterator["RawTable"]:
        """The tables, of type `name`, in a list."""
        table, offset = self._table, self._offset(field)
        for item in self._tables.positions(offset and table.VectorLen(offset)):
            position = table.Indirect(table.Vector(offset) + 4 * item)
            yield RawTable(name, flatbuffers.table.Table(table.Bytes, position), self._tables)

    def _offset(self, field: str) -> int:
        return int(self._table.Offset(_FIRST_ENTRY + 2 * slot_of(self._name, field)))
