"""What all of a process's calls share: the platform, the trace, and an orderly end."""

import atexit
import os
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

from drivers.loading import CodeNotAllowed, warn_of_unfired_faults
from drivers.simulated.spec import FOREVER_NS
from hal import (
    BadInput,
    BadState,
    Compilation,
    DeviceStatus,
    DeviceUnavailable,
    Fallback,
    HalError,
    InvalidModel,
    Model,
    Options,
    Result,
)
from hal.io.files import errors_inside
from hal.io.traces import Trace
from hal.model import Array
from hal.runtime.device import GuardedDriver
from hal.runtime.planning import Planner, unknown_operations
from hal.runtime.results import add_to_trace
from nnhal.hosts.buffers import snapshot
from nnhal.hosts.journal import Journal
from nnhal.hosts.messages import report, report_error
from nnhal.hosts.settings import RUN_VARIABLE, Settings
from nnhal.hosts.sharing import first_contact_ns, share_call_counts

MAX_TRACED_OPERATIONS = 500_000
EXIT_PATIENCE_S = 20


class Exiting(BadState):
    """The process is on its way out, and nobody is left to be told."""


class Session:
    """Compiles and executes for a host, on the platform that the environment names."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.is_traced = bool(settings.trace) or settings.bench.traced
        self._trace = Trace()
        self._write_trace()
        with errors_inside("NNHAL_PLATFORM"):
            self._runtime = settings.bench.load()
        self.drivers = self._runtime.devices
        self.journal = Journal(settings.folder, self._runtime)
        self._began_ns = time.time_ns()
        if settings.folder:
            self._began_ns = first_contact_ns(settings.folder)
            share_call_counts(settings.folder, self._runtime)
        self.devices = {
            name: GuardedDriver(driver, declines_when_down=True)
            for name, driver in self.drivers.items()
        }
        self.clock = self._runtime.clock
        self._reported: WeakKeyDictionary[Compilation, set[object]] = WeakKeyDictionary()
        self._process = os.getpid()
        self._traced_operations = 0
        self._changed = threading.Condition()
        self._workers = 0
        self._exiting = threading.Event()

    def compile(self, model: Model, options: Options) -> Compilation:
        model.require_weights()
        if unknown := unknown_operations(model):
            raise InvalidModel(f"nnhal cannot compute {', '.join(unknown)}")
        with self.working():
            planner = Planner(model, self.devices, options, predicts=False)
            self.journal.plan(planner.plan)
            compilation = Compilation(planner, self.clock)
        self.journal.write("compilation", took_ns=compilation.compile_ns)
        self._report(compilation, compilation.fallbacks)
        return compilation

    def execute(self, compilation: Compilation, *inputs: Array | None, **options: Any) -> Result:
        """`Compilation.execute` on the program's own memory, traced and paced."""
        with self.working():
            start_ns, wall_start_ns = self.clock.now_ns, time.perf_counter_ns()
            for step in compilation.plan.steps:
                self.journal.turn(step.device, compilation)
            # An output's buffer may be an input's too, and outputs can be views of inputs.
            copies = [None if x is None else snapshot(x) for x in inputs]
            try:
                result = compilation.execute(*copies, **options)
            except HalError as error:
                self.journal.execution(error)
                self.trace(error)
                self.pace(self.clock.now_ns - start_ns, wall_start_ns)
                raise
            self.journal.execution(result)
            self.trace(result)
            self._report(compilation, result.fallbacks)
            self.pace(result.latency_ns or 0, wall_start_ns)
        return result

    def keep_time(self) -> None:
        """If asked to, bring virtual time up to the wall clock."""
        if self.settings.bench.wall_clock:
            self.clock.advance_to(time.time_ns() - self._began_ns)

    def advance_clock(self, duration_ns: int) -> None:
        if self.clock.now_ns + duration_ns >= FOREVER_NS:
            raise BadInput(f"{duration_ns} ns would take the clock past the end of virtual time")
        self.clock.advance(duration_ns)

    def wait_for(self, device: GuardedDriver) -> None:
        """Let virtual time pass until the device's outage ends, if it ever does."""
        if device.status is not DeviceStatus.AVAILABLE:
            back_ns = self.drivers[device.name].hardware.timeline.down_until_ns
            if back_ns < FOREVER_NS:
                self.clock.advance_to(back_ns)
        if (status := device.status) is not DeviceStatus.AVAILABLE:
            raise DeviceUnavailable(f"stays {status.name}", where=device.name)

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
        self.journal.faults()
        # `nnhal exec` knows what fired in any process.
        if not self.settings.folder:
            warn_of_unfired_faults(self._runtime)
        self._runtime.close()

    @contextmanager
    def working(self) -> Iterator[None]:
        """Hold back the exit, which would unload the maths libraries from under this thread."""
        with self._changed:
            self._refuse_if_exiting()
            self._workers += 1
        try:
            self.keep_time()
            yield
        finally:
            self.journal.calls()
            self.journal.faults()
            with self._changed:
                self._workers -= 1
                self._changed.notify_all()
        # The caller's buffers may be gone by now.
        self._refuse_if_exiting()

    def _refuse_if_exiting(self) -> None:
        if self._exiting.is_set():
            if self is not _session:
                raise BadState("the test that made this interpreter or session has ended")
            raise Exiting("the process is exiting")

    def _report(self, compilation: Compilation, fallbacks: Sequence[Fallback]) -> None:
        """Tell of each kind once, since a dead device makes every execution fall back."""
        reported = self._reported.setdefault(compilation, set())
        for event in fallbacks:
            if (kind := (event.source, event.target, event.cause.code)) not in reported:
                reported.add(kind)
                cause = f"{event.cause.code.name}: {event.cause.message}"
                self.journal.fallback(event)
                report(f"fell back from {event.source} to {event.target}: {cause}")

    def pace(self, simulated_ns: int, wall_start_ns: int) -> None:
        """If asked to, wait until work has taken as long as it did in virtual time."""
        if self.settings.pace or self.settings.bench.wall_clock:
            self._exiting.wait((wall_start_ns + simulated_ns - time.perf_counter_ns()) / 1e9)

    def trace(self, execution: Result | HalError) -> None:
        if not self.is_traced:
            return
        result = execution if isinstance(execution, Result) else execution.result
        operations = sum(len(a.step.operations) for a in result.attempts) if result else 0
        with self._changed:
            if self._traced_operations > MAX_TRACED_OPERATIONS:
                return
            if self.settings.trace:
                add_to_trace(self._trace, execution)
            if self.settings.bench.traced:
                self.journal.trace(execution)
            # A failure takes room even if nothing ran.
            self._traced_operations += max(operations, 1)
            if self._traced_operations > MAX_TRACED_OPERATIONS:
                report(f"warning: the trace ends here, at {MAX_TRACED_OPERATIONS:,} operations")

    def _write_trace(self) -> None:
        if self.settings.trace:
            with errors_inside("NNHAL_TRACE"):
                self._trace.write(self.settings.trace)


