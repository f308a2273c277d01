"""Reading the CSV file of arrival times that a stream replays."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hal import BadInput
from hal.io.csv_files import Reading, Table, Times, read_csv
from hal.io.files import StrPath
from hal.io.headings import Heading
from hal.io.units import DURATION

_ARRIVAL = frozenset({"arrival", "arrivals", "arrived"})
_STAMP = frozenset({"timestamp", "timestamps", "stamp", "ts", "uptime", "datetime", "epoch"})
_CLOCK = _ARRIVAL | _STAMP | {"time", "times", "t", "start", "offset", "date"}
# Any other word, as in `response time` or `inter-arrival`, may make it a length of time.
_HARMLESS = frozenset(
    {"at", "in", "of", "since", "boot", "unix", "utc", "request", "frame", "event", "capture"}
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_SUMMARY = re.compile(r"(grand )?(total|sum|mean|average):?", re.IGNORECASE)
_OTHERWISE = "write a date as in 2024-05-01T12:00:00.250, or name other times with `column`"
_SAME_CLOCK_NS = 1e6
_UNIX = frozenset({"unix", "epoch", "utc"})
_UPTIME = frozenset({"uptime", "boot"})
_UNIX_TIMES_NS = (1.2e18, 2.2e18)
"""From 2008 to 2039."""
_LONG_GAP_NS = 10e9
"""Shorter gaps, read in too fine a unit, would be over 100 arrivals a second."""
_MANY_TURNS = 0.2
_COUNTS = frozenset({"requests", "count", "request count", "num requests", "hits", "queries"})


class Replay(NamedTuple):
    times_ns: NDArray[np.int64]
    """In order."""
    reading: Reading
    rebased: bool
    """Whether they are counted from the earliest, as otherwise none would be in the run."""
    doubts: tuple[str, ...]
    """Signs that the file means something else."""


def read_replay(path: StrPath, length_ns: float, column: str | None = None) -> Replay:
    """The arrivals of a stream that runs for `length_ns`. Dates are counted from the earliest."""
    usual = (
        "a column of times since the start, in s, ms, us or ns, such as `time_ms` or "
        "`Arrival time (s)`; name any other with `column`"
    )
    expected = f"the column `{column}`" if column else usual
    table = read_csv(path, lambda headings: max(_fitness(h, column) for h in headings), expected)
    if not table.rows:
        raise BadInput("there are no arrivals below the header", where=path)
    if _SUMMARY.fullmatch(table.rows[-1].cells[0]):
        message = f"`{table.rows[-1].cells[0]}` is no arrival"
        raise BadInput(message, where=table.where(table.rows[-1]), hint="remove the row")
    heading = table.column(column) if column else _choose(table)
    numbers, unit_ns, reading = _times(table, heading)
    times = np.array(numbers)
    if times.min() < 0:
        where = table.where(table.rows[times.argmin()])
        hint = "count the times from the first arrival"
        raise BadInput("a time cannot be negative", where=where, hint=hint)
    doubts = (*_unix_time_doubts(table, heading, times, unit_ns), *_doubts(table, times, heading))
    # These are a clock's readings, such as uptime or Unix time.
    rebased = bool(times.min() >= length_ns / unit_ns > 0)
    if rebased:
        times -= times.min()
    times_ns = np.minimum(times, DURATION.largest / unit_ns) * unit_ns
    return Replay(np.sort(np.rint(times_ns).astype(np.int64)), reading, rebased, doubts)


def _unix_time_doubts(
    table: Table, heading: Heading, times: NDArray[np.float64], unit_ns: float
) -> Iterator[str]:
    """Unix time in another unit than the heading's would be replayed far too fast or too slowly.

    In too fine a unit, the same numbers could be an uptime: 1,700,000,000 ms is 20 days.
    """
    earliest_ns, latest_ns = _UNIX_TIMES_NS
    for unit in ("s", "ms", "us", "ns"):
        size_ns = DURATION.units[unit]
        fits = earliest_ns / size_ns <= times.min() and times.max() <= latest_ns / size_ns
        if not fits or size_ns == unit_ns or _UPTIME.intersection(heading.words):
            continue
        doubt = f"{heading} looks like Unix time in {unit}, which is not the unit that it names"
        is_too_dense = 0 < np.ptp(times) * size_ns / len(times) < _LONG_GAP_NS
        if size_ns < unit_ns or is_too_dense or _UNIX.intersection(heading.words):
            hint = f"call it `timestamp_{unit}`; or if its unit is right, put `uptime` in its name"
            raise BadInput(doubt, where=table.where(table.rows[0]), hint=hint)
        if size_ns == 1000 * unit_ns:
            yield doubt


def _doubts(table: Table, times: NDArray[np.float64], column: Heading) -> Iterator[str]:
    changes = np.diff(times)
    turns = min(np.count_nonzero(changes < 0), np.count_nonzero(changes > 0))
    if turns >= max(len(times) * _MANY_TURNS, 2):
        yield f"{column} goes up and down all through the file, so it may hold durations"
    for heading in table.headings:
        if " ".join(heading.words) in _COUNTS and set(table.texts(heading)) != {"1"}:
            yield f"each row is replayed as one request, whatever {heading} says"


def _fitness(heading: Heading, column: str | None) -> int:
    """A title may well be `Arrival times`, but is seldom `timestamp`, and seldom has a unit."""
    if column:
        return 2 if heading.is_named(column) else int(_is_clock(heading))
    return _is_clock(heading) * (1 + (len(heading.words) == 1) + 2 * bool(heading.unit))


def _is_clock(heading: Heading) -> bool:
    words = set(heading.words)
    return not _CLOCK.isdisjoint(words) and words <= _CLOCK | _HARMLESS and not heading.is_rate


def _choose(table: Table) -> Heading:
    """The column of arrivals. A log's `time_ms` is as often how long a request took."""
    clocks = [h for h in table.headings if _is_clock(h) or _has_dates(table, h)]
    # One that never changes, such as the day of the recording, tells of no arrival.
    clocks = [h for h in clocks if len(set(table.texts(h))) > 1] or clocks
    clocks.sort(
        key=lambda h: (not h.unit, h.words not in (("time",), ("timestamp",), ("arrival",)))
    )
    if len(clocks) == 1:
        return clocks[0]
    spans: dict[Heading, NDArray[np.float64]] = {}
    for heading in clocks:
        with suppress(BadInput):
            numbers, unit_ns, _ = _times(table, heading)
            spans[heading] = (np.array(numbers) - numbers[0]) * unit_ns
    if (first := spans.get(clocks[0])) is not None:
        # A rival that cannot be read is passed over only for times that advance as a clock's do.
        is_checked = len(spans) == len(clocks) or _in_order(first)
        if is_checked and all(_agree(first, other) for other in spans.values()):
            return clocks[0]

    named = [h for h in clocks if not _ARRIVAL.isdisjoint(h.words)]
    if not named and not any(h.words == ("time",) and _in_order(spans[h]) for h in spans):
        named = [h for h in clocks if not _STAMP.isdisjoint(h.words)]
    if len(named) != 1:
        raise BadInput(
            f"several columns could hold the arrivals: {', '.join(map(str, clocks))}",
            where=table.path,
            hint="beside `replay`, name the right one with `column: NAME`",
        )
    return named[0]


