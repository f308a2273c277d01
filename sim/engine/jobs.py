"""The work that devices are given, and what they know of its owner."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from drivers.simulated.hardware import Fate, Program
from hal import HalError, Priority, Step
from hal.runtime.machine import Branch, DeviceState, Preparation, Request, Trial
from sim.engine.log import RequestLog

_KEYS_A_TRY = 1 << 48
"""More than any run has requests, so that a second try has luck of its own."""


class Taker(Protocol):
    """A device, as a job that is ready for it sees it."""

    def submit(self, job: Job, now_ns: int) -> None: ...


@dataclass(eq=False, slots=True)
class Task:
    """A step, with its true costs on its device."""

    step: Step
    station: Taker
    program: Program
    nominal_ns: int
    memory_ns: float
    """As in its `Estimate`."""
    believed_ns: int
    """What placements and schedulers are told that it takes."""
    compile_ns: float
    cached: bool
    watchdog_ns: int | None
    breaks: tuple[float, ...]
    """How far through it each operation but the last ends."""
    plain_up_to_ns: float
    """The longest execution that may take a core's short cut. Negative if none may."""
    steady: bool
    """Whether it always takes its nominal time, and nothing needs to know that it ran."""
    salt: int
    """Sets its random numbers apart from those of other steps and streams."""
    noise: Mapping[int, float] | None
    """The factor on its time at the first try, by the job's `key`."""
    transfer_ns: float = 0
    """The part of `nominal_ns` that moves tensors, where that is not the same for every request."""


@dataclass(eq=False, slots=True)
class Stage:
    """A cue of the machine's `Rehearsal`, with its task."""

    task: Task
    preparation: Preparation
    device: DeviceState
    position: int
    following: Stage | None


class Owner(Protocol):
    """The stream of a job, as devices and schedulers see it."""

    name: str
    log: RequestLog
    priority: Priority
    priority_rank: int
    deadline_ns: int | None
    drops_late: bool
    waited_ns: defaultdict[str, int]
    """By device, how long the requests that count have waited in its queue."""
    counts_from_ns: int

    def alternatives(self, job: Job, now_ns: int) -> list[Trial]: ...

    def send(self, job: Job, now_ns: int, instead: Trial | None = None) -> None: ...

    def granted(self, job: Job, device: DeviceState) -> str: ...

    def succeeded(self, job: Job, worked_ns: int, now_ns: int) -> None: ...

    def failed(self, job: Job, error: HalError, now_ns: int) -> None: ...

    def drop(self, job: Job, reason: str, now_ns: int) -> None: ...

    def drop_if_late(self, job: Job, now_ns: int) -> bool: ...


class Job(Branch):
    """A branch of a request, with what the simulator must know of it.

    `index` is the request's number in its stream. `key` picks its random numbers, `setbacks` counts
    the branch's failed steps, and `waits` the times that a scheduler has put it off.

    The parts of its latency are as in `Requests`. A branch that forks hands them on, and the last
    to end goes on, so they are those of the critical path.
    """

    __slots__ = (
        *("owner", "index", "key", "arrival_ns", "on_end", "request", "task", "order", "paused"),
        *("setbacks", "waits", "is_queued", "queued_ns", "command", "step", "leg", "error"),
        *("retries", "service_ns", "overhead_ns", "compiling_ns", "wasted_ns", "bandwidth_ns"),
        "stage",
    )

    request: Request
    stage: Stage | None
    """Where it is in its stream's rehearsal. It has no request of its own until it leaves that."""
    task: Task
    """The step in hand."""
    order: int
    """Counts up as steps are sent to a device. A step that is pre-empted keeps its own."""
    queued_ns: int
    """When it last joined a device's queue."""
    activity = "execute"
    energy_nj = 0.0
    """That of the steps which did not take a core's short cut."""

    def __init__(
        self,
        owner: Owner,
        index: int,
        arrival_ns: int,
        on_end: Callable[[Job, int], None] | None,
    ) -> None:
        self.owner = owner
        self.index = index
        self.key = index
        self.arrival_ns = arrival_ns
        self.on_end = on_end
        self.setbacks = self.waits = 0
        self.service_ns = self.overhead_ns = self.compiling_ns = 0
        self.wasted_ns = self.bandwidth_ns = 0
        self.is_queued = False
        self.stage = None
        self.paused: Paused | None = None

    @property
    def call_key(self) -> int:
        """Picks the random numbers of the call in hand, the same under every alternative."""
        return self.key + self.task.salt + self.setbacks * _KEYS_A_TRY

    def start_over(self) -> None:
        """All that it has done was in vain."""
        self.wasted_ns += self.service_ns + self.bandwidth_ns
        self.service_ns = self.overhead_ns = self.bandwidth_ns = 0


@dataclass(frozen=True, slots=True)
class Paused:
    """An execution that was pre-empted."""

    fate: Fate
    done_ns: int
    """How much of the fate's duration is done."""
    worked_ns: int
    """How long that took."""
