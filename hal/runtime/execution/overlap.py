"""The calls that one request has in hand, and which of them ends next in virtual time."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

from hal.driver import OpenCall
from hal.errors import HalError
from hal.runtime.device import in_background
from hal.runtime.machine import Branch
from hal.runtime.planning import Bus


@dataclass(eq=False)
class Call:
    """A branch's `prepare`, `run` or `wait`."""

    branch: Branch
    start_ns: int
    expected_ns: int | None
    """A driver that reports no time is taken at this, unless it failed."""
    reported_ns: int | None = None
    wall_ns: int = 0
    error: HalError | None = None
    is_accompanied: bool = False
    """Whether other calls are in hand, so that it has a thread of its own."""
    open: OpenCall | None = None
    on_timed: Callable[[], None] = field(default=lambda: None)

    @property
    def took_ns(self) -> int | None:
        if self.reported_ns is None and not self.error:
            return self.expected_ns
        return self.reported_ns

    def report_time(self, duration_ns: int) -> None:
        self.reported_ns = (self.reported_ns or 0) + duration_ns
        self.on_timed()

    def leave_open(self, call: OpenCall) -> None:
        self.open = call
        self.on_timed()

    def make(self, work: Callable[[Call], None]) -> None:
        started_ns = time.perf_counter_ns()
        try:
            work(self)
        except HalError as error:
            self.error = error
        finally:
            self.wall_ns = time.perf_counter_ns() - started_ns
            self.on_timed()


class CallsInHand:
    """Calls that overlap really run at once. They end in the order of their simulated times."""

    def __init__(self) -> None:
        self._futures: dict[Call, Future[None] | None] = {}
        self._bus: Bus[Call] = Bus()

    def __len__(self) -> int:
        return len(self._futures)

    def begin(self, call: Call, work: Callable[[Call], None], is_simulated: bool) -> None:
        if not call.is_accompanied:
            call.make(work)
            self._futures[call] = None
            return
        timed = threading.Event()
        call.on_timed = timed.set
        self._futures[call] = in_background(lambda: call.make(work))
        if is_simulated:
            timed.wait()  # It reads the clock, which must not move until then.
        if call.open:
            alone_ns, share = call.open.alone_ns, call.open.memory_share
            self._put_last(self._bus.join(call, alone_ns, share, call.start_ns))

    def next_to_end(self) -> Call:
        call = self._first() if len(self._futures) > 1 else next(iter(self._futures))
        if future := self._futures.pop(call):
            future.result()
        if call.open:
            end_ns, error = call.open.ending(self._bus.end_ns(call))
            self._put_last(self._bus.leave(call, end_ns))
            call.open.close(end_ns, error)
            call.reported_ns, call.error = end_ns - call.start_ns, error or call.error
        return call

    def _put_last(self, calls: list[Call]) -> None:
        for call in calls:
            self._futures[call] = self._futures.pop(call)

    def _first(self) -> Call:
        """A real device with no estimate has no place in virtual time, and ends when it does."""
        untimed = [c for c in self._futures if c.expected_ns is None and not _is_timed(c)]
        timed = [call for call in self._futures if call not in untimed]
        rivals = [*untimed, *sorted(timed, key=self._turn)[:1]]
        futures = [future for call in rivals if (future := self._futures[call])]
        if len(futures) == len(rivals) > 1:
            wait(futures, return_when=FIRST_COMPLETED)
        return next((c for c in rivals if not (f := self._futures[c]) or f.done()), rivals[0])

    def _turn(self, call: Call) -> tuple[int, int]:
        """As in the simulator, in one nanosecond calls end, then outages strike, then waits end."""
        if call.open:
            done_ns = self._bus.end_ns(call)
            end_ns, _ = call.open.ending(done_ns)
            return end_ns, end_ns < done_ns
        took_ns = call.expected_ns if call.reported_ns is None else call.reported_ns
        return call.start_ns + (took_ns or 0), 2 * (call.branch.command == "wait")


def _is_timed(call: Call) -> bool:
    return call.open is not None or call.reported_ns is not None
