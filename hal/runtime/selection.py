"""Which devices take part: from a device list, or from an SNPE-style custom string."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from hal.enums import DeviceStatus, DeviceType
from hal.errors import BadInput, DeviceUnavailable
from hal.names import suggest
from hal.runtime.device import Device
from hal.runtime.options import CPU, FallbackMode, Options

Warn = Callable[[str], None]

_RUNTIMES = {"CPU": "CPU", "GPU": "GPU", "DSP": "DSP", "NPU": "NPU", "AIP": "NPU"}
_BOOLEANS = {"TRUE": True, "FALSE": False}


class Selection(NamedTuple):
    candidates: tuple[str, ...]
    """The devices that a placement may use, in order of preference."""
    explicit: bool
    fallback: FallbackMode
    missing: DeviceUnavailable | None = None
    """Why a runtime that was asked for is not among the candidates."""


def select(devices: Mapping[str, Device], options: Options, warn: Warn) -> Selection:
    if options.custom is not None:
        return _select_runtime(devices, *parse_custom(options.custom, warn))
    fallback = FallbackMode(options.fallback or FallbackMode.CPU)
    if options.devices is None:
        return Selection(tuple(devices), False, fallback)
    listed = [find_device(devices, name) for name in options.devices]
    if len(set(listed)) != len(listed):
        raise BadInput(f"the device list names a device twice: {', '.join(listed)}")
    return _with_fallback(devices, listed, fallback)


def find_device(devices: Mapping[str, Device], name: str) -> str:
    """The platform's spelling of a device's name."""
    if name in devices:
        return name
    for known in devices:
        if known.casefold() == name.casefold():
            return known
    raise BadInput(f"unknown device `{name}`", hint=suggest(name, devices))


def parse_custom(text: str, warn: Warn) -> tuple[str, bool]:
    """The runtime that a custom string names, and whether it allows the CPU as a fallback."""
    runtime, cpu_fallback = "CPU", False
    for entry in filter(str.strip, text.split(",")):
        key, colon, value = (part.strip() for part in entry.partition(":"))
        if not colon:
            warn(f"ignoring `{key}` in the custom string: entries are written Key:Value")
        elif key.upper() == "RUNTIME" and value.upper() in _RUNTIMES:
            runtime = _RUNTIMES[value.upper()]
        elif key.upper() == "RUNTIME":
            warn(f"ignoring the unknown runtime `{value}`: choose from {', '.join(_RUNTIMES)}")
        elif key.upper() == "CPUFALLBACK" and value.upper() in _BOOLEANS:
            cpu_fallback = _BOOLEANS[value.upper()]
        elif key.upper() == "CPUFALLBACK":
            warn(f"ignoring `{entry.strip()}`: the value is true or false")
        else:
            warn(f"ignoring the unknown key `{key}`: the keys are Runtime and CPUFallback")
    return runtime, cpu_fallback


def _select_runtime(devices: Mapping[str, Device], runtime: str, cpu_fallback: bool) -> Selection:
    matching = [name for name, device in devices.items() if _runtime_of(device) == runtime]
    usable = [name for name in matching if devices[name].status is DeviceStatus.AVAILABLE]
    fallback = FallbackMode.CPU if cpu_fallback else FallbackMode.NONE
    if usable or (matching and cpu_fallback):
        return _with_fallback(devices, (usable or matching)[:1], fallback)

    reasons = [f"`{name}` is {devices[name].status.name}" for name in matching]
    error = DeviceUnavailable(
        f"runtime {runtime} is not available: "
        + (", ".join(reasons) or "the platform has no such device"),
        hint=None if cpu_fallback else "to run on the CPU instead, add `CPUFallback:true`",
    )
    if not cpu_fallback or CPU not in devices:
        raise error
    error.where = runtime
    return Selection((CPU,), True, fallback, missing=error)


def _runtime_of(device: Device) -> str | None:
    """A device that names no runtime is taken for what its name or its type says."""
    driver = device.driver
    if driver.runtime:
        return _RUNTIMES.get(driver.runtime.upper())
    by_type = {DeviceType.CPU: "CPU", DeviceType.GPU: "GPU"}.get(driver.type)
    return _RUNTIMES.get(device.name.upper(), by_type)


def _with_fallback(
    devices: Mapping[str, Device], listed: list[str], fallback: FallbackMode
) -> Selection:
    adds_cpu = fallback is not FallbackMode.NONE and CPU in devices and CPU not in listed
    return Selection((*listed, CPU) if adds_cpu else tuple(listed), True, fallback)
