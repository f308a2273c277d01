"""The life of one child process."""

from __future__ import annotations

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

from drivers.isolated import wire
from hal import BadInput, DeadObject, Hung
from hal.plugins import users_place

_STDERR = 2
_EXIT_TIME_S = 1.0
_SERVE = (
    "import sys; _, channel, stack, *sys.path = sys.argv;"
    "from drivers.isolated.server import serve; serve(int(channel), int(stack))"
)
# The guard waits for the end of a pipe that only the parent holds, and then kills its own process
# group. A thread in the child could not: a hang in C may keep the GIL. Nor could Linux's
# parent-death signal, which also comes when the thread that started the child ends.
_GUARD = ["/bin/sh", "-c", "read line; kill -s KILL 0"]

_children: weakref.WeakSet[Child] = weakref.WeakSet()


class Child:
    """A server process. It and all that it starts end with this object, or this process."""

    def __init__(self, folder: Path) -> None:
        if os.name != "posix":
            raise BadInput("only Linux and macOS can isolate a driver", hint="run it in-process")
        self.is_alive = True
        self._files = ExitStack()
        self._stack = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._channel, theirs = socket.socketpair()
        self._files.enter_context(self._channel)
        guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        assert guard.stdin
        self._files.enter_context(guard.stdin)
        descriptors = (theirs.fileno(), self._stack.fileno())
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _SERVE, *map(str, (*descriptors, *sys.path))],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                cwd=folder,
                pass_fds=descriptors,
                process_group=guard.pid,
            )
        self._end = weakref.finalize(self, _end, guard, self._process, self._files)
        _children.add(self)

    def exchange(self, request: bytes, limit_s: float) -> bytearray:
        """Send a request and wait for the reply. Whatever prevents one also ends the child."""
        try:
            self._channel.settimeout(limit_s)
            wire.send(self._channel, request)
            return wire.receive(self._channel)
        except TimeoutError:
            self._process.terminate()
            place = self._last_place()
            raise Hung(f"the driver gave no answer within {limit_s:.3g} s{place}") from None
        except (EOFError, OSError):
            place = self._last_place()
            raise DeadObject(f"the driver's process {self._fate()}{place}") from None
        except BaseException:
            # After Ctrl-C, the reply would be taken for that of the next request.
            self.kill()
            raise

    def stop(self) -> None:
        """Let an idle child exit as a program does, flushing its files."""
        self._channel.close()
        self._await_exit()
        self.kill()

    def kill(self) -> None:
        self.is_alive = False
        self._end()

    def disown(self) -> None:
        """In a forked copy of the parent, which must neither use the child nor keep it alive."""
        self.is_alive = False
        self._end.detach()
        self._files.close()

    def _await_exit(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_TIME_S)

    def _last_place(self) -> str:
        """End the child, and tell which line of the driver it was on when the signal came."""
        self._await_exit()
        stack = ""
        with suppress(ValueError):  # Another thread has closed the driver.
            self._stack.seek(0)
            stack = self._stack.read().decode(errors="replace")
        self.kill()
        frames = re.findall(r'File "(.+)", line (\d+)', stack)
        return users_place((file, int(line)) for file, line in frames)

    def _fate(self) -> str:
        status = self._process.wait()
        if status >= 0:
            return f"exited with status {status}"
        names = {member.value: member.name for member in signal.Signals}
        return f"died of {names.get(-status, f'signal {-status}')}"


def _end(
    guard: subprocess.Popen[bytes], process: subprocess.Popen[bytes], files: ExitStack
) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(guard.pid, signal.SIGKILL)
    # The driver may have left the group.
    process.kill()
    process.wait()
    guard.wait()
    files.close()


def _disown_all() -> None:
    for child in _children:
        child.disown()


if os.name == "posix":
    os.register_at_fork(after_in_child=_disown_all)
