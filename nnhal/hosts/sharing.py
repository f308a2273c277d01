"""What the processes of one command have in common, though each simulates the devices itself."""

import fcntl
import os
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

from drivers import SimulatedRuntime
from drivers.simulated.hardware.scripts import Script

_COUNTS = struct.Struct("qq")


def first_contact_ns(folder: Path) -> int:
    """The wall time at which any of them first needed a device."""
    mark = folder / "first contact"
    os.close(os.open(mark, os.O_CREAT | os.O_RDONLY, 0o600))
    return mark.stat().st_mtime_ns


def share_call_counts(folder: Path, runtime: SimulatedRuntime) -> None:
    """Make `nth` and `times` count the calls of all, so that a new worker is not struck again."""
    scripts = (s for d in runtime.devices.values() for s in d.hardware.timeline.call_scripts)
    for position, script in enumerate(scripts):
        counts = folder / f"counts {position}"
        vars(script)["strikes"] = partial(_strikes, counts, script, script.strikes)


def _strikes(
    counts: Path,
    script: Script,
    strikes: Callable[[int, int], bool],
    now_ns: int,
    key: int,
) -> bool:
    with os.fdopen(os.open(counts, os.O_CREAT | os.O_RDWR, 0o600), "r+b", buffering=0) as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        if stored := file.read(_COUNTS.size):
            script.calls, script.fired = _COUNTS.unpack(stored)
        is_struck = script.next_armed_ns(now_ns) <= now_ns and strikes(now_ns, key)
        os.pwrite(file.fileno(), _COUNTS.pack(script.calls, script.fired), 0)
    return is_struck
