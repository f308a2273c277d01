"""Passing signals on, so that a command gets each once, as if nnhal were not in between."""

import signal
import subprocess
from contextlib import ExitStack, suppress
from signal import SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2
from typing import Self

_RELAYED = (SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2)
_PATIENCE_S = 0.1


class SignalRelay:
    """Ctrl-C goes to the whole process group, and so has reached the command. `kill PID` has not.

    Nothing in a signal says which it is. So an idle process waits in the group as a witness: if
    it dies too, the signal was for the group.
    """

    def __init__(self) -> None:
        self._command: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        self._witnesses: list[subprocess.Popen[bytes]] = []
        self._undoing = ExitStack()

    def __enter__(self) -> Self:
        self._add_witness()
        for number in _RELAYED:
            # One that is ignored, as under `nohup`, stays so for the command.
            if signal.getsignal(number) != signal.SIG_IGN:
                self._undoing.callback(signal.signal, number, signal.signal(number, self._relay))
        return self

    def __exit__(self, *_: object) -> None:
        self._undoing.close()
        for witness in self._witnesses:
            witness.kill()
            witness.communicate()

    def send_to(self, command: subprocess.Popen[bytes]) -> None:
        self._command = command
        for number in self._early:
            command.send_signal(number)

    def _relay(self, number: int, _: object) -> None:
        if self._command is None:
            self._early.append(number)
            return
        witness = self._witnesses[-1]
        with suppress(subprocess.TimeoutExpired):
            witness.wait(_PATIENCE_S)
        if witness.returncode != -number:
            self._command.send_signal(number)
        if witness.returncode is not None:
            self._add_witness()

    def _add_witness(self) -> None:
        """It ends when its input does, and so cannot outlive this process."""
        idle = ["/bin/sh", "-c", "ulimit -c 0; exec cat"]
        silent = subprocess.DEVNULL
        self._witnesses.append(
            subprocess.Popen(idle, stdin=subprocess.PIPE, stdout=silent, stderr=silent)
        )
