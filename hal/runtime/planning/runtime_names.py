"""The names that `Runtime:NAME` selects a device by."""

from hal.driver import Driver
from hal.enums import DeviceType

RUNTIMES = {"CPU": "CPU", "GPU": "GPU", "DSP": "DSP", "NPU": "NPU", "AIP": "NPU"}
"""Each spelling, and the runtime that it means."""

_BY_TYPE = {DeviceType.CPU: "CPU", DeviceType.GPU: "GPU"}


def runtime_named(name: str) -> str | None:
    """The runtime that `name` spells in any letter case, if it spells one."""
    return RUNTIMES.get(name.strip().upper())


def runtime_of(driver: Driver) -> str | None:
    """A driver that names no runtime is taken for what its name or its type says."""
    if driver.runtime:
        return runtime_named(driver.runtime)
    return runtime_named(driver.name) or _BY_TYPE.get(driver.type)


def type_by_name(name: str) -> DeviceType:
    """The type of a device of which only the name is known."""
    types = {runtime: device_type for device_type, runtime in _BY_TYPE.items()}
    return types.get(name.upper(), DeviceType.ACCELERATOR)
