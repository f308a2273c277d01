"""Which devices take part: from a device list, or from an SNPE-style custom string."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from hal.enums import CPU, DeviceStatus, describe_status
from hal.errors import BadInput, DeviceUnavailable
from hal.names import suggest
from hal.plugins import names_class
from hal.runtime.device import GuardedDriver
from hal.runtime.planning.options import FallbackMode, Options
from hal.runtime.planning.runtime_names import RUNTIMES, runtime_named, runtime_of
from hal.runtime.warning import warn

_BOOLEANS = {"TRUE": True, "FALSE": False}


class MissingRuntime(NamedTuple):
    name: str
    cause: DeviceUnavailable


class Selection(NamedTuple):
    candidates: tuple[str, ...]
    """The devices that a placement may use, in order of preference."""
    listed: tuple[str, ...]
    """Those of them that the caller asked for, if it asked."""
    fallback: FallbackMode
    missing: MissingRuntime | None = None
    """A runtime that was asked for, and for which the CPU stands in."""


def select(devices: Mapping[str, GuardedDriver], options: Options) -> Selection:
    if options.custom is not None:
        return _select_runtime(devices, *_parse_custom(options.custom))
    fallback = FallbackMode(options.fallback or FallbackMode.CPU)
    if options.devices is None:
        return Selection(tuple(devices), (), fallback)
    listed = tuple(find_device(devices, name) for name in options.devices)
    if len(set(listed)) != len(listed):
        raise BadInput(f"the device list names a device twice: {', '.join(listed)}")
    return _with_fallback(devices, listed, fallback)


def find_device(devices: Collection[str], name: str) -> str:
    """The platform's spelling of a device's name, which may be given in any letter case."""
    for known in devices:
        if known.casefold() == name.casefold():
            return known
    hint = suggest(name, devices)
    if names_class(name):
        hint = f'put it in a platform file: `devices: {{NAME: {{compute: {{driver: "{name}"}}}}}}`'
    raise BadInput(f"unknown device `{name}`", hint=hint)


def _parse_custom(text: str) -> tuple[str, bool]:
    """The runtime that a custom string names, and whether it allows the CPU as a fallback."""
    runtime, cpu_fallback = "CPU", False
    for entry in filter(str.strip, text.split(",")):
        key, colon, value = (part.strip() for part in entry.partition(":"))
        if not colon:
            warn(f"ignoring `{key}` in the custom string: entries are written Key:Value")
        elif key.upper() == "RUNTIME" and (named := runtime_named(value)):
            runtime = named
        elif key.upper() == "RUNTIME":
            warn(f"ignoring the unknown runtime `{value}`: choose from {', '.join(RUNTIMES)}")
        elif key.upper() == "CPUFALLBACK" and value.upper() in _BOOLEANS:
            cpu_fallback = _BOOLEANS[value.upper()]
        elif key.upper() == "CPUFALLBACK":
            warn(f"ignoring `{entry.strip()}`: the value is true or false")
        else:
            warn(f"ignoring the unknown key `{key}`: the keys are Runtime and CPUFallback")
    return runtime, cpu_fallback


def _select_runtime(
    devices: Mapping[str, GuardedDriver], runtime: str, cpu_fallback: bool
) -> Selection:
    matching = [name for name, device in devices.items() if runtime_of(device.driver) == runtime]
    usable = [name for name in matching if devices[name].status is DeviceStatus.AVAILABLE]
    fallback = FallbackMode.CPU if cpu_fallback else FallbackMode.NONE
    if usable:
        return _with_fallback(devices, (usable[0],), fallback)
    if matching and cpu_fallback:
        # It stays in the plan, so that it is used when it comes back.
        return _with_fallback(devices, (matching[0],), fallback)

    reasons = ", ".join(f"`{name}` is {describe_status(devices[name].status)}" for name in matching)
    error = DeviceUnavailable(
        f"runtime {runtime} is not available: {reasons or 'the platform has no such device'}",
        hint=None if cpu_fallback else "to run on the CPU instead, add `CPUFallback:true`",
    )
    if not cpu_fallback or CPU not in devices:
        raise error
    return Selection((CPU,), (CPU,), fallback, MissingRuntime(runtime, error))


def _with_fallback(
    devices: Mapping[str, GuardedDriver], listed: tuple[str, ...], fallback: FallbackMode
) -> Selection:
    adds_cpu = fallback is not FallbackMode.NONE and CPU in devices and CPU not in listed
    return Selection((*listed, CPU) if adds_cpu else listed, listed, fallback)
