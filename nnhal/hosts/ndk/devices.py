"""`ANeuralNetworksDevice`."""

import ctypes
from collections.abc import Sequence

from drivers.simulated.driver import SimulatedDriver
from drivers.simulated.spec import FOREVER_NS
from hal import BadInput, DeviceStatus, DeviceUnavailable, VirtualClock
from hal.enums import CPU
from hal.runtime.device import GuardedDriver
from nnhal.hosts.ndk.abi import RUNTIME_LEVEL


class ListedDevice:
    """A device as a program sees it. Its strings last as long as the process."""

    def __init__(self, device: GuardedDriver, clock: VirtualClock, cpu_name: str) -> None:
        self.device = device
        self._clock = clock
        self._name = _c_string(cpu_name if device.name == CPU else device.name)
        self._version = _c_string(str(device.driver.version))

    def name(self) -> int:
        return ctypes.addressof(self._name)

    def version(self) -> int:
        return ctypes.addressof(self._version)

    def type(self) -> int:
        return self.device.type

    def feature_level(self) -> int:
        return min(self.device.driver.feature_level, RUNTIME_LEVEL)

    def wait(self) -> None:
        """Let virtual time pass until the device's outage ends, if it ever does."""
        driver = self.device.driver
        if self.device.status is not DeviceStatus.AVAILABLE and isinstance(driver, SimulatedDriver):
            back_ns = driver.hardware.timeline.down_until_ns
            if back_ns < FOREVER_NS:
                self._clock.advance_to(back_ns)
        if (status := self.device.status) is not DeviceStatus.AVAILABLE:
            raise DeviceUnavailable(f"stays {status.name}", where=self.device.name)


def distinct_devices(listed: Sequence[ListedDevice]) -> list[GuardedDriver]:
    if not listed:
        raise BadInput("the device list is empty")
    if len(set(listed)) != len(listed):
        raise BadInput("the device list has a device twice")
    return [entry.device for entry in listed]


def _c_string(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(text.encode(errors="surrogateescape"))
