"""The platform file, and the device files that it builds on."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from drivers.simulated.spec.device import Device, Thermal
from drivers.simulated.spec.faults import Fault
from hal import BadInput, HalWarning
from hal.enums import CPU
from hal.io.document import Document
from hal.io.fields import Format, OneOrMore, Seed, Text
from hal.io.files import StrPath
from hal.io.records import FieldError, Record
from hal.io.units import Bandwidth
from hal.io.yaml_files import Kind, chain_of, find_file, read_named, read_yaml, with_bases
from hal.runtime.planning import find_device

DEFAULT_PLATFORM = "phone"

Source = StrPath | Mapping[str, Any]
"""The name of a shipped file, a path, or what the file would hold."""


class ThermalZone(Thermal):
    """Devices with one temperature, which follows the sum of their powers."""

    devices: OneOrMore[Text] = ()
    """The devices in the zone. By default, all that have a `power`."""

    def as_felt_by(self, device: Device) -> Thermal:
        """Where the zone has no `throttle`, a device keeps its own."""
        if self.throttle or not device.thermal:
            return self
        return self.model_copy(update={"throttle": device.thermal.throttle})


class Platform(Record):
    """Devices by name, and what goes wrong with them."""

    format: Format = 1
    """The version of the file format."""
    extends: str | None = None
    """A shipped file or a path, of the same kind as this file, whose keys this one changes."""
    platform: str | None = None
    """The platform that `devices` changes. With neither key, it is `phone`."""
    description: Text = ""
    """Any text."""
    devices: dict[str, Device] = Field(default_factory=dict)
    """The devices, by name. One named `cpu` is added if it is missing."""
    faults: tuple[Fault, ...] = ()
    """What goes wrong, and when."""
    seed: Seed = 0
    """Seeds everything random, such as noise and faults."""
    memory_bandwidth: Bandwidth | None = None
    """The bandwidth that all running steps share. Without it, they do not slow each other."""
    thermal: OneOrMore[ThermalZone] = ()
    """Zones of devices that heat each other."""

    def devices_in(self, zone: ThermalZone) -> list[str]:
        listed = dict.fromkeys(find_device(self.devices, name) for name in zone.devices)
        return list(listed) or [name for name, device in self.devices.items() if device.power]

    def faults_of(self, device: str) -> list[Fault]:
        return [
            f for f in self.faults if f.device and find_device(self.devices, f.device) == device
        ]

    @model_validator(mode="after")
    def _check_device_names(self) -> Self:
        """Names are matched in any letter case, so they must differ in more."""
        seen: dict[str, str] = {}
        # Shipped names are in lower case. They come first, so that the user's entry is blamed.
        for name in sorted(self.devices, key=lambda name: not name.islower()):
            if (other := seen.setdefault(name.casefold(), name)) != name:
                hint = f"to change that device, write `{other}`"
                raise FieldError(f"differs from `{other}` only in case", hint, ("devices", name))
        return self

    @model_validator(mode="after")
    def _check_faults(self) -> Self:
        for position, fault in enumerate(self.faults):
            if fault.device is None:
                raise FieldError("the key `device` is missing", below=("faults", position))
            try:
                find_device(self.devices, fault.device)
            except BadInput as error:
                path = ("faults", position, "device")
                raise FieldError(error.message, error.hint, path) from None
        return self

    @model_validator(mode="after")
    def _check_zones(self) -> Self:
        zoned: set[str] = set()
        for position, zone in enumerate(self.thermal):
            path = ("thermal", position, "devices")
            try:
                names = self.devices_in(zone)
            except BadInput as error:
                raise FieldError(error.message, error.hint, path) from None
            unpowered = [name for name in names if not self.devices[name].power]
            if unpowered or not names:
                hint = f"give {', '.join(unpowered) or 'the devices'} `power: {{active: 2 W}}`"
                raise FieldError("heat comes from power", hint, path)
            if twice := zoned.intersection(names):
                raise FieldError(f"`{min(twice)}` is already in another zone", below=path)
            zoned.update(names)
        return self


def open_document(source: Source, kind: Kind) -> Document:
    """What `source` holds, laid over the files that it extends."""
    if isinstance(source, Mapping):
        document = Document.of(source)
    else:
        document = read_yaml(find_file(source, kind))
    return _device_with_bases(document) if kind == "device" else with_bases(document, kind)


def _device_with_bases(document: Document) -> Document:
    """The costs that a file with a data sheet would inherit are another chip's, so they go."""
    *above, merged = chain_of(document, "device")
    for link in reversed(above):
        is_first_sheet = "datasheet" in link.entries and "datasheet" not in merged.entries
        if is_first_sheet and (costs := merged.entries.get("latency")) and costs.entries:
            merged = merged.with_value(
                ["latency"], costs.without(*costs.value.keys() - {"compile"})
            )
        merged = link.without("extends").laid_over(merged)
    return merged


def only_platform(document: Document) -> Document:
    """A scenario without the keys that make it more than a platform."""
    if "streams" not in document.entries:
        return document
    return document.without(*(key for key in document.value if key not in Platform.model_fields))


def over_platform(document: Document) -> Document:
    """A platform or scenario laid over the `platform` that it names, with the CPU last."""
    name = document.entries.get("platform")
    if name is None and "devices" not in document.entries:
        name = Document(DEFAULT_PLATFORM)
    if name is not None:
        base = only_platform(with_bases(read_named(name, "platform"), "platform"))
        if "platform" in base.entries:
            hint = "a platform builds on another with `extends`"
            raise BadInput(
                "names a platform in its turn", where=base.where(("platform",)), hint=hint
            )
        _warn_of_misspelt_devices(document, base)
        document = document.without("platform").laid_over(base.without("description"))
    devices = document.entries.get("devices", Document({}))
    if not isinstance(devices.value, dict):
        return document
    entries = dict(devices.entries)
    entries[CPU] = entries.pop(CPU, Document.of({"extends": CPU}))
    return document.with_value(["devices"], replace(devices, value=entries))


def _warn_of_misspelt_devices(document: Document, base: Document) -> None:
    """A new name adds a device, so only swapped letters, as in `nup`, show that none was meant."""
    known = base.entries.get("devices", Document({})).entries
    by_letters = {"".join(sorted(name)): name for name in known}
    for name in document.entries.get("devices", Document({})).entries:
        if name not in known and (meant := by_letters.get("".join(sorted(name)))):
            where = document.where(("devices", name))
            message = f"{where}: adds a device to the platform; did you mean `{meant}`?"
            warnings.warn(message, HalWarning, stacklevel=2)


def with_devices(document: Document) -> Document:
    """A platform or scenario with each device laid over the files that it extends."""
    for name, device in document.nearest(("devices",)).entries.items():
        merged = _device_with_bases(device)
        if "command" in merged.entries:
            hint = "give it a file of its own, and write `compute: {driver: FILE}` here"
            raise BadInput("a command driver is no simulated device", where=device.place, hint=hint)
        document = document.with_value(["devices", name], merged)
    return document
