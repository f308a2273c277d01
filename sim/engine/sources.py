"""What makes a stream's requests arrive: a timetable, waiting clients, or another stream."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from simpy import Environment

from drivers.simulated.hardware import KeyedDraws, derive_seed
from hal import BadInput
from sim.engine.alarm import Alarm, call_after
from sim.engine.flow import Flow
from sim.engine.jobs import Job
from sim.scenario.arrivals import TimeBlock

_PAUSE_WITHOUT_A_PLAN_NS = 1_000_000


class Timetable:
    """Arrivals at times that are known in advance, given in blocks from the stream's start."""

    def __init__(
        self, env: Environment, flow: Flow, order: int, blocks: Iterable[TimeBlock], end_ns: int
    ) -> None:
        arrival = flow.stream.arrival
        self._arrive = flow.arrive
        self._burst = range(arrival.requests_at_once)
        self._times = _whole_times(blocks, arrival.start, end_ns)
        self._alarm = Alarm(env, order, self._ring)
        self._now_ns = next(self._times, -1)
        if self._now_ns >= 0:
            self._alarm.set(self._now_ns)

    def _ring(self, _: object) -> None:
        now_ns = self._now_ns
        for _ in self._burst:
            self._arrive(now_ns)
        self._now_ns = next_ns = next(self._times, -1)
        if next_ns >= 0:
            self._alarm.set(next_ns - now_ns)


def _whole_times(blocks: Iterable[TimeBlock], start_ns: int, end_ns: int) -> Iterator[int]:
    for block in blocks:
        times = np.rint(np.minimum(block, end_ns)).astype(np.int64) + start_ns
        yield from times[times < end_ns].tolist()
        if times[-1] >= end_ns:
            return


class Client:
    """Asks, waits for all its answers, thinks, and asks again."""

    def __init__(self, env: Environment, flow: Flow, order: int, end_ns: int, where: str) -> None:
        self._where = where
        self._flow = flow
        self._arrival = flow.stream.arrival
        self._end_ns = end_ns
        self._unanswered = 0
        self._alarm = Alarm(env, order, lambda _: self._ask(int(env.now)))
        if self._arrival.start < end_ns:
            self._alarm.set(self._arrival.start)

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
            self._alarm.set(pause_ns)

    def _pause_after_refusal_ns(self, job: Job) -> int:
        """A client that is refused at once waits as long as an answer would have taken."""
        router = self._flow.router
        if router and job.request.step is None and job.request.error is None:
            raise BadInput(
                "the closed loop would never end, as its requests take no time",
                where=self._where,
                hint="give the devices a `latency`, or the arrival a `think` time",
            )
        return (router and router.plan.latency_ns) or _PAUSE_WITHOUT_A_PLAN_NS


class Trigger:
    """Arrivals set off by another stream's completions."""

    def __init__(self, env: Environment, flow: Flow, order: int, parent: Flow, seed: int) -> None:
        self._env = env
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
        call_after(self._env, 0, self._order, partial(self._arrive, parent, count))

    def _arrive(self, parent: Job, count: int, now_ns: int) -> None:
        self.pending -= 1
        origin_ns, first_key = parent.flow.log.origin_ns[parent.index], derive_seed(parent.key)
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
