"""A request in flight, and what is worked out once for all the requests that go the same way."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drivers.simulated.hardware import Outcome, Program
from hal import Step
from hal.runtime.machine.routing import Request

if TYPE_CHECKING:
    from sim.engine.flow import Flow
    from sim.engine.station import Station

_KEYS_A_TRY = 1 << 48
"""More than any run has requests, so that a second try has luck of its own."""


@dataclass(frozen=True, eq=False, slots=True)
class Task:
    """A step, with its true costs on its device."""

    step: Step
    station: Station
    program: Program
    nominal_ns: int
    believed_ns: int
    """What placements and schedulers are told that it takes."""
    compile_ns: float
    cached: bool
    watchdog_ns: int | None
    breaks: tuple[float, ...]
    """How far through it each operation but the last ends."""
    steady: bool
    """Whether it always takes its nominal time, and nothing needs to know that it ran."""
    salt: int
    """Sets its random numbers apart from those of other steps and streams."""


class Trail(dict[Step, "Trail"]):
    """The steps that a request has taken. Looking up a step gives the trail one step longer."""

    __slots__ = ("_task_of", "completed_route", "spoiled", "steps", "task")

    task: Task
    """That of the last step."""

    def __init__(
        self,
        task_of: Callable[[Step], Task],
        steps: tuple[Step, ...] = (),
        spoiled: tuple[int, ...] = (),
    ) -> None:
        self._task_of = task_of
        self.steps = steps
        self.spoiled = spoiled
        self.completed_route: int | None = None
        """The number of the route of a request that ends here without a fallback."""
        if steps:
            self.task = task_of(steps[-1])

    def __missing__(self, step: Step) -> Trail:
        longer = self[step] = Trail(self._task_of, (*self.steps, step), self.spoiled)
        return longer

    def with_wrong_output(self) -> Trail:
        return Trail(self._task_of, self.steps, (*self.spoiled, len(self.steps) - 1))


class Job:
    """One request of one stream, between its arrival and its end.

    `index` is its number in the stream. `key` picks its random numbers, `setbacks` counts its
    failed steps, and `waits` the times that a scheduler has put it off.
    """

    __slots__ = (
        "arrival_ns",
        "done",
        "flow",
        "index",
        "is_queued",
        "key",
        "on_end",
        "order",
        "paused",
        "request",
        "service_ns",
        "setbacks",
        "trail",
        "waits",
    )

    request: Request
    trail: Trail
    """`done`, and the step in hand."""
    order: int
    """Counts up as steps are sent to a device. A step that is pre-empted keeps its own."""

    def __init__(
        self,
        flow: Flow,
        index: int,
        key: int,
        arrival_ns: int,
        on_end: Callable[[Job, int], None] | None,
    ) -> None:
        self.flow = flow
        self.index = index
        self.key = key
        self.arrival_ns = arrival_ns
        self.on_end = on_end
        self.done = flow.no_steps
        self.service_ns = self.setbacks = self.waits = 0
        self.is_queued = False
        self.paused: Paused | None = None

    @property
    def call_key(self) -> int:
        """Picks the random numbers of the call in hand, the same under every alternative."""
        return self.key + self.trail.task.salt + self.setbacks * _KEYS_A_TRY


@dataclass(frozen=True, slots=True)
class Paused:
    """An execution that was pre-empted."""

    outcome: Outcome
    done_ns: int
