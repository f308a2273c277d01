"""Where one generation's keys and values are, and whether a step can get at them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from drivers import FaultKind
from drivers.simulated.hardware import LOSES_MODELS, Program, Window
from hal import DeviceStatus, HalError, Step
from sim.engine.station import Station


@dataclass
class Handover:
    """A copy of the cache from the devices that prefilled, with which a step begins."""

    step: Step
    copying_ns: float
    sources: Mapping[Station, int]
    """Each with the number of outages that it had had when the step was queued."""
    is_refused: bool = False
    """Whether a source had restarted, or was offline, when the step got its device."""

    def begin(self) -> None:
        has_restarted = any(outage.kind in LOSES_MODELS for outage in self._outages())
        is_offline = any(source.state.status is DeviceStatus.OFFLINE for source in self.sources)
        self.is_refused = has_restarted or is_offline

    def is_cut(self, start_ns: int, end_ns: int) -> bool:
        """Whether a source restarted before the end of the copy, or was away during it."""
        return self.is_refused or any(
            outage.start_ns < end_ns and (outage.kind in LOSES_MODELS or outage.end_ns > start_ns)
            for outage in self._outages()
            if outage.kind is not FaultKind.BUSY
        )

    def _outages(self) -> Iterator[Window]:
        for source, seen in self.sources.items():
            yield from source.hardware.timeline.history[seen:]


class Cache:
    """Each layer's part lives on the device that runs its attention, until that device restarts."""

    def __init__(self, stations: Mapping[str, Station], size_bytes: int, readers: int) -> None:
        """`readers` is the number of the model's operations that read it."""
        self._stations = stations
        self._bytes_a_reader = size_bytes / readers
        self._homes: dict[int, str] = {}
        """By the index of the operation that reads that part."""
        self._held: dict[str, tuple[int, Program]] = {}
        """By device: its restarts when it took its part, and the memory of that."""
        self._settled: set[Step] = set()

    @property
    def is_lost(self) -> bool:
        return any(self._stations[d].state.restarts != held[0] for d, held in self._held.items())

    def strangers(self, step: Step, readers: frozenset[int]) -> set[str]:
        """The other devices that hold parts which the step reads."""
        if step in self._settled:
            return set()
        return {self._homes.get(index, step.device) for index in readers} - {step.device}

    def handover(self, step: Step, readers: frozenset[int], filled: float) -> Handover | None:
        """How those parts come over, when they are this full, unless a device is down."""
        time_ns, sources = 0.0, {}
        for source in self.strangers(step, readers):
            station = self._stations[source]
            if station.state.status not in (DeviceStatus.AVAILABLE, DeviceStatus.BUSY):
                return None
            sources[station] = len(station.hardware.timeline.history)
            size = sum(self._homes[i] == source for i in readers) * self._bytes_a_reader * filled
            for name in (source, step.device):
                if bandwidth := self._stations[name].driver.device.latency.transfer_bandwidth:
                    time_ns += size * 1e9 / bandwidth
        return Handover(step, time_ns, sources)

    def settle(self, step: Step, readers: frozenset[int]) -> HalError | None:
        """Give the step's parts their home on its device, or say why they do not fit."""
        if step in self._settled or not readers:
            return None
        before = dict(self._homes)
        self._homes |= dict.fromkeys(readers, step.device)
        if error := self._hold():
            self._homes = before
            self._hold()
            return error
        self._settled.add(step)
        return None

    def release(self) -> None:
        self._homes.clear()
        self._settled.clear()
        self._hold()

    def _hold(self) -> HalError | None:
        for device, (_, program) in self._held.items():
            self._stations[device].hardware.memory.release(program)
        self._held.clear()
        homes = list(self._homes.values())
        for device in dict.fromkeys(homes):
            station, size = self._stations[device], homes.count(device) * self._bytes_a_reader
            program = Program("", round(size), 0, needs="the key-value cache needs")
            if error := station.hardware.memory.hold(program, station.state.restarts):
                return error
            self._held[device] = (station.state.restarts, program)
        return None
