"""A driver with simulated support, time and faults, whose tensors another driver computes."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from drivers.cpu.driver import CpuDriver
from drivers.simulated.calls import TimedCall
from drivers.simulated.capabilities import declared_capabilities, derived_capabilities
from drivers.simulated.hardware import Fate, Hardware
from drivers.simulated.spec import FOREVER_NS, Call, Device, Fault, FaultKind
from hal import (
    BadInput,
    Capabilities,
    DeadObject,
    DeviceError,
    DeviceStatus,
    Driver,
    ErrorStatus,
    Estimate,
    ExecuteOptions,
    HalError,
    Model,
    Operation,
    PreparedModel,
    PrepareOptions,
    Support,
    Unsupported,
    VirtualClock,
    Work,
)
from hal.clock import Clock
from hal.driver import ReportTime, answer_alone, wholes_in, with_wholes
from hal.enums import CPU
from hal.fusions import fusable_types
from hal.model import Array
from hal.runtime.device import GuardedDriver
from hal.runtime.planning import runtime_of, type_by_name

_CACHE_HEADER = b"nnhal simulated 1\n"
_SIZES_KEPT = 256


class SimulatedDriver(Driver):
    """The device that a device file describes. Made by `load_driver` and `load_platform`."""

    clock: Clock
    compute: Driver
    """The driver that makes the tensors."""

    def __init__(
        self,
        name: str,
        device: Device,
        *,
        compute: Driver | None = None,
        cpu: Device | None = None,
        faults: Sequence[Fault] = (),
        seed: int = 0,
    ) -> None:
        """`compute` makes the tensors; by default the reference driver does.

        Capabilities that the file does not declare come from comparing its costs with `cpu`'s.
        """
        self.name = name
        self.device = device
        """Internal: the file's settings."""
        self.compute = compute or CpuDriver(
            arithmetic=device.compute.arithmetic, float16=device.compute.float16
        )
        self.hardware = Hardware(name, device, faults, seed)
        """Internal: the state that the simulator shares."""
        self.clock = VirtualClock()
        self._guarded_compute = GuardedDriver(self.compute)
        self._has_own_compute = compute is not None
        self._cpu = cpu or Device()
        self._costs_are_own = compute is None or bool(
            {"latency", "datasheet"} & device.model_fields_set
        )
        self._lock = threading.RLock()
        self._keys = itertools.count()
        self._calls: Counter[Call] = Counter()
        self._take_identity(compute)
        computed_whole = fusable_types(self.compute.fused_operations)
        self.fused_operations = (*device.supports.fuses, *computed_whole)

    def status(self) -> DeviceStatus:
        with self._lock:
            self.hardware.timeline.is_wanted = True
            self.follow_compute()
            return self.hardware.timeline.status(self.clock.now_ns)

    def outage(self) -> FaultKind | None:
        """Internal: what keeps the device down."""
        with self._lock:
            self.status()
            return self.hardware.timeline.outage(self.clock.now_ns)

    def follow_compute(self) -> None:
        """Internal: be down for as long as the computing driver says that it is."""
        if self._has_own_compute:
            self.hardware.timeline.hold_down(self._guarded_compute.status)

    def compute_refusal(self, model: Model, operations: Sequence[int]) -> HalError | None:
        """Internal: why a driver of the user's cannot prepare these operations, if it cannot."""
        if not self._has_own_compute or self.hardware.timeline.held_down or model.missing_files:
            return None
        try:
            self._guarded_compute.prepare(model.extract(operations).model, PrepareOptions())
        except HalError as error:
            return error
        return None

    def restarts(self) -> int:
        with self._lock:
            return self.hardware.timeline.restarts(self.clock.now_ns) + self.compute.restarts()

    def capabilities(self) -> Capabilities:
        return self._capabilities

    def supports(self, op: Operation) -> Support:
        return self._support(op, self.compute.supports(op), relaxed=False)

    def face_query(self) -> None:
        """Internal: raise the error of any fault that strikes a question about support."""
        with self._lock:
            if error := self.hardware.query(self.clock.now_ns, self._count(Call.SUPPORTS)):
                raise error

    def calls_made(self, call: Call) -> int:
        """Internal: how many a fault could have struck so far."""
        return self._calls[call]

    def _count(self, call: Call) -> int:
        """Gives the key that picks the call's random numbers."""
        self._calls[call] += 1
        return next(self._keys)

    def supported_operations(self, model: Model) -> list[Support]:
        self.face_query()
        return self.support_for(model)

    def support_for(self, model: Model) -> list[Support]:
        """Internal: the answers, which no fault touches."""
        computable = self.compute.supported_operations(model)
        alone = [
            self._support(op, answer_alone(support), relaxed=model.relaxed)
            for op, support in zip(model.operations, computable, strict=True)
        ]
        return with_wholes(alone, self._wholes(model, computable))

    def estimate(self, work: Work) -> Estimate | None:
        if not self._costs_are_own:
            return self.compute.estimate(work)
        power_w = self.device.power.active if self.device.power else None
        estimate = self.device.latency.estimate(work)
        memory_ns = self.hardware.memory_ns(estimate.memory_bytes)
        doubts = (*estimate.warnings, *self._uncharged_weights(work))
        return replace(estimate, power_w=power_w, memory_ns=memory_ns, warnings=doubts)

    def _uncharged_weights(self, work: Work) -> list[str]:
        latency = self.device.latency
        is_charged = latency.weight_bandwidth or latency.memory_bandwidth
        if is_charged or not self.hardware.memory_bandwidth or not latency.weight_bytes(work):
            return []
        return [
            "its weights take none of the platform's `memory_bandwidth`, "
            "as the device's `latency` has no `weight_bandwidth`"
        ]

    def prepare(self, model: Model) -> PreparedModel:
        return self.prepare_with(model, PrepareOptions())

    def prepare_with(self, model: Model, options: PrepareOptions) -> PreparedModel:
        for op, reason in self.device.supports.refusals(Work.of(model)):
            raise DeviceError(reason, where=op, code=ErrorStatus.INVALID_ARGUMENT)
        return _Prepared(self, model, options)

    def close(self) -> None:
        self.compute.close()

    def crash(self, *, duration_ns: float | None = None) -> None:
        """Lose the prepared models and go down, until `restore` or for `duration_ns`."""
        down_ns = FOREVER_NS if duration_ns is None else round(duration_ns)
        if down_ns < 0:
            raise BadInput("`duration_ns` cannot be negative")
        with self._lock:
            self.hardware.timeline.begin(FaultKind.CRASH, self.clock.now_ns, down_ns)

    def restore(self) -> None:
        """End the present outage, whatever began it."""
        with self._lock:
            self.hardware.timeline.restore(self.clock.now_ns)

    def unfired_faults(self) -> list[Fault]:
        """The scripted faults that have had no effect so far, other than those left to chance."""
        with self._lock:
            return self.hardware.timeline.unfired(self.clock.now_ns)

    def complaints(self) -> list[str]:
        """Internal: a message for each unfired fault."""
        with self._lock:
            return self.hardware.timeline.complaints(self.clock.now_ns)

    def __repr__(self) -> str:
        return f"<SimulatedDriver {self.name!r}>"

    @cached_property
    def _capabilities(self) -> Capabilities:
        if self.device.capabilities:
            return declared_capabilities(self.device.capabilities)
        if self.name == CPU or not self._costs_are_own:
            return self.compute.capabilities()
        return derived_capabilities(self.device, self._cpu)

    def _take_identity(self, compute: Driver | None) -> None:
        """What the file says outranks what its computing driver does, and that its name."""
        self.type = type_by_name(self.name)
        for source in filter(None, (compute, self.device)):
            for key in ("type", "version", "runtime", "feature_level", "layout"):
                if (value := getattr(source, key)) is not None:
                    setattr(self, key, value)
        self.runtime = runtime_of(self)

    def _wholes(self, model: Model, computable: Sequence[Support]) -> list[Sequence[Operation]]:
        """The parts of each fused operation that the file or the computing driver takes."""
        supports, work = self.device.supports, Work.of(model)
        wholes: list[Sequence[Operation]] = []
        if computed_whole := wholes_in(computable):
            refused = {op.index for op, _ in supports.refusals(work)}
            allowed = filter(refused.isdisjoint, computed_whole)
            wholes += ([model.operations[index] for index in parts] for parts in allowed)
        taken = {op for parts in wholes for op in parts}
        for _, parts in supports.fusions(work):
            if taken.isdisjoint(parts) and all(answer_alone(computable[op.index]) for op in parts):
                wholes.append(parts)
        return wholes

    def _support(self, op: Operation, computable: Support, *, relaxed: bool) -> Support:
        reason = self.device.supports.refusal(op, relaxed=relaxed)
        return Unsupported(reason) if reason else computable


