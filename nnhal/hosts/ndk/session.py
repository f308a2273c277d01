"""What all of a process's calls share: the platform, the trace, and an orderly end."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from drivers.loading import load_platform, warn_of_unfired_faults
from drivers.simulated.spec import FOREVER_NS
from hal import BadInput, BadState, HalError, Result
from hal.io.files import errors_inside
from hal.io.traces import Trace
from hal.runtime.results import add_to_trace
from hal.runtime.runtime import devices_of
from nnhal.hosts.ndk.devices import ListedDevice
from nnhal.hosts.ndk.messages import report, report_error
from nnhal.hosts.ndk.settings import Settings

MAX_TRACED_OPERATIONS = 500_000
EXIT_PATIENCE_S = 20


class Exiting(BadState):
    """The process is on its way out, and nobody is left to be told."""


class Session:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._trace = Trace()
        self._write_trace()
        with errors_inside("NNHAL_PLATFORM"):
            self.runtime = load_platform(settings.platform, allow_code=settings.allow_code)
        self.devices = [
            ListedDevice(device, self.runtime.clock, settings.cpu_name)
            for device in devices_of(self.runtime).values()
        ]
        self._process = os.getpid()
        self._traced_operations = 0
        self._changed = threading.Condition()
        self._workers = 0
        self._exiting = threading.Event()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold back the exit, which would unload the maths libraries from under this thread."""
        with self._changed:
            self._refuse_if_exiting()
            self._workers += 1
        try:
            yield
        finally:
            with self._changed:
                self._workers -= 1
                self._changed.notify_all()
        # The caller's buffers may be gone by now.
        self._refuse_if_exiting()

    def advance_clock(self, duration_ns: int) -> None:
        if self.runtime.clock.now_ns + duration_ns >= FOREVER_NS:
            raise BadInput(f"{duration_ns} ns would take the clock past the end of virtual time")
        self.runtime.clock.advance(duration_ns)

    def pace(self, simulated_ns: int, wall_start_ns: int) -> None:
        """If asked to, wait until work has taken as long as it did in virtual time."""
        if self.settings.pace:
            self._exiting.wait((wall_start_ns + simulated_ns - time.perf_counter_ns()) / 1e9)

    def trace(self, execution: Result | HalError) -> None:
        result = execution if isinstance(execution, Result) else execution.result
        operations = sum(len(a.step.operations) for a in result.attempts) if result else 0
        with self._changed:
            # A failure takes room even if nothing ran.
            if self._has_room_for(max(operations, 1)):
                add_to_trace(self._trace, execution)

    def close(self) -> None:
        # A forked child has neither the parent's threads nor a right to its trace.
        if os.getpid() != self._process:
            return
        with self._changed:
            self._exiting.set()
            self._changed.wait_for(lambda: not self._workers, EXIT_PATIENCE_S)
            try:
                self._write_trace()
            except HalError as error:
                report_error("at exit", error)
        warn_of_unfired_faults(self.runtime)
        self.runtime.close()

    def _refuse_if_exiting(self) -> None:
        if self._exiting.is_set():
            raise Exiting("the process is exiting")

    def _has_room_for(self, operations: int) -> bool:
        if self.settings.trace is None or self._traced_operations > MAX_TRACED_OPERATIONS:
            return False
        self._traced_operations += operations
        if self._traced_operations > MAX_TRACED_OPERATIONS:
            report(f"warning: the trace ends here, at {MAX_TRACED_OPERATIONS:,} operations")
        return True

    def _write_trace(self) -> None:
        if self.settings.trace:
            with errors_inside("NNHAL_TRACE"):
                self._trace.write(self.settings.trace)


_opening = threading.Lock()
_session: Session | None = None


def current_session() -> Session:
    """The process's session, which begins with the first call that needs a device."""
    global _session
    with _opening:
        if _session is None:
            try:
                _session = Session(Settings.read(os.environ))
            except HalError as error:
                # BAD_DATA would blame the arguments of the call.
                error.code = HalError.code
                raise
        return _session


def close_session() -> None:
    with _opening:
        session = _session
    if session:
        session.close()