def _agree(first_ns: NDArray[np.float64], other_ns: NDArray[np.float64]) -> bool:
    """Whether two columns read one clock, of which the other may give only whole seconds."""
    is_coarse = not (other_ns % 1e9).any() and _in_order(first_ns)
    return bool(np.abs(first_ns - other_ns).max() <= (1e9 if is_coarse else _SAME_CLOCK_NS))


def _in_order(times_ns: NDArray[np.float64]) -> bool:
    return bool((np.diff(times_ns) >= 0).all())


def _has_dates(table: Table, heading: Heading) -> bool:
    return bool(_DATE.match(table.texts(heading)[0]))


def _times(table: Table, heading: Heading) -> Times:
    if not _has_dates(table, heading):
        try:
            return table.times(heading)
        except BadInput as error:
            if not heading.unit:
                error.hint = f"{error.hint}; {_OTHERWISE}"
            raise
    dates: list[datetime] = []
    for row, text in zip(table.rows, table.texts(heading), strict=True):
        date = _date(text, table.where(row))
        if dates and (date.tzinfo is None) != (dates[0].tzinfo is None):
            hint = "give every row a time zone, or none"
            raise BadInput("only some dates have a time zone", where=table.where(row), hint=hint)
        dates.append(date)
    first = min(dates)
    seconds = [(date - first).total_seconds() for date in dates]
    return Times(seconds, 1e9, table.reading(heading, "dates"))


def _date(text: str, where: str) -> datetime:
    # A day alone is no moment: its time of day is likely in another column.
    if _DATE.match(text) and not _DATE.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text.replace(" UTC", "Z"))
    message = f"`{text[:40]}` is not a date and time"
    raise BadInput(message, where=where, hint=_OTHERWISE)