class _Prepared(PreparedModel):
    def __init__(self, driver: SimulatedDriver, model: Model, options: PrepareOptions) -> None:
        work = Work.of(model)
        self._driver = driver
        self._model = model
        self._estimate = driver.estimate(work) or Estimate()
        self._estimates: dict[object, Estimate] = {}
        self._program = driver.hardware.program(model.name, work)
        release = weakref.finalize(self, driver.hardware.memory.release, self._program)

        cache = options.cached or b""
        cached = cache.startswith(_CACHE_HEADER)
        with driver._lock:
            now_ns = driver.clock.now_ns
            if driver.hardware.timeline.held_down:
                driver.follow_compute()
            key = driver._count(Call.PREPARE)
            fate = driver.hardware.prepare(
                self._program, self._estimate.compile_ns, now_ns, key, cached=cached
            )
            driver.hardware.conclude(
                fate, now_ns, options.timeout_ns, interruptible=options.awaited
            )
            self._restarts = driver.restarts()
            if fate.error:
                release()
        _deliver(fate, options.report_time)
        inner_cache = cache.removeprefix(_CACHE_HEADER) if cached else None
        self._inner = driver.compute.prepare_with(
            model, replace(options, timeout_ns=None, cached=inner_cache or None, report_time=None)
        )

    def execute(self, inputs: Sequence[Array | None]) -> list[Array]:
        return self.execute_with(inputs, ExecuteOptions())

    def execute_with(self, inputs: Sequence[Array | None], options: ExecuteOptions) -> list[Array]:
        driver, hardware, estimate = self._driver, self._driver.hardware, self._estimate_for(inputs)
        times_ns = round(estimate.own_ns) + options.permute_ns, estimate.memory_ns
        if options.planned and options.planned.memory_ns:  # The permutes need bandwidth too.
            times_ns = round(options.planned.own_ns), options.planned.memory_ns
        report_time = options.report_time
        with driver._lock:
            now_ns = driver.clock.now_ns
            if hardware.timeline.held_down:
                driver.follow_compute()
            if driver.restarts() != self._restarts:
                fate = Fate(0, DeadObject("the prepared model was lost in a restart"))
            else:
                key = driver._count(Call.EXECUTE)
                fate = hardware.execute(self._program, *times_ns, now_ns, key, options.watchdog_ns)
                call = TimedCall(hardware, fate, now_ns, options, driver._lock)
                if options.leave_open:
                    options.leave_open(call)
                    report_time = None
                else:
                    call.run_alone()
        _deliver(fate, report_time)
        # The limits are in virtual time, which means nothing to the computing driver.
        timeless = replace(
            options, timeout_ns=None, watchdog_ns=None, report_time=None, leave_open=None
        )
        outputs = self._inner.execute_with(inputs, timeless)
        return [corrupted(output) for output in outputs] if fate.wrong_output else outputs

    def to_cache(self) -> bytes | None:
        if self._driver.name == CPU:
            return None
        return _CACHE_HEADER + (self._inner.to_cache() or b"")

    def _estimate_for(self, inputs: Sequence[Array | None]) -> Estimate:
        """A model with unknown sizes is costed at the sizes that it is given."""
        model = self._model
        if all(operand.is_sized for operand in model.inputs) or len(inputs) != len(model.inputs):
            return self._estimate
        shapes = tuple(None if x is None else x.shape for x in inputs)
        if (estimate := self._estimates.get(shapes)) is None:
            work = Work.of(model.with_input_shapes(shapes))
            estimate = self._driver.estimate(work) or self._estimate
            if len(self._estimates) < _SIZES_KEPT:
                self._estimates[shapes] = estimate
        return estimate


def _deliver(fate: Fate, report_time: ReportTime | None) -> None:
    if report_time:
        report_time(fate.duration_ns)
    if fate.error:
        raise fate.error


def corrupted(tensor: Array) -> Array:
    """What a silently failing device returns: the right type and shape, and every value wrong.

    Their order is reversed too, so that a classifier's answer changes.
    """
    if tensor.dtype.kind != "f":
        return np.asarray(~tensor)
    values = np.nan_to_num(tensor)
    return np.asarray(np.where(values < 1, 3 - values, -values), tensor.dtype)