_opening = threading.Lock()
_first_attachment = threading.Lock()
_session: Session | None = None


def current_session() -> Session:
    """The process's session, which begins with the first call that needs a device."""
    global _session
    with _opening:
        if _session is None:
            try:
                _session = Session(Settings(os.environ))
            except HalError as error:
                if isinstance(error, CodeNotAllowed):
                    error.hint = "if you trust the file, set NNHAL_ALLOW_CODE=1"
                # BAD_DATA would blame the arguments of the call.
                error.code = HalError.code
                raise
    _session.keep_time()
    return _session


@contextmanager
def substituted(session: Session) -> Iterator[None]:
    """Make it the process's session for a while, as a test does."""
    global _session
    previous, _session = _session, session
    try:
        yield
    finally:
        _session = previous
        session.close()


def relaxes_every_model() -> bool:
    """Whether `nnhal exec --relaxed` is in force. Building a model needs no platform otherwise."""
    is_watched = _session is not None or RUN_VARIABLE in os.environ
    return is_watched and current_session().settings.bench.relaxed


def attach(*, embedded: bool) -> None:
    """Take a library in. One that `embedded` the interpreter calls `close_session` at exit."""
    if _first_attachment.acquire(blocking=False):
        if embedded:
            warnings.showwarning = lambda message, *_, **__: report(f"warning: {message}")
        else:
            atexit.register(close_session)


def close_session() -> None:
    with _opening:
        session = _session
    if session:
        session.close()
