"""One replication of a study: setting the parts up, and running them to the end."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from drivers.loading import platform_drivers
from drivers.simulated.hardware import generator_for
from drivers.simulated.spec import FOREVER_NS
from hal import BadInput
from hal.io.files import errors_inside
from hal.runtime.planning import Bus
from sim.engine.calendar import ARRIVAL, Calendar
from sim.engine.dispatcher import Dispatcher
from sim.engine.flow import Flow
from sim.engine.generation import DecoderHost, GeneratingFlow
from sim.engine.host import Setting, VirtualHost
from sim.engine.jobs import Task
from sim.engine.records import Requests, Sample
from sim.engine.sharing import SharingCore
from sim.engine.sources import Client, Timetable, Trigger
from sim.engine.station import Station
from sim.scenario import DropRule, Study, arrivals, limits
from sim.scheduling import create_scheduler

_SAMPLES = 400
_CHECKED_AT_ONCE = 32_768


class Run:
    """Creating one compiles the streams' models. Close it to stop any child processes."""

    def __init__(
        self, study: Study, seed: int, *, traced: bool = False, server_rate_hz: float = 1
    ) -> None:
        self.study = study
        self.seed = seed
        self.server_rate_hz = server_rate_hz
        self.warnings: list[str] = []
        self.end_ns = study.scenario.duration
        """Once it has run, when the last request ended, if that is after the duration."""
        self.calendar = Calendar()
        self._dispatchers: dict[str | int, Dispatcher | None] = {}
        self._triggers: list[Trigger] = []
        self._unchecked = 0

        seeded = study.scenario.model_copy(update={"seed": seed})
        drivers = platform_drivers(seeded, study.document, allow_code=study.allow_code)
        bus: Bus[SharingCore] | None = Bus() if seeded.memory_bandwidth else None
        self.stations = {
            d.name: Station(self.calendar, d, self._where("devices", d.name), bus, traced=traced)
            for d in drivers
        }
        self.samples: dict[str, list[Sample]] = {name: [] for name in self.stations}
        try:
            dispatchers = {name: self._dispatcher(name) for name in study.scenario.streams}
            self._is_scheduled = any(dispatchers.values())
            setting = Setting(study, seed, self.stations, self._is_scheduled)
            self.flows = {name: self._flow(setting, name, d) for name, d in dispatchers.items()}
        except BaseException:
            self.close()
            raise
        for station in self.stations.values():
            station.follow_faults(0)  # Compiling may have set some off.
            if self._is_scheduled:
                station.on_change = self._notice_change

    def run(self, on_progress: Callable[[float], None] = lambda share: None) -> None:
        """Let requests arrive for the duration, then follow those in flight to their ends."""
        scenario = self.study.scenario
        self._check_backlog()
        # Of arrivals in one nanosecond, the more urgent must not find the device just taken.
        by_urgency = sorted(
            self.flows.values(), key=lambda f: (f.priority_rank, f.deadline_ns or FOREVER_NS)
        )
        # The first stream's order is also that of ending waits, so the calendar breaks its ties.
        first, others = Timetable(self.calendar), Timetable(self.calendar)
        for rank, flow in enumerate(by_urgency):
            self._start_arrivals(flow, ARRIVAL + rank, others if rank else first)
        first.start()
        others.start()
        times_ns = {scenario.duration * part // _SAMPLES for part in range(_SAMPLES + 1)}
        for time_ns in sorted(times_ns | {scenario.warm_up}):
            self.calendar.run_until(time_ns)
            for name, station in self.stations.items():
                # A core stops at its own hang. This finds those in compiling, which takes no core.
                station.refuse_endless_hang()
                self.samples[name].append(station.sample(time_ns))
            on_progress(time_ns / scenario.duration)
        self._drain()

    def requests(self, stream: str) -> Requests:
        return self.flows[stream].log.requests(self.flows[stream].arrived)

    def close(self) -> None:
        for station in self.stations.values():
            station.driver.close()

    def _drain(self) -> None:
        """One stream at a time, so that no event costs a look at them all."""
        waiters: list[Flow | Trigger] = [*self.flows.values(), *self._triggers]
        while self._unfinished():
            for waiter in waiters:
                while waiter.pending:
                    self._step()

    def _step(self) -> None:
        if (now_ns := self.calendar.step()) is None:
            raise BadInput(
                f"the run would never end: nothing more happens to {self._unfinished():,} requests",
                where=self._where("streams"),
                hint="check that a `backoff`, which doubles with each retry, stays short, and "
                "that a scheduler dispatches or drops each request",
            )
        self.end_ns = now_ns

    def _unfinished(self) -> int:
        in_flight = sum(flow.pending for flow in self.flows.values())
        return in_flight or sum(trigger.pending for trigger in self._triggers)

    def _dispatcher(self, stream: str) -> Dispatcher | None:
        scenario = self.study.scenario
        own = scenario.streams[stream].scheduler
        name = own or scenario.scheduler
        if name is None:
            return None
        path = ("streams", stream, "scheduler") if own else ("scheduler",)
        spec = self.study.policy_at(*path)
        identity = spec if isinstance(spec, str) else id(spec)
        if identity not in self._dispatchers:
            with errors_inside(self._where(*path)):
                scheduler = create_scheduler(spec)
            self._dispatchers[identity] = (
                None
                if scheduler is None
                else Dispatcher(self.calendar, name, scheduler, self.stations)
            )
        return self._dispatchers[identity]

    def _notice_change(self, now_ns: int) -> None:
        for dispatcher in filter(None, self._dispatchers.values()):
            dispatcher.notice_change(now_ns)

    def _flow(self, setting: Setting, name: str, dispatcher: Dispatcher | None) -> Flow:
        stream = self.study.scenario.streams[name]
        host = (DecoderHost if stream.generate else VirtualHost)(setting, name)
        with self._warnings_about(name), errors_inside(self._where("streams", name)):
            host.compile(scheduled=dispatcher is not None)
        if host.failure:
            message = f"stream {name}: cannot be compiled, so all of it fails: {host.failure}"
            self.warnings.append(message)
        kind = GeneratingFlow if stream.generate else Flow
        return kind(self.calendar, name, stream, host, self.stations, dispatcher, self._check_size)

    def _where(self, *path: str) -> str:
        return self.study.document.where(path)

    @contextmanager
    def _warnings_about(self, stream: str) -> Iterator[None]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield
        self.warnings += [f"stream {stream}: {warning.message}" for warning in caught or ()]

    def _check_size(self, more: int) -> None:
        """Called as a stream makes room for `more` requests. It counts them all now and then."""
        self._unchecked += more
        if self._unchecked < _CHECKED_AT_ONCE:
            return
        self._unchecked = 0
        arrived = sum(flow.arrived for flow in self.flows.values())
        where = self._where("streams")
        limits.check_request_count(arrived, where)
        limits.check_in_flight(self._unfinished(), where)

    def _check_backlog(self) -> None:
        """Refuse at once an overload that is certain to pass the limit on waiting requests."""
        scenario = self.study.scenario
        offered: Counter[str] = Counter()
        quickest_ns: dict[str, int] = {}
        for name, flow in self.flows.items():
            for device, task in self._certain_tasks(flow).items():
                offered[device] += round(limits.expected_requests(scenario, name, {}))
                quickest_ns[device] = min(task.nominal_ns, quickest_ns.get(device, FOREVER_NS))
        for device, count in offered.items():
            core_time_ns = self.stations[device].driver.device.cores * scenario.duration
            served = core_time_ns // max(quickest_ns[device], 1)
            limits.check_in_flight(count - served, self._where("streams"))

    def _certain_tasks(self, flow: Flow) -> dict[str, Task]:
        """A task on each device that every request must wait for, if nothing can divert them."""
        stream, plan = flow.stream, flow.host.plan
        is_open = stream.arrival.periodic or stream.arrival.poisson
        if not (plan and is_open) or stream.drop is not DropRule.NEVER or self._is_scheduled:
            return {}
        tasks = {step.device: flow.host.tasks[step] for step in plan.steps}
        return tasks if all(self.stations[d].keeps_all(t) for d, t in tasks.items()) else {}

    def _start_arrivals(self, flow: Flow, order: int, timetable: Timetable) -> None:
        arrival, calendar = flow.stream.arrival, self.calendar
        end_ns = arrival.end_ns(self.study.scenario.duration)
        if arrival.after is not None:
            self._triggers.append(
                Trigger(calendar, flow, order, self.flows[arrival.after], self.seed)
            )
        elif arrival.clients:
            where = self._where("streams", flow.name, "arrival")
            self._check_loop_size(flow, end_ns - arrival.start, where)
            for _ in range(arrival.clients):
                Client(calendar, flow, order, end_ns, where)
        else:
            timetable.add(flow, order, self._times(flow), end_ns)

    def _check_loop_size(self, flow: Flow, length_ns: int, where: str) -> None:
        if round_ns := flow.stream.arrival.think + (flow.host.latency_ns or 0):
            limits.check_request_count(length_ns / round_ns, where)

    def _times(self, flow: Flow) -> Iterable[arrivals.TimeBlock]:
        arrival = flow.stream.arrival
        generator = generator_for(self.seed, "arrivals", flow.name)
        if arrival.periodic:
            return arrivals.periodic_times(arrival.periodic, arrival.jitter, generator)
        if arrival.replay is not None:
            return [self.study.replays[flow.name].times_ns]
        if arrival.mlperf is arrivals.MlPerf.OFFLINE:
            return [np.zeros(1)]
        return arrivals.poisson_times(arrival.poisson or self.server_rate_hz, generator)
