"""What makes a stream's requests arrive: a timetable, waiting clients, or another stream."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import chain

import numpy as np

from drivers.simulated.hardware import KeyedDraws, derive_seed
from hal import BadInput
from sim.engine.calendar import Calendar
from sim.engine.flow import Flow
from sim.engine.jobs import Job
from sim.engine.records import Column
from sim.scenario import arrivals

_BATCH = 4096
_PAUSE_WITHOUT_A_PLAN_NS = 1_000_000


class Timetable:
    """Arrivals at times that are known in advance.

    Only the next of them is in the calendar, which many streams would slow for every event.
    """

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._orders: list[int] = []
        self._actions: list[Callable[[int], None]] = []
        self._times: list[Iterator[Column]] = []
        self._upcoming: Iterator[tuple[int, int]] = iter(())
        self._next_stream = 0

    def add(
        self, flow: Flow, order: int, blocks: Iterable[arrivals.TimeBlock], end_ns: int
    ) -> None:
        """Streams are added in their `order`. The blocks of times count from the stream's start."""
        arrival = flow.stream.arrival
        burst = arrival.requests_at_once
        self._orders.append(order)
        self._actions.append(flow.arrive if burst == 1 else partial(_arrive_together, flow, burst))
        self._times.append(_whole_times(blocks, arrival.start, end_ns))

    def start(self) -> None:
        self._upcoming = chain.from_iterable(_merged(self._times))
        if first := next(self._upcoming, None):
            first_ns, self._next_stream = first
            self._calendar.at(first_ns, self._orders[self._next_stream], self._ring)

    def _ring(self, now_ns: int) -> None:
        self._actions[self._next_stream](now_ns)
        if following := next(self._upcoming, None):
            next_ns, self._next_stream = following
            calendar, order = self._calendar, self._orders[self._next_stream]
            # As `Calendar.at`, without the cost of a call.
            heappush(calendar.entries, [next_ns, order, next(calendar.numbers), self._ring])


def _merged(streams: Sequence[Iterator[Column]]) -> Iterator[Iterable[tuple[int, int]]]:
    """Batches of all the streams' times in order, each with its stream's number.

    A time is certain to be next only if every stream has been read past it.
    """
    read_until = [(0, number) for number in range(len(streams))]
    times = numbers = np.empty(0, np.int64)
    while read_until:
        blocks = [(times, numbers)]
        # Reading as many as are held keeps the cost of sorting those again in proportion.
        wanted = max(len(times), _BATCH)
        while read_until and wanted > 0:
            _, number = heappop(read_until)
            if (block := next(streams[number], None)) is not None and len(block):
                heappush(read_until, (int(block[-1]), number))
                blocks.append((np.asarray(block), np.full(len(block), number)))
                wanted -= len(block)
        times, numbers = (np.concatenate(column) for column in zip(*blocks, strict=True))
        order = np.lexsort((numbers, times))
        certain = np.count_nonzero(times < read_until[0][0]) if read_until else len(times)
        for first in range(0, certain, _BATCH):
            batch = order[first : min(first + _BATCH, certain)]
            yield zip(times[batch].tolist(), numbers[batch].tolist(), strict=True)
        times, numbers = times[order[certain:]], numbers[order[certain:]]


def _arrive_together(flow: Flow, count: int, now_ns: int) -> None:
    for _ in range(count):
        flow.arrive(now_ns)


def _whole_times(
    blocks: Iterable[arrivals.TimeBlock], start_ns: int, end_ns: int
) -> Iterator[Column]:
    for block in blocks:
        times = np.rint(np.minimum(block, end_ns)).astype(np.int64) + start_ns
        yield times[times < end_ns]
        if times[-1] >= end_ns:
            return


class Client:
    """Asks, waits for all its answers, thinks, and asks again."""

    def __init__(self, calendar: Calendar, flow: Flow, order: int, end_ns: int, where: str) -> None:
        self._where = where
        self._flow = flow
        self._arrival = flow.stream.arrival
        self._end_ns = end_ns
        self._unanswered = 0
        self._ask_at = partial(calendar.at, order=order, action=self._ask)
        if self._arrival.start < end_ns:
            self._ask_at(self._arrival.start)

    def _ask(self, now_ns: int) -> None:
        self._unanswered = self._arrival.requests_at_once
        for _ in range(self._unanswered):
            self._flow.arrive(now_ns, self._answered)

    def _answered(self, job: Job, now_ns: int) -> None:
        self._unanswered -= 1
        if self._unanswered:
            return
        pause_ns = self._arrival.think
        if not pause_ns and now_ns == job.arrival_ns:
            pause_ns = self._pause_after_refusal_ns(job)
        if now_ns + pause_ns < self._end_ns:
            self._ask_at(now_ns + pause_ns)

    def _pause_after_refusal_ns(self, job: Job) -> int:
        """A client that is refused at once waits as long as an answer would have taken."""
        plan = self._flow.host.plan
        if plan and not (job.request.error or job.request.dropped_because):
            raise BadInput(
                "the closed loop would never end, as its requests take no time",
                where=self._where,
                hint="give the devices a `latency`, or the arrival a `think` time",
            )
        return self._flow.host.latency_ns or _PAUSE_WITHOUT_A_PLAN_NS


class Trigger:
    """Arrivals set off by another stream's completions."""

    def __init__(self, calendar: Calendar, flow: Flow, order: int, parent: Flow, seed: int) -> None:
        self._calendar = calendar
        self._flow = flow
        self._order = order
        self._arrival = flow.stream.arrival
        self._chance = KeyedDraws(seed, "trigger", flow.name)
        self._number = KeyedDraws(seed, "fan-out", flow.name)
        self.pending = 0
        """Completions whose requests have yet to arrive."""
        parent.on_completion.append(self._completed)

    def _completed(self, parent: Job, now_ns: int) -> None:
        arrival = self._arrival
        if arrival.probability < 1 and self._chance.uniform(parent.key) >= arrival.probability:
            return
        count = arrival.fan_out
        if arrival.mean_fan_out:
            count = _poisson_quantile(arrival.mean_fan_out, self._number.uniform(parent.key))
        self.pending += 1
        self._calendar.at(now_ns, self._order, partial(self._arrive, parent, count))

    def _arrive(self, parent: Job, count: int, now_ns: int) -> None:
        self.pending -= 1
        origin_ns, first_key = parent.owner.log.origin_ns[parent.index], derive_seed(parent.key)
        for child in range(count):
            self._flow.arrive(now_ns, trigger=(first_key + child, origin_ns))


def _poisson_quantile(mean: float, quantile: float) -> int:
    """A Poisson number from one uniform draw, which is all that a request's key gives."""
    count, chance = 0, math.exp(-mean)
    while quantile > chance and chance:
        quantile -= chance
        count += 1
        chance *= mean / count
    return count
