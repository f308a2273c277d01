"""When a stream's requests arrive: the `arrival:` section of a scenario."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from drivers.config.csv_files import Table, read_csv
from drivers.config.fields import Count, Text
from drivers.config.units import DURATION, FREQUENCY, Duration, Fraction
from hal.errors import BadInput
from hal.files import StrPath
from hal.formats.documents import FieldError, Record, named, parsed_by

Times = NDArray[np.int64]

_BLOCK = 4096
_TIME_COLUMNS = {
    f"{name}_{unit}": DURATION.units[unit]
    for name in ("time", "timestamp", "arrival")
    for unit in ("ns", "us", "ms", "s")
}
_DATE_COLUMN = "timestamp"


def _rate_or_period(value: object) -> float:
    try:
        period_ns = DURATION.parse(value)
    except BadInput:
        period_ns = 0
    return float(1e9 / period_ns if period_ns else FREQUENCY.parse(value))


Rate = Annotated[
    float, parsed_by(_rate_or_period, FREQUENCY.format, {"type": "string", "examples": ["30 Hz"]})
]
"""Hertz, which may be written as the time between arrivals."""


class MlPerf(StrEnum):
    SINGLE_STREAM = "single_stream"
    MULTI_STREAM = "multi_stream"
    SERVER = "server"
    OFFLINE = "offline"


_SAMPLES_A_QUERY = {MlPerf.MULTI_STREAM: 8, MlPerf.OFFLINE: 24_576}
_PATTERNS = ("periodic", "poisson", "closed_loop", "replay", "after", "mlperf")
_ONLY_WITH = {
    "jitter": ("periodic",),
    "think": ("closed_loop",),
    "probability": ("after",),
    "fan_out": ("after",),
    "mean_fan_out": ("after",),
    "burst": ("periodic", "poisson", "closed_loop", "replay", "mlperf"),
    "start": ("periodic", "poisson", "closed_loop", "replay"),
    "stop": ("periodic", "poisson", "closed_loop", "replay"),
}


class Arrival(Record):
    """Exactly one pattern, and the keys that go with it."""

    periodic: Rate | None = None
    jitter: Duration = 0
    """Each arrival is late by a uniformly random part of this."""
    poisson: Rate | None = None
    closed_loop: Count | None = None
    """The number of clients, each of which waits for its answer before it asks again."""
    think: Duration = 0
    replay: str | None = None
    after: Text | None = None
    """The stream whose completions set this one off."""
    probability: Fraction = 1
    fan_out: Count = 1
    mean_fan_out: Annotated[float, Field(gt=0, le=500)] | None = None
    """The mean of a Poisson number of requests for each completion."""
    mlperf: Annotated[MlPerf, named(MlPerf)] | None = None
    burst: Count | None = None
    """How many requests arrive together."""
    start: Duration = 0
    stop: Duration | None = None

    @property
    def requests_at_once(self) -> int:
        return self.burst or (_SAMPLES_A_QUERY.get(self.mlperf, 1) if self.mlperf else 1)

    @property
    def clients(self) -> int | None:
        is_loop = self.mlperf in (MlPerf.SINGLE_STREAM, MlPerf.MULTI_STREAM)
        return 1 if is_loop else self.closed_loop

    def end_ns(self, duration_ns: int) -> int:
        return duration_ns if self.stop is None else min(self.stop, duration_ns)

    @model_validator(mode="after")
    def _check(self) -> Self:
        chosen = [name for name in _PATTERNS if getattr(self, name) is not None]
        if len(chosen) != 1:
            found = f"has {' and '.join(chosen)}" if chosen else "has no pattern"
            raise FieldError(found, f"give exactly one of {', '.join(_PATTERNS)}")
        for key, patterns in _ONLY_WITH.items():
            if key in self.model_fields_set and chosen[0] not in patterns:
                raise FieldError(f"does not go with `{chosen[0]}`", below=(key,))
        if self.periodic and self.jitter > 1e9 / self.periodic:
            raise FieldError("is longer than the period", below=("jitter",))
        if self.mean_fan_out and "fan_out" in self.model_fields_set:
            raise FieldError("give `fan_out` or `mean_fan_out`, not both")
        if self.stop is not None and self.stop <= self.start:
            raise FieldError("is not after `start`", below=("stop",))
        return self


def periodic_times(
    rate_hz: float, jitter_ns: int, generator: np.random.Generator
) -> Iterator[NDArray[Any]]:
    """Blocks of times. Each is worked out from its number, so that rounding does not add up."""
    for first in itertools.count(0, _BLOCK):
        times = np.arange(first, first + _BLOCK) * (1e9 / rate_hz)
        yield times + generator.uniform(0, jitter_ns, _BLOCK) if jitter_ns else times


def poisson_times(rate_hz: float, generator: np.random.Generator) -> Iterator[NDArray[Any]]:
    last_ns = 0.0
    while True:
        times = last_ns + np.cumsum(generator.standard_exponential(_BLOCK)) * (1e9 / rate_hz)
        last_ns = times[-1]
        yield times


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


def _numbers_ns(table: Table, column: str) -> NDArray[Any]:
    times, unit_ns = np.array(table.numbers(column)), _TIME_COLUMNS[column]
    if times.min() < 0:
        raise BadInput("a time cannot be negative", where=table.where(table.rows[times.argmin()]))
    # No scenario lasts that long, so these are a clock's readings, such as Unix time.
    if times.min() > DURATION.largest / unit_ns:
        times -= times.min()
    return np.asarray(np.minimum(times, DURATION.largest) * unit_ns)


def _dates_ns(table: Table) -> NDArray[Any]:
    dates: list[datetime] = []
    for row, text in zip(table.rows, table.texts(_DATE_COLUMN), strict=True):
        try:
            dates.append(datetime.fromisoformat(text if "-" in text else ""))
            dates[-1] - dates[0]  # Fails if only one of them has a time zone.
        except (ValueError, TypeError):
            raise BadInput(
                f"`{text[:40]}` is not a date and time like the others, or 2024-05-01T12:00:00.250",
                where=table.where(row),
                hint="if the column holds numbers, name their unit, as in `time_ms`",
            ) from None
    first = min(dates)
    return np.array([(date - first).total_seconds() * 1e9 for date in dates])
