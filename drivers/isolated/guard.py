"""A process group that cannot outlive the process that made it."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress

# The guard waits for the end of a pipe that only the parent holds, and then kills its own process
# group. A thread in the child could not: a hang in C may keep the GIL. Nor could Linux's
# parent-death signal, which also comes when the thread that started the child ends.
_GUARD = ["/bin/sh", "-c", "read line; kill -s KILL 0"]


class GuardedGroup:
    def __init__(self) -> None:
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        self.id = self._guard.pid
        """The `process_group` of its members."""

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.id, signal.SIGKILL)
        self._guard.wait()
        self.let_go()

    def let_go(self) -> None:
        """Close this process's end of the pipe. The group ends when no process holds one."""
        assert self._guard.stdin
        self._guard.stdin.close()


def fate_of(status: int) -> str:
    """How a process ended, from its `returncode`."""
    if status >= 0:
        return f"exited with status {status}"
    names = {member.value: member.name for member in signal.Signals}
    return f"died of {names.get(-status, f'signal {-status}')}"
