"""CSV files as spreadsheets save them, and CSV files that are safe to open in one."""

from __future__ import annotations

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hal.errors import BadInput
from hal.io.files import StrPath, read_text, replacing
from hal.io.headings import Heading
from hal.io.units import DURATION

MAX_CSV_BYTES = 1 << 26

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_LONGEST_TIME_NS = 1e100
"""Far beyond any clock, but sums and differences cannot overflow."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER_AND_UNIT = re.compile(r"(.{0,40}\d)\s*([^\W\d_]+)")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Reading(NamedTuple):
    """Which column of a file was taken for its times, for the user to check."""

    file: str
    column: str
    unit: str

    def __str__(self) -> str:
        return f"{self.file}: read the column `{self.column}` as {self.unit}"


class Times(NamedTuple):
    numbers: list[float]
    unit_ns: float
    reading: Reading


@dataclass(frozen=True)
class Table:
    """The rows below a header. Cells are trimmed, and every row has one for each column."""

    path: StrPath
    headings: list[Heading]
    rows: list[Row]
    delimiter: str

    def where(self, row: Row) -> str:
        return f"{self.path}:{row.line}"

    def column(self, name: str) -> Heading:
        """The column that a user names."""
        found = [heading for heading in self.headings if heading.text == name]
        found = found or [heading for heading in self.headings if heading.is_named(name)]
        if len(found) != 1:
            problem = "several columns are" if found else "no column is"
            hint = f"the columns are {', '.join(str(h) for h in self.headings if h.text)}"
            raise BadInput(f"{problem} named `{name}`", where=self.path, hint=hint)
        return found[0]

    def texts(self, heading: Heading) -> list[str]:
        position = self.headings.index(heading)
        return [row.cells[position] for row in self.rows]

    def has_units(self, heading: Heading) -> bool:
        """Whether a unit of time follows the column's first number."""
        return _split_unit(next(filter(None, self.texts(heading)), ""))[1] is not None

    def times(self, heading: Heading) -> Times:
        """A column of times, whose unit ends each cell or else the heading."""
        cells = [_split_unit(text) for text in self.texts(heading)]
        units = [own_unit or heading.unit or "" for _, own_unit in cells]
        sizes_ns = [DURATION.units.get(unit, 0) for unit in units]
        is_fine_unit = any(0 < size_ns < 1e6 for size_ns in sizes_ns)
        numbers = self._numbers(heading.text, [text for text, _ in cells], is_fine_unit)
        if "" in units:
            row = units.index("")
            raise BadInput(
                f"{heading.text} `{cells[row][0]}` has no unit",
                where=self.where(self.rows[row]),
                hint="end the heading with whichever is right of (s), (ms), (us) and (ns)",
            )
        unit_ns = min(sizes_ns)
        numbers = [n * (size_ns / unit_ns) for n, size_ns in zip(numbers, sizes_ns, strict=True)]
        for line, (text, _), number in zip(self.rows, cells, numbers, strict=True):
            if abs(number * unit_ns) > _LONGEST_TIME_NS:
                raise BadInput(f"{heading.text} `{text[:40]}` is too large", where=self.where(line))
        return Times(numbers, unit_ns, self.reading(heading, " and ".join(dict.fromkeys(units))))

    def numbers(self, heading: Heading) -> list[float]:
        return self._numbers(heading.text, self.texts(heading), often_whole=False)

    def counts(self, heading: Heading) -> list[float]:
        """A column that should be whole, in which `1,024` can only be a thousand and more."""
        texts = self.texts(heading)
        grouped = set(filter(_COULD_BE_THOUSANDS.fullmatch, texts))
        if any(not text.endswith("000") for text in grouped):
            texts = [text[:-4] + text[-3:] if text in grouped else text for text in texts]
        return self._numbers(heading.text, texts, often_whole=True)

    def reading(self, heading: Heading, unit: str) -> Reading:
        return Reading(Path(self.path).name, heading.text, unit)

    def _numbers(self, heading: str, texts: list[str], often_whole: bool) -> list[float]:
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


def read_csv(path: StrPath, fitness: Callable[[list[Heading]], int], expected: str) -> Table:
    """Read the table below the first of the rows that are fittest to be its header.

    A title can look like a header too, though less so. A `fitness` of 0 rules a row out, and
    `expected` describes the header, for the message when none is left.
    """
    text = read_text(path, MAX_CSV_BYTES)
    best, header = 0, None
    for delimiter in _DELIMITERS:
        # With the wrong delimiter, a stray quote can take in the rest of the file.
        with suppress(BadInput):
            for row in itertools.islice(_rows(path, text, delimiter), _MAX_LINES_ABOVE_HEADER):
                splits_otherwise = len(row.cells) == 1 and set(row.cells[0]) & set(_DELIMITERS)
                headings = [Heading.of(cell) for cell in row.cells]
                if not splits_otherwise and fitness(headings) > best:
                    best, header = fitness(headings), (row.line, headings, delimiter)
    if header is None:
        hint = f"one of the first {_MAX_LINES_ABOVE_HEADER} rows should have {expected}"
        raise BadInput("the header row is missing", where=path, hint=hint)
    line, headings, delimiter = header
    below = (row for row in _rows(path, text, delimiter) if row.line > line)
    return Table(path, headings, [_fitted(path, row, len(headings)) for row in below], delimiter)


def write_csv(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table whole or not at all. Text that a spreadsheet would run gets a leading `'`."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(map(_inert, row) for row in itertools.chain([header], rows))


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _split_unit(text: str) -> tuple[str, str | None]:
    """A cell's number, and the unit of time that follows it if one does."""
    match = _NUMBER_AND_UNIT.fullmatch(text)
    unit = re.sub("[\xb5\u03bc]", "u", match[2].lower()) if match else None
    return (match[1], unit) if match and unit in DURATION.units else (text, None)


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
