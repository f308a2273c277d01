"""The device file."""

from __future__ import annotations

from enum import StrEnum
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from drivers.simulated.cost import Datasheet, Latency, Precision, typical_chip
from drivers.simulated.spec.support import Supports
from hal import Arithmetic, BadInput, DeviceStatus, DeviceType, FeatureLevel, Layout, OperandType
from hal.enums import CPU
from hal.io.fields import Factor, Format, OneOrMore, Positive, Text
from hal.io.records import FieldError, KeyPath, Record, named, parsed_by
from hal.io.units import (
    Bytes,
    Duration,
    Fraction,
    Power,
    Temperature,
    TemperatureDifference,
    ThermalResistance,
)
from hal.names import parse_enum, suggest
from hal.runtime.planning import RUNTIMES, runtime_named

MAX_CORES = 1024


def _feature_level(value: object) -> FeatureLevel:
    """A level is written as its number (4), its code (30) or its name."""
    is_ordinal = isinstance(value, int) and value <= len(FeatureLevel)
    return parse_enum(FeatureLevel, f"FEATURE_LEVEL_{value}" if is_ordinal else value)


_Level = Annotated[
    FeatureLevel,
    parsed_by(_feature_level, lambda level: level.name, {"type": ["integer", "string"]}),
]


def _runtime_name(value: object) -> str:
    if runtime := runtime_named(str(value)):
        return runtime
    raise BadInput(f"unknown runtime `{value}`", hint=suggest(str(value), RUNTIMES))


_RuntimeName = Annotated[
    str, parsed_by(_runtime_name, str, {"type": "string", "examples": list(RUNTIMES)})
]


class Compute(Record):
    """What produces the device's tensors: the reference driver, unless `driver` names another."""

    driver: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for `driver`."""
    isolated: bool = False
    """Whether `driver` runs in a child process, which is restarted after a crash or a hang."""
    timeout: Annotated[Duration, Positive] = 60_000_000_000
    """The real time after which an isolated driver counts as hung."""
    arithmetic: Annotated[Arithmetic, named(Arithmetic)] | None = None
    float16: bool = False
    """Whether relaxed models are computed in float16."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.options and not self.driver:
            raise FieldError("there is no `driver` to take them", below=("options",))
        if self.isolated and self.driver in (None, CPU):
            raise FieldError("needs a `driver` other than the reference one", below=("isolated",))
        if "timeout" in self.model_fields_set and not self.isolated:
            hint = "add `isolated: true`"
            raise FieldError("only an isolated driver can be stopped", hint, ("timeout",))
        return self


class RelativeCost(Record):
    """Cost beside the CPU's 1.0."""

    exec_time: Factor
    power_usage: Factor = 1.0


class DeclaredCapabilities(RelativeCost):
    """What Android's placement is told, where that should not follow from the costs."""

    types: dict[Annotated[OperandType, named(OperandType)], RelativeCost] = Field(
        default_factory=dict
    )
    relaxed: RelativeCost | None = None


class Availability(Record):
    status: Annotated[DeviceStatus, named(DeviceStatus)] = DeviceStatus.AVAILABLE
    mean_uptime: Annotated[Duration, Positive] | None = None
    """Makes the device crash at random, after exponentially distributed times."""
    restart: Duration = 0
    watchdog: Annotated[Duration, Positive] | None = None


class Distribution(StrEnum):
    LOGNORMAL = "lognormal"
    EXPONENTIAL = "exponential"


class Noise(Record):
    """Each step's time is multiplied by a random factor of mean 1, and rarely by more."""

    distribution: Annotated[Distribution, named(Distribution)] = Distribution.LOGNORMAL
    spread: Fraction = 0
    """The standard deviation of a log-normal factor."""
    tail_probability: Fraction = 0
    tail_factor: Factor = 3

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.spread and self.distribution is Distribution.EXPONENTIAL:
            raise FieldError("an exponential factor's spread is always 100%", below=("spread",))
        return self


class WakeUp(Record):
    after_idle: Duration
    takes: Duration


