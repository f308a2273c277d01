"""The driver contract."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from hal.clock import Clock
from hal.enums import (
    DeviceStatus,
    DeviceType,
    ExecutionPreference,
    FeatureLevel,
    Layout,
    OperandType,
    Priority,
)
from hal.errors import HalError
from hal.fusions import Fusion, find_fusions, fusable_types, with_fusions
from hal.model import Array, Model, Operand, Operation

DEFAULT_LOOP_TIMEOUT_NS = 2_000_000_000
MAX_LOOP_TIMEOUT_NS = 15_000_000_000


@dataclass(frozen=True)
class Supported:
    """The driver can run the operation."""


@dataclass(frozen=True)
class Unsupported:
    """The driver declines the operation. It is false in a condition."""

    reason: str

    def __bool__(self) -> bool:
        return False


Support = Supported | Unsupported


@dataclass(frozen=True)
class SupportedInWhole(Supported):
    """Internal: the operation is a part of a fused one that the driver takes."""

    whole: int
    """The same for all the parts."""
    alone: Support
    """The answer for the operation by itself."""


def with_wholes(answers: Sequence[Support], wholes: Sequence[Sequence[Operation]]) -> list[Support]:
    """The answers for a model's operations, given the parts of each fused one that is taken."""
    result = list(answers)
    for parts in wholes:
        for part in parts:
            result[part.index] = SupportedInWhole(parts[-1].index, answers[part.index])
    return result


def wholes_in(answers: Sequence[object]) -> list[tuple[int, ...]]:
    """The positions of the parts of each fused operation that these answers take."""
    wholes: dict[int, tuple[int, ...]] = {}
    for index, answer in enumerate(answers):
        if isinstance(answer, SupportedInWhole):
            wholes[answer.whole] = (*wholes.get(answer.whole, ()), index)
    return list(wholes.values())


def answer_alone(answer: Support) -> Support:
    return answer.alone if isinstance(answer, SupportedInWhole) else answer


class Performance(NamedTuple):
    """Cost relative to the CPU, which is 1.0. Lower is better."""

    exec_time: float
    power_usage: float


UNDECLARED_PERFORMANCE = Performance(math.inf, math.inf)


@dataclass(frozen=True)
class Capabilities:
    """What a driver declares of its speed, which is all that Android's placement looks at."""

    operands: Mapping[OperandType, Performance] = field(default_factory=dict)
    relaxed_scalar: Performance = UNDECLARED_PERFORMANCE
    relaxed_tensor: Performance = UNDECLARED_PERFORMANCE
    control_flow: Performance = UNDECLARED_PERFORMANCE

    @classmethod
    def uniform(cls, exec_time: float, power_usage: float) -> Capabilities:
        """The same performance for every type."""
        same = Performance(exec_time, power_usage)
        return cls(dict.fromkeys(OperandType, same), same, same, same)

    def performance(self, operand_type: OperandType, *, relaxed: bool) -> Performance:
        """The performance for one type in a model that is, or is not, relaxed."""
        if relaxed and operand_type is OperandType.FLOAT32:
            return self.relaxed_scalar
        if relaxed and operand_type is OperandType.TENSOR_FLOAT32:
            return self.relaxed_tensor
        return self.operands.get(operand_type, UNDECLARED_PERFORMANCE)


class Work(NamedTuple):
    """What one step asks of a device: operations, and the tensors carried to and from it."""

    operations: Sequence[Operation] = ()
    inputs: Sequence[Operand] = ()
    outputs: Sequence[Operand] = ()
    relaxed: bool = False

    @classmethod
    def of(cls, model: Model) -> Work:
        """A whole model as one step."""
        return cls(model.operations, model.main.inputs, model.main.outputs, model.relaxed)


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """What some `Work` is expected to cost."""

    dispatch_ns: float = 0
    """The fixed cost of a call."""
    operations_ns: tuple[float, ...] = ()
    """The time of each of the work's operations."""
    transfer_ns: float = 0
    """The time to carry its tensors to the device and back."""
    compile_ns: float = 0
    """The time to prepare it, which is not part of the latency."""
    power_w: float | None = None
    """The power drawn while it runs."""
    warnings: tuple[str, ...] = ()
    """Reasons to doubt the figures."""
    memory_bytes: float = 0
    """The bytes that it moves to and from main memory, for which devices may compete."""
    uncertainty: float | None = None
    """Nine times in ten, the true latency is within this factor of the estimate."""
    memory_ns: float = 0
    """Internal: how long those take with the whole of a platform's `memory_bandwidth`."""

    @property
    def own_ns(self) -> float:
        """Internal: the time if memory keeps up."""
        return self.dispatch_ns + sum(self.operations_ns) + self.transfer_ns

    @property
    def latency_ns(self) -> int:
        return round(max(self.own_ns, self.memory_ns))

    @property
    def interval_ns(self) -> tuple[int, int] | None:
        """The least and the most that the latency is likely to be, if `uncertainty` is known."""
        if self.uncertainty is None:
            return None
        return round(self.latency_ns / self.uncertainty), round(self.latency_ns * self.uncertainty)

    @property
    def energy_j(self) -> float | None:
        return None if self.power_w is None else self.power_w * self.latency_ns * 1e-9


Observer = Callable[[Operation, int, Sequence[Array]], None]
"""Told of each operation when it is done: its wall time in nanoseconds and its outputs, if any."""

ReportTime = Callable[[int], None]
"""A simulated device tells it how many nanoseconds a call took, before returning or raising."""


class OpenCall(Protocol):
    """Internal: a simulated execution that others may yet slow down, so its end is not settled."""

    alone_ns: int
    memory_share: float
    """How much of the shared memory bandwidth it takes alone."""

    def ending(self, done_ns: int) -> tuple[int, HalError | None]:
        """When it ends and why it fails, if it does, given when its work would be done."""

    def close(self, end_ns: int, error: HalError | None) -> None:
        """Make that ending happen."""


