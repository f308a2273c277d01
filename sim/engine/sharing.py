"""A core whose executions share the platform's memory bandwidth with those of all the others."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from drivers.simulated.hardware import hung
from hal import HalError
from hal.runtime.planning import Bus
from sim.engine.calendar import COMPLETION, Calendar
from sim.engine.core import Core, Supervisor


class SharingCore(Core):
    """The end of its execution moves whenever another starts or ends."""

    def __init__(
        self, device: Supervisor, number: int, calendar: Calendar, bus: Bus[SharingCore]
    ) -> None:
        super().__init__(device, number, calendar)
        self._bus = bus
        self._is_riding = False

    def stop(self, now_ns: int, error: HalError | None) -> int:
        if self._is_riding:
            self._is_riding = False
            _reschedule(self._bus.leave(self, now_ns))
        return super().stop(now_ns, error)

    def done_ns(self, now_ns: int) -> int:
        if not self._is_riding:
            return super().done_ns(now_ns)
        return self._goal_ns - round(self._bus.left_ns(self, now_ns))

    def _work_for(self, duration_ns: int, now_ns: int) -> None:
        if not (self.fate and self.fate.memory_share):
            super()._work_for(duration_ns, now_ns)
            return
        self._is_riding = True
        _reschedule(self._bus.join(self, duration_ns, self.fate.memory_share, now_ns))

    def _follow_bus(self) -> None:
        end_ns, ring = self._bus.end_ns(self), self._ring
        if watchdog_ns := self._hardware.watchdog_ns(self.job.task.watchdog_ns):
            limit_ns = (
                self.start_ns + watchdog_ns - (self._earlier.worked_ns if self._earlier else 0)
            )
            if end_ns > limit_ns:
                end_ns, ring = limit_ns, partial(self._hang, watchdog_ns)
        self._calendar.cancel(self._entry)
        self._entry = self._calendar.at(end_ns, COMPLETION, ring)

    def _hang(self, watchdog_ns: int, now_ns: int) -> None:
        """A watchdog cannot tell a starved step from a hung one."""
        assert self.fate
        self.fate.error = hung(watchdog_ns)
        self._ring(now_ns)


def _reschedule(cores: Iterable[SharingCore]) -> None:
    for core in cores:
        core._follow_bus()
