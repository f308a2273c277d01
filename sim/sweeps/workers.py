"""Running points in child processes, so that one that crashes takes no other with it."""

from __future__ import annotations

import os
import pickle
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing

from drivers.isolated import Child
from hal import DeadObject
from sim.sweeps.points import Point, PointResult, run_point

Finished = Generator[tuple[Point, PointResult], None, None]
"""Points as they finish. Closing it ends the work."""


def run_locally(points: Sequence[Point], workers: int) -> Finished:
    with ThreadPoolExecutor(workers) as threads, closing(Workers()) as processes:
        futures = {threads.submit(processes.run, point): point for point in points}
        for future in as_completed(futures):
            yield futures[future], future.result()


class Workers:
    """A process for each thread that calls `run`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._children: dict[int, Child] = {}
        self._closed = False

    def run(self, point: Point) -> PointResult:
        if os.name != "posix" and not self._closed:
            return run_point(point)
        with self._lock:
            if self._closed:
                return PointResult(error="the sweep was stopped")
            child = self._children.get(thread := threading.get_ident())
            if not (child and child.is_alive):
                environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ}
                child = self._children[thread] = Child(answer, environment=environment)
        try:
            outcome: PointResult = pickle.loads(child.exchange(pickle.dumps(point)))
        except DeadObject:
            return PointResult(error=f"its process {_fate(child.exit_status())}")
        return outcome

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for child in self._children.values():
            child.kill()


def answer(message: bytearray) -> bytes:
    """What a worker does with a point."""
    return pickle.dumps(run_point(pickle.loads(message)))


def _fate(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