class PowerDraw(Record):
    active: Power
    """With one core at work. Each further one adds `active - idle`."""
    idle: Power = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.idle > self.active:
            raise FieldError("is more than the active power", below=("idle",))
        return self


class Throttle(Record):
    above: Temperature
    speed: Annotated[Fraction, Positive]
    power: Fraction | None = None
    """The share of the power above idle that is left: by default, the square of `speed`."""


class Thermal(Record):
    """The temperature tends to `ambient + resistance * power`."""

    resistance: ThermalResistance
    time_constant: Annotated[Duration, Positive]
    ambient: Temperature = 25
    throttle: OneOrMore[Throttle] = ()
    hysteresis: TemperatureDifference = 2

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(low.above >= high.above for low, high in pairwise(self.throttle)):
            raise FieldError("list the steps from the coolest to the hottest", below=("throttle",))
        return self


class Scheduling(StrEnum):
    PRIORITY = "priority"
    FIFO = "fifo"
    DEADLINE = "deadline"


class Identity(Record):
    """What a device is called and what it takes, be it simulated or behind commands."""

    format: Format = 1
    extends: str | None = None
    name: Text | None = None
    description: Text = ""
    type: Annotated[DeviceType, named(DeviceType)] | None = None
    version: Text | None = None
    runtime: _RuntimeName | None = None
    feature_level: _Level | None = None
    layout: Annotated[Layout, named(Layout)] | None = None

    supports: Supports = Field(default_factory=Supports)


class Device(Identity):
    """A simulated device. Identity that is left out is that of its computing driver."""

    compute: Compute = Field(default_factory=Compute)
    datasheet: Datasheet | None = None
    """Peak figures, from which the costs that `latency` does not state are derived."""
    latency: Latency = Field(default_factory=Latency)
    capabilities: DeclaredCapabilities | None = None
    availability: Availability = Field(default_factory=Availability)

    cached_compile: Fraction = 0.1
    """The share of the compile time that is left when the compilation cache has the model."""
    memory_limit: Bytes | None = None
    """The most weights that the prepared models may hold together."""
    noise: Noise | None = None
    wake_up: WakeUp | None = None
    power: PowerDraw | None = None
    thermal: Thermal | None = None

    cores: Annotated[int, Field(ge=1, le=MAX_CORES)] = 1
    scheduling: Annotated[Scheduling, named(Scheduling)] = Scheduling.PRIORITY
    preemption: bool = False
    queue_limit: Annotated[int, Field(ge=0)] | None = None

    measured: OneOrMore[str] = ()
    """The keys whose values in this file were measured. Results list others as assumed."""
    derived: OneOrMore[str] = ()
    """The keys whose values in this file follow from what the vendor has published."""

    @model_validator(mode="before")
    @classmethod
    def _spread_single_rate(cls, data: Any) -> Any:
        """One rate for everything also replaces what a data sheet gives for every precision."""
        latency = data.get("latency") if isinstance(data, dict) and "datasheet" in data else None
        if isinstance(latency, dict) and isinstance(rate := latency.get("rates"), str):
            return data | {"latency": latency | {"rates": dict.fromkeys(Precision, rate)}}
        return data

    @model_validator(mode="after")
    def _derive_costs(self) -> Self:
        if self.datasheet:
            vars(self)["latency"] = self.datasheet.costs(typical_chip(self.type), self.latency)
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.thermal and not self.power:
            raise FieldError("heat comes from power", "add `power: {active: 2 W}`", ("thermal",))
        if self.preemption and self.scheduling is Scheduling.FIFO:
            hint = "choose `scheduling: priority` or `deadline`"
            raise FieldError("under `fifo` no step outranks another", hint, ("preemption",))
        for mark in ("measured", "derived"):
            for position, path in enumerate(getattr(self, mark)):
                _check_key_path(self, path, (mark, position))
        return self


def _check_key_path(record: object, path: str, place: KeyPath) -> None:
    """Refuse a path whose keys the record cannot have. Names in a mapping are not checked."""
    for key in path.split("."):
        if not isinstance(record, Record):
            return
        if key not in (keys := type(record).model_fields):
            raise FieldError(f"unknown key `{key}`", suggest(key, keys), place)
        record = getattr(record, key)
