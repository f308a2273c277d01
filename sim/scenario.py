"""The scenario file."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from drivers.config.fields import OneOrMore, Positive, Text
from drivers.config.units import Duration, Fraction
from drivers.simulated.platform import Platform, check_name
from hal.enums import ExecutionPreference, Priority
from hal.errors import BadInput
from hal.formats.documents import FieldError, KeyPath, Record, named
from hal.runtime.options import MAX_RETRIES, FallbackMode, Recovery
from sim.arrivals import Arrival, MlPerf
from sim.limits import MAX_REPLICATIONS
from sim.metrics import DEVICE_METRICS, Metric, stream_metrics

PositiveDuration = Annotated[Duration, Positive]


class DropRule(StrEnum):
    NEVER = "never"
    LATE = "late"
    """Drop a request whose deadline has passed when a step of it would start."""
    STALE = "stale"
    """Drop a request that has not started when a newer one arrives."""


class Stream(Record):
    """Requests for one model. The keys from `devices` to `watchdog` are the runtime's options."""

    model: str
    arrival: Arrival
    deadline: PositiveDuration | None = None
    drop: Annotated[DropRule, named(DropRule)] = DropRule.NEVER

    devices: OneOrMore[Text] | None = None
    placement: str | None = None
    fallback: Annotated[FallbackMode, named(FallbackMode)] | None = None
    custom: str | None = None
    pins: dict[str, Text] = Field(default_factory=dict)
    relaxed: bool = False
    preference: Annotated[ExecutionPreference, named(ExecutionPreference)] = (
        ExecutionPreference.FAST_SINGLE_ANSWER
    )
    priority: Annotated[Priority, named(Priority)] = Priority.MEDIUM
    recovery: Annotated[Recovery, named(Recovery)] = Recovery.AUTO
    retries: Annotated[int, Field(ge=0, le=MAX_RETRIES)] = 0
    backoff: Duration = 0
    watchdog: PositiveDuration | None = None

    scheduler: str | None = None
    cold_start: bool | None = None
    verify: Fraction = 0
    """The share of requests whose tensors are computed and checked."""

    @model_validator(mode="wrap")
    @classmethod
    def _point_to_arrival(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        for key in given if isinstance(given, dict) else ():
            if key in Arrival.model_fields or key in ("rate", "fps", "period"):
                hint = "timing goes under `arrival`, as in `arrival: {periodic: 30 fps}`"
                raise FieldError(f"unknown key `{key}`", hint, (key,))
        return validate(given)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.deadline is None and self.drop is DropRule.LATE:
            raise FieldError("nothing is late without a `deadline`", below=("drop",))
        if self.deadline is None and self.arrival.mlperf is MlPerf.SERVER:
            raise FieldError("the server pattern needs a `deadline` as its latency bound")
        return self


class Bounds(Record):
    min: Any = None
    max: Any = None


class Expectation(NamedTuple):
    """Bounds on one metric of one stream or device, in the unit of the results."""

    section: str
    name: str
    metric_name: str
    metric: Metric
    min: float | None
    max: float | None


class Scenario(Platform):
    """A platform, the work that it is given, and what is expected of it."""

    duration: PositiveDuration
    warm_up: Duration = 0
    """What arrives in this first part of the duration is simulated, but not counted."""
    replications: Annotated[int, Field(ge=1, le=MAX_REPLICATIONS)] = 1
    streams: dict[str, Stream]
    expect: dict[str, dict[str, Bounds]] = Field(default_factory=dict)

    scheduler: str | None = None
    cold_start: bool = False
    compile_cache: bool = False
    """Whether the compilation cache already has every model."""
    estimate_error: Fraction = 0
    """The spread of the error in the costs that placements and schedulers are told."""

    @property
    def server_stream(self) -> str | None:
        """The stream whose highest rate is to be searched for."""
        return next(self._server_streams(), None)

    def expectations(self) -> list[Expectation]:
        """Those in `expect`. A stream that is verified also expects no wrong output."""
        wanted = {name: dict(bounds) for name, bounds in self.expect.items()}
        for name, stream in self.streams.items():
            if stream.verify:
                wanted.setdefault(name, {}).setdefault("wrong_outputs", Bounds(max=0))
        return [
            self._expectation(name, metric, bounds)
            for name, metrics in wanted.items()
            for metric, bounds in metrics.items()
        ]

    def metrics_of(self, name: str) -> dict[str, tuple[str, Metric]]:
        """The metrics of a stream or a device, each with its section of the results."""
        found: dict[str, tuple[str, Metric]] = {}
        if name in self.devices:
            found |= {key: ("devices", metric) for key, metric in DEVICE_METRICS.items()}
        if name in self.streams:
            found |= {key: ("streams", m) for key, m in stream_metrics(self.devices).items()}
        return found

    def _expectation(self, name: str, metric_name: str, bounds: Bounds) -> Expectation:
        path = ("expect", name, metric_name)
        check_name("stream or device", name, [*self.streams, *self.devices], path[:2])
        check_name("metric", metric_name, self.metrics_of(name), path)
        section, metric = self.metrics_of(name)[metric_name]
        low, high = (_bound(metric, getattr(bounds, key), (*path, key)) for key in ("min", "max"))
        if low is None and high is None:
            raise FieldError("needs a `min` or a `max`", below=path)
        if low is not None and high is not None and low > high:
            raise FieldError("`min` is more than `max`", below=path)
        return Expectation(section, name, metric_name, metric, low, high)

    def _server_streams(self) -> Iterator[str]:
        return (n for n, stream in self.streams.items() if stream.arrival.mlperf is MlPerf.SERVER)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.streams:
            raise FieldError("there is no stream to simulate", below=("streams",))
        if self.warm_up >= self.duration:
            raise FieldError("leaves nothing of the `duration`", below=("warm_up",))
        if len(servers := list(self._server_streams())) > 1:
            message = "only one stream's rate can be searched for"
            raise FieldError(message, below=("streams", servers[1], "arrival"))
        for name in self.streams:
            self._check_triggers(name)
        self.expectations()
        return self

    def _check_triggers(self, name: str) -> None:
        chain = [name]
        while (parent := self.streams[chain[-1]].arrival.after) is not None:
            path = ("streams", chain[-1], "arrival", "after")
            check_name("stream", parent, self.streams, path)
            if parent in chain:
                cycle = " after ".join([*chain[chain.index(parent) :], parent])
                raise FieldError(f"the triggers go round in a cycle: {cycle}", below=path)
            chain.append(parent)


def _bound(metric: Metric, value: object, path: KeyPath) -> float | None:
    try:
        return None if value is None else metric.unit.parse(value)
    except BadInput as error:
        raise FieldError(error.message, error.hint, path) from None
