"""How long a call takes on a device and how it ends. The driver and the simulator both ask here."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from drivers.simulated.hardware.heat import Heat, SharedHeat
from drivers.simulated.hardware.jitter import Jitter
from drivers.simulated.hardware.memory import Memory, Program
from drivers.simulated.hardware.timeline import FaultTimeline
from drivers.simulated.spec import FOREVER_NS, OUTAGES, Call, Device, Fault, FaultKind, Platform
from hal import (
    DeadObject,
    DeviceBusy,
    DeviceError,
    DeviceUnavailable,
    ErrorStatus,
    HalError,
    Hung,
    MissedDeadline,
    Work,
)
from hal.io.units import DURATION


@dataclass(slots=True)
class Fate:
    """What will become of a call, unless an outage cuts it short."""

    duration_ns: int
    error: HalError | None = None
    overhead_ns: int = 0
    """The part of the duration spent on waking up and on loading weights."""
    wrong_output: bool = False
    power_w: float = 0
    starved_ns: int = 0
    """The part of the duration that is lost to the limit on memory bandwidth, even alone."""
    memory_share: float = 0
    """How much of that bandwidth it then takes."""


def outage_error(kind: FaultKind) -> DeviceError:
    if kind is FaultKind.CRASH:
        return DeadObject("the driver crashed")
    return (DeviceBusy if kind is FaultKind.BUSY else DeviceUnavailable)(f"the device is {kind}")


def hung(watchdog_ns: int) -> Hung:
    return Hung(f"the watchdog ended it after {DURATION.format(watchdog_ns, 4)}")


class Hardware:
    """The changing state of one device. It has no clock and no queue: its user brings those.

    A call's `key` picks its random numbers.
    """

    def __init__(self, name: str, device: Device, faults: Sequence[Fault], seed: int) -> None:
        self.device = device
        self.timeline = FaultTimeline(name, device.availability, faults, seed)
        self.memory = Memory(device.memory_limit, device.latency.on_chip_memory)
        self.heat = Heat(device.power, device.thermal) if device.power else None
        self.endless_hang: HalError | None = None
        """Set once a call has hung without a watchdog."""
        self.memory_bandwidth: float | None = None
        """The platform's, which all its devices share."""
        self.jitter = Jitter(device.noise, name, seed) if device.noise else None
        self._running = 0
        self._idle_since_ns = 0

    def program(self, model_name: str, work: Work) -> Program:
        latency = self.device.latency
        return Program(model_name, latency.weight_bytes(work), latency.switch_ns(work))

    def memory_ns(self, memory_bytes: float) -> float:
        """How long these bytes take with the whole of the shared bandwidth."""
        return memory_bytes * 1e9 / self.memory_bandwidth if self.memory_bandwidth else 0

    def watchdog_ns(self, callers_ns: int | None) -> int | None:
        return callers_ns or self.device.availability.watchdog

    def plain_up_to_ns(self, program: Program, watchdog_ns: int | None) -> float:
        """The longest execution, with its noise, that only heat or an ambush could change.

        While the ambush is calm, a caller may time such a one itself, and tell only `heat`.
        """
        if self.device.wake_up or program.switch_ns:
            return -1
        least_speed = self.heat.least_speed if self.heat else 1
        return (self.watchdog_ns(watchdog_ns) or FOREVER_NS) * least_speed

    @property
    def is_steady(self) -> bool:
        """Whether every plain execution takes its nominal time. The caller may add its energy."""
        is_thermal = self.heat is not None and self.heat.is_thermal
        return not (self.jitter or is_thermal or self.timeline.call_scripts)

    def query(self, now_ns: int, key: int) -> HalError | None:
        """How a question about support fails, if it does. An outage does not stop the answer."""
        fate = Fate(0)
        self._strike(fate, Call.SUPPORTS, now_ns, key, self.device.availability.watchdog)
        return fate.error

    def prepare(
        self, program: Program, compile_ns: float, now_ns: int, key: int, *, cached: bool
    ) -> Fate:
        self.timeline.is_wanted = True
        if kind := self.timeline.outage(now_ns):
            return Fate(0, outage_error(kind))
        fate = Fate(round(compile_ns * (self.device.cached_compile if cached else 1)))
        self._strike(fate, Call.PREPARE, now_ns, key, self.device.availability.watchdog)
        if not fate.error and (full := self.memory.hold(program, self.timeline.restarts(now_ns))):
            return Fate(0, full)
        if program.refusal and not fate.error:
            self.memory.release(program)
            fate.error = program.refusal
        return fate

    def execute(
        self,
        program: Program,
        nominal_ns: int,
        memory_ns: float,
        now_ns: int,
        key: int,
        watchdog_ns: int | None,
    ) -> Fate:
        """Start an execution, which `finish` must end. Its duration is that of one alone."""
        if kind := self.timeline.outage(now_ns):
            fate = Fate(0, outage_error(kind))
        else:
            fate = self._timed(program, nominal_ns, now_ns, key)
            watchdog_ns = self.watchdog_ns(watchdog_ns)
            if self.timeline.call_scripts:
                self._strike(fate, Call.EXECUTE, now_ns, key, watchdog_ns)
            if memory_ns and (fate.duration_ns or not fate.error):
                _feed(fate, memory_ns)
            if watchdog_ns and fate.duration_ns > watchdog_ns:
                _hang(fate, watchdog_ns)
        self.resume(fate, now_ns)
        return fate

    def resume(self, fate: Fate, now_ns: int) -> None:
        """Put a core to work, at the start of an execution or after its pre-emption."""
        self._running += 1
        if self.heat:
            fate.power_w = self.heat.advance(now_ns, begins_step=True)

    def finish(self, fate: Fate, now_ns: int) -> None:
        """Free the core, whether the execution ended or was cut short."""
        self._running -= 1
        self._idle_since_ns = now_ns
        if self.heat:
            self.heat.advance(now_ns, fate.power_w)

    def conclude(
        self, fate: Fate, now_ns: int, timeout_ns: int | None, *, interruptible: bool
    ) -> None:
        """For a caller that does not wait: decide now how a call that starts now will end."""
        self.cut(fate, now_ns, timeout_ns, len(self.timeline.history) if interruptible else None)
        if fate.error:
            self.settle(fate.error, now_ns + fate.duration_ns)

    def cut(self, fate: Fate, start_ns: int, timeout_ns: int | None, seen: int | None) -> None:
        """End a call at its deadline, or at an outage past the first `seen`, if that is given."""
        if timeout_ns is not None and fate.duration_ns > timeout_ns:
            fate.duration_ns = max(timeout_ns, 0)
            waited = DURATION.format(fate.duration_ns, 4)
            fate.error = MissedDeadline(f"the deadline passed after {waited}")
        end_ns = start_ns + fate.duration_ns
        if seen is not None and (outage := self.timeline.interruption(end_ns, seen)):
            fate.duration_ns = max(outage.start_ns - start_ns, 0)
            fate.error = outage_error(outage.kind)
        if fate.duration_ns == FOREVER_NS:
            fate.duration_ns = 0

    def settle(self, error: HalError, now_ns: int) -> None:
        """Note how a call ended: a watchdog restarts the device."""
        if isinstance(error, Hung):
            self.timeline.begin(FaultKind.CRASH, now_ns)

    def _timed(self, program: Program, nominal_ns: float, now_ns: int, key: int) -> Fate:
        device = self.device
        if self.jitter:
            nominal_ns *= self.jitter.factor(key)
        if self.heat:
            self.heat.advance(now_ns)
            nominal_ns /= self.heat.speed
        overhead_ns = round(self.memory.switch_to(program)) if program.switch_ns else 0
        idle_ns = 0 if self._running else now_ns - self._idle_since_ns
        if device.wake_up and idle_ns > device.wake_up.after_idle:
            overhead_ns += device.wake_up.takes
        return Fate(round(nominal_ns) + overhead_ns, None, overhead_ns)

    def _strike(
        self, fate: Fate, call: Call, now_ns: int, key: int, watchdog_ns: int | None
    ) -> None:
        faults = self.timeline.strike(call, now_ns, key)
        if not faults:
            return
        slowdown = max((fault.factor for fault in faults if fault.factor), default=1)
        fate.duration_ns = round(fate.duration_ns * slowdown)
        severest = faults[0]
        if severest.kind in OUTAGES:
            fate.duration_ns, fate.error = 0, outage_error(severest.kind)
        elif severest.kind is FaultKind.HANG:
            _hang(fate, watchdog_ns)
            if not watchdog_ns:
                self.endless_hang = fate.error
        elif severest.kind is FaultKind.ERROR:
            fate.error = _status_error(severest.status or ErrorStatus.GENERAL_FAILURE, call)
        elif severest.kind is FaultKind.WRONG_OUTPUT:
            fate.wrong_output = True


