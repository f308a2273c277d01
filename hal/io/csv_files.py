"""CSV files as spreadsheets save them, and CSV files that are safe to open in one."""

from __future__ import annotations

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hal.errors import BadInput
from hal.io.files import StrPath, read_text, replacing

MAX_CSV_BYTES = 1 << 26

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_AND_UNIT = re.compile(r"(.{0,40}\d)\s*([^\W\d_]+)")
_UNITS_NS = {
    **dict.fromkeys(("ns", "nanoseconds"), 1.0),
    **dict.fromkeys(("us", "usec", "microseconds"), 1e3),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 1e6),
    **dict.fromkeys(("s", "sec", "seconds"), 1e9),
}


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The rows below a header. Cells are trimmed, and every row has one for each column."""

    path: StrPath
    headings: list[str]
    rows: list[Row]
    delimiter: str

    @property
    def columns(self) -> list[str]:
        """The headings, as `column_name` spells them."""
        return [column_name(heading) for heading in self.headings]

    def heading(self, column: str) -> str:
        """A column's name as the file has it."""
        return self.headings[self.columns.index(column)]

    def where(self, row: Row) -> str:
        return f"{self.path}:{row.line}"

    def texts(self, column: str) -> list[str]:
        if self.columns.count(column) > 1:
            raise BadInput(f"two columns are named `{column}`", where=self.path)
        position = self.columns.index(column)
        return [row.cells[position] for row in self.rows]

    def numbers(self, column: str) -> list[float]:
        """A column of finite numbers, written with decimal points or with decimal commas."""
        return self._numbers(self.heading(column), self.texts(column))

    def times_ns(self, column: str) -> list[float]:
        """A column of times, whose unit ends each cell or else the heading."""
        heading = self.heading(column)
        cells = [_split_unit(text) for text in self.texts(column)]
        column_unit_ns = time_unit_ns(column)
        units_ns = {own_unit_ns or column_unit_ns for _, own_unit_ns in cells}
        is_fine_unit = not units_ns.isdisjoint((_UNITS_NS["ns"], _UNITS_NS["us"]))
        numbers = self._numbers(heading, [text for text, _ in cells], often_whole=is_fine_unit)
        times_ns = []
        for row, number, (text, own_unit_ns) in zip(self.rows, numbers, cells, strict=True):
            unit_ns = own_unit_ns or column_unit_ns
            if unit_ns is None:
                hint = f"end the heading with the unit, as in `{heading} (ms)`"
                raise BadInput(f"{heading} `{text}` has no unit", where=self.where(row), hint=hint)
            times_ns.append(number * unit_ns)
        return times_ns

    def _numbers(self, heading: str, texts: list[str], *, often_whole: bool = False) -> list[float]:
        decimal_mark = self._decimal_mark(heading, texts, often_whole)
        numbers = [_parse_number(text, decimal_mark) for text in texts]
        for row, text, number in zip(self.rows, texts, numbers, strict=True):
            if not math.isfinite(number):
                found = f"is `{text[:40]}`" if text else "is empty"
                raise BadInput(
                    f"{heading} should be a number, but {found}",
                    where=self.where(row),
                    hint="correct it, or remove the row",
                )
        return numbers

    def _decimal_mark(self, heading: str, texts: list[str], often_whole: bool) -> str:
        """The mark that the column's own numbers show, or else the one that the delimiter does."""
        for text in texts:
            marks: list[str] = re.findall("[.,]", text)
            if marks and marks.count(marks[-1]) == 1 and not _COULD_BE_THOUSANDS.fullmatch(text):
                return marks[-1]
        if any("," in text for text in texts):
            if self.delimiter == ";":
                return ","
            raise self._unclear_mark(",", heading, texts)
        # Where semicolons are usual, `1.200` may well be whole: beside `850`, or in microseconds.
        may_be_whole = often_whole or any(text.isdecimal() and text != "0" for text in texts)
        if self.delimiter == ";" and may_be_whole and any("." in text for text in texts):
            raise self._unclear_mark(".", heading, texts)
        return "."

    def _unclear_mark(self, mark: str, heading: str, texts: list[str]) -> BadInput:
        position = next(position for position, text in enumerate(texts) if mark in text)
        return BadInput(
            f"the `{mark}` in {heading} `{texts[position]}` could mark decimals or thousands",
            where=self.where(self.rows[position]),
            hint="write the numbers with no thousands separator, and one of them as in `2.0`",
        )


def time_unit_ns(column: str) -> float | None:
    """The unit of time in which a column's name ends, if it does."""
    return _UNITS_NS.get(column.rpartition("_")[2])


def column_name(heading: str) -> str:
    """`Latency (ms)` and `latency_ms` are the same column."""
    return "_".join(re.findall(r"[^\W_]+", re.sub("[\xb5\u03bc]", "u", heading.lower())))


def read_csv(path: StrPath, is_header: Callable[[list[str]], bool], expected: str) -> Table:
    """Read the table below the first row whose column names satisfy `is_header`.

    `expected` describes that row, for the message when there is none.
    """
    text = read_text(path, MAX_CSV_BYTES)
    for delimiter in _DELIMITERS:
        rows = _rows(path, text, delimiter)
        for row in itertools.islice(rows, _MAX_LINES_ABOVE_HEADER):
            columns = [column_name(cell) for cell in row.cells]
            splits_otherwise = len(columns) == 1 and set(row.cells[0]) & set(_DELIMITERS)
            if not splits_otherwise and is_header(columns):
                body = [_fitted(path, below, len(columns)) for below in rows]
                return Table(path, row.cells, body, delimiter)
    hint = f"one of the first {_MAX_LINES_ABOVE_HEADER} rows should have {expected}"
    raise BadInput("the header row is missing", where=path, hint=hint)


def write_csv(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table whole or not at all. Text that a spreadsheet would run gets a leading `'`."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in itertools.chain([header], rows))


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _split_unit(text: str) -> tuple[str, float | None]:
    """A cell's number, and the unit of time that follows it if one does."""
    match = _NUMBER_AND_UNIT.fullmatch(text)
    unit_ns = time_unit_ns(column_name(match[2])) if match else None
    return (match[1], unit_ns) if match and unit_ns else (text, None)


def _parse_number(text: str, decimal_mark: str) -> float:
    """NaN if `text` is no number."""
    other_mark = "," if decimal_mark == "." else "."
    ungrouped = re.sub(rf"(?<=\d)[{other_mark} '\xa0\u202f](?=\d{{3}}(?!\d))", "", text)
    try:
        return math.nan if other_mark in ungrouped else float(ungrouped.replace(decimal_mark, "."))
    except ValueError:
        return math.nan


def _rows(path: StrPath, text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are neither blank nor comments."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            trimmed = [cell.strip() for cell in cells]
            if any(trimmed) and not trimmed[0].startswith("# "):
                yield Row(reader.line_num, trimmed)
    except csv.Error as error:
        raise BadInput(f"not valid CSV: {error}", where=f"{path}:{reader.line_num}") from None


def _fitted(path: StrPath, row: Row, width: int) -> Row:
    if any(row.cells[width:]):
        raise BadInput(
            f"the row has {len(row.cells)} cells, but the header has {width}",
            where=f"{path}:{row.line}",
            hint="put quotes round any cell that holds the separator, such as a decimal comma",
        )
    return Row(row.line, row.cells[:width] + [""] * (width - len(row.cells)))
