"""Opening the driver that is to be tested."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager

from drivers.loading import load_driver
from hal.driver import Driver


@contextmanager
def driver_under_test(
    spec: str, *, in_process: bool = False, timeout_s: float = 10, allow_code: bool = False
) -> Iterator[Driver]:
    with closing(load_driver(spec, allow_code=allow_code)) as driver:
        yield driver
