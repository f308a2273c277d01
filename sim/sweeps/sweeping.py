"""Running a sweep."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from drivers.simulated.platform import Source
from hal.errors import BadInput, HalWarning
from hal.files import StrPath
from sim.result import versions
from sim.simulation import Progress
from sim.sweeps.cache import Cache
from sim.sweeps.cluster import run_on_cluster
from sim.sweeps.grid import build_grid
from sim.sweeps.measures import choose_measures
from sim.sweeps.points import Outcome, Point, Variant, explain
from sim.sweeps.result import Alternative, SweepResult
from sim.sweeps.workers import run_locally


def sweep(
    scenario: Source,
    vary: Mapping[str, Sequence[Any]],
    *,
    seeds: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    metrics: Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    cache: StrPath | None = None,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> SweepResult:
    """Run every combination of the values in `vary`, each with the same seeds.

    Keys are paths, as for `overrides`, in which `*` stands for every stream or device. `seeds`
    count up from the scenario's own; by default there are as many as its `replications`, or five.
    `metrics` are named as "p99" or "camera.p99". Points run in `workers` local processes, or on the
    Dask cluster whose `scheduler` is given. Those already in the `cache` folder are not run again.
    """
    if workers is not None and (workers < 1 or scheduler is not None):
        problem = "should be at least 1" if workers < 1 else "is for the cluster to decide"
        raise BadInput(f"the number of workers {problem}")
    grid = build_grid(scenario, vary, overrides or {}, seeds, allow_code=allow_code)
    valid = [variant for variant in grid.variants if isinstance(variant, Variant)]
    asked = [metrics] if isinstance(metrics, str) else metrics
    measures = choose_measures([variant.scenario for variant in valid], asked)

    installed = versions()

    def point(v: Variant, seed: int) -> Point:
        return Point(v.document, v.references, v.allow_code, v.fingerprint, seed, installed)

    def outcome(variant: Variant | BadInput, seed: int) -> Outcome:
        if isinstance(variant, BadInput):
            return Outcome(error=explain(variant))
        return outcomes[point(variant, seed).key]

    points = [point(variant, seed) for variant in valid for seed in grid.seeds]
    store = None if cache is None else Cache(cache)
    outcomes, reused = _run(points, store, workers, scheduler, progress or (lambda *_: None))
    alternatives = [
        Alternative(number, settings, {seed: outcome(variant, seed) for seed in grid.seeds})
        for number, (settings, variant) in enumerate(
            zip(grid.settings, grid.variants, strict=True), 1
        )
    ]
    name, description = valid[0].name, valid[0].scenario.description
    expects = any(variant.scenario.expectations() for variant in valid)
    result = SweepResult(name, description, grid.seeds, alternatives, measures, expects, reused)
    for message in (*result.warnings, *result.failures):
        warnings.warn(message, HalWarning, stacklevel=2)
    return result


def _run(
    points: Sequence[Point],
    cache: Cache | None,
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
) -> tuple[dict[str, Outcome], int]:
    """The outcomes by key, and how many of them were in the cache."""
    distinct = {point.key: point for point in points}
    outcomes = {key: kept for key, p in distinct.items() if cache and (kept := cache.get(p))}
    reused = len(outcomes)
    progress(reused, len(distinct))
    if pending := [point for key, point in distinct.items() if key not in outcomes]:
        if scheduler is None:
            finished = run_locally(pending, workers or _cores())
        else:
            finished = run_on_cluster(pending, scheduler)
        with closing(finished):
            for point, outcome in finished:
                outcomes[point.key] = outcome
                if cache:
                    cache.put(point, outcome)
                progress(len(outcomes), len(distinct))
    return outcomes, reused


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
