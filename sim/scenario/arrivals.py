"""When a stream's requests arrive: the `arrival:` section of a scenario."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ModelWrapValidatorHandler, model_validator

from hal import BadInput
from hal.io.fields import Count, Text
from hal.io.records import FieldError, Record, named, parsed_by
from hal.io.units import DURATION, FREQUENCY, Duration, Fraction

TimeBlock = NDArray[np.number]
"""Successive arrival times in nanoseconds, counted from the stream's start."""

_BLOCK = 4096
_FIRST_FEW = 256


def _rate_or_period(value: object) -> float:
    if not DURATION.is_unit_of(value):
        return float(FREQUENCY.parse(value))
    if period_ns := DURATION.parse(value):
        return float(1e9 / period_ns)
    raise BadInput("a period must be more than zero", hint="for work at once, use `burst`")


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
    "column": ("replay",),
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
    """Requests arrive evenly from time 0, at this rate or period: `30 Hz` or `33 ms`."""
    jitter: Duration = 0
    """With `periodic`, each arrival is late by a uniformly random part of this."""
    poisson: Rate | None = None
    """Requests arrive at random, at this mean rate."""
    closed_loop: Count | None = None
    """Requests come from this many clients. Each waits for its answer before it asks again."""
    think: Duration = 0
    """With `closed_loop`, a client's pause before it asks again."""
    replay: str | None = None
    """Requests arrive at the times in this CSV file."""
    column: Text | None = None
    """With `replay`, the heading of the column that holds the times."""
    after: Text | None = None
    """A request arrives whenever one of this other stream completes."""
    probability: Fraction = 1
    """With `after`, the share of completions that trigger anything."""
    fan_out: Count = 1
    """With `after`, how many requests each completion triggers."""
    mean_fan_out: Annotated[float, Field(gt=0, le=500)] | None = None
    """With `after`, the mean of a random (Poisson) number of them instead."""
    mlperf: Annotated[MlPerf, named(MlPerf)] | None = None
    """Requests arrive in one of MLPerf's patterns."""
    burst: Count | None = None
    """How many requests arrive together, under any pattern but `after`."""
    start: Duration = 0
    """When arrivals begin, under any pattern but `after` and `mlperf`."""
    stop: Duration | None = None
    """When they end, if that is before the end of the duration."""

    @property
    def requests_at_once(self) -> int:
        return self.burst or (_SAMPLES_A_QUERY.get(self.mlperf, 1) if self.mlperf else 1)

    @property
    def clients(self) -> int | None:
        """How many wait for their answers, or None if arrivals do not depend on answers."""
        is_loop = self.mlperf in (MlPerf.SINGLE_STREAM, MlPerf.MULTI_STREAM)
        return 1 if is_loop else self.closed_loop

    def end_ns(self, duration_ns: int) -> int:
        return duration_ns if self.stop is None else min(self.stop, duration_ns)

    @model_validator(mode="wrap")
    @classmethod
    def _ask_for_pattern(cls, given: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(given, str | int | float):
            hint = "write it as in `{periodic: 30 fps}` or `{poisson: 30 Hz}`"
            raise FieldError(f"`{given}` needs a pattern", hint)
        return validate(given)

    @model_validator(mode="after")
    def _check(self) -> Self:
        chosen = [name for name in _PATTERNS if getattr(self, name) is not None]
        if len(chosen) != 1:
            found = f"has {' and '.join(chosen)}" if chosen else "has no pattern"
            raise FieldError(found, f"give exactly one of {', '.join(_PATTERNS)}")
        for key, patterns in _ONLY_WITH.items():
            if key in self.model_fields_set and chosen[0] not in patterns:
                hint = f"it goes with {', '.join(patterns)}"
                raise FieldError(f"does not go with `{chosen[0]}`", hint, (key,))
        if self.periodic and self.jitter > 1e9 / self.periodic:
            raise FieldError("is longer than the period", below=("jitter",))
        if self.mean_fan_out and "fan_out" in self.model_fields_set:
            raise FieldError("give `fan_out` or `mean_fan_out`, not both")
        if self.stop is not None and self.stop <= self.start:
            raise FieldError("is not after `start`", below=("stop",))
        return self


def periodic_times(
    rate_hz: float, jitter_ns: int, generator: np.random.Generator
) -> Iterator[TimeBlock]:
    """Blocks of times. Each is worked out from its number, so that rounding does not add up."""
    edges = itertools.chain([0], itertools.count(_FIRST_FEW, _BLOCK))
    for first, last in itertools.pairwise(edges):
        times = np.arange(first, last) * (1e9 / rate_hz)
        yield times + generator.uniform(0, jitter_ns, len(times)) if jitter_ns else times


def poisson_times(rate_hz: float, generator: np.random.Generator) -> Iterator[TimeBlock]:
    """The first few come ahead of their block, as a slow stream may need no more."""
    gaps = generator.standard_exponential(_FIRST_FEW)
    yield gaps.cumsum() * (1e9 / rate_hz)
    gaps = np.append(gaps, generator.standard_exponential(_BLOCK - _FIRST_FEW))
    times = gaps.cumsum()[_FIRST_FEW:] * (1e9 / rate_hz)
    while True:
        yield times
        times = times[-1] + generator.standard_exponential(_BLOCK).cumsum() * (1e9 / rate_hz)
