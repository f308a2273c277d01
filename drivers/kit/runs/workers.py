"""A job: a process with a driver and the checks of its own, which runs those that it is told to."""

from __future__ import annotations

import json
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import NamedTuple

from drivers.command import JOB_VARIABLE
from drivers.isolated import Child
from drivers.kit.checks import Attempt, Check, attempt_at, survivors_set_aside
from drivers.kit.judging import Outcome
from drivers.kit.runs.attempts import decode_attempt, encode_attempt
from hal import DeviceError, DeviceUnavailable, Driver, HalError

Recalled = Sequence[tuple[int, Outcome]]
"""Outcomes from elsewhere, each with its check's position."""

_CLOSING_S = 10


class Assignment(NamedTuple):
    """Picklable functions that give a job what the run itself has."""

    open_driver: Callable[[], AbstractContextManager[Driver]]
    all_checks: Callable[[], Sequence[Check]]


class Worker:
    """Its methods raise `DeviceUnavailable` if its device is lost, or another `DeviceError`."""

    def __init__(self, job: int, assignment: Assignment) -> None:
        self.job = job
        self._assignment = assignment
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, JOB_VARIABLE: str(job)}
        self._child = Child(answer, environment=environment)
        self._listing = threading.Thread(target=self._list_ahead, daemon=True)
        self._listing.start()

    def _list_ahead(self) -> None:
        """While the run itself starts. Whatever goes wrong will do so again in `open`."""
        with suppress(DeviceError):
            self._ask(_Job.list_checks, self._assignment)

    def open(self) -> None:
        self._listing.join()
        self._ask(_Job.open, self._assignment)

    def attempt(self, position: int, recalled: Recalled) -> Attempt:
        line, _, archive = self._ask(_Job.attempt, position, recalled).partition(b"\n")
        return decode_attempt(json.loads(line), archive, f"job {self.job}")

    def close(self) -> None:
        """Let the driver release its device."""
        self._listing.join()
        with suppress(DeviceError):
            self._ask(_Job.close, limit_s=_CLOSING_S)
        self._child.stop()

    def kill(self) -> None:
        self._child.kill()

    def _ask(self, *call: object, limit_s: float | None = None) -> bytes:
        reply = bytes(self._child.exchange(pickle.dumps(call), limit_s))
        if reply.startswith((b"?", b"!")):
            raise (DeviceUnavailable if reply.startswith(b"?") else DeviceError)(reply[1:].decode())
        return reply


@contextmanager
def started_jobs(jobs: int, assignment: Assignment) -> Iterator[list[Worker]]:
    """Their processes, which open no driver until they are needed. One job needs none."""
    with ExitStack() as held:
        workers = []
        for job in range(jobs if jobs > 1 else 0):
            workers.append(Worker(job, assignment))
            held.callback(workers[-1].kill)
        yield workers


class _Job:
    """The other end."""

    def __init__(self) -> None:
        self._held = ExitStack()
        self._checks: Sequence[Check] = ()

    def list_checks(self, assignment: Assignment) -> bytes:
        self._checks = self._checks or assignment.all_checks()
        return b""

    def open(self, assignment: Assignment) -> bytes:
        self._driver = self._held.enter_context(assignment.open_driver())
        self.list_checks(assignment)
        self._held.enter_context(survivors_set_aside())
        return b""

    def attempt(self, position: int, recalled: Recalled) -> bytes:
        for earlier, outcome in recalled:
            if recall := self._checks[earlier].recall:
                recall(outcome, self._driver)
        return b"\n".join(encode_attempt(attempt_at(self._checks[position], self._driver)))

    def close(self) -> bytes:
        self._held.close()
        return b""


_job = _Job()


def answer(message: bytearray) -> bytes:
    method, *arguments = pickle.loads(message)
    try:
        return bytes(method(_job, *arguments))
    except HalError as error:
        mark = "?" if isinstance(error, DeviceUnavailable) else "!"
        return f"{mark}{error}".encode(errors="replace")
