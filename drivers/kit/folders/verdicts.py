"""Judging the outputs that were left in a folder of exported cases."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from drivers.command import NoOutput, RunFailed, read_outputs
from drivers.handover import ModelDeclined
from drivers.kit.arguments import Names, Progress
from drivers.kit.cases import Case, unpack_case
from drivers.kit.checks import Check, Conformance, ConformanceRun
from drivers.kit.folders.index import CASE_FILE, BiasEntry, CaseEntry, Entry, Index, digest_of
from drivers.kit.judging import (
    Outcome,
    Verdict,
    lean_on_real_data,
    outcome_of,
    profile_of,
    run_case,
    try_bias,
)
from hal import DeviceError, Driver, Model, Operation, PreparedModel, Support, Supported
from hal.io.files import StrPath, read_bytes
from hal.model import Array, limits

_NOTHING_CAME_BACK = Outcome(Verdict.NOT_RUN, "its outputs are missing")
_ANOTHER_CASE = Outcome(Verdict.NOT_RUN, "its folder holds another case than the one exported")


def judge_folder(
    folder: Path,
    index: Index,
    *,
    only: Names = (),
    skip: Names = (),
    types: Names = (),
    known_failures: StrPath | None = None,
    strict: bool = False,
    progress: Progress | None = None,
) -> Conformance:
    judge = _Judge(folder)
    cases = [_check(entry, partial(judge.case, entry)) for entry in index.cases]
    biases = [_check(entry, partial(judge.bias, entry)) for entry in index.biases]
    run = ConformanceRun(_Replay({}), [*cases, *biases], only, skip, types, known_failures)
    run.may_shrink = False
    report = run.finish(progress, strict=strict)
    # The counts are those of the folders, so a check across folders shows only if it fails.
    across = {entry.name for entry in index.biases}
    results = [r for r in report.results if r.name not in across or r.outcome.blamed]
    problems = list(report.run_problems)
    if missing := sum(result.outcome.verdict is Verdict.NOT_RUN for result in results):
        problems.append(f"{missing:,} of {len(results):,} cases have not been run")
    return replace(report, results=results, run_problems=problems)


def _check(entry: Entry, find: Callable[[], Outcome]) -> Check:
    return Check(entry.name, entry.operation, entry.type, lambda driver: find(), kind=entry.kind)


class _Judge:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._passed: dict[str, bool] = {}
        self._wrong_alone: set[tuple[str, str]] = set()
        """The operations, each with a type, that have failed by themselves."""

    def case(self, entry: CaseEntry) -> Outcome:
        folder = self._folder / entry.folder
        if not any(map(any, map(folder.glob, ("output_*", "unsupported", "failed")))):
            return _NOTHING_CAME_BACK
        packed = self._packed(entry.folder)
        case = unpack_case(packed, str(folder / CASE_FILE))
        if entry.digest and entry.digest != digest_of(packed):
            self._passed[entry.folder] = False
            return _ANOTHER_CASE
        outcome = self._outcome(entry, case)
        self._passed[entry.folder] = outcome.verdict is Verdict.PASSED
        if outcome.verdict is Verdict.PASSED:
            return replace(outcome, profile=profile_of(case))
        if outcome.verdict is not Verdict.FAILED:
            return outcome
        names = case.operation_names
        if len(names) == 1:
            self._wrong_alone.add((names[0], entry.type))
        suspects = [(name,) for name in names if (name, entry.type) in self._wrong_alone]
        return replace(outcome, blamed=[*suspects, names][0], case=case, profile=profile_of(case))

    def bias(self, entry: BiasEntry) -> Outcome:
        """As in `conform`, it builds on the cases that pass."""
        for name in entry.folders:
            if name not in self._passed:
                self.case(CaseEntry(name=name, folder=name))
        cases = {self._case(name): name for name in entry.folders if self._passed.get(name)}
        replay = _Replay({case.model: self._outputs(name, case) for case, name in cases.items()})
        outcome = outcome_of(lambda: try_bias(list(cases), replay))
        return outcome if outcome.verdict is Verdict.FAILED else Outcome(Verdict.NOT_APPLICABLE)

    def _outcome(self, entry: CaseEntry, case: Case) -> Outcome:
        try:
            outputs = self._outputs(entry.folder, case)
        except ModelDeclined as refusal:
            return Outcome(Verdict.UNSUPPORTED, refusal.message)
        except NoOutput as absence:
            return Outcome(Verdict.NOT_RUN, absence.message)
        except RunFailed as failure:
            return Outcome(Verdict.FAILED, failure.message)
        outcome = run_case(case, _Replay({case.model: outputs}, partial(self._steps, entry)))
        is_right = entry.is_layer and outcome.verdict is Verdict.PASSED
        if is_right and (complaint := lean_on_real_data([case], [outputs])):
            return Outcome(Verdict.FAILED, complaint)
        return outcome

    def _steps(self, entry: CaseEntry) -> list[Array]:
        if entry.steps and (self._folder / entry.steps / CASE_FILE).exists():
            with suppress(DeviceError):
                return self._outputs(entry.steps, self._case(entry.steps))
        raise ModelDeclined("its steps are not known")

    def _case(self, name: str) -> Case:
        return unpack_case(self._packed(name), str(self._folder / name / CASE_FILE))

    def _packed(self, name: str) -> bytes:
        return read_bytes(self._folder / name / CASE_FILE, limits.MAX_MODEL_FILE_BYTES)

    def _outputs(self, name: str, case: Case) -> list[Array]:
        pairs = zip(case.outputs, case.model.outputs, strict=True)
        shapes = [expected.shape if expected else operand.shape for expected, operand in pairs]
        return read_outputs(self._folder / name, case.model.outputs, shapes)


class _Replay(Driver):
    """Gives the outputs that came back. Any other model is the one that shows every step."""

    name = "replay"

    def __init__(
        self, outputs: dict[Model, list[Array]], steps: Callable[[], list[Array]] = list
    ) -> None:
        self._outputs = outputs
        self._steps = steps

    def supports(self, op: Operation) -> Support:
        return Supported()

    def prepare(self, model: Model) -> PreparedModel:
        return _Replayed(self._outputs[model] if model in self._outputs else self._steps())


class _Replayed(PreparedModel):
    def __init__(self, outputs: list[Array]) -> None:
        self._outputs = outputs

    def execute(self, inputs: Sequence[Array | None]) -> list[Array]:
        return self._outputs
