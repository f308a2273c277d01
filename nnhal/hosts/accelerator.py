"""One simulated device as a plug-in has it. Nothing here retries or falls back: the host does."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from drivers.simulated.driver import SimulatedDriver
from drivers.simulated.hardware import outage_error
from hal import (
    BadInput,
    Compilation,
    DeadObject,
    FallbackMode,
    HalError,
    HalWarning,
    Model,
    Options,
    PreparedModel,
    PrepareOptions,
    Recovery,
    Support,
    Supported,
    Unsupported,
    UnsupportedOperation,
)
from hal.enums import CPU
from hal.model import Array
from hal.operations import UNKNOWN_OPERATION
from hal.plugins import describe_exception
from hal.runtime.device import GuardedDriver, too_new
from hal.runtime.planning import find_device
from nnhal.hosts.session import Exiting, Session

DEFAULT_DEVICE = "npu"

_reading = threading.RLock()


class EndlessHang(HalError):
    """The device hangs and has no watchdog, so the host's call must never return."""


class RetryOnCpu(HalError):
    """A failure that invites the host to try again without the device."""


def device_for(session: Session, name: str, names: Mapping[str, str]) -> str:
    """The device behind the name that a plug-in was loaded under, given what the user named."""
    devices = set(names.values())
    if name not in names and len(devices) > 1:
        raise BadInput(f"no device stands for `{name}`", hint=f"load it as {' or '.join(names)}")
    return find_device(session.devices, names.get(name) or next(iter(devices), DEFAULT_DEVICE))


def require_version(host: str, version: str, oldest: tuple[int, int]) -> None:
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < oldest:
        needed = ".".join(map(str, oldest))
        raise HalError(f"{host} {version} is too old for nnhal, which needs {needed} or later")


class Accelerator:
    def __init__(self, session: Session, host: str, device: str) -> None:
        self.session = session
        self.host = host
        self.name = device
        self.driver = session.drivers[device]

    @contextmanager
    def creation(self, name: str, options: Mapping[str, str]) -> Iterator[None]:
        """The phase in which the plug-in is made, which the application knows by `name`."""
        self.session.journal.write(
            "plug-in", host=self.host, name=name, device=self.name, options=options
        )
        with self.phase("creation"):
            yield
            self.require_up()

    def note_graph(self, taken: int, declined: Sequence[tuple[str, str]]) -> None:
        self.session.journal.graph(self.host, self.name, taken + len(declined), taken, declined)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """A call of the host's. Whatever goes wrong in it is noted, and raised."""
        journal = self.session.journal
        try:
            with self.session.working():
                yield
        except Exiting:
            raise
        except HalError as error:
            hang, cause = self.driver.hardware.endless_hang, error.__cause__
            cause = cause if isinstance(cause, HalError) else error
            journal.failure(self.name, name, error.code.name, str(cause))
            if cause is hang:
                raise EndlessHang(error.message) from None
            if cause is error:
                error.inside(self.name)
            # The runtime's hints speak of its own interface.
            error.hint = None
            raise
        except Exception as error:
            journal.failure(self.name, name, "NNHAL_ERROR", describe_exception(error))
            raise

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Keep a reader's warnings for the summary. The application's filters could raise them."""
        with _reading, warnings.catch_warnings(record=True, action="always") as caught:
            yield
        for warning in caught:
            if issubclass(warning.category, HalWarning):
                self.session.journal.warning(str(warning.message))

    def require_up(self) -> None:
        if kind := self.driver.outage():
            raise outage_error(kind)

    def query(self) -> None:
        """Let the faults strike the host's question about a graph, once."""
        self.require_up()
        self.driver.face_query()

    def refusals(self, model: Model) -> dict[int, str]:
        """The reason for each operation that the device declines, by index."""
        return _refusals(self._answers(model))

    def prepare(self, model: Model, chores: Collection[int] = ()) -> Partition:
        """`chores` are operations that a plug-in does on the CPU if the device will not."""
        answers = self._answers(model)
        devices = {self.name: _Committed(self.driver, answers)}
        for index, reason in _refusals(answers).items():
            if index not in chores:
                raise UnsupportedOperation(reason, where=model.operations[index])
            devices[CPU] = _Committed(self.session.drivers[CPU], [Supported()] * len(answers))
        options = Options(
            devices=list(devices), fallback=FallbackMode.NONE, recovery=Recovery.NEVER
        )
        return Partition(self, self.session.compile(self._as_given(model), options, devices))

    def _answers(self, model: Model) -> list[Support]:
        answers = self.driver.support_for(self._as_given(model))
        for op in model.operations:
            if op.type is UNKNOWN_OPERATION:
                answers[op.index] = Unsupported("nnhal cannot compute it")
            elif reason := too_new(op, self.driver.feature_level):
                answers[op.index] = Unsupported(reason)
        return answers

    def _as_given(self, model: Model) -> Model:
        return replace(model, relaxed=True) if self.session.settings.bench.relaxed else model


def _refusals(answers: Sequence[Support]) -> dict[int, str]:
    return {i: answer.reason for i, answer in enumerate(answers) if isinstance(answer, Unsupported)}


class Partition:
    """The nodes that a host has given to the device as one, prepared."""

    def __init__(self, accelerator: Accelerator, compilation: Compilation) -> None:
        self.accelerator = accelerator
        self.model = compilation.model
        self._compilation = compilation
        self._restarts = accelerator.driver.restarts()

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        if self.accelerator.driver.restarts() != self._restarts:
            raise DeadObject("the prepared model was lost when the driver crashed")
        return self.accelerator.session.execute_at_work(self._compilation, *inputs).outputs


class _Committed(GuardedDriver):
    """A device that has already answered the host, and is not asked again."""

    def __init__(self, driver: SimulatedDriver, answers: Sequence[Support]) -> None:
        super().__init__(driver)
        self._given = answers
        self._death: str | None = None

    def support(self, model: Model) -> list[Support]:
        return list(self._given)

    def prepare(self, model: Model, options: PrepareOptions) -> PreparedModel:
        """Android's second try after a crash would hide it from the application."""
        if self._death:
            raise DeadObject(self._death)
        try:
            return super().prepare(model, options)
        except DeadObject as error:
            self._death = error.message
            raise