def share_chip(platform: Platform, hardware: Mapping[str, Hardware]) -> None:
    """Give a platform's devices, by name, what they have in common."""
    for each in hardware.values():
        each.memory_bandwidth = platform.memory_bandwidth
    for zone in platform.thermal:
        members: list[SharedHeat] = []
        for name in platform.devices_in(zone):
            device = platform.devices[name]
            assert device.power
            hardware[name].heat = SharedHeat(device.power, zone.as_felt_by(device), members)


def _feed(fate: Fate, memory_ns: float) -> None:
    """Hold an execution to the pace at which memory can feed it. One that hangs reads nothing."""
    if not isinstance(fate.error, Hung) and fate.duration_ns < FOREVER_NS:
        fate.starved_ns = max(round(memory_ns) - fate.duration_ns, 0)
        fate.duration_ns += fate.starved_ns
        fate.memory_share = min(memory_ns / max(fate.duration_ns, 1), 1)


def _hang(fate: Fate, watchdog_ns: int | None) -> None:
    if watchdog_ns:
        fate.duration_ns = watchdog_ns
        fate.error = hung(watchdog_ns)
    else:
        fate.duration_ns = FOREVER_NS
        fate.error = DeviceError(
            "the call hangs, and no watchdog or deadline will ever end it",
            hint="give the device `availability: {watchdog: 1 s}`",
        )


def _status_error(status: ErrorStatus, call: Call) -> DeviceError:
    kinds = {
        ErrorStatus.DEVICE_UNAVAILABLE: DeviceUnavailable,
        ErrorStatus.MISSED_DEADLINE_TRANSIENT: MissedDeadline,
        ErrorStatus.MISSED_DEADLINE_PERSISTENT: MissedDeadline,
    }
    return kinds.get(status, DeviceError)(f"{call} failed with {status.name}", code=status)
