"""Running points in child processes, so that one that crashes takes no other with it.

`multiprocessing` would not do: a death breaks its whole pool, and it runs the caller's script
again in every worker.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from typing import IO

from sim.sweeps.points import Outcome, Point, run_point

Finished = Generator[tuple[Point, Outcome], None, None]
"""Points as they finish. Closing it ends the work."""

_SERVE = "import sys; sys.path[:] = sys.argv[1:]; from sim.sweeps.workers import serve; serve()"


def run_locally(points: Sequence[Point], workers: int) -> Finished:
    with ThreadPoolExecutor(workers) as threads, closing(Workers()) as processes:
        futures = {threads.submit(processes.run, point): point for point in points}
        for future in as_completed(futures):
            yield futures[future], future.result()


class Workers:
    """As many processes as there are threads in `run` at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alive: set[subprocess.Popen[bytes]] = set()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._closed = False

    def run(self, point: Point) -> Outcome:
        with self._lock:
            if self._closed:
                return Outcome(error="the sweep was stopped")
            process = self._idle.pop() if self._idle else self._start()
        assert process.stdin and process.stdout
        try:
            pickle.dump(point, process.stdin)
            process.stdin.flush()
            outcome: Outcome = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            return Outcome(error=f"its process {_fate(self._end(process))}")
        with self._lock:
            self._idle.append(process)
        return outcome

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in list(self._alive):
            self._end(process)

    def _start(self) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            [sys.executable, "-c", _SERVE, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OPENBLAS_NUM_THREADS": "1", **os.environ},
            # Ctrl-C is for the parent alone, which then ends its workers.
            start_new_session=True,
        )
        self._alive.add(process)
        return process

    def _end(self, process: subprocess.Popen[bytes]) -> int:
        if os.name == "posix" and process.returncode is None:
            # With whatever a user's code has started.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        self._alive.discard(process)
        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):
                pipe.close()
        return process.wait()


def serve() -> None:
    """What a worker does. Whatever a user's code prints goes to stderr."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    points: queue.SimpleQueue[Point] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, points), daemon=True).start()
    try:
        while True:
            pickle.dump(run_point(points.get()), replies)
            replies.flush()
    except SystemExit as stop:
        # At once, or the parent would see the pipes close before the status is set.
        os._exit(stop.code if isinstance(stop.code, int) else 1)


def _listen(requests: IO[bytes], points: queue.SimpleQueue[Point]) -> None:
    """The pipe ends when the parent does, however it died, and then so does the worker."""
    try:
        while True:
            points.put(pickle.load(requests))
    finally:
        os._exit(1)


def _fate(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
