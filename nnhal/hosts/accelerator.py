"""One simulated device as a plug-in has it. Nothing here retries or falls back: the host does."""

from __future__ import annotations

import re
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from drivers.simulated.hardware import outage_error
from hal import (
    BadInput,
    DeviceError,
    HalError,
    HalWarning,
    Model,
    Support,
    Unsupported,
    UnsupportedOperation,
)
from hal.operations import UNKNOWN_OPERATION
from hal.plugins import describe_exception
from hal.runtime.device import too_new
from hal.runtime.planning import find_device
from nnhal.hosts.journal import NO_FAULT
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


class Offer:
    """A graph that the host has asked about, of which it may give the device several parts."""


class Accelerator:
    def __init__(self, session: Session, host: str, device: str) -> None:
        self.session = session
        self.host = host
        self.name = device
        self.driver = session.drivers[device]
        self.latest_offer = Offer()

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
            is_the_devices = isinstance(error, DeviceError | UnsupportedOperation)
            code = error.code.name if is_the_devices else NO_FAULT
            journal.failure(self.name, name, code, str(error))
            if error is self.driver.hardware.endless_hang:
                raise EndlessHang(error.message) from None
            error.inside(self.name)
            raise
        except Exception as error:
            journal.failure(self.name, name, NO_FAULT, describe_exception(error))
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
        self.latest_offer = Offer()
        self.require_up()
        self.driver.face_query()

    def refusals(self, model: Model) -> dict[int, str]:
        """The reason for each operation that the device declines, by index."""
        answers = enumerate(self.answers(model))
        return {index: each.reason for index, each in answers if isinstance(each, Unsupported)}

    def answers(self, model: Model) -> list[Support]:
        answers = self.driver.support_for(self.as_given(model))
        for op in model.operations:
            if op.type is UNKNOWN_OPERATION:
                answers[op.index] = Unsupported("nnhal cannot compute it")
            elif reason := too_new(op, self.driver.feature_level):
                answers[op.index] = Unsupported(reason)
        return answers

    def as_given(self, model: Model) -> Model:
        return replace(model, relaxed=True) if self.session.settings.bench.relaxed else model
