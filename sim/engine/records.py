"""What a run records: columns of requests, samples of devices, and spans of work."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hal import Fallback, Step
from hal.names import parse_enum
from sim.metrics import LATENCY_PARTS, SHARED_PARTS

Column = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Ending(StrEnum):
    """How a request ended."""

    COMPLETED = "completed"
    FAILED = "failed"
    DROPPED = "dropped"


class Route(NamedTuple):
    """How a request went. Most requests of a stream share a few of these."""

    ending: Ending
    steps: tuple[Step, ...]
    """The steps that succeeded, less any that a full fallback made vain."""
    fallbacks: tuple[Fallback, ...]
    cause: str
    """Why it failed or was dropped."""
    spoiled: tuple[int, ...]
    """The positions of the steps that silently gave wrong outputs."""


def _transfer_share(route: Route) -> float:
    estimates = [step.estimate for step in route.steps if step.estimate]
    total_ns = sum(estimate.latency_ns for estimate in estimates)
    transfer_ns = sum(estimate.transfer_ns for estimate in estimates)
    return min(transfer_ns / total_ns, 1) if total_ns else 0


@dataclass(frozen=True)
class Requests:
    """A stream's requests in order of arrival, as NumPy columns.

    `latency_ns` is the sum of `queueing_ns`, `compiling_ns`, `transfer_ns`, `compute_ns`,
    `wasted_ns` and, where there is one, `bandwidth_ns`.
    """

    routes: Sequence[Route]
    route: NDArray[np.int32]
    """Each request's position in `routes`."""
    arrival_ns: Column
    end_ns: Column
    origin_ns: Column
    """When the first request of its chain of triggers arrived."""
    service_ns: Column
    """The time of its `Route.steps`."""
    overhead_ns: Column
    """The part of that which went on waking devices and loading weights.

    A generation's passes differ in size, so it counts all its transfers here as it goes.
    """
    compiling_ns: Column
    """The time spent preparing models for it."""
    wasted_ns: Column
    """The time of steps that failed or were done again."""
    bandwidth_ns: Column | None = None
    """The time lost to the platform's `memory_bandwidth`, if it has one."""
    prompt_tokens: Column | None = None
    """This and the rest are None unless the stream generates."""
    tokens: Column | None = None
    """How many it gave, the first included."""
    first_token_ns: Column | None = None
    """The time from its arrival to its first token, or 0 if none came."""
    longest_gap_ns: Column | None = None
    """The longest time from one of its tokens to the next."""
    lost_caches: Column | None = None
    """How often it had to prefill again."""
    energy_nj: Column | None = None
    """What its devices drew while they ran its steps."""

    def __len__(self) -> int:
        return len(self.route)

    @property
    def parts(self) -> tuple[str, ...]:
        """Internal: the names of the parts of its latency."""
        return LATENCY_PARTS if self.bandwidth_ns is None else SHARED_PARTS

    @property
    def latency_ns(self) -> Column:
        """The time to its end, whatever that was."""
        return self.end_ns - self.arrival_ns

    @property
    def queueing_ns(self) -> Column:
        """The time in which nothing was done for it."""
        idle_ns = self.latency_ns - self.service_ns - self.compiling_ns - self.wasted_ns
        return idle_ns if self.bandwidth_ns is None else idle_ns - self.bandwidth_ns

    @property
    def transfer_ns(self) -> Column:
        """The part of `service_ns` that went on moving tensors, with `overhead_ns`."""
        if self.tokens is not None:
            return self.overhead_ns
        shares = self.by_route([_transfer_share(route) for route in self.routes], np.float64)
        shares *= self.service_ns - self.overhead_ns
        transfer_ns: Column = np.rint(shares, out=shares).astype(np.int64)
        transfer_ns += self.overhead_ns
        return transfer_ns

    @property
    def compute_ns(self) -> Column:
        """The rest of `service_ns`."""
        return self.service_ns - self.transfer_ns

    @property
    def fell_back(self) -> Mask:
        """Which requests left their plan because of a failure or an outage."""
        return self.by_route([bool(route.fallbacks) for route in self.routes], np.bool_)

    def ended(self, ending: Ending | str) -> Mask:
        """Which requests were `completed`, `failed` or `dropped`."""
        wanted = parse_enum(Ending, ending)
        return self.by_route([route.ending is wanted for route in self.routes], np.bool_)

    def missed(self, deadline_ns: int | None) -> Mask:
        """Which requests took longer, failed or were dropped. Without a deadline, none."""
        if deadline_ns is None:
            return np.zeros(len(self), np.bool_)
        return (self.latency_ns > deadline_ns) | ~self.ended(Ending.COMPLETED)

    def by_route(self, values: Sequence[Any], dtype: type[np.generic]) -> NDArray[Any]:
        """Internal: a column from one value for each of `routes`."""
        return np.array(values, dtype)[self.route]

    def since(self, time_ns: int) -> Requests:
        """The requests whose chains began at or after `time_ns`."""
        if not time_ns:
            return self
        # A slice shares the columns' memory, where a mask would copy them.
        kept: slice | Mask = slice(int(np.searchsorted(self.arrival_ns, time_ns)), None)
        if self.origin_ns is not self.arrival_ns:
            kept = self.origin_ns >= time_ns
        columns: dict[str, Any] = {
            name: value[kept] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **columns)


class Sample(NamedTuple):
    """A device at one moment. Times, counts and energy are totals since time 0."""

    time_ns: int
    busy_ns: float
    """Averaged over its cores."""
    steps: int
    failed_steps: int
    queued: int
    energy_j: float | None
    temperature_c: float | None
    speed: float
    """Below 1 while it is throttled."""
    throttled_ns: int


class Span(NamedTuple):
    """A time for which one core worked on one request."""

    core: int
    start_ns: int
    end_ns: int
    stream: str
    request: int
    step: Step
    activity: str
    """`prepare` or `execute`, or in a generation `prefill` or `decode`."""
    error: str | None
    """Why it failed, if it did."""
