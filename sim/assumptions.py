"""Which of a device's values were assumed rather than measured."""

from __future__ import annotations

from collections.abc import Iterator

from drivers.config.document import Document
from drivers.simulated.device import Device

_FIGURES = (
    *("latency", "capabilities", "availability", "cached_compile", "memory_limit"),
    *("noise", "wake_up", "power", "thermal", "cores"),
)
_CALIBRATION = "latency.calibration"


def assumed_values(device: Device, document: Document) -> list[str]:
    """The key paths of the device's figures that nothing vouches for.

    `measured` vouches only for its own file: a value that is laid over that is assumed.
    """
    vouching_file = document.nearest(("measured",)).file

    def is_measured(path: str, value: Document) -> bool:
        return value.file == vouching_file and any(_is_under(path, key) for key in device.measured)

    return [
        path
        for key, section in document.entries.items()
        if key in _FIGURES
        for path, value in _leaves(key, section)
        if not _is_under(path, _CALIBRATION) and not is_measured(path, value)
    ]


def _is_under(path: str, prefix: str) -> bool:
    return f"{path}.".startswith(f"{prefix}.")


def _leaves(path: str, document: Document) -> Iterator[tuple[str, Document]]:
    if not isinstance(document.value, dict):
        yield path, document
    for key, item in document.entries.items():
        yield from _leaves(f"{path}.{key}", item)
