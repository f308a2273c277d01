"""How long a call takes on a device and how it ends. The driver and the simulator both ask here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from drivers.simulated.hardware.heat import Heat
from drivers.simulated.hardware.jitter import Jitter
from drivers.simulated.hardware.memory import Memory, Program
from drivers.simulated.hardware.timeline import FaultTimeline
from drivers.simulated.spec import FOREVER_NS, OUTAGES, Call, Device, Fault, FaultKind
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


def outage_error(kind: FaultKind) -> DeviceError:
    if kind is FaultKind.CRASH:
        return DeadObject("the driver crashed")
    return (DeviceBusy if kind is FaultKind.BUSY else DeviceUnavailable)(f"the device is {kind}")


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
        self._jitter = Jitter(device.noise, name, seed) if device.noise else None
        self._running = 0
        self._idle_since_ns = 0

    def program(self, model_name: str, work: Work) -> Program:
        latency = self.device.latency
        return Program(model_name, latency.weight_bytes(work), latency.switch_ns(work))

    def is_steady(self, program: Program, nominal_ns: int, watchdog_ns: int | None) -> bool:
        """Whether every execution takes its nominal time, so that nobody need ask `execute`.

        The energy of such executions is then the caller's to add.
        """
        device = self.device
        varies = device.noise or device.wake_up or device.thermal or program.switch_ns
        in_time = nominal_ns <= (watchdog_ns or device.availability.watchdog or FOREVER_NS)
        return in_time and not varies and not self.timeline.call_scripts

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
        self, program: Program, nominal_ns: int, now_ns: int, key: int, watchdog_ns: int | None
    ) -> Fate:
        """Start an execution, which `finish` must end."""
        device = self.device
        if kind := self.timeline.outage(now_ns):
            fate = Fate(0, outage_error(kind))
        else:
            fate = self._timed(program, nominal_ns, now_ns, key)
            watchdog_ns = watchdog_ns or device.availability.watchdog
            if self.timeline.call_scripts:
                self._strike(fate, Call.EXECUTE, now_ns, key, watchdog_ns)
            if watchdog_ns and fate.duration_ns > watchdog_ns:
                _hang(fate, watchdog_ns)
        self.resume(fate, now_ns)
        return fate

    def resume(self, fate: Fate, now_ns: int) -> None:
        """Put a core to work, at the start of an execution or after its pre-emption."""
        self._running += 1
        if self.heat:
            fate.power_w = self.heat.step_power_w
            self.heat.add_power(now_ns, fate.power_w)

    def finish(self, fate: Fate, now_ns: int) -> None:
        """Free the core, whether the execution ended or was cut short."""
        self._running -= 1
        self._idle_since_ns = now_ns
        if self.heat:
            self.heat.add_power(now_ns, -fate.power_w)

    def conclude(
        self, fate: Fate, now_ns: int, timeout_ns: int | None, *, interruptible: bool
    ) -> None:
        """For a caller that does not wait: decide now how a call that starts now will end."""
        if timeout_ns is not None and fate.duration_ns > timeout_ns:
            fate.duration_ns = max(timeout_ns, 0)
            waited = DURATION.format(fate.duration_ns, 4)
            fate.error = MissedDeadline(f"the deadline passed after {waited}")
        if interruptible and (outage := self.timeline.interruption(now_ns + fate.duration_ns)):
            fate.duration_ns = max(outage.start_ns - now_ns, 0)
            fate.error = outage_error(outage.kind)
        if fate.duration_ns == FOREVER_NS:
            fate.duration_ns = 0
        if fate.error:
            self.settle(fate.error, now_ns + fate.duration_ns)

    def settle(self, error: HalError, now_ns: int) -> None:
        """Note how a call ended: a watchdog restarts the device."""
        if isinstance(error, Hung):
            self.timeline.begin(FaultKind.CRASH, now_ns)

    def _timed(self, program: Program, nominal_ns: float, now_ns: int, key: int) -> Fate:
        device = self.device
        if self._jitter:
            nominal_ns *= self._jitter.factor(key)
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


def _hang(fate: Fate, watchdog_ns: int | None) -> None:
    if watchdog_ns:
        fate.duration_ns = watchdog_ns
        fate.error = Hung(f"the watchdog ended it after {DURATION.format(watchdog_ns, 4)}")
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
