"""Keeping Python's garbage collector from scanning a run's checks and results over and over."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For code that makes many objects and no garbage."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # This moves them to the oldest generation without a scan.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextmanager
def survivors_set_aside() -> Iterator[Callable[[], None]]:
    """Until the block ends, the collector skips what was alive at its start or at the last call."""
    if gc.get_freeze_count():
        # The program has set objects aside itself, and they must stay so.
        yield lambda: None
        return

    def set_aside() -> None:
        gc.collect()
        gc.freeze()

    gc.freeze()
    try:
        yield set_aside
    finally:
        gc.unfreeze()
