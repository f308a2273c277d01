"""The device file."""

from __future__ import annotations

from enum import StrEnum
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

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
    """The driver that computes: `litert`, an entry point, `module:Class`, `file.py:Class`..."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for `driver`."""
    isolated: bool = False
    """Whether `driver` runs in a child process, which is restarted after a crash or a hang."""
    timeout: Annotated[Duration, Positive] = 60_000_000_000
    """The real time after which an isolated driver counts as hung."""
    arithmetic: Annotated[Arithmetic, named(Arithmetic)] | None = None
    """The rounding rules that the reference driver follows, in place of the model's."""
    float16: bool = False
    """Whether the reference driver computes relaxed models in float16."""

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
    """Its time, where the CPU's is 1.0."""
    power_usage: Factor = 1.0
    """Its use of power, where the CPU's is 1.0."""


class DeclaredCapabilities(RelativeCost):
    """What Android's placement is told, where that should not follow from the costs."""

    types: dict[Annotated[OperandType, named(OperandType)], RelativeCost] = Field(
        default_factory=dict
    )
    """Other figures for single data types, such as `TENSOR_FLOAT32`."""
    relaxed: RelativeCost | None = None
    """The figures for a float32 model that may be computed in float16."""


class Availability(Record):
    status: Annotated[DeviceStatus, named(DeviceStatus)] = DeviceStatus.AVAILABLE
    """Any other status than `AVAILABLE` keeps the device down throughout."""
    mean_uptime: Annotated[Duration, Positive] | None = None
    """Makes the device crash at random, after exponentially distributed times of this mean."""
    restart: Duration = 0
    """How long it is down after a crash or a hang."""
    watchdog: Annotated[Duration, Positive] | None = None
    """A step that lasts longer fails, and the device restarts."""


class Distribution(StrEnum):
    LOGNORMAL = "lognormal"
    EXPONENTIAL = "exponential"


class Noise(Record):
    """Each step's time is multiplied by a random factor of mean 1, and rarely by more."""

    distribution: Annotated[Distribution, named(Distribution)] = Distribution.LOGNORMAL
    """The distribution of the factor."""
    spread: Fraction = 0
    """The standard deviation of a log-normal factor."""
    tail_probability: Fraction = 0
    """The share of steps that are unusually slow."""
    tail_factor: Factor = 3
    """How many times longer those steps take."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.spread and self.distribution is Distribution.EXPONENTIAL:
            raise FieldError("an exponential factor's spread is always 100%", below=("spread",))
        return self


class WakeUp(Record):
    after_idle: Duration
    """The device falls asleep when it has been idle for longer than this."""
    takes: Duration
    """How much longer its next step then takes."""


class PowerDraw(Record):
    active: Power
    """With one core at work. Each further core adds `active - idle`."""
    idle: Power = 0
    """With no core at work."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.idle > self.active:
            raise FieldError("is more than the active power", below=("idle",))
        return self


class Throttle(Record):
    above: Temperature
    """The temperature above which this level applies."""
    speed: Annotated[Fraction, Positive]
    """The share of its full speed that is left."""
    power: Fraction | None = None
    """The share of the power above idle that is left: by default, the square of `speed`."""


class Thermal(Record):
    """The temperature tends to `ambient + resistance * power`."""

    resistance: ThermalResistance
    """How much warmer each watt makes it in the end."""
    time_constant: Annotated[Duration, Positive]
    """The time in which the temperature goes 63% of the way to its final value."""
    ambient: Temperature = 25
    """The temperature of the surroundings, at which it starts."""
    throttle: OneOrMore[Throttle] = ()
    """The levels by which heat slows it down, from the coolest."""
    hysteresis: TemperatureDifference = 2
    """A level ends when the temperature is this far below its `above`."""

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
    """The version of the file format."""
    extends: str | None = None
    """A shipped device or a file, whose keys this one changes."""
    name: Text | None = None
    """By default the file's. In a platform, the entry's name is used instead."""
    description: Text = ""
    """Any text."""
    type: Annotated[DeviceType, named(DeviceType)] | None = None
    """The kind of processor. By default it follows from the name."""
    version: Text | None = None
    """The version that it reports: 1 by default."""
    runtime: _RuntimeName | None = None
    """What `Runtime:NAME` selects in a custom string. By default from the name or the type."""
    feature_level: _Level | None = None
    """The revision of NNAPI that it implements, from 1 to 8: 8 by default."""
    layout: Annotated[Layout, named(Layout)] | None = None
    """Whether it keeps images with their channels last (`NHWC`, the default) or first."""

    supports: Supports = Field(default_factory=Supports)
    """What it takes. By default, everything."""


class Device(Identity):
    """A simulated device. Identity that is left out is that of its computing driver."""

    compute: Compute = Field(default_factory=Compute)
    """What computes its tensors. By default, the reference driver."""
    datasheet: Datasheet | None = None
    """Peak figures, from which the costs that `latency` does not state are derived."""
    latency: Latency = Field(default_factory=Latency)
    """What its steps cost. By default, nothing."""
    capabilities: DeclaredCapabilities | None = None
    """The costs that it declares to the `nnapi` placement. By default they follow from its own."""
    availability: Availability = Field(default_factory=Availability)
    """Whether it is up, and how it crashes and restarts."""

    cached_compile: Fraction = 0.1
    """The share of the compile time that is left when the compilation cache has the model."""
    memory_limit: Bytes | None = None
    """Preparing fails with RESOURCE_EXHAUSTED if its models' weights would pass this size."""
    noise: Noise | None = None
    """How much the time of a step varies."""
    wake_up: WakeUp | None = None
    """The cost of the first step after a pause."""
    power: PowerDraw | None = None
    """The power that it draws."""
    thermal: Thermal | None = None
    """How that power heats it, and how heat slows it."""

    cores: Annotated[int, Field(ge=1, le=MAX_CORES)] = 1
    """How many steps it runs at once in a simulation. They share one queue."""
    scheduling: Annotated[Scheduling, named(Scheduling)] = Scheduling.PRIORITY
    """Which waiting step is next: highest priority, first come, or earliest deadline."""
    preemption: bool = False
    """Whether a step pauses between operations for one that outranks it. Resuming is free."""
    queue_limit: Annotated[int, Field(ge=0)] | None = None
    """A request that finds this many steps waiting is dropped."""

    measured: OneOrMore[str] = ()
    """The keys whose values in this file were measured, such as `latency.per_invoke`."""
    derived: OneOrMore[str] = ()
    """The keys whose values in this file follow from what the vendor has published."""

    @model_validator(mode="wrap")
    @classmethod
    def _spread_single_rate(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """One rate for everything also replaces what a data sheet gives for every precision."""
        latency = data.get("latency") if isinstance(data, dict) and "datasheet" in data else None
        if isinstance(latency, dict) and isinstance(rate := latency.get("rates"), str):
            data = data | {"latency": latency | {"rates": dict.fromkeys(Precision, rate)}}
        return validate(data)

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
