"""The scenario file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Annotated, Any, NamedTuple, Self

from pydantic import (
    AfterValidator,
    Field,
    ModelWrapValidatorHandler,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from drivers.simulated.spec import Platform
from drivers.sizing import ModelChoice
from hal import BadInput, ExecutionPreference, Executor, FallbackMode, Model, Priority, Recovery
from hal.io.fields import OneOrMore, Positive, Text
from hal.io.records import FieldError, KeyPath, Record, named, parsed_by
from hal.io.units import Duration, Fraction
from hal.model import parse_shape
from hal.names import suggest
from hal.runtime.planning import MAX_RETRIES, check_placement, find_device
from sim.metrics import DEVICE_METRICS, Metric, stream_metrics
from sim.scenario.arrivals import Arrival, MlPerf
from sim.scenario.generation import Generate
from sim.scheduling import check_scheduler
from sim.wording import split_names

MAX_REPLICATIONS = 1000
_TIMING_KEYS = {*Arrival.model_fields, "rate", "fps", "period"}

PositiveDuration = Annotated[Duration, Positive]
_Shape = Annotated[
    tuple[int, ...],
    parsed_by(parse_shape, list, {"type": ["string", "array", "integer"], "examples": ["1x128"]}),
]


def _model_name(given: object, validate: ValidatorFunctionWrapHandler) -> object:
    return f"<{given.name or 'model'}>" if isinstance(given, Model) else validate(given)


def _policy(method: str, check_name: Callable[[str], object]) -> WrapValidator:
    """For a key that takes a policy's name, or an object or class that has `method`."""

    def name_of(given: object, validate: ValidatorFunctionWrapHandler) -> object:
        if hasattr(given, method):
            return f"<{(given if isinstance(given, type) else type(given)).__name__}>"
        with _blaming():
            check_name(validate(given))
        return given

    return WrapValidator(name_of)


# A Python caller may give these as objects. The record then holds a name for results to show,
# and the object stays in the study's document.
_ModelName = Annotated[str, WrapValidator(_model_name)]
_PlacementName = Annotated[str, _policy("place", check_placement)]
_SchedulerName = Annotated[str, _policy("decide", check_scheduler)]


class DropRule(StrEnum):
    NEVER = "never"
    LATE = "late"
    """Drop a request whose deadline has passed when a step of it would start."""
    STALE = "stale"
    """Drop a request that has not started when a newer one arrives."""


class _ChoosesModel(Record):
    """On a scenario, these are for each stream whose model has the name."""

    signature: Text | None = None
    """Which of a .tflite file's signatures to run."""
    dims: dict[str, Annotated[int, Field(ge=0, strict=True)]] = Field(default_factory=dict)
    """Unknown sizes by name, as in `{sequence: 128}`."""
    shapes: dict[str, _Shape] = Field(default_factory=dict)
    """Shapes by input, as in `{image: 1x224x224x3}`."""
    precision: Text | None = None
    """For a decoder's config.json: `float16`, `w8a8`, `w8a16`, `w4a16` or `w4a16_g128`."""

    @property
    def choice(self) -> ModelChoice:
        return {
            "signature": self.signature,
            "dims": self.dims,
            "shapes": self.shapes,
            "precision": self.precision,
        }


