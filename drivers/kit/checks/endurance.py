"""Trials of a driver's long life: thousands of executions and preparations, with memory watched.

These call an isolated driver from outside, so that each call has the whole timeout.
"""

from __future__ import annotations

import ctypes
import gc
import itertools
import resource
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from drivers.kit.cases import Case
from drivers.kit.checks.contract import run_on
from drivers.kit.checks.variants import expecting, with_other_inputs
from drivers.kit.judging import Inconclusive, Raised, Violation, call_beside, execute, prepare
from hal import DeviceError, Driver, PreparedModel, ResultCode

EXECUTIONS = 4_200
PREPARATIONS = 2_100
MODELS_HELD = 300
THOROUGH_FACTOR = 16

_LEAK_BYTES = 256
"""For each call. A record of how long it took is smaller, and any tensor here larger."""
_STAGES = 3
_BATCH = 10
_TIME_S = 60
_CALLS_A_SECOND = 100
"""A driver that needs longer than that, and is slower than this, is not waited for."""
_OBJECT_BYTES = 64
_EXHAUSTED = (ResultCode.RESOURCE_EXHAUSTED_TRANSIENT, ResultCode.RESOURCE_EXHAUSTED_PERSISTENT)
_CALL_S = 0.05
"""Executions are made beside the driver for so long at a time, as a message costs more than one."""
_KEYS = itertools.count()
_HELD: dict[int, tuple[PreparedModel, Sequence[Case]]] = {}
"""In the driver's process: the model that is being executed, and its cases."""


def try_executions(cases: Sequence[Case], count: int, driver: Driver) -> None:
    """One prepared model stays right past the wrap of a small counter, and its memory level."""
    key = next(_KEYS)

    def run(done: int, stage_end: int) -> int:
        return call_beside(driver, _execute_for_a_while, key, done, stage_end)

    call_beside(driver, _hold, key, cases[0])
    try:
        _repeat(run, count, "execution", driver)
    finally:
        with suppress(DeviceError):
            call_beside(driver, _let_go, key)


def _hold(key: int, case: Case, driver: Driver) -> None:
    prepared = prepare(case.model, driver)
    other = with_other_inputs(case) or case
    # In threes, so that a stale buffer of a ring of two or four holds other results.
    _HELD[key] = prepared, (case, case, expecting(other, execute(prepared, other.inputs)))


def _execute_for_a_while(key: int, first: int, end: int, driver: Driver) -> int:
    (prepared, turns), deadline_s = _HELD[key], time.monotonic() + _CALL_S
    for number in range(first, end):
        run_on(turns[number % len(turns)], prepared, f"at execution {number + 1:,}")
        if time.monotonic() > deadline_s:
            break
    return number + 1 - first


def _let_go(key: int, driver: Driver) -> None:
    _HELD.pop(key, None)


def try_preparations(cases: Sequence[Case], count: int, driver: Driver) -> None:
    """A model that the application has let go of gives back its memory and its handles."""

    def run(number: int, stage_end: int) -> int:
        call_beside(driver, _prepare_and_drop, cases[number // _BATCH % len(cases)], number)
        return _BATCH

    _repeat(run, count, "preparation", driver)


def try_many_models(cases: Sequence[Case], count: int, driver: Driver) -> None:
    """Hundreds of models are held at once, or refused. Those that stay outlive those that go."""
    held: list[tuple[Case, PreparedModel]] = []
    deadline_s = time.monotonic() + _TIME_S
    # An odd number of them, so that two in one slot of a table differ.
    for case in itertools.islice(itertools.cycle(cases[: len(cases) - 1 | 1]), count):
        try:
            held.append((case, prepare(case.model, driver)))
        except Raised as violation:
            if not (held and _is_exhausted(violation)):
                raise
            break
        if time.monotonic() > deadline_s:
            break
    for case, prepared in held:
        run_on(case, prepared, f"as one of {len(held)} prepared models")
    del held[::2], prepared
    gc.collect()
    for case, prepared in held:
        run_on(case, prepared, "after other models were released")


def _prepare_and_drop(case: Case, first: int, driver: Driver) -> None:
    for number in range(first, first + _BATCH):
        # Its own copy of the weights, as if read from a file again, shows if the model is kept.
        operands = [
            o.evolved(value=np.array(o.value)) if o.value is not None and o.size > 1 else o
            for o in case.model.operands
        ]
        model = replace(case.model, main=case.model.main.with_operands(operands))
        try:
            prepared = prepare(model, driver)
        except Raised as violation:
            if not _is_exhausted(violation):
                raise
            gc.collect()
            prepared = prepare(model, driver)
        run_on(case, prepared, f"at preparation {number + 1:,}")
        del prepared


def _is_exhausted(violation: Raised) -> bool:
    return getattr(violation.__cause__, "code", None) in _EXHAUSTED


def _repeat(run: Callable[[int, int], int], count: int, call: str, driver: Driver) -> None:
    """`run` takes how many calls are done and will end the stage, and gives how many it made.

    Memory may grow at first, as caches fill. It leaks if it grows in every stage.
    """
    deadline_s = time.monotonic() + max(_TIME_S, count / _CALLS_A_SECOND)
    done, growths, level = 0, [], call_beside(driver, _bytes_in_use)
    for stage in range(1, _STAGES + 1):
        started, stage_end = done, count * stage // _STAGES
        while done < stage_end:
            done += run(done, stage_end)
            if time.monotonic() > deadline_s:
                raise Inconclusive(f"there was time for only {done:,} of {count:,} {call}s")
        before, level = level, call_beside(driver, _bytes_in_use)
        growths.append((level - before) // (done - started))
    if min(growths) >= _LEAK_BYTES:
        raise Violation(
            f"memory grows by about {min(growths):,} bytes with each {call}, "
            f"and still does after {count:,}"
        )


class _Heap(ctypes.Structure):
    """The GNU C library's `struct mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("allocated", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def _bytes_in_use(driver: Driver) -> int:
    """In the driver's process. The resident size would miss a leak into memory freed before."""
    gc.collect()
    statistics = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if statistics is None:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak * (1 if sys.platform == "darwin" else 1024)
    statistics.restype = _Heap
    heap = statistics()
    return int(heap.mapped + heap.allocated) + _OBJECT_BYTES * sys.getallocatedblocks()
