"""The life of one child process, which answers messages. Sweeps run their points in these too.

`multiprocessing` would not do: it runs the caller's script again in every child, and leaves
behind a child that hangs in C when its parent is killed.
"""

from __future__ import annotations

import faulthandler
import os
import pkgutil
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from drivers.isolated.guard import GuardedGroup, fate_of
from hal import BadInput, DeadObject, Hung
from hal.plugins import users_place

_STDERR = 2
_EXIT_TIME_S = 1.0
_LENGTH = struct.Struct("<Q")
_LONGEST_MESSAGE = 1 << 36
_SERVE = (
    "import sys; _, answer, channel, stack, *sys.path = sys.argv;"
    "from drivers.isolated.child import serve; serve(answer, int(channel), int(stack))"
)

_children: weakref.WeakSet[Child] = weakref.WeakSet()


class Child:
    """A process in which `answer`, a function of a module, makes the reply to each message.

    It and all that it starts end with this object, or with this process.
    """

    def __init__(
        self,
        answer: Callable[[bytearray], bytes],
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        if os.name != "posix":
            raise BadInput("only Linux and macOS can isolate a driver", hint="run it in-process")
        self.is_alive = True
        self._files = ExitStack()
        self._stack = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._channel, theirs = socket.socketpair()
        self._files.enter_context(self._channel)
        group = GuardedGroup()
        self._files.callback(group.let_go)
        descriptors = (theirs.fileno(), self._stack.fileno())
        arguments = (f"{answer.__module__}:{answer.__name__}", *descriptors, *sys.path)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _SERVE, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,
                cwd=folder,
                env=environment,
                pass_fds=descriptors,
                process_group=group.id,
            )
        self._end = weakref.finalize(self, _end, group, self._process, self._files)
        _children.add(self)

    def exchange(self, request: bytes, limit_s: float | None = None) -> bytearray:
        """Send a request and wait for the reply. Whatever prevents one also ends the child."""
        try:
            self._channel.settimeout(limit_s)
            _send(self._channel, request)
            return _receive(self._channel)
        except TimeoutError:
            self._process.terminate()
            place = self._last_place()
            raise Hung(f"the driver gave no answer within {limit_s:.3g} s{place}") from None
        except (EOFError, OSError):
            place = self._last_place()
            raise DeadObject(f"the driver's process {fate_of(self.exit_status())}{place}") from None
        except BaseException:
            # After Ctrl-C, the reply would be taken for that of the next request.
            self.kill()
            raise

    def exit_status(self) -> int:
        """Of a child that has ended. It is minus the signal, if one killed it."""
        return self._process.wait()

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


def serve(answer_name: str, channel_descriptor: int, stack_descriptor: int) -> None:
    """What the child does, until the parent closes the channel."""
    faulthandler.enable(stack_descriptor, all_threads=False)
    faulthandler.register(signal.SIGTERM, stack_descriptor, all_threads=False, chain=True)
    answer = pkgutil.resolve_name(answer_name)
    with socket.socket(fileno=channel_descriptor) as channel, suppress(EOFError, ConnectionError):
        # A program that the child starts must not hold the channel open after a crash.
        channel.set_inheritable(False)
        while True:
            _send(channel, answer(_receive(channel)))


def _send(channel: socket.socket, data: bytes) -> None:
    channel.sendall(_LENGTH.pack(len(data)) + data)


def _receive(channel: socket.socket) -> bytearray:
    """The next message, or EOFError if the other end has gone."""
    (length,) = _LENGTH.unpack(_read(channel, _LENGTH.size))
    if length > _LONGEST_MESSAGE:
        # The driver has written to a descriptor that is not its own.
        raise EOFError
    return _read(channel, length)


def _read(channel: socket.socket, length: int) -> bytearray:
    data = bytearray(length)
    rest = memoryview(data)
    while rest:
        if not (count := channel.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return data


def _end(group: GuardedGroup, process: subprocess.Popen[bytes], files: ExitStack) -> None:
    group.kill()
    # The driver may have left the group.
    process.kill()
    process.wait()
    files.close()


def _disown_all() -> None:
    for child in _children:
        child.disown()


if os.name == "posix":
    os.register_at_fork(after_in_child=_disown_all)
