"""What an application is run on: a platform, and the names under which it finds the devices."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from drivers import SimulatedRuntime, load_platform
from hal.io.files import read_bytes, write_file

_FILE = "bench.json"
_MAX_BYTES = 1 << 26


@dataclass(frozen=True, kw_only=True)
class Bench:
    """`nnhal exec` writes it to a folder, from which each process of its command reads it."""

    platform: str | Mapping[str, Any]
    faults: Sequence[Mapping[str, Any]] = ()
    """Added to the platform's own."""
    delegates: Mapping[str, str] = field(default_factory=dict)
    """Devices by the file name of a LiteRT delegate."""
    delegates_load: bool = True
    """If not, the loader fails on their libraries, as on a machine that lacks them."""
    providers: Mapping[str, str] = field(default_factory=dict)
    """Devices by the name of an ONNX Runtime provider."""
    relaxed: bool = False
    wall_clock: bool = False
    ep_fail: bool = False
    allow_code: bool = False
    traced: bool = False

    @staticmethod
    def read(folder: Path) -> Bench:
        return Bench(**json.loads(read_bytes(folder / _FILE, _MAX_BYTES)))

    def write(self, folder: Path) -> None:
        write_file(folder / _FILE, json.dumps(asdict(self), default=str))

    def load(self) -> SimulatedRuntime:
        return load_platform(self.platform, faults=self.faults, allow_code=self.allow_code)
