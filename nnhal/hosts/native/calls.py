"""The Python end of a library's table, and of the calls that a plug-in forwards."""

import ctypes
import sys
from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Any

from hal import DeviceError, HalError
from hal.plugins import describe_exception
from nnhal.hosts.accelerator import EndlessHang, RetryOnCpu
from nnhal.hosts.handles import free, object_of
from nnhal.hosts.session import Exiting, attach, close_session

MESSAGE_BYTES = 1000
"""LiteRT cuts a message at 1,024 bytes, even inside a character."""


class Outcome(IntEnum):
    """How a forwarded call ends. `forwarding.c` has the same numbers."""

    FAILED = 0
    DONE = 1
    RETRY_ON_CPU = 2
    HANGS = 3
    EXITING = 4


class _Slot(ctypes.Structure):
    """An entry of the library's table, which ends with one that has no name."""

    _fields_ = (("name", ctypes.c_char_p), ("callback", ctypes.c_void_p))


class _Call(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("arguments", ctypes.POINTER(ctypes.c_size_t)),
        ("count", ctypes.c_size_t),
        ("result", ctypes.c_size_t),
        ("outcome", ctypes.c_int),
        ("message", ctypes.c_char * MESSAGE_BYTES),
    )


class Bridge:
    """Gives a plug-in's calls to the functions of the same names, whose arguments are addresses."""

    def __init__(self, *handlers: Callable[..., int | None]) -> None:
        self._handlers = {each.__name__.encode(): each for each in (*handlers, release)}
        self._callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Call))(self._enter)

    def connect(self, table_address: int, embedded: bool) -> None:
        fill_table(table_address, {"call": self._callback}, embedded=embedded)

    def _enter(self, pointer: Any) -> None:
        call = pointer.contents
        try:
            call.result = self._handlers[call.name](*call.arguments[: call.count]) or 0
            call.outcome = Outcome.DONE
        except BaseException as error:
            message = f"nnhal: {_described(error)}".encode(errors="replace")
            # The hosts decode it, so the cut must not split a character.
            call.message = message[: MESSAGE_BYTES - 1].decode(errors="ignore").encode()
            call.outcome = _OUTCOMES.get(type(error), Outcome.FAILED)


_OUTCOMES: Mapping[type, Outcome] = {
    RetryOnCpu: Outcome.RETRY_ON_CPU,
    EndlessHang: Outcome.HANGS,
    Exiting: Outcome.EXITING,
}


def release(handle: int) -> None:
    free(object_of(handle, object, "object"))


def _described(error: BaseException) -> str:
    if not isinstance(error, HalError):
        return describe_exception(error)
    if isinstance(error, DeviceError):
        return f"{error} ({error.code.name})"
    return f"{error} (hint: {error.hint})" if error.hint else str(error)


def _exit_embedded() -> None:
    close_session()
    sys.stdout.flush()


_EXIT = ctypes.CFUNCTYPE(None)(_exit_embedded)


def fill_table(address: int, callbacks: Mapping[str, Any], *, embedded: bool) -> None:
    """`embedded` says that the library started the interpreter itself."""
    attach(embedded=embedded)
    every = {"exit": _EXIT, **callbacks}
    for slot in ctypes.cast(address, ctypes.POINTER(_Slot)):  # type: ignore[attr-defined]
        if slot.name is None:
            return
        slot.callback = ctypes.cast(every[slot.name.decode()], ctypes.c_void_p)


def text_at(address: int | None) -> str:
    return ctypes.string_at(address).decode(errors="replace") if address else ""


def words_at(address: int, count: int) -> list[int]:
    """The items of an array of pointers."""
    return list(ctypes.cast(address, ctypes.POINTER(ctypes.c_size_t))[:count]) if count else []
