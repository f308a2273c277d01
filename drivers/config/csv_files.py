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
from hal.files import StrPath, read_text, replacing

MAX_CSV_BYTES = 1 << 26

_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Row(NamedTuple):
    line: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """The rows below a header. Cells are trimmed, and every row has one for each column."""

    path: StrPath
    columns: list[str]
    """The header's names, as `column_name` spells them."""
    rows: list[Row]
    delimiter: str

    def where(self, row: Row) -> str:
        return f"{self.path}:{row.line}"

    def texts(self, column: str) -> list[str]:
        if self.columns.count(column) > 1:
            raise BadInput(f"two columns are named `{column}`", where=self.path)
        position = self.columns.index(column)
        return [row.cells[position] for row in self.rows]

    def numbers(self, column: str) -> list[float]:
        """A column of finite numbers, written with decimal points or with decimal commas."""
        texts = self.texts(column)
        decimal_mark = self._decimal_mark(column, texts)
        return [
            self._number(text, decimal_mark, row, column)
            for row, text in zip(self.rows, texts, strict=True)
        ]

    def _decimal_mark(self, column: str, texts: list[str]) -> str:
        """The mark that the column's own numbers show, or else the one that the delimiter does."""
        if not any("," in text for text in texts):
            return "."
        for text in texts:
            marks = re.findall("[.,]", text)
            if marks and marks.count(marks[-1]) == 1 and not _COULD_BE_THOUSANDS.fullmatch(text):
                return str(marks[-1])
        if self.delimiter == ";":
            return ","
        row, text = next(pair for pair in zip(self.rows, texts, strict=True) if "," in pair[1])
        raise BadInput(
            f"the comma in {column} `{text}` could mark decimals or thousands",
            where=self.where(row),
            hint="write numbers with a decimal point and no thousands separator",
        )

    def _number(self, text: str, decimal_mark: str, row: Row, column: str) -> float:
        grouping = "[, '\xa0\u202f]" if decimal_mark == "." else "[. '\xa0\u202f]"
        digits = re.sub(rf"(?<=\d){grouping}(?=\d{{3}}(?!\d))", "", text)
        try:
            mixed = decimal_mark == "," and "." in digits
            number = math.nan if mixed else float(digits.replace(decimal_mark, "."))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            found = f"is `{text[:40]}`" if text else "is empty"
            raise BadInput(f"{column} should be a number, but {found}", where=self.where(row))
        return number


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
                return Table(path, columns, body, delimiter)
    raise BadInput("the header row is missing", where=path, hint=f"it should have {expected}")


def write_csv(path: StrPath, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table whole or not at all. Text that a spreadsheet would run gets a leading `'`."""
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [f"'{c}" if isinstance(c, str) and c.startswith(_FORMULA_STARTS) else c for c in row]
            for row in itertools.chain([header], rows)
        )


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