@dataclass(frozen=True, kw_only=True)
class PrepareOptions:
    """What `Driver.prepare_with` is told beside the model."""

    preference: ExecutionPreference = ExecutionPreference.FAST_SINGLE_ANSWER
    priority: Priority = Priority.MEDIUM
    timeout_ns: int | None = None
    """The time left. A driver may raise `MissedDeadline`, or finish late."""
    cached: bytes | None = None
    """What `PreparedModel.to_cache` gave for this model before. A driver may ignore it."""
    awaited: bool = False
    """Whether a request waits for it, so that virtual time passes meanwhile."""
    observer: Observer | None = None
    """If given, call `observer(op, wall_ns, ())` as each operation is prepared."""
    report_time: ReportTime | None = None
    """If given, a driver in virtual time calls it with the nanoseconds that preparing took."""


@dataclass(frozen=True, kw_only=True)
class ExecuteOptions:
    """What `PreparedModel.execute_with` is told beside the inputs."""

    timeout_ns: int | None = None
    """The time left. A driver may raise `MissedDeadline`, or finish late."""
    loop_timeout_ns: int = DEFAULT_LOOP_TIMEOUT_NS
    """How long a WHILE loop may run before the driver must raise `LoopTimeout`."""
    watchdog_ns: int | None = None
    """After this long the step counts as hung. A driver that can, restarts and raises `Hung`."""
    permute_ns: int = 0
    """The predicted time of the runtime's permutes for this step. A simulated device spends it."""
    observer: Observer | None = None
    """If given, call `observer(op, wall_ns, outputs)` as each operation is done."""
    report_time: ReportTime | None = None
    """If given, a driver in virtual time calls it with the nanoseconds that the call took."""
    planned: Estimate | None = None
    """Internal: the step's estimate with those permutes, if it has any."""
    leave_open: Callable[[OpenCall], None] | None = None
    """Internal: if given, a simulated device hands it the call, and reports no time."""


class PreparedModel(ABC):
    """A model made ready to run on one device."""

    @abstractmethod
    def execute(self, inputs: Sequence[Array | None]) -> list[Array]:
        """Compute the model's outputs from its inputs, of which None is an omitted one.

        The runtime has checked the inputs' types and shapes. The driver must not change them, must
        return arrays that no later call touches, and must keep nothing from one call to the next.
        Several threads may call at once. To fail, raise a `DeviceError`.
        """

    def execute_with(self, inputs: Sequence[Array | None], options: ExecuteOptions) -> list[Array]:
        """What the runtime calls. Override it to honour deadlines or to report on operations."""
        return self.execute(inputs)

    def to_cache(self) -> bytes | None:
        """Data that would make preparing this model again quicker."""
        return None


class Driver(ABC):
    """A device. A driver needs a `name`, `supports` and `prepare`; the rest has defaults."""

    name: str
    version: str = "1"
    type: DeviceType = DeviceType.ACCELERATOR
    feature_level: FeatureLevel = FeatureLevel.FEATURE_LEVEL_8
    runtime: str | None = None
    """What `Runtime:NAME` selects it by: CPU, GPU, DSP or NPU."""
    layout: Layout = Layout.NHWC
    """How the device stores images. Its models and tensors still have the model's own order."""
    clock: Clock | None = None
    """Set by a driver that lives in virtual time. A runtime puts its own here, and advances it."""
    fused_operations: Collection[str] = ()
    """The fused operations, such as `nnhal.LAYER_NORM`, that `supports` is also asked about."""

    def status(self) -> DeviceStatus:
        """Whether the device can take work now. The runtime skips it if not."""
        return DeviceStatus.AVAILABLE

    def restarts(self) -> int:
        """How many times the device has lost its prepared models."""
        return 0

    def capabilities(self) -> Capabilities:
        """By default, twice as good as the CPU, so that Android's placement uses the driver."""
        return Capabilities.uniform(exec_time=0.5, power_usage=0.5)

    @abstractmethod
    def supports(self, op: Operation) -> Support:
        """Whether `prepare` will accept this operation, which is valid, and if not, why."""

    def supported_operations(self, model: Model) -> list[Support]:
        """What the runtime calls. Override it if support depends on the rest of the model."""
        answers = [self.supports(op) for op in model.operations]
        fusions = taken_fusions(self, Work.of(model))
        return with_wholes(answers, [fusion.parts for fusion in fusions])

    def fused(self, model: Model) -> Model:
        """The model with each fused operation that the driver takes in place of its parts."""
        return with_fusions(model, taken_fusions(self, Work.of(model)))

    @abstractmethod
    def prepare(self, model: Model) -> PreparedModel:
        """Make ready a valid model of supported operations. To fail, raise a `DeviceError`."""

    def prepare_with(self, model: Model, options: PrepareOptions) -> PreparedModel:
        """What the runtime calls. Override it to honour preferences, deadlines or the cache."""
        # A driver older than `fused` may have something else of that name.
        return self.prepare(self.fused(model) if self.fused_operations else model)

    def estimate(self, work: Work) -> Estimate | None:
        """The expected cost of `work`, which may have no operations, if the driver knows it."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release what the driver holds, such as a child process."""


def taken_fusions(driver: Driver, work: Work) -> list[Fusion]:
    if not driver.fused_operations:
        return []

    def accepts(fusion: Fusion) -> bool:
        return isinstance(driver.supports(fusion.operation), Supported)

    types = fusable_types(driver.fused_operations)
    return find_fusions(work.operations, work.outputs, types, accepts)
