"""Running a sweep."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from drivers.simulated.spec import Source
from hal import BadInput, HalWarning
from hal.io.files import StrPath
from sim.results import versions
from sim.simulation import Progress
from sim.sweeps.cache import PointCache
from sim.sweeps.cluster import run_on_cluster
from sim.sweeps.grid import build_grid
from sim.sweeps.measures import choose_measures
from sim.sweeps.points import Point, PointResult, Variant, explain
from sim.sweeps.result import Alternative, SweepResult
from sim.sweeps.workers import run_locally
from sim.wording import split_names


def sweep(
    scenario: Source,
    vary: Mapping[str, Sequence[Any]],
    *,
    seeds: int | None = None,
    seed: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    metrics: str | Sequence[str] = (),
    workers: int | None = None,
    scheduler: str | None = None,
    cache: StrPath | None = None,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> SweepResult:
    """Run every combination of the values in `vary`, each with the same seeds.

    Keys are paths, as for `overrides`, in which `*` stands for every stream or device. `seeds` is
    how many, by default the scenario's `replications` or five, and they count up from `seed`.
    `metrics` are named as "p99" or "camera.p99". Points run in `workers` local processes, or on the
    Dask cluster at the address `scheduler`. Those already in the `cache` folder are not run again.
    The rest is as for `simulate`.
    """
    if workers is not None and scheduler is not None:
        raise BadInput("the number of workers is for the cluster to decide")
    if workers is not None and workers < 1:
        raise BadInput("the number of workers should be at least 1")
    settings = {**(overrides or {}), **({} if seed is None else {"seed": seed})}
    grid = build_grid(scenario, vary, settings, seeds, allow_code=allow_code)
    valid = [variant for variant in grid.variants if isinstance(variant, Variant)]
    measures = choose_measures([variant.scenario for variant in valid], split_names(metrics))

    installed = versions()
    points = [Point(variant, each, installed) for variant in valid for each in grid.seeds]
    store = None if cache is None else PointCache(cache)
    outcomes, reused = _run(points, store, workers, scheduler, progress or (lambda *_: None))

    def outcomes_of(variant: Variant | BadInput) -> dict[int, PointResult]:
        if isinstance(variant, BadInput):
            return dict.fromkeys(grid.seeds, PointResult(error=explain(variant)))
        return {each: outcomes[Point(variant, each, installed).key] for each in grid.seeds}

    result = SweepResult(
        name=valid[0].name,
        description=valid[0].scenario.description,
        seeds=grid.seeds,
        alternatives=[
            Alternative(
                index + 1,
                grid.settings[index],
                outcomes_of(variant),
                variant if isinstance(variant, Variant) else None,
            )
            for index, variant in enumerate(grid.variants)
        ],
        reused=reused,
        measures=measures,
        has_expectations=any(variant.scenario.expectations() for variant in valid),
        overrides=settings,
    )
    for message in (*result.warnings, *result.failures):
        warnings.warn(message, HalWarning, stacklevel=2)
    return result


def _run(
    points: Sequence[Point],
    cache: PointCache | None,
    workers: int | None,
    scheduler: str | None,
    progress: Progress,
) -> tuple[dict[str, PointResult], int]:
    """The outcomes by key, and how many of them were in the cache."""
    distinct = {point.key: point for point in points}
    outcomes = {key: kept for key, p in distinct.items() if cache and (kept := cache.get(p))}
    reused = len(outcomes)
    progress(reused, len(distinct))
    if pending := [point for key, point in distinct.items() if key not in outcomes]:
        if cache:
            cache.require_room(pending[0])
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
