"""An execution on a simulated device, from its start until its end is settled."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace

from drivers.simulated.hardware import Fate, Hardware, hung
from hal import ExecuteOptions, HalError


class TimedCall:
    """A runtime that overlaps steps takes this as a `hal.driver.OpenCall`."""

    def __init__(
        self,
        hardware: Hardware,
        fate: Fate,
        start_ns: int,
        options: ExecuteOptions,
        lock: AbstractContextManager[object],
    ) -> None:
        self.alone_ns, self.memory_share = fate.duration_ns, fate.memory_share
        self._hardware = hardware
        self._fate = fate
        self._start_ns = start_ns
        self._timeout_ns = options.timeout_ns
        self._watchdog_ns = hardware.watchdog_ns(options.watchdog_ns)
        self._outages_seen = len(hardware.timeline.history)
        self._lock = lock

    def ending(self, done_ns: int) -> tuple[int, HalError | None]:
        fate = replace(self._fate, duration_ns=done_ns - self._start_ns)
        if self._watchdog_ns and fate.duration_ns > self._watchdog_ns:
            fate.duration_ns, fate.error = self._watchdog_ns, hung(self._watchdog_ns)
        with self._lock:
            self._hardware.cut(fate, self._start_ns, self._timeout_ns, self._outages_seen)
        return self._start_ns + fate.duration_ns, fate.error

    def close(self, end_ns: int, error: HalError | None) -> None:
        self._fate.duration_ns, self._fate.error = end_ns - self._start_ns, error
        with self._lock:
            if error:
                self._hardware.settle(error, end_ns)
            self._hardware.finish(self._fate, end_ns)

    def run_alone(self) -> None:
        self.close(*self.ending(self._start_ns + self.alone_ns))
