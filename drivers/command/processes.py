"""Running one tool: for a limited time, keeping the end of what it prints, leaving nothing."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from drivers.isolated import GuardedGroup
from hal import DeviceError

_KEPT_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16
_POLL_S = 0.05


class Ending(NamedTuple):
    status: int | None
    """As `returncode` has it, or None if the time ran out."""
    printed: str
    """The end of its standard output and error together."""


def run_tool(words: Sequence[str], folder: Path, limit_s: float) -> Ending:
    group = GuardedGroup()
    try:
        process = subprocess.Popen(
            words,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=group.id,
        )
    except OSError as error:
        group.kill()
        raise DeviceError(f"`{words[0]}` cannot be started: {error.strerror}") from error
    with process:
        try:
            printed = _listen(process, time.monotonic() + limit_s)
            return Ending(process.poll(), printed.decode(errors="replace"))
        finally:
            if process.poll() is None:
                _kill_family(process.pid)
            group.kill()


def _listen(process: subprocess.Popen[bytes], deadline_s: float) -> bytearray:
    """Until the tool ends. A server that it has started, as `adb` does, may keep the pipe open."""
    assert process.stdout
    printed, after_its_end = bytearray(), 0
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while (left_s := deadline_s - time.monotonic()) > 0 and after_its_end < _KEPT_BYTES:
            has_ended = process.poll() is not None
            if not selector.select(0 if has_ended else min(left_s, _POLL_S)):
                if has_ended:
                    break
            elif chunk := os.read(process.stdout.fileno(), _CHUNK_BYTES):
                printed += chunk
                del printed[:-_KEPT_BYTES]
                after_its_end += len(chunk) * has_ended
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(left_s)
                break
    return printed


def _kill_family(pid: int) -> None:
    """Also the children that have left the tool's process group, where /proc tells of them."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, signal.SIGSTOP)
        for child in _children_of(pid):
            _kill_family(child)
        os.kill(pid, signal.SIGKILL)


def _children_of(pid: int) -> list[int]:
    children = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"\nPPid:\t{pid}\n".encode() in (process / "status").read_bytes():
                children.append(int(process.name))
    return children
