"""Running points on a Dask cluster whose workers share no disk with this machine."""

from __future__ import annotations

import shutil
import tempfile
import threading
import uuid
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from hal import BadInput, HalError, HalWarning
from hal.plugins import describe_exception
from sim.scenario import Reference
from sim.sweeps.points import Point, PointResult
from sim.sweeps.workers import Finished, Workers

_CONNECT_TIMEOUT_S = 10


class _Visit:
    """What one sweep has on one Dask worker.

    Points run in child processes there too. A crash then costs the cluster no worker, and every
    thread of a worker gets a core.
    """

    def __init__(self) -> None:
        self.workers = Workers()
        self.folder: Path | None = None
        self.is_over = False


_visits: dict[str, _Visit] = defaultdict(_Visit)
_visits_lock = threading.Lock()


def run_on_cluster(points: Sequence[Point], address: str) -> Finished:
    with _connect(address) as client:
        from distributed import as_completed

        if not client.nthreads():
            warnings.warn(f"{address} has no workers yet; waiting", HalWarning, stacklevel=2)
        sweep_id = uuid.uuid4().hex
        futures: dict[Any, Point] = {}
        try:
            futures = _submit(client, sweep_id, points)
            for future in as_completed(futures, loop=client.loop):  # type: ignore[no-untyped-call]
                yield futures[future], _outcome(future, address)
        finally:
            # The scheduler may be gone, or a worker may lack nnhal.
            with suppress(Exception):
                if client.status == "running":
                    client.cancel(list(futures))
                    client.run(_leave, sweep_id, on_error="ignore")


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        hint = "run `pip install 'dask[distributed]'`"
        raise BadInput("a cluster needs Dask, which is not installed", hint=hint) from None
    hint = "give the address that `dask scheduler` prints, such as tcp://HOST:8786"
    if not address.strip():
        raise BadInput("the scheduler's address is empty", hint=hint)
    try:
        return Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise BadInput(f"no Dask scheduler answers: {error}", where=address, hint=hint) from None


def _submit(client: Any, sweep_id: str, points: Sequence[Point]) -> dict[Any, Point]:
    """Tasks are partials because Dask searches arguments, and would take a name in a user's file
    for the key of another task.
    """
    parcels: dict[tuple[str, tuple[str, ...]], Any] = {}

    def parcel_of(reference: Reference) -> Any:
        identity = reference.digest, reference.files
        if identity not in parcels:
            # A task and not `scatter`, so that the files outlive the worker that holds them.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                parcels[identity] = client.submit(partial(dict, reference.pack()), pure=False)
        return parcels[identity]

    return {
        client.submit(
            partial(_run_on_worker, sweep_id, point),
            *(parcel_of(reference) for reference in point.variant.references if reference.files),
            key=f"nnhal-{sweep_id}-{number}",
        ): point
        for number, point in enumerate(points)
    }


def _outcome(future: Any, address: str) -> PointResult:
    if future.cancelled():
        raise HalError("the scheduler went away or cancelled the sweep", where=address)
    try:
        outcome: PointResult = future.result()
    except Exception as error:
        return PointResult(error=describe_exception(error))
    return outcome


def _run_on_worker(sweep_id: str, point: Point, *parcels: Mapping[str, bytes]) -> PointResult:
    document = point.variant.document
    carried = [reference for reference in point.variant.references if reference.files]
    with _visits_lock:
        visit = _visits[sweep_id]
        for reference, parcel in zip(carried, parcels, strict=True):
            if not visit.is_over:
                visit.folder = visit.folder or Path(tempfile.mkdtemp(prefix="nnhal-"))
                document = reference.unpack(parcel, visit.folder, document)
    return visit.workers.run(point._replace(variant=replace(point.variant, document=document)))


def _leave(sweep_id: str) -> None:
    """The visit stays on record, so that a task which was about to start does nothing."""
    with _visits_lock:
        visit = _visits[sweep_id]
        visit.is_over = True
    visit.workers.close()
    if visit.folder:
        shutil.rmtree(visit.folder, ignore_errors=True)
