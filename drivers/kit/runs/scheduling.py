"""Running checks ahead of the run that wants them: in other jobs, or the most telling first.

The run then goes through its checks in order, as it would alone. It applies its rules to what was
found here, and itself runs what was not. So its results do not depend on the number of jobs.
"""

from __future__ import annotations

import threading
import time
import warnings
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from drivers.kit.arguments import Progress
from drivers.kit.checks import Check, ConformanceRun, given_up
from drivers.kit.judging import Outcome
from drivers.kit.runs.order import Batch, Stage, most_telling_first, stages_for
from drivers.kit.runs.workers import Worker
from hal import DeviceError, DeviceUnavailable, HalWarning


def run_ahead(
    run: ConformanceRun,
    checks: Sequence[Check],
    workers: Sequence[Worker],
    *,
    budget_s: float | None,
    progress: Progress | None,
) -> None:
    """`checks` are the run's before any filter, and each of the `workers` has the same."""
    if budget_s is not None:
        run.deadline_s = time.monotonic() + budget_s
    ledger = _Ledger(run, checks, progress, is_in_order=budget_s is None)
    left = [check for check in run.checks if check not in run.attempts]
    if (jobs := len(workers)) and left:
        is_whole = budget_s is None
        stages = stages_for(left, jobs) if is_whole else [[[c] for c in most_telling_first(left)]]
        _Team(run, ledger, workers[: len(left)]).carry_out(stages)
    elif budget_s is not None:
        _run_here(run, ledger, checks, most_telling_first(left))


def _run_here(
    run: ConformanceRun, ledger: _Ledger, checks: Sequence[Check], order: Sequence[Check]
) -> None:
    for position, outcome in ledger.recalled:
        if recall := checks[position].recall:
            recall(outcome, run.driver)
    for check in order:
        if not ledger.refusal(check):
            run.attempt(check)
            if check not in run.attempts or run.is_halted:
                return
            ledger.note(check)


class _Ledger:
    """What is known so far, as far as it bears on the checks that are still to run."""

    def __init__(
        self,
        run: ConformanceRun,
        checks: Sequence[Check],
        progress: Progress | None,
        *,
        is_in_order: bool,
    ) -> None:
        self.positions = {check: position for position, check in enumerate(checks)}
        self.recalled: list[tuple[int, Outcome]] = []
        """The outcomes that other checks build on. A later entry replaces an earlier one."""
        self._run = run
        self._progress = progress
        self._is_in_order = is_in_order
        self._restarts: list[tuple[int, str]] = []
        self._done = 0
        for check in run.checks:
            if check in run.attempts:
                self.note(check)

    def note(self, check: Check) -> None:
        outcome = self._run.attempts[check].outcome
        if blamed := self._run.restart_blamed_on(check, outcome):
            self._restarts.append((self.positions[check], blamed))
        if check.recall:
            self.recalled.append((self.positions[check], replace(outcome, case=None, profile=None)))
        self._done += 1
        if self._progress:
            self._progress(self._done, len(self._run.checks))

    def refusal(self, check: Check) -> Outcome | None:
        """The check's outcome, if earlier crashes mean that the run will not want it."""
        end = self.positions[check] if self._is_in_order else len(self.positions)
        return given_up(check, Counter(name for at, name in self._restarts if at < end))

    def end_stage(self) -> None:
        """Nothing builds on a case that the run will give up, even if a job got to it first."""
        for check in self._run.checks if self._restarts else ():
            if check.recall and (outcome := self.refusal(check)):
                self.recalled.append((self.positions[check], outcome))


class _Team:
    """A thread for each job, which hands it checks. What a lost job leaves goes to the others."""

    def __init__(self, run: ConformanceRun, ledger: _Ledger, workers: Sequence[Worker]) -> None:
        self._run = run
        self._ledger = ledger
        self._workers = workers
        self._lock = threading.Lock()
        self._waiting: deque[Batch] = deque()
        self._told: dict[Worker, int] = {}
        """How much of the ledger each has heard, once it is open."""
        self._lost: dict[Worker, DeviceError] = {}

    def carry_out(self, stages: Sequence[Stage]) -> None:
        with ThreadPoolExecutor(len(self._workers)) as threads:
            try:
                for stage in stages:
                    self._waiting = deque(stage)
                    while self._waiting and self._left() and self._has_time():
                        list(threads.map(self._serve, self._left()))
                    self._ledger.end_stage()
                list(threads.map(Worker.close, self._workers))
            finally:
                for worker in self._workers:
                    worker.kill()
        self._report_losses()

    def _left(self) -> list[Worker]:
        return [worker for worker in self._workers if worker not in self._lost]

    def _has_time(self) -> bool:
        return time.monotonic() < self._run.deadline_s

    def _serve(self, worker: Worker) -> None:
        batch: Batch = []
        try:
            if worker not in self._told:
                worker.open()
                self._told[worker] = 0
            for batch in self._batches():
                while batch and self._has_time():
                    self._hand_over(batch[0], worker)
                    del batch[0]
        except DeviceError as error:
            with self._lock:
                self._lost[worker] = error
                self._waiting.appendleft(batch)

    def _batches(self) -> Iterator[Batch]:
        while self._has_time():
            try:
                yield self._waiting.popleft()
            except IndexError:
                return

    def _hand_over(self, check: Check, worker: Worker) -> None:
        ledger = self._ledger
        with self._lock:
            if ledger.refusal(check):
                return
            news = ledger.recalled[self._told[worker] :]
            self._told[worker] += len(news)
        attempt = worker.attempt(ledger.positions[check], news)
        with self._lock:
            self._run.record(check, attempt)
            ledger.note(check)

    def _report_losses(self) -> None:
        outages = [e for e in self._lost.values() if isinstance(e, DeviceUnavailable)]
        if len(outages) == len(self._workers):
            self._run.outage = str(outages[0])
            return
        for worker, error in self._lost.items():
            message = f"job {worker.job} stopped, and its checks were run elsewhere: {error}"
            warnings.warn(message, HalWarning, stacklevel=1)
        # The run's own driver has the first job's device.
        if isinstance(self._lost.get(self._workers[0]), DeviceUnavailable):
            self._run.may_shrink = False
