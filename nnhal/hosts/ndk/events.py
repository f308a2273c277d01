"""`ANeuralNetworksEvent`."""

import os
import select
import weakref
from abc import ABC, abstractmethod
from concurrent import futures

from hal import BadInput, HalError, Result


class Event(ABC):
    @abstractmethod
    def wait(self) -> None:
        """Return when the event has happened, or raise the error that it ended with."""

    def release(self) -> None:  # noqa: B027
        """Called when the program frees the event."""

    def fence(self) -> int:
        raise BadInput("the event has no sync fence")


class ComputationEvent(Event):
    def __init__(self, future: futures.Future[Result]) -> None:
        self._future = future

    def wait(self) -> None:
        self._future.result()

    def release(self) -> None:
        futures.wait([self._future])


class FenceEvent(Event):
    """Like Android's sync fences, any descriptor is signalled once it is ready to be read."""

    def __init__(self, fd: int) -> None:
        if fd <= 0:
            raise BadInput(f"{fd} is no sync fence")
        try:
            self._fd = os.dup(fd)
        except OSError as error:
            raise BadInput(f"cannot use descriptor {fd}: {error.strerror}") from None
        weakref.finalize(self, os.close, self._fd)

    def wait(self) -> None:
        poller = select.poll()
        poller.register(self._fd, select.POLLIN)
        [(_, happened)] = poller.poll()
        if not happened & select.POLLIN:
            raise HalError("the sync fence was closed without a signal")

    def fence(self) -> int:
        return os.dup(self._fd)