class Stream(_ChoosesModel):
    """Requests for one model. The keys from `devices` to `watchdog` are the runtime's options."""

    model: _ModelName | None = None
    """A file or `zoo:NAME`. Only a stream with `takes` can do without."""
    takes: dict[Text, PositiveDuration] = Field(default_factory=dict)
    """The whole model's known time on each device, as in `{npu: 1.5 ms, cpu: 12 ms}`."""
    generate: Generate | None = None
    """Makes each request an answer of a language model."""
    arrival: Arrival
    """When its requests arrive."""
    deadline: PositiveDuration | None = None
    """How soon after its own arrival a request should complete."""
    drop: Annotated[DropRule, named(DropRule)] = DropRule.NEVER
    """`late` drops a request past its deadline; `stale`, an unstarted one if a newer arrives."""

    devices: Annotated[OneOrMore[Text], AfterValidator(split_names)] | None = None
    """The devices to use, the preferred one first. By default, all."""
    placement: _PlacementName | None = None
    """`order` (the default with `devices`), `nnapi`, `fastest`, `energy` or `file.py:Class`."""
    fallback: Annotated[FallbackMode, named(FallbackMode)] | None = None
    """What takes over from a device that fails: `cpu` by default."""
    custom: str | None = None
    """A string such as `Runtime:DSP`, in place of `devices` and `fallback`."""
    pins: dict[str, Text] = Field(default_factory=dict)
    """Forces operations onto devices, by type or index, as in `{CONV_2D: dsp}`."""
    relaxed: bool = False
    """Whether devices may compute float32 in float16."""
    preference: Annotated[ExecutionPreference, named(ExecutionPreference)] = (
        ExecutionPreference.FAST_SINGLE_ANSWER
    )
    """Under `LOW_POWER`, the `nnapi` placement compares power instead of time."""
    priority: Annotated[Priority, named(Priority)] = Priority.MEDIUM
    """The rank of its steps in a device's queue."""
    recovery: Annotated[Recovery, named(Recovery)] = Recovery.AUTO
    """With `never`, a model that a crash destroyed is not prepared again, as on Android."""
    executor: Annotated[Executor, named(Executor)] = Executor.SEQUENTIAL
    """With `parallel`, independent steps run at once on different devices."""
    retries: Annotated[int, Field(ge=0, le=MAX_RETRIES)] = 0
    """How many more times a step is tried after a transient error, or on a busy device."""
    backoff: Duration = 0
    """The wait before the first retry. It doubles with each further one."""
    watchdog: PositiveDuration | None = None
    """A step that takes longer has hung. It replaces the device's own watchdog."""

    scheduler: _SchedulerName | None = None
    """Replaces the scenario's, for this stream."""
    cold_start: bool | None = None
    """Replaces the scenario's, for this stream."""
    verify: Fraction = 0
    """The share of requests whose tensors are computed and checked."""

    @model_validator(mode="wrap")
    @classmethod
    def _point_to_arrival(cls, given: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        for key in given if isinstance(given, dict) else ():
            if key in _TIMING_KEYS:
                hint = "timing goes under `arrival`, as in `arrival: {periodic: 30 fps}`"
                raise FieldError(f"unknown key `{key}`", hint, (key,))
        return validate(given)

    @model_validator(mode="after")
    def _check_work(self) -> Self:
        if self.model is None and not self.takes:
            hint = "name a model, or give its known times as in `takes: {npu: 1.5 ms, cpu: 12 ms}`"
            raise FieldError("the key `model` is missing", hint)
        if self.model is None and self.verify:
            raise FieldError("there is no `model` to compute", below=("verify",))
        for key in ("takes", "dims", "shapes") if self.generate else ():
            if getattr(self, key):
                raise FieldError("does not go with `generate`", below=(key,))
        return self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.deadline is None and self.drop is DropRule.LATE:
            raise FieldError("nothing is late without a `deadline`", below=("drop",))
        if self.deadline is None and self.arrival.mlperf is MlPerf.SERVER:
            raise FieldError("the server pattern needs a `deadline` as its latency bound")
        return self


class Bounds(Record):
    """The least and the most that a metric may be, with its unit."""

    min: Any = None
    """The least that the metric may be, with its unit."""
    max: Any = None
    """The most that it may be."""

    @model_validator(mode="wrap")
    @classmethod
    def _ask_for_bound(cls, given: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(given, str | int | float):
            hint = f"write `{{max: {given}}}` or `{{min: {given}}}`"
            raise FieldError("needs a `min` or a `max`", hint)
        return validate(given)


class Expectation(NamedTuple):
    """Bounds on one metric of one stream or device, in the unit of the results."""

    name: str
    metric_name: str
    metric: Metric
    min: float | None
    max: float | None


class Scenario(_ChoosesModel, Platform):
    """A platform, the work that it is given, and what is expected of it."""

    duration: PositiveDuration
    """How long requests keep arriving."""
    warm_up: Duration = 0
    """What arrives in this first part of the duration is simulated, but not counted."""
    replications: Annotated[int, Field(ge=1, le=MAX_REPLICATIONS)] = 1
    """How many times it is run, with seeds that count up from `seed`."""
    streams: dict[str, Stream]
    """The streams of requests, by name."""
    expect: dict[str, dict[str, Bounds]] = Field(default_factory=dict)
    """Bounds by stream or device and then by metric, as in `{camera: {p99: {max: 5 ms}}}`."""

    scheduler: _SchedulerName | None = None
    """Who picks each step's device: `plan` (the default), `earliest_finish` or `file.py:Class`."""
    cold_start: bool = False
    """Whether the first requests wait for the compiler. If not, it runs before time 0."""
    compile_cache: bool = False
    """Whether a compilation cache already has every model, except on the CPU."""
    estimate_error: Fraction = 0
    """How wrong the costs are that placements and schedulers are told: a log-normal spread."""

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

    def find_device(self, name: str) -> str:
        return find_device(self.devices, name)

    def known_times_ns(self, stream: str) -> dict[str, int]:
        """Its `takes` by the platform's names, the quickest first."""
        takes = sorted(self.streams[stream].takes.items(), key=lambda pair: pair[1])
        return {self.find_device(device): time_ns for device, time_ns in takes}

    def find_metric(self, name: str, metric: str) -> tuple[str, str]:
        """A stream or device and a metric of it, as results spell them.

        A device or a result code, also in `device_share.NAME`, may be in any letter case.
        """
        name = name if name in self.streams else _in_any_case(name, self.devices)
        known = self.metrics_of(name)
        if not known:
            hint = suggest(name, [*self.streams, *self.devices])
            raise BadInput(f"unknown stream or device `{name}`", hint=hint)
        metric = _in_any_case(metric, known) if "." in metric else metric
        if metric not in known:
            plain = ", ".join(each for each in known if "." not in each)
            hint = suggest(metric, known) or f"choose from {plain}"
            raise BadInput(f"unknown metric `{metric}`", hint=hint)
        return name, metric

    def _expectation(self, name: str, metric_name: str, bounds: Bounds) -> Expectation:
        path = ("expect", name, metric_name)
        with _blaming(*path):
            name, metric_name = self.find_metric(name, metric_name)
        _, metric = self.metrics_of(name)[metric_name]
        low = _bound(metric, bounds.min, (*path, "min"))
        high = _bound(metric, bounds.max, (*path, "max"))
        if low is None and high is None:
            raise FieldError("needs a `min` or a `max`", below=path)
        if low is not None and high is not None and low > high:
            raise FieldError("`min` is more than `max`", below=path)
        return Expectation(name, metric_name, metric, low, high)

    def _server_streams(self) -> Iterator[str]:
        return (n for n, stream in self.streams.items() if stream.arrival.mlperf is MlPerf.SERVER)

    @model_validator(mode="wrap")
    @classmethod
    def _ask_for_streams(cls, given: object, validate: ModelWrapValidatorHandler[Self]) -> Self:
        is_platform = isinstance(given, dict) and given.keys() <= Platform.model_fields.keys()
        if is_platform:
            hint = "a scenario has a `duration` and `streams`, and can name this as its `platform`"
            raise FieldError("this is a platform, not a scenario", hint)
        return validate(given)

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
            self._check_devices(name)
            self._check_triggers(name)
        self.expectations()
        return self

    def _check_devices(self, name: str) -> None:
        stream = self.streams[name]
        for device in stream.takes:
            with _blaming("streams", name, "takes", device):
                self.find_device(device)
        for position, device in enumerate((stream.generate and stream.generate.prefill_on) or ()):
            with _blaming("streams", name, "generate", "prefill_on", position):
                self.find_device(device)
        for position, device in enumerate(stream.devices or ()):
            with _blaming("streams", name, "devices", position):
                if self.find_device(device) not in self.known_times_ns(name) and not stream.model:
                    raise BadInput(f"`takes` has no time for `{device}`, and there is no `model`")

    def _check_triggers(self, name: str) -> None:
        chain = [name]
        while (parent := self.streams[chain[-1]].arrival.after) is not None:
            path = ("streams", chain[-1], "arrival", "after")
            if parent not in self.streams:
                raise FieldError(f"unknown stream `{parent}`", suggest(parent, self.streams), path)
            if parent in chain:
                cycle = " after ".join([*chain[chain.index(parent) :], parent])
                hint = "give one of them a pattern of its own, such as `periodic`"
                raise FieldError(f"the triggers go round in a cycle: {cycle}", hint, path)
            chain.append(parent)


def _in_any_case(name: str, names: Collection[str]) -> str:
    """The spelling that `names` has for `name`, or else `name` itself."""
    return next((each for each in names if each.casefold() == name.casefold()), name)


def _bound(metric: Metric, value: object, path: KeyPath) -> float | None:
    with _blaming(*path):
        return None if value is None else metric.unit.parse(value)


@contextmanager
def _blaming(*path: str | int) -> Iterator[None]:
    """In a validator, turn a refusal into a mistake at a key below the one being checked."""
    try:
        yield
    except BadInput as error:
        raise FieldError(error.message, error.hint, path) from None
