"""A runtime on simulated devices."""

from collections.abc import Iterable, Mapping

from drivers.simulated.driver import SimulatedDriver
from drivers.simulated.spec import Fault
from hal import Runtime


class SimulatedRuntime(Runtime):
    """A `hal.Runtime` whose devices are all simulated. Made by `load_platform`."""

    def __init__(self, drivers: Iterable[SimulatedDriver]) -> None:
        self._drivers = {driver.name: driver for driver in drivers}
        super().__init__(self._drivers.values())

    @property
    def devices(self) -> Mapping[str, SimulatedDriver]:
        """The drivers by name, with the CPU last."""
        return {name: self._drivers[name] for name in super().devices}

    def unfired_faults(self) -> list[Fault]:
        """The scripted faults that have had no effect so far, other than those left to chance."""
        return [fault for driver in self._drivers.values() for fault in driver.unfired_faults()]
