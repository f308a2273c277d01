"""Reading the CSV file of arrival times that a stream replays."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from hal import BadInput
from hal.io.csv_files import Table, read_csv
from hal.io.files import StrPath
from hal.io.units import DURATION

Times = NDArray[np.int64]

_TIME_COLUMNS = {
    f"{name}_{unit}": DURATION.units[unit]
    for name in ("time", "timestamp", "arrival")
    for unit in ("ns", "us", "ms", "s")
}
_DATE_COLUMN = "timestamp"


def read_replay(path: StrPath) -> Times:
    """The arrival times in a CSV file, in order. Dates are counted from the earliest."""
    table = read_csv(
        path,
        lambda columns: any(name in _TIME_COLUMNS or name == _DATE_COLUMN for name in columns),
        "a column named `time_s`, `time_ms`, `time_us` or `time_ns`, or `timestamp` for dates",
    )
    if not table.rows:
        raise BadInput("there are no arrivals below the header", where=path)
    column = next((name for name in table.columns if name in _TIME_COLUMNS), None)
    times_ns = _dates_ns(table) if column is None else _numbers_ns(table, column)
    return np.sort(np.rint(np.minimum(times_ns, DURATION.largest)).astype(np.int64))


def _numbers_ns(table: Table, column: str) -> NDArray[np.float64]:
    times, unit_ns = np.array(table.numbers(column)), _TIME_COLUMNS[column]
    if times.min() < 0:
        where = table.where(table.rows[times.argmin()])
        raise BadInput(
            "a time cannot be negative", where=where, hint="count the times from the first arrival"
        )
    # No scenario lasts that long, so these are a clock's readings, such as Unix time.
    if times.min() > DURATION.largest / unit_ns:
        times -= times.min()
    return np.asarray(np.minimum(times, DURATION.largest) * unit_ns)


def _dates_ns(table: Table) -> NDArray[np.float64]:
    dates: list[datetime] = []
    for row, text in zip(table.rows, table.texts(_DATE_COLUMN), strict=True):
        date = _date(text, table.where(row))
        if dates and (date.tzinfo is None) != (dates[0].tzinfo is None):
            hint = "give every row a time zone, or none"
            raise BadInput("only some dates have a time zone", where=table.where(row), hint=hint)
        dates.append(date)
    first = min(dates)
    return np.array([(date - first).total_seconds() * 1e9 for date in dates])


def _date(text: str, where: str) -> datetime:
    # Without its dashes, a date such as 20240501 cannot be told from a count of some unit.
    if "-" in text:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    raise BadInput(
        f"`{text[:40]}` is not a date and time, as in 2024-05-01T12:00:00.250",
        where=where,
        hint="write dates in that form, or give numbers a column with their unit, as in `time_ms`",
    )
