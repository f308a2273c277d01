"""Borrowing a caller's driver, or loading one for the length of a call."""

from __future__ import annotations

from contextlib import AbstractContextManager, closing, nullcontext

from drivers import load_driver
from hal import Driver
from hal.io.files import StrPath


def open_driver(device: StrPath | Driver, *, allow_code: bool) -> AbstractContextManager[Driver]:
    """Only a driver that is loaded here is closed afterwards."""
    if isinstance(device, Driver):
        return nullcontext(device)
    return closing(load_driver(device, allow_code=allow_code))
