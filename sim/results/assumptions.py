"""Which of a device's values were assumed rather than measured."""

from __future__ import annotations

from collections.abc import Iterator

from drivers.simulated.spec import Device
from hal.io.document import Document
from sim.scenario import Scenario

_FIGURES = (
    *("latency", "capabilities", "availability", "cached_compile", "memory_limit"),
    *("noise", "wake_up", "power", "thermal", "cores", "datasheet"),
)
_NOTES = ("latency.calibration", "latency.chip", "latency.uncertainty")


def assumed_in(scenario: Scenario, document: Document, name: str) -> list[str]:
    """Those of a device's values that a scenario uses, and what it shares with other devices."""
    paths = assumed_values(scenario.devices[name], document.nearest(("devices", name)))
    if all(name in scenario.known_times_ns(stream) for stream in scenario.streams):
        paths = [p for p in paths if not _is_under(p, "latency") or _is_under(p, "latency.compile")]
    if any(name in scenario.devices_in(zone) for zone in scenario.thermal):
        paths.append("thermal")
    return paths + ["memory_bandwidth"] * bool(scenario.memory_bandwidth)


def assumed_values(device: Device, document: Document) -> list[str]:
    """The key paths of the device's figures that nothing vouches for.

    `measured`, `derived` and a calibration vouch only for their own file, not what is laid over it.
    """
    fit = device.latency.calibration
    fitted = [f"latency.{term}" for term in (*fit.fitted, *fit.unidentified)] if fit else []
    vouchers = [
        (document.nearest(("measured",)).file, device.measured),
        (document.nearest(("derived",)).file, device.derived),
        (document.nearest(("latency", "calibration")).file, fitted),
    ]

    def is_measured(path: str, value: Document) -> bool:
        keys = (key for file, listed in vouchers if file == value.file for key in listed)
        return any(_is_under(path, key) for key in keys)

    return [
        path
        for key, section in document.entries.items()
        if key in _FIGURES
        for path, value in _leaves(key, section)
        if not any(_is_under(path, note) for note in _NOTES) and not is_measured(path, value)
    ]


def _is_under(path: str, prefix: str) -> bool:
    return f"{path}.".startswith(f"{prefix}.")


def _leaves(path: str, document: Document) -> Iterator[tuple[str, Document]]:
    if not isinstance(document.value, dict):
        yield path, document
    for key, item in document.entries.items():
        yield from _leaves(f"{path}.{key}", item)
