"""The `fastest` placement. Where steps can overlap, it shortens the critical path."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from hal.runtime.planning.branches import branches_of
from hal.runtime.planning.cheapest import LEAST_TIME, moved, nearby_placements
from hal.runtime.planning.placement import PlacementProblem
from hal.runtime.planning.timetable import Executor, latency_ns

_BUDGET_OPERATIONS = 60_000
_LEAST_TRIALS = 200


class Fastest:
    """It starts from the best placement for one step at a time, so it is never slower than that."""

    def place(self, problem: PlacementProblem) -> Sequence[str]:
        best = LEAST_TIME.place(problem.in_sequence())
        if problem.executor is Executor.SEQUENTIAL:
            return best
        if not (branches := list(branches_of(problem.model.main))):
            return best

        def time_ns(placement: Sequence[str]) -> float:
            took_ns = latency_ns(problem.steps(placement), problem.executor)
            return math.inf if took_ns is None else took_ns

        trials = max(_BUDGET_OPERATIONS // len(best), _LEAST_TRIALS)
        if math.prod(map(len, problem.choices)) <= trials:
            return min([best, *itertools.product(*problem.choices)], key=time_ns)

        def changes() -> Iterator[Sequence[str]]:
            """Each is made from what is best by then. It ends after a round with no gain."""
            before = None
            while before is not best:
                before = best
                for branch, device in itertools.product(branches, problem.drivers):
                    yield moved(problem, best, branch, device)
                if before is best:
                    yield from nearby_placements(problem, best)

        best_ns = time_ns(best)
        for trial in itertools.islice((t for t in changes() if t != list(best)), trials):
            if (trial_ns := time_ns(trial)) < best_ns:
                best, best_ns = trial, trial_ns
        return best
